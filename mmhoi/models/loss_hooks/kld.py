"""The hooks whose discriminator names the object: ADG-KLD, CADG-KLD and DeepC."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmhoi.files import PathLike
from mmhoi.models.loss_hooks.adversary import (
    HIDDEN,
    Adversary,
    Conditioned,
    embedding,
    object_shares,
)
from mmhoi.models.loss_hooks.base import PairSamples
from mmhoi.registry import MODELS
from mmhoi.structures.vocabulary import Vocabulary


@MODELS.register_module()
class CADGKLD(Adversary):
    """Equation 12: the discriminator names the object from the feature and the verb.

    Args:
        hidden: The widths of its hidden layers; Table 10 has none.
        add_prior: Add the objects' log shares to its logits, so that it learns only what the
            feature tells. Table 10 does not.
        embeddings: A GloVe or word2vec file; by default the embeddings are learned.
        game: `Adversary`'s settings.
    """

    log_prior: Tensor
    conditional = True

    def __init__(
        self,
        vocabulary: Vocabulary,
        channels: int,
        weight: float = 5.0,
        hidden: Sequence[int] = HIDDEN,
        add_prior: bool = True,
        embeddings: PathLike | None = None,
        **game: Any,
    ) -> None:
        super().__init__(weight, **game)
        self.add_prior = add_prior
        verbs = embedding(vocabulary.verbs, embeddings) if self.conditional else None
        self.discriminator = Conditioned(channels, verbs, hidden, len(vocabulary.objects))
        self.counts = torch.from_numpy(vocabulary.count_table()).float()
        log_prior = object_shares(self.prior_counts()).clamp(min=1e-12).log()
        self.register_buffer("log_prior", log_prior, persistent=False)

    def prior_counts(self) -> Tensor:
        """Return how often the game shows each (verb, object)."""
        return self.counts

    def value(self, logits: Tensor, samples: PairSamples) -> Tensor:
        if self.add_prior:
            logits = logits + self.log_prior[samples.verbs]
        return -F.cross_entropy(logits, samples.objects, reduction="none")

    def blind_value(self, samples: PairSamples) -> Tensor:
        return self.log_prior[samples.verbs, samples.objects]


@MODELS.register_module()
class ADGKLD(CADGKLD):
    """Equation 6: the same game, with the verb kept from the discriminator."""

    conditional = False

    def __init__(self, vocabulary: Vocabulary, channels: int, weight: float = 1.5, **settings: Any):
        super().__init__(vocabulary, channels, weight, **settings)

    def prior_counts(self) -> Tensor:
        return self.counts.sum(dim=0).expand_as(self.counts)


@MODELS.register_module()
class DeepC(CADGKLD):
    """Equation 25 with equal weights: each seen combination counts as much as any other."""

    sample_weights: Tensor

    def __init__(self, vocabulary: Vocabulary, channels: int, **settings: Any) -> None:
        super().__init__(vocabulary, channels, **settings)
        weights = self.counts.sum() / (self.counts.count_nonzero() * self.counts.clamp(min=1))
        self.register_buffer("sample_weights", weights, persistent=False)

    def prior_counts(self) -> Tensor:
        return (self.counts > 0).float()

    def value(self, logits: Tensor, samples: PairSamples) -> Tensor:
        return self.sample_weights[samples.verbs, samples.objects] * super().value(logits, samples)

    def blind_value(self, samples: PairSamples) -> Tensor:
        return self.sample_weights[samples.verbs, samples.objects] * super().blind_value(samples)
