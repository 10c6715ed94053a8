"""MMDetection 3.3's SSD cannot predict: its base class reads a `loss_cls` that it never sets."""

from mmdet.models import SSDHead
from torch import nn


def repair_ssd(detector: nn.Module) -> nn.Module:
    """Return the detector, able to predict if it is an SSD."""
    for head in detector.modules():
        if isinstance(head, SSDHead) and not hasattr(head, "loss_cls"):
            head.loss_cls = None
    return detector
