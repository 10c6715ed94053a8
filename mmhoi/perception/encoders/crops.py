"""The encoder of the vision-language head: a few crops of each image, embedded by SigLIP."""

from collections.abc import Sequence
from math import isqrt

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.perception.crops import CropLimits, crop_pixels
from mmhoi.perception.encoders.base import Encoder
from mmhoi.perception.encoders.siglip import Siglip, shared_siglip
from mmhoi.perception.encoders.siglip_towers import ImageTower
from mmhoi.perception.int8.rounding import check_has_scales
from mmhoi.perception.recording import recorded
from mmhoi.registry import MODELS

# How deep in the image tower a heatmap is read. Later layers store things in blank patches.
HEATMAP_DEPTH = 0.6


@MODELS.register_module()
class CropEncoder(Encoder):
    """Embeds the regions around the pairs that are most likely to interact.

    Its features, for K regions and N instances, are ``crop`` (K, D), ``region`` (K, 4),
    ``crop_of_pair`` (N * N,): for each subject and object, the region that shows them, or -1, and
    ``unjudged`` (N,): True for a subject that a limit kept it from looking at.

    Args:
        model: A `Siglip` on the hub. Its weights stay out of checkpoints.
        channels: The width of its embeddings.
        max_crops: The most regions of one image, or None to judge every subject.
        min_worth: A pair with a lower priority gets no region of its own.
        first_pass: Rank the pairs with the head's layout prior, which should then be frozen, or
            the cache is filled anew for each state of it. Otherwise near, sure boxes come first.
        views: Give each pair its own `view_features`, in place of ``crop``.
    """

    exportable = True

    def __init__(
        self,
        model: PathLike,
        channels: int = 768,
        max_crops: int | None = 4,
        min_worth: float = 0.1,
        first_pass: bool = True,
        views: bool = False,
    ) -> None:
        super().__init__()
        self.source = str(model)
        self.channels = {"crop": channels}
        self.pools_patches = views
        self.crop_limits = CropLimits(max_crops, min_worth, first_pass)

    @property
    def siglip(self) -> Siglip:
        """The hub model."""
        return shared_siglip(self.source)

    @property
    def tower(self) -> ImageTower:
        """Its image tower, on this encoder's device and at its precision."""
        return self.siglip.image_tower(self.device, self.dtype)

    @property
    def crop_size(self) -> int:
        return self.siglip.config.vision_config.image_size

    def fetch(self) -> None:
        _ = self.siglip.folder

    def load(self) -> None:
        _ = self.tower

    def set_precision(self, dtype: torch.dtype) -> None:
        if dtype == torch.int8:
            check_has_scales(self.siglip.int8_scales, self.source)
        self.dtype = dtype

    def fingerprint(self) -> str:
        return self.source

    def crop_network(self) -> nn.Module:
        return self.tower

    def embed_crops(self, crops: Tensor) -> Tensor:
        embed = self.tower.embed_patches if self.pools_patches else self.tower.embed_images
        return self._checked(embed(crops))

    def pool(self, patches: Tensor, masks: Tensor) -> Tensor:
        return self.tower.pool(patches, masks)

    def embed_captions(self, captions: Sequence[str]) -> Tensor:
        return self._checked(self.siglip.embed_sentences(captions))

    def unload_text(self) -> None:
        self.siglip.unload_text()

    def heatmap(self, image: np.ndarray, region: np.ndarray, text: Tensor) -> np.ndarray:
        crop = torch.from_numpy(crop_pixels(image, region[None], self.crop_size))
        crop = crop.to(self.device).float().requires_grad_()
        tower = self.siglip.image_tower(self.device)  # In float32, since int8 has no gradient.
        layers = tower.layers
        with torch.enable_grad(), recorded(layers[int(HEATMAP_DEPTH * len(layers))]) as layer:
            match = tower.embed_images(crop)[0] @ text
        patches = layer.inputs[0]
        (gradient,) = torch.autograd.grad(match, patches)
        gains = (gradient * (patches - patches.mean(dim=1, keepdim=True))).sum(dim=2).relu()
        heat = gains.detach().float().cpu().numpy().reshape(isqrt(gains.numel()), -1)
        heat = cv2.GaussianBlur(heat, (0, 0), 0.8)
        return heat / max(heat.max(), 1e-12)

    def _checked(self, vectors: Tensor) -> Tensor:
        if (width := vectors.shape[-1]) != self.channels["crop"]:
            raise InputError(f"{self.source} gives {width} numbers: set model.encoder.channels")
        return vectors
