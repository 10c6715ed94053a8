"""A stand-in for `mmcv._ext`, which mmcv-lite lacks and `mmdet.models` imports.

NMS and RoIAlign come from torchvision, with the signatures of the compiled functions.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor

from mmhoi.compat.after_import import after_import
from mmhoi.errors import InputError

AVERAGE_POOLING = 1

FOCAL_LOSS = "mmdet.models.losses.focal_loss"
DEFORMABLE_ATTENTION = "mmcv.ops.multi_scale_deform_attn"


class StandInOps(ModuleType):
    """Has every op, so that imports pass; those that it cannot supply fail when called."""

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
        maps: Tensor, rois: Tensor, output: Tensor, *_: Tensor, **settings: Any
    ) -> None:
        scale, height, width, samples, aligned = _roi_settings(**settings)
        pooled = torchvision.ops.roi_align(
            maps.float(), rois.float(), (height, width), scale, samples, aligned
        )
        output.copy_(pooled)

    @staticmethod
    def roi_align_backward(
        grad_output: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, grad: Tensor, **settings: Any
    ) -> None:
        scale, height, width, samples, aligned = _roi_settings(**settings)
        backward = torch.ops.torchvision._roi_align_backward
        grad.copy_(
            backward(
                grad_output.float(),
                rois.float(),
                scale,
                height,
                width,
                *grad.shape,
                samples,
                aligned,
            )
        )


def supply_mmcv_ops() -> None:
    """Install the stand-in, unless the compiled ops are there."""
    if find_spec("mmcv._ext") is None:
        module = StandInOps("mmcv._ext")
        module.__spec__ = ModuleSpec(module.__name__, loader=None)
        sys.modules[module.__name__] = module
        use_pure_forms()


def _roi_settings(
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> tuple[float, int, int, int, bool]:
    if pool_mode != AVERAGE_POOLING:
        _refuse("roi_align with max pooling")
    return spatial_scale, aligned_height, aligned_width, sampling_ratio, aligned


def _refuse(op: str) -> NoReturn:
    raise InputError(
        f"this model needs mmcv's compiled op {op}; mmcv-lite has none, and mmhoi supplies "
        "only NMS and RoIAlign. Install a compiled mmcv 2.1.0 (see docs/install.md)"
    )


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
