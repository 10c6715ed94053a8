"""The adversaries of `mmhoi.adg` as loss hooks. The equations are all there."""

import torch
from torch import Tensor

from mmhoi import adg
from mmhoi.files import PathLike
from mmhoi.models.loss_hooks.base import LossHook, PairSamples
from mmhoi.models.losses import mean
from mmhoi.models.word_vectors import load_word_vectors
from mmhoi.registry import MODELS
from mmhoi.structures.vocabulary import Vocabulary


class AdversaryHook(LossHook, adg.Adversary):
    """Gives the two players' losses apart, for the runner's alternating steps.

    Args:
        per_label: Divide the network's sum by the number of labels in the head's loss, not by the
            samples. One weight then suits any head, however many labels it averages over.
        embeddings: A GloVe or word2vec file; by default the embeddings are learned.
        settings: The other arguments of the adversary.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        channels: int,
        weight: float | None = None,
        *,
        per_label: bool = True,
        embeddings: PathLike | None = None,
        **settings: object,
    ) -> None:
        if embeddings is not None and self.conditional:
            settings["verb_vectors"] = load_word_vectors(str(embeddings), vocabulary.verbs)
        if embeddings is not None and isinstance(self, adg.CADGJSD):
            settings["object_vectors"] = load_word_vectors(str(embeddings), vocabulary.objects)
        counts = torch.from_numpy(vocabulary.count_table())
        super().__init__(channels, counts, weight, **settings)  # type: ignore[arg-type]
        self.per_label = per_label

    def forward(self, samples: PairSamples) -> Tensor:  # type: ignore[override]
        terms = self.discriminator_terms(samples.features, samples.verbs, samples.objects)
        return samples.per_sample(terms.sum())

    def network_loss(self, samples: PairSamples, label_count: Tensor) -> dict[str, Tensor]:
        terms = self.network_terms(samples.features, samples.verbs, samples.objects)
        total = terms.loss.sum()
        return {
            "loss": mean(total, label_count) if self.per_label else samples.per_sample(total),
            "divergence": samples.per_sample(terms.divergence.sum()),
        }


@MODELS.register_module()
class ADGKLD(AdversaryHook, adg.ADGKLD):
    """`mmhoi.adg.ADGKLD` as a loss hook."""


@MODELS.register_module()
class CADGKLD(AdversaryHook, adg.CADGKLD):
    """`mmhoi.adg.CADGKLD` as a loss hook."""


@MODELS.register_module()
class CADGJSD(AdversaryHook, adg.CADGJSD):
    """`mmhoi.adg.CADGJSD` as a loss hook."""


@MODELS.register_module()
class DeepC(AdversaryHook, adg.DeepC):
    """`mmhoi.adg.DeepC` as a loss hook."""
