"""Running MMDetection on mmcv-lite, which has no compiled ops.

`mmdet.models` imports `mmcv._ext`, so a stand-in takes its place. NMS and RoIAlign come from
torchvision. Focal loss and deformable attention use their pure PyTorch versions.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor

from mmhoi.compat.after_import import replace_global
from mmhoi.errors import InputError

AVERAGE_POOLING = 1

FOCAL_LOSS = "mmdet.models.losses.focal_loss"
DEFORMABLE_ATTENTION = "mmcv.ops.multi_scale_deform_attn"


def supply_mmcv_ops() -> None:
    """Install the stand-in, unless the compiled ops are there."""
    if find_spec("mmcv._ext") is None:
        module = StandInOps("mmcv._ext")
        module.__spec__ = ModuleSpec(module.__name__, loader=None)
        sys.modules[module.__name__] = module
        use_pytorch_fallbacks()


def use_pytorch_fallbacks() -> None:
    """Make `FocalLoss` and deformable attention use their pure PyTorch code on a GPU too."""
    replace_global(FOCAL_LOSS, "sigmoid_focal_loss", _focal_loss)
    replace_global(DEFORMABLE_ATTENTION, "IS_CUDA_AVAILABLE", False)


class StandInOps(ModuleType):
    """Has every op, with the compiled signatures. An op that it cannot supply fails when called."""

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: _refuse(name)

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], dim=1)
        return torchvision.ops.nms(boxes.float(), scores.float(), iou_threshold)

    @staticmethod
    def roi_align_forward(
        maps: Tensor,
        rois: Tensor,
        output: Tensor,
        *_: Tensor,
        aligned_height: int,
        aligned_width: int,
        spatial_scale: float,
        sampling_ratio: int,
        pool_mode: int,
        aligned: bool,
    ) -> None:
        _check_pool_mode(pool_mode)
        size = (aligned_height, aligned_width)
        pooled = torchvision.ops.roi_align(
            maps.float(), rois.float(), size, spatial_scale, sampling_ratio, aligned
        )
        output.copy_(pooled)

    @staticmethod
    def roi_align_backward(
        grad_output: Tensor,
        rois: Tensor,
        _argmax_y: Tensor,
        _argmax_x: Tensor,
        grad_input: Tensor,
        *,
        aligned_height: int,
        aligned_width: int,
        spatial_scale: float,
        sampling_ratio: int,
        pool_mode: int,
        aligned: bool,
    ) -> None:
        _check_pool_mode(pool_mode)
        gradient = torch.ops.torchvision._roi_align_backward(
            grad_output.float(),
            rois.float(),
            spatial_scale,
            aligned_height,
            aligned_width,
            *grad_input.shape,
            sampling_ratio,
            aligned,
        )
        grad_input.copy_(gradient)


def _check_pool_mode(pool_mode: int) -> None:
    if pool_mode != AVERAGE_POOLING:
        _refuse("roi_align with max pooling")


def _refuse(op: str) -> NoReturn:
    raise InputError(
        f"this model needs mmcv's compiled op {op}; mmcv-lite has none, and mmhoi supplies "
        "only NMS and RoIAlign. Install a compiled mmcv 2.1.0 (see docs/install.md)"
    )


def _focal_loss(logits: Tensor, labels: Tensor, *args: object, **kwargs: object) -> Tensor:
    """Take (N, C) logits and (N,) labels, in which C is the background."""
    targets = F.one_hot(labels, logits.shape[1] + 1)[:, :-1]
    return sys.modules[FOCAL_LOSS].py_sigmoid_focal_loss(logits, targets, *args, **kwargs)
