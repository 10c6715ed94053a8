"""The base class of heads."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.backbone import Maps
from mmhoi.models.losses import verb_loss
from mmhoi.structures.actions import Action
from mmhoi.structures.batch import HOIBatch, Queries
from mmhoi.structures.data_sample import unlabelled_batch
from mmhoi.structures.joining import PairedImage
from mmhoi.structures.vocabulary import Vocabulary


class HeadOutput(NamedTuple):
    """A head's result for P pairs.

    Attributes:
        logits: (P, V) for each branch, by name.
        features: (P, D) for each named pair feature. Loss hooks read them.
    """

    logits: dict[str, Tensor]
    features: dict[str, Tensor]


class Explanation(NamedTuple):
    """One view of why a pair got its score.

    Attributes:
        name: The end of its file's name.
        heatmap: (h, w) from 0 to 1, over the box ``region`` of the model's input.
        attention: The subject's weight on each other instance.
        note: A line for the pair's label.
    """

    name: str
    heatmap: np.ndarray | None = None
    region: np.ndarray | None = None
    attention: Mapping[int, float] | None = None
    note: str = ""


# `Encoder.embed_captions`, and `Encoder.heatmap` for one image.
EmbedCaptions = Callable[[list[str]], Tensor]
RegionHeatmap = Callable[[np.ndarray, Tensor], np.ndarray]


class Ranker(nn.Module):
    """A part of a head that says which pairs need a crop. It is a `PairRanker`."""

    def probabilities(self, batch: HOIBatch) -> Tensor:
        """Return (P,): how likely each pair is to interact at all."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Return text that changes whenever the probabilities may."""
        raise NotImplementedError

    @torch.no_grad()
    def rank(self, image: PairedImage) -> np.ndarray:
        """Return the `probabilities` of one image's pairs."""
        batch = unlabelled_batch([image]).to(next(self.parameters()).device)
        return self.probabilities(batch).cpu().numpy()


class HOIHead(nn.Module):
    """A head with one branch needs only `forward`.

    The model passes to a head's constructor those of these arguments that it names:
    ``vocabulary``, ``map_channels``, ``last_stage``, ``feature_channels``, ``encoder_channels``
    and ``word_vectors``.

    Attributes:
        pair_channels: The width of each named pair feature. A loss hook that names none
            reads the first.
        reads_text: Whether it can be asked for any phrase, through `queries`.
        pairs_at_once: Set if no pair's score depends on another pair, and each takes so much
            memory that an export should score only this many at a time.
        layer_options: The arguments that add layers, each with its default. A checkpoint's values
            replace a config's, since its weights must fit.
    """

    pair_channels: dict[str, int]
    reads_text = False
    pairs_at_once: int | None = None
    layer_options: Mapping[str, object] = MappingProxyType({})

    def __init__(self) -> None:
        super().__init__()
        self.pair_channels = {}

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        """Score the batch's pairs. ``maps`` is None in a model with no backbone."""
        raise NotImplementedError

    def loss(self, output: HeadOutput, batch: HOIBatch) -> dict[str, Tensor]:
        """Return each branch's loss: by default the mean over all pairs and verbs."""
        return {
            f"loss_{branch}": verb_loss(logits, batch.positive, self.label_weights(batch))
            for branch, logits in output.logits.items()
        }

    def label_weights(self, batch: HOIBatch) -> Tensor:
        """Return the (P, V) weight of each label in that mean."""
        return ~batch.ignored

    def label_counts(self, output: HeadOutput, batch: HOIBatch) -> dict[str, Tensor]:
        """Return how many labels each loss is a mean of, so that ranks are weighted by theirs.

        Loss hooks scale their terms by the first.
        """
        count = self.label_weights(batch).sum()
        return {f"loss_{branch}": count for branch in output.logits}

    def scores(self, output: HeadOutput) -> Tensor:
        """Return (P, V) scores from 0 to 1."""
        (logits,) = output.logits.values()
        return logits.float().sigmoid()

    def explain(
        self, maps: Maps | None, batch: HOIBatch, pair: int, verb: int, heatmap: RegionHeatmap
    ) -> list[Explanation]:
        """Show why one pair of a single image got its score for a verb."""
        raise InputError(f"{type(self).__name__} has no maps or attention to show")

    # For heads that read crops and text.

    @property
    def ranker(self) -> Ranker | None:
        """What tells the encoder which pairs to crop."""
        return None

    def embed_captions(self, embed: EmbedCaptions) -> None:
        """Fill in the vectors of the head's own captions that it lacks."""

    def similar_verbs(self, old: Vocabulary, old_weights: Mapping[str, Tensor]) -> np.ndarray | int:
        """Return, for each of its verbs, the nearest in meaning of another such head's, or -1."""
        return -1

    def queries(
        self, actions: Sequence[Action], classes: tuple[str, ...], embed: EmbedCaptions
    ) -> Queries:
        """Return the ``batch.queries`` of typed actions, whose labels index ``classes``."""
        raise NotImplementedError

    def query_scores(self, output: HeadOutput, batch: HOIBatch, queries: Queries) -> Tensor:
        """Return their (P, Q) scores from 0 to 1."""
        raise NotImplementedError
