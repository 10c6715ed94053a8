"""`HOIDetector` with its heads and its loss hooks, and QPIC."""

import mmhoi.registry  # noqa: F401 - supplies the ops without which mmdet.models does not import
from mmhoi.models.backbone import SmallBackbone
from mmhoi.models.heads import HeadOutput, HOIHead
from mmhoi.models.hoi_detector import HOIDetector
from mmhoi.models.loss_hooks import LossHook, PairSamples
from mmhoi.models.qpic import QPIC

__all__ = [
    "QPIC",
    "HOIDetector",
    "HOIHead",
    "HeadOutput",
    "LossHook",
    "PairSamples",
    "SmallBackbone",
]
