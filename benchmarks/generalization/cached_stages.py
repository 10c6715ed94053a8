"""The three-branch model with ResNet-50's last stage training, and the earlier stages cached.

`FrozenStageMap` stands in for the model's backbone, and `CachedMapHead` reads its output.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from mmengine.model import stack_batch
from torch import nn

from benchmarks.generalization import resnet_features as resnet
from mmhoi.datasets.image_steps import Results
from mmhoi.files import atomic_path, cache_dir
from mmhoi.models.backbone import LastStage, Maps
from mmhoi.models.heads import HeadOutput, ThreeBranchHead
from mmhoi.registry import MODELS, TRANSFORMS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary

MAP_CHANNELS = 1024
MAP_STRIDE = 16


@TRANSFORMS.register_module()
@dataclass
class FrozenStageMap:
    """Replace the image by the feature ``map``: the stride-16 map, with one row for each cell.

    Maps are cached by their pixels, so a mirrored image, or one with hidden objects, has its own.
    """

    checkpoint: str

    @cached_property
    def stages(self) -> nn.Module:
        """The ResNet up to stride 16."""
        stages = nn.Sequential(*list(resnet.load_resnet50(self.checkpoint).children())[:-2])
        return stages.to(memory_format=torch.channels_last)

    def __call__(self, results: Results) -> Results:
        image = np.ascontiguousarray(results.pop("img"))
        key = hashlib.sha256(f"{resnet.checkpoint_stamp(self.checkpoint)}:{image.shape}".encode())
        key.update(image.data)
        path = cache_dir() / "frozen_stages" / f"{key.hexdigest()}.npy"
        if not path.exists():
            with atomic_path(path) as scratch:
                np.save(scratch, self._cells(image))
        results["instances"] = replace(results["instances"], features={"map": np.load(path)})
        return results

    @torch.no_grad()
    def _cells(self, image: np.ndarray) -> np.ndarray:
        (feature_map,) = self.stages(resnet.resnet_input(image))
        return feature_map.permute(1, 2, 0).flatten(0, 1).half().numpy()


@MODELS.register_module()
class CachedMapHead(ThreeBranchHead):
    """`ThreeBranchHead` on `FrozenStageMap`'s maps. Its RoI blocks copy the ResNet's last stage."""

    def __init__(self, vocabulary: Vocabulary, checkpoint: str, **settings: object) -> None:
        stages = [resnet.load_resnet50(checkpoint).layer4]
        settings["last_stage"] = partial(LastStage, stages, resnet.CHANNELS, frozen=False)
        super().__init__(vocabulary, MAP_CHANNELS, **settings)  # type: ignore[arg-type]

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        return super().forward(padded_maps(batch), batch)


def padded_maps(batch: HOIBatch) -> Maps:
    """Fold each image's cells back into a map, and pad the maps at the right and the bottom."""
    sizes = (batch.sizes / MAP_STRIDE).ceil().long().tolist()
    cells = batch.named_features["map"].split([width * height for width, height in sizes])
    maps = [
        rows.float().view(height, width, -1).permute(2, 0, 1)
        for rows, (width, height) in zip(cells, sizes, strict=True)
    ]
    return Maps(stack_batch(maps), MAP_STRIDE)
