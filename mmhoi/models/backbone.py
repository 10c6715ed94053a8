"""The trainable backbone of heads that read pixels."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from mmcv.cnn import ConvModule
from mmdet.models.backbones import ResNet
from mmengine.model import ImgDataPreprocessor, Sequential, stack_batch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmhoi.errors import InputError
from mmhoi.perception.detectors import BoxDetector
from mmhoi.perception.detectors.building import mmdet_model_of
from mmhoi.registry import MODELS, Config

PROBE_SIDE = 64


class Maps(NamedTuple):
    """(B, C, H, W) features of a padded batch, and the pixels that one cell spans."""

    features: Tensor
    stride: int


class FixedNorms(nn.Module):
    """A module whose batch norms keep their statistics, as a batch is a few images."""

    def batch_norms(self) -> list[nn.Module]:
        """Return them, at any depth."""
        return [module for module in self.modules() if isinstance(module, _BatchNorm)]

    def train(self, mode: bool = True) -> "FixedNorms":
        super().train(mode)
        for norm in self.batch_norms():
            norm.eval()
        return self


class LastStage(FixedNorms):
    """A copy of the stages that a `Backbone` leaves out, for a head to run on each box.

    Attributes:
        channels: The width of its output.
    """

    def __init__(self, stages: Sequence[nn.Module], channels: int, frozen: bool) -> None:
        super().__init__()
        self.channels = channels
        self.stages = nn.Sequential(*copy.deepcopy(stages)).requires_grad_(not frozen)
        for norm in self.batch_norms():
            norm.requires_grad_(False)
        self.stages.to(memory_format=torch.channels_last)
        self.train()

    def forward(self, crops: Tensor) -> Tensor:
        return self.stages(crops.contiguous(memory_format=torch.channels_last))


class Backbone(FixedNorms):
    """A backbone up to one stride, with its batch norms frozen.

    Args:
        detector: Lends a copy of its backbone, and its normalisation.
        module: The config of a backbone to train from scratch instead.
        stride: Which of the backbone's maps to use.
        frozen: Train none of it, its last stage included.

    Attributes:
        last_stage: Makes a `LastStage`. None unless this is a ResNet with stages past ``stride``.
    """

    def __init__(
        self,
        detector: BoxDetector | None,
        module: Config | None = None,
        stride: int = 16,
        frozen: bool = False,
    ) -> None:
        super().__init__()
        if module is not None:
            self.body = MODELS.build({"_scope_": "mmhoi", **module})
            self.body.init_weights()
            self.pixels = ImgDataPreprocessor(mean=[127.5] * 3, std=[64.0] * 3)
        elif lender := mmdet_model_of(detector):
            self.body = copy.deepcopy(lender.backbone).requires_grad_(True)
            self.pixels = copy.deepcopy(lender.data_preprocessor)
        else:
            raise InputError("model.backbone needs an MMDetection detector to copy, or a module")
        self.stride = stride
        self.last_stage: Callable[[], LastStage] | None = None
        if isinstance(self.body, ResNet) and (rest := _cut_resnet(self.body, stride)):
            self.last_stage = partial(LastStage, rest, self.body.feat_dim, frozen)
        self.level, self.channels = self._find_level()
        self.train()
        for norm in self.batch_norms():
            norm.requires_grad_(False)
        if frozen:
            self.requires_grad_(False)
        self.body.to(memory_format=torch.channels_last)

    def forward(self, images: Sequence[Tensor]) -> Maps:
        """Return the maps of (3, H, W) BGR images, padded at the right and the bottom."""
        pixels = stack_batch([normalised(image, self.pixels) for image in images])
        levels = self.body(pixels.contiguous(memory_format=torch.channels_last))
        return Maps(levels[self.level], self.stride)

    def _find_level(self) -> tuple[int, int]:
        """Return the index and width of the map to use, and freeze what lies beyond it."""
        self.body.eval()
        with torch.enable_grad():
            levels = self.body(torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE))
            strides = [PROBE_SIDE // level.shape[-1] for level in levels]
            if self.stride not in strides:
                raise InputError(f"model.backbone.stride is {self.stride}; it has only {strides}")
            level = strides.index(self.stride)
            levels[level].sum().backward()
        for parameter in self.body.parameters():
            parameter.requires_grad_(parameter.grad is not None)
            parameter.grad = None
        return level, levels[level].shape[1]


def normalised(image: Tensor, settings: ImgDataPreprocessor) -> Tensor:
    """Return a (3, H, W) BGR image with the channel order and the scale of a preprocessor."""
    image = image.flip(0).float() if settings._channel_conversion else image.float()
    return (image - settings.mean) / settings.std if settings._enable_normalize else image


def _cut_resnet(resnet: ResNet, stride: int) -> list[nn.Module]:
    """Take out the stages past ``stride``, so that they are neither run nor saved."""
    reached = 4 * torch.tensor(resnet.strides).cumprod(0)
    stages = max(int((reached <= stride).sum()), 1)
    rest = [getattr(resnet, name) for name in resnet.res_layers[stages:]]
    for name in resnet.res_layers[stages:]:
        delattr(resnet, name)
    resnet.res_layers = resnet.res_layers[:stages]
    resnet.frozen_stages = min(resnet.frozen_stages, stages)
    resnet.out_indices = (stages - 1,)
    return rest


@MODELS.register_module()
class SmallBackbone(Sequential):
    """Three convolutions, with one output at stride 4."""

    def __init__(self, channels: int = 32) -> None:
        norm = {"type": "GN", "num_groups": 4}
        super().__init__(
            ConvModule(3, channels // 2, 3, stride=2, padding=1, norm_cfg=norm),
            ConvModule(channels // 2, channels, 3, stride=2, padding=1, norm_cfg=norm),
            ConvModule(channels, channels, 3, padding=1, norm_cfg=norm),
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        return (super().forward(pixels),)
