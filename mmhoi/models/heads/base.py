"""What every head is."""

from typing import NamedTuple

from torch import Tensor, nn

from mmhoi.models.backbone import Maps
from mmhoi.models.losses import verb_loss
from mmhoi.structures.batch import HOIBatch


class HeadOutput(NamedTuple):
    """A head's result for P pairs.

    Attributes:
        logits: (P, V) for each branch, by name.
        features: (P, D) for each named pair feature. Loss hooks read them.
    """

    logits: dict[str, Tensor]
    features: dict[str, Tensor]


class HOIHead(nn.Module):
    """A head with one branch needs only `forward`.

    The model passes to a head's constructor those of these arguments that it names:
    ``vocabulary``, ``map_channels``, ``last_stage``, ``feature_channels``, ``encoder_channels``
    and ``word_vectors``.

    Attributes:
        pair_channels: The width of each named pair feature. A loss hook that names none
            reads the first.
    """

    pair_channels: dict[str, int]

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
