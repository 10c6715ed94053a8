"""Detectors: images in; boxes, classes and named maps out."""

import mmhoi.registry  # noqa: F401 - supplies the ops without which mmdet.models does not import
from mmhoi.perception.detectors.base import BoxDetector, Grid
from mmhoi.perception.detectors.huggingface import TransformersDetector
from mmhoi.perception.detectors.mmdetection import MMDetDetector
from mmhoi.perception.detectors.original_detr import OriginalDETR
from mmhoi.perception.interfaces import BoxMap, Detections

__all__ = [
    "BoxDetector",
    "BoxMap",
    "Detections",
    "Grid",
    "MMDetDetector",
    "OriginalDETR",
    "TransformersDetector",
]
