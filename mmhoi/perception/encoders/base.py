"""The base class of encoders, and the encoder that reads the detector's own features."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mmhoi.perception.crops import CropLimits, embed_in_chunks, no_embeddings
from mmhoi.perception.frozen import Frozen
from mmhoi.perception.interfaces import BoxMap
from mmhoi.structures.instances import Instances


class Encoder(Frozen):
    """An encoder needs only `channels` and `forward`.

    The model passes ``vocabulary`` and ``detector_channels``, the widths of the detector's maps,
    to its constructor, if that names them.

    Attributes:
        channels: The width of each named feature. That of ``box`` is a head's
            ``feature_channels``.
        reads_maps: Whether the detector must run even where the boxes are given.
        crop_limits: Set by an encoder of crops. It has `embed_regions` in place of `forward`.
        pools_patches: Whether it embeds a crop as patches, which `pool` turns into views.
        exportable: Whether `mmhoi export` knows how to trace it.
    """

    channels: dict[str, int]
    reads_maps = False
    crop_limits: CropLimits | None = None
    pools_patches = False
    exportable = False

    def fetch(self) -> None:
        """Download what lies outside the checkpoint, so that a run without it stops at once."""

    def load(self) -> None:
        """Read those weights now, and not at their first use."""

    def forward(
        self, image: np.ndarray, instances: Instances, maps: Mapping[str, BoxMap]
    ) -> dict[str, np.ndarray]:
        """Return the same named arrays for every (H, W, 3) BGR image, even with no instances.

        ``box`` has a row for each instance, and is a head's ``batch.features``. Any other may
        have any number of rows.
        """
        raise NotImplementedError

    # For encoders of crops.

    @property
    def crop_size(self) -> int:
        """The side of the square to which a region is resized."""
        raise NotImplementedError

    def embed_crops(self, crops: Tensor) -> Tensor:
        """Return the (K, D) embeddings, or (K, T, D) patches, of (K, side, side, 3) RGB bytes."""
        raise NotImplementedError

    def pool(self, patches: Tensor, masks: Tensor) -> Tensor:
        """Return (M, D) embeddings of one crop's (T, D) patches, under (M, T) weights."""
        raise NotImplementedError

    def crop_network(self) -> nn.Module:
        """Return the module whose weights `embed_crops` uses."""
        raise NotImplementedError

    def embed_regions(self, image: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """Return what `embed_crops` does, in float16, for (K, 4) regions of a BGR image."""

        @torch.inference_mode()
        def embed(crops: np.ndarray) -> np.ndarray:
            return self.embed_crops(self.to_device(crops)).cpu().numpy()

        if not len(regions):
            return no_embeddings(self.channels["crop"], self.pools_patches)
        self.load()  # Weights that are made in inference mode could give no heatmap.
        return embed_in_chunks(image, regions, self.crop_size, embed, self.device.type == "cpu")

    @torch.no_grad()
    def pool_patches(self, patches: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return what `pool` does, for arrays."""
        tensors = (self.to_device(array).float() for array in (patches, masks))
        return self.pool(*tensors).cpu().numpy()

    def embed_captions(self, captions: Sequence[str]) -> Tensor:
        """Return (S, D) vectors, whose products with a crop's say how well each describes it."""
        raise NotImplementedError

    def unload_text(self) -> None:
        """Free what only new captions need."""

    def heatmap(self, image: np.ndarray, region: np.ndarray, text: Tensor) -> np.ndarray:
        """Return an (h, w) map from 0 to 1 of where a region matches a (D,) text vector."""
        raise NotImplementedError


class DetectorFeatures(Encoder):
    """Reads the detector's ``box`` map at each instance, be it detected or given."""

    reads_maps = True
    exportable = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = {"box": channels}

    def forward(
        self, image: np.ndarray, instances: Instances, maps: Mapping[str, BoxMap]
    ) -> dict[str, np.ndarray]:
        boxes = self.to_device(instances.boxes)
        return {"box": maps["box"](boxes).float().cpu().numpy()}
