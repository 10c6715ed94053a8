"""Loss hooks: extra losses on any head's named pair features."""

from mmhoi.models.loss_hooks.base import LossHook, PairSamples
from mmhoi.models.loss_hooks.jsd import CADGJSD
from mmhoi.models.loss_hooks.kld import ADGKLD, CADGKLD, DeepC

__all__ = ["ADGKLD", "CADGJSD", "CADGKLD", "DeepC", "LossHook", "PairSamples"]
