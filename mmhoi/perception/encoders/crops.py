"""The encoder of the vision-language head: a few crops of each picture, embedded."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from mmengine.structures import InstanceData
from torch import Tensor

from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.perception.detectors.base import BoxMap
from mmhoi.perception.encoders.base import Encoder, Recall
from mmhoi.perception.encoders.regions import Regions, choose_regions
from mmhoi.perception.encoders.siglip import Siglip, shared_siglip
from mmhoi.registry import MODELS
from mmhoi.structures.boxes import aligned_iou
from mmhoi.structures.collate import batch_of
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.instances import Instances, Pairing
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

if TYPE_CHECKING:
    from mmhoi.models.heads.layout_prior import LayoutPrior

ITSELF = -2  # In place of the object's track, for a subject's own crop.


@MODELS.register_module()
class CropEncoder(Encoder):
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
        super().__init__()
        self.source, self.channels = str(model), {"crop": channels}
        self.max_crops, self.min_worth, self.first_pass = max_crops, min_worth, first_pass
        self.pairing = Pairing(vocabulary)
        self.wanted = sorted({thing for _, thing in vocabulary.combinations})
        self._priors: list[LayoutPrior] = []  # No child: the head saves and moves it.

    @property
    def siglip(self) -> Siglip:
        """The hub model."""
        return shared_siglip(self.source)

    def rank_with(self, prior: "LayoutPrior") -> None:
        """Offer the head's `LayoutPrior` as the first pass."""
        self._priors = [prior] if self.first_pass else []

    def fetch(self) -> None:
        _ = self.siglip.folder

    def fingerprint(self) -> str:
        return repr([self.source, self.wanted, *(prior.fingerprint() for prior in self._priors)])

    def forward(
        self,
        picture: np.ndarray,
        instances: Instances,
        maps: Mapping[str, BoxMap],
        recall: Recall | None = None,
    ) -> dict[str, np.ndarray]:
        regions = self.choose(instances, picture.shape[:2])
        if recall is None or instances.tracks is None:
            crops = self.embed(picture, regions.boxes)
        else:
            keys = instances.tracks[regions.owners]
            keys[regions.owners[:, 0] == regions.owners[:, 1], 1] = ITSELF
            boxes = instances.boxes[regions.owners]
            crops = recall(keys, boxes, lambda rows: self.embed(picture, regions.boxes[rows]))
        table = np.full((len(instances.labels),) * 2, -1, np.int16)
        table[regions.looks[:, 0], regions.looks[:, 1]] = regions.looks[:, 2]
        return {"crop": crops, "region": regions.boxes, "crop_of_pair": table.ravel()}

    def choose(self, instances: Instances, shape: Sequence[int]) -> Regions:
        """Return the regions to look at, in a picture of this height and width."""
        pairs = self.pairing(instances.labels)
        worth = self._worth(instances, pairs, shape)
        labels = np.append(instances.labels, NO_OBJECT)[pairs[:, 1]]
        rows = np.flatnonzero(np.isin(labels, self.wanted))
        rows = rows[np.argsort(-worth[rows], kind="stable")]
        ends = np.where(pairs == NO_OBJECT, pairs[:, :1], pairs)[rows]
        deserving, size = worth[rows] >= self.min_worth, (shape[1], shape[0])
        return choose_regions(instances.boxes, ends, deserving, size, self.max_crops)

    @torch.no_grad()
    def embed(self, picture: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """Return the (K, D) embeddings of (K, 4) regions of a BGR picture."""
        if not len(regions):
            return np.zeros((0, self.channels["crop"]), np.float16)
        vectors = self.siglip.embed_pixels(self.siglip.pixels(picture, regions), self.device)
        return self._checked(vectors).half().cpu().numpy()

    def embed_captions(self, captions: Sequence[str]) -> Tensor:
        """Return (S, D) vectors, whose products with a crop's say how well each describes it."""
        return self._checked(self.siglip.embed_sentences(captions))

    def _checked(self, vectors: Tensor) -> Tensor:
        if (width := vectors.shape[1]) != self.channels["crop"]:
            raise InputError(f"{self.source} gives {width} numbers: set model.encoder.channels")
        return vectors

    def _worth(self, instances: Instances, pairs: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """Return (P,) from 0 to 1: how likely a pair is to interact, or a lone subject's size."""
        if not len(pairs):
            return np.zeros(0)
        alone = pairs[:, 1] == NO_OBJECT
        sides = np.sqrt((instances.boxes[:, 2:] - instances.boxes[:, :2]).prod(axis=1))[pairs[:, 0]]
        likely = self._interacts(instances, pairs, shape) * instances.scores[pairs[:, 1]]
        return instances.scores[pairs[:, 0]] * np.where(alone, sides / sides.max(), likely)

    @torch.no_grad()
    def _interacts(self, found: Instances, pairs: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        if not self._priors:
            return _nearness(*found.boxes[pairs].transpose(1, 0, 2))
        sample = HOIDataSample(
            metainfo={"img_shape": tuple(shape), "features": {}},
            instances=InstanceData(bboxes=found.boxes, labels=found.labels, scores=found.scores),
            pairs=InstanceData(indices=pairs),
        )
        prior = self._priors[0](batch_of([sample]).to(self.device))
        return prior.interacts[:, 0].sigmoid().cpu().numpy()


def _nearness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (P,) share of each pair's union box that the two boxes fill."""
    low, high = np.minimum(first[:, :2], second[:, :2]), np.maximum(first[:, 2:], second[:, 2:])
    union = np.concatenate([low, high], axis=1)
    return np.minimum(aligned_iou(first, union) + aligned_iou(second, union), 1)
