"""A frozen ResNet-50, pooled on each box and on the union of every two."""

import hashlib
from collections.abc import Mapping
from functools import cached_property

import mmcv
import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models import ResNet, resnet50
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

CHANNELS = 2048
STRIDE = 32
IMAGENET_MEAN = [123.675, 116.28, 103.53]
IMAGENET_STD = [58.395, 57.12, 57.375]


def load_resnet50(checkpoint: str) -> ResNet:
    """Return a detector's backbone, which must be a ResNet-50 in PyTorch's style."""
    tensors = read_detector_weights(checkpoint).tensors
    with torch.device("meta"):
        resnet = resnet50(norm_layer=FrozenBatchNorm2d)
    del resnet.fc
    weights = {name: tensors.get(f"backbone.{name}") for name in resnet.state_dict()}
    if any(weight is None for weight in weights.values()):
        raise InputError(f"{checkpoint}: its backbone is no ResNet-50")
    resnet.load_state_dict(weights, assign=True)
    return resnet.eval()


def checkpoint_stamp(checkpoint: str) -> str:
    """Return text that changes whenever the weights do."""
    return checkpoint if is_remote(checkpoint) else file_stamp(checkpoint)


def resnet_input(image: np.ndarray) -> Tensor:
    """Turn an (H, W, 3) BGR image into a normalised (1, 3, H, W) batch."""
    pixels = torch.from_numpy(mmcv.bgr2rgb(image)).permute(2, 0, 1).float()
    return normalize(pixels, IMAGENET_MEAN, IMAGENET_STD)[None]


@MODELS.register_module()
class ResNetFeatures(Encoder):
    """Gives ``box``, and ``union`` with a row for each two instances ``i >= j``, sorted by ``i``.

    Args:
        checkpoint: For `load_resnet50`. It is read on first use, and stays out of our checkpoints.
        long_side: The size to which images are scaled.
    """

    def __init__(self, checkpoint: PathLike, long_side: int = 320) -> None:
        super().__init__()
        self.checkpoint = str(checkpoint)
        self.long_side = long_side
        self.channels = {"box": CHANNELS, "union": CHANNELS}

    def fingerprint(self) -> str:
        settings = f"{checkpoint_stamp(self.checkpoint)}:{self.long_side}"
        return hashlib.sha256(settings.encode()).hexdigest()

    @cached_property
    def stages(self) -> nn.Module:
        """The ResNet up to its last map. A cached property is no child, so it is never saved."""
        return nn.Sequential(*list(load_resnet50(self.checkpoint).children())[:-1])

    def forward(
        self, image: np.ndarray, instances: Instances, maps: Mapping[str, BoxMap]
    ) -> dict[str, np.ndarray]:
        scale = self.long_side / max(image.shape[:2])
        boxes = torch.tensor(instances.boxes * scale, dtype=torch.float32, device=self.device)
        i, j = torch.tril_indices(len(boxes), len(boxes), device=self.device)
        unions = [union_boxes(boxes[i], boxes[j])]
        pooled = roi_align(self._map(image, scale), unions, 1, 1 / STRIDE, aligned=True)
        rows = pooled.flatten(1).half()
        return {"box": rows[i == j].cpu().numpy(), "union": rows.cpu().numpy()}

    def _map(self, image: np.ndarray, scale: float) -> Tensor:
        size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
        resized = mmcv.imresize(image, tuple(size), interpolation="area")
        return self.stages.to(self.device)(resnet_input(resized).to(self.device))
