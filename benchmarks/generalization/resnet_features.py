"""A frozen ResNet-50, pooled on each box and on the union of every two."""

import hashlib
from collections.abc import Mapping
from functools import cached_property

import mmcv
import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models import resnet50
from torchvision.ops import FrozenBatchNorm2d, roi_align
from torchvision.transforms.functional import normalize

from mmhoi.checkpoint.hub import is_remote
from mmhoi.errors import InputError
from mmhoi.files import PathLike, file_stamp
from mmhoi.models.geometry import union_boxes
from mmhoi.perception.detectors.base import BoxMap
from mmhoi.perception.detectors.weights import read_detector_weights
from mmhoi.perception.encoders.base import Encoder
from mmhoi.registry import MODELS
from mmhoi.structures.instances import Instances

CHANNELS, STRIDE = 2048, 32
IMAGENET_MEAN, IMAGENET_STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


@MODELS.register_module()
class ResNetFeatures(Encoder):
    """Gives ``box``, and ``union`` with a row for each two instances ``i >= j``, by ``i``.

    Args:
        checkpoint: A detector whose backbone is a ResNet-50 in PyTorch's style. It is read on
            first use, and stays out of our checkpoints.
        long_side: The pixels to which pictures are scaled.
    """

    def __init__(self, checkpoint: PathLike, long_side: int = 320) -> None:
        super().__init__()
        self.checkpoint, self.long_side = str(checkpoint), long_side
        self.channels = {"box": CHANNELS, "union": CHANNELS}

    def fingerprint(self) -> str:
        source = self.checkpoint if is_remote(self.checkpoint) else file_stamp(self.checkpoint)
        return hashlib.sha256(f"{source}:{self.long_side}".encode()).hexdigest()

    @cached_property
    def stages(self) -> nn.Module:
        """The ResNet up to its last map. A cached property is no child, so it is never saved."""
        tensors = read_detector_weights(self.checkpoint).tensors
        with torch.device("meta"):
            resnet = resnet50(norm_layer=FrozenBatchNorm2d)
        del resnet.fc
        weights = {name: tensors.get(f"backbone.{name}") for name in resnet.state_dict()}
        if any(weight is None for weight in weights.values()):
            raise InputError(f"{self.checkpoint}: its backbone is no ResNet-50")
        resnet.load_state_dict(weights, assign=True)
        return nn.Sequential(*list(resnet.children())[:-1]).eval()

    def forward(
        self, picture: np.ndarray, instances: Instances, maps: Mapping[str, BoxMap]
    ) -> dict[str, np.ndarray]:
        scale = self.long_side / max(picture.shape[:2])
        boxes = torch.tensor(instances.boxes * scale, dtype=torch.float32, device=self.device)
        i, j = torch.tril_indices(len(boxes), len(boxes), device=self.device)
        unions = [union_boxes(boxes[i], boxes[j])]
        pooled = roi_align(self._map(picture, scale), unions, 1, 1 / STRIDE, aligned=True)
        rows = pooled.flatten(1).half()
        return {"box": rows[i == j].cpu().numpy(), "union": rows.cpu().numpy()}

    def _map(self, picture: np.ndarray, scale: float) -> Tensor:
        size = [max(round(side * scale), 1) for side in picture.shape[1::-1]]
        small = mmcv.bgr2rgb(mmcv.imresize(picture, tuple(size), interpolation="area"))
        pixels = torch.from_numpy(small).to(self.device).permute(2, 0, 1).float()
        return self.stages.to(self.device)(normalize(pixels, IMAGENET_MEAN, IMAGENET_STD)[None])
