"""A backbone small enough to train on the generated scenes in a minute, on a CPU."""

from mmcv.cnn import ConvModule
from mmengine.model import Sequential
from torch import Tensor

from mmhoi.registry import MODELS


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
