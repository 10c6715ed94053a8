"""The two parts that call a compiled op only on a GPU, and have a pure PyTorch form beside it."""

import sys

import torch.nn.functional as F
from torch import Tensor

from mmhoi.compat.after_import import after_import

FOCAL_LOSS = "mmdet.models.losses.focal_loss"
DEFORMABLE_ATTENTION = "mmcv.ops.multi_scale_deform_attn"


def use_pure_forms() -> None:
    """Have `FocalLoss` and deformable attention do on a GPU what they do on a CPU."""
    after_import(FOCAL_LOSS, lambda: _set(FOCAL_LOSS, sigmoid_focal_loss=_focal_loss))
    after_import(DEFORMABLE_ATTENTION, lambda: _set(DEFORMABLE_ATTENTION, IS_CUDA_AVAILABLE=False))


def _set(module: str, **values: object) -> None:
    vars(sys.modules[module]).update(values)


def _focal_loss(logits: Tensor, labels: Tensor, *args: object, **kwargs: object) -> Tensor:
    """Take (N, C) logits and (N,) labels, in which C is the background."""
    targets = F.one_hot(labels, logits.shape[1] + 1)[:, :-1]
    return sys.modules[FOCAL_LOSS].py_sigmoid_focal_loss(logits, targets, *args, **kwargs)
