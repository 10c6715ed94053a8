"""The detector of models that have none of their own."""

from mmhoi import detector_config
from mmhoi.perception.detectors.base import BoxDetector
from mmhoi.perception.detectors.building import PinnedDetector

DETR_WEIGHTS = "hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
DETR_CONFIG = "mmdet::detr/detr_r50_8xb2-150e_coco.py"


def default_detector() -> BoxDetector:
    """Return COCO-trained DETR, which is downloaded when it first detects."""
    return PinnedDetector(DETR_WEIGHTS, detector_config(DETR_CONFIG))
