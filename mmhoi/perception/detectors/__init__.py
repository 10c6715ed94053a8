"""Detectors: pictures in; boxes, classes and named maps out."""

from mmhoi.perception.detectors.base import BoxDetector, BoxMap, Detections
from mmhoi.perception.detectors.huggingface import TransformersDetector
from mmhoi.perception.detectors.mmdetection import MMDetDetector

__all__ = ["BoxDetector", "BoxMap", "Detections", "MMDetDetector", "TransformersDetector"]
