"""The encoder of the vision-language head: a few crops of each picture, embedded."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.perception.crops import CropChoice
from mmhoi.perception.encoders.base import Encoder
from mmhoi.perception.encoders.siglip import Siglip, shared_siglip
from mmhoi.registry import MODELS
from mmhoi.structures.data_sample import unlabelled_batch
from mmhoi.structures.joining import PairedImage
from mmhoi.structures.vocabulary import Vocabulary

if TYPE_CHECKING:
    from mmhoi.models.heads.layout_prior import LayoutPrior


@MODELS.register_module()
class CropEncoder(CropChoice, Encoder):
    """Embeds the regions around the pairs that are most worth a look.

    Its features, for K regions and N instances, are ``crop`` (K, D), ``region`` (K, 4) and
    ``crop_of_pair`` (N * N,): for each subject and object, the region that shows them, or -1.

    Args:
        model: A `Siglip` on the hub. Its weights stay out of checkpoints.
        channels: The width of its embeddings.
        max_crops: The most regions of one picture. Each takes half a second of one core.
        min_worth: A pair that is worth less gets no region of its own.
        first_pass: Rank the pairs with the head's layout prior, which should then be frozen, or
            the cache is filled anew for each state of it. Otherwise near, sure boxes come first.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        model: PathLike,
        channels: int = 768,
        max_crops: int = 4,
        min_worth: float = 0.1,
        first_pass: bool = True,
    ) -> None:
        super().__init__(vocabulary, max_crops, min_worth)
        self.source, self.channels = str(model), {"crop": channels}
        self.first_pass = first_pass
        self._priors: list[LayoutPrior] = []  # No child: the head saves and moves it.

    @property
    def siglip(self) -> Siglip:
        """The hub model."""
        return shared_siglip(self.source)

    @property
    def prior(self) -> "LayoutPrior | None":
        """The first pass, if there is one."""
        return self._priors[0] if self._priors else None

    def rank_with(self, prior: "LayoutPrior") -> None:
        """Offer the head's `LayoutPrior` as the first pass."""
        self._priors = [prior] if self.first_pass else []

    def fetch(self) -> None:
        _ = self.siglip.folder

    def fingerprint(self) -> str:
        return repr([self.source, self.wanted, *(prior.fingerprint() for prior in self._priors)])

    @torch.no_grad()
    def embed(self, picture: np.ndarray, regions: np.ndarray) -> np.ndarray:
        if not len(regions):
            return np.zeros((0, self.channels["crop"]), np.float16)
        vectors = self.siglip.embed_pixels(self.siglip.pixels(picture, regions), self.device)
        return self._checked(vectors).half().cpu().numpy()

    @torch.no_grad()
    def interacts(self, image: PairedImage) -> np.ndarray:
        if self.prior is None:
            return super().interacts(image)
        return self.prior.likelihood(unlabelled_batch([image]).to(self.device)).cpu().numpy()

    def embed_captions(self, captions: Sequence[str]) -> Tensor:
        """Return (S, D) vectors, whose products with a crop's say how well each describes it."""
        return self._checked(self.siglip.embed_sentences(captions))

    def _checked(self, vectors: Tensor) -> Tensor:
        if (width := vectors.shape[1]) != self.channels["crop"]:
            raise InputError(f"{self.source} gives {width} numbers: set model.encoder.channels")
        return vectors
