"""Loss hooks: extra losses on any head's named pair features."""

from mmhoi.models.loss_hooks.adg import ADGKLD, CADGJSD, CADGKLD, DeepC
from mmhoi.models.loss_hooks.base import LossHook, PairSamples

__all__ = ["ADGKLD", "CADGJSD", "CADGKLD", "DeepC", "LossHook", "PairSamples"]
