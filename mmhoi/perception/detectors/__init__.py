"""Detectors: images in; boxes, classes and named maps out."""

import mmhoi.registry  # noqa: F401 - supplies the ops without which mmdet.models does not import
from mmhoi.perception.detectors.base import BoxDetector
from mmhoi.perception.detectors.huggingface import TransformersDetector
from mmhoi.perception.detectors.mmdetection import MMDetDetector
from mmhoi.perception.interfaces import BoxMap, Detections

__all__ = ["BoxDetector", "BoxMap", "Detections", "MMDetDetector", "TransformersDetector"]
