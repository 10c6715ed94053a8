"""CADG-JSD: is this the feature of this object, or of any object that the verb has?"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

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


class ProjectionDiscriminator(nn.Module):
    """Gives (S, objects) logits: a map of feature and verb, dotted with each object's embedding.

    Without ``projection`` it is Table 10's single layer on ``[feature, verb, object]``. That
    is a sum of three separate terms, and can never tell which feature goes with which object.
    """

    def __init__(
        self,
        channels: int,
        verbs: nn.Embedding,
        objects: nn.Embedding,
        hidden: Sequence[int],
        projection: bool,
    ) -> None:
        super().__init__()
        self.objects = objects
        self.object_term = nn.Linear(objects.embedding_dim, 1, bias=False)
        nn.init.zeros_(self.object_term.weight)
        self.projection = projection
        self.sample = Conditioned(channels, verbs, hidden, 1 + projection * objects.embedding_dim)

    def forward(self, features: Tensor, verbs: Tensor) -> Tensor:
        sample, objects = self.sample(features, verbs), self.objects.weight
        logits = sample[:, :1] + self.object_term(objects).T
        if self.projection:
            logits = logits + sample[:, 1:] @ objects.T / math.sqrt(objects.shape[1])
        return logits


@MODELS.register_module()
class CADGJSD(Adversary):
    """Equation 15, with the exact sum over the objects.

    Args:
        hidden: The widths of the discriminator's hidden layers; Table 10 has none.
        projection: False gives Table 10's discriminator, which is blind.
        embeddings: A GloVe or word2vec file; by default the embeddings are learned.
        game: `Adversary`'s settings.
    """

    shares: Tensor
    divergence_per_value = 0.5

    def __init__(
        self,
        vocabulary: Vocabulary,
        channels: int,
        weight: float = 16.0,
        hidden: Sequence[int] = HIDDEN,
        projection: bool = True,
        embeddings: PathLike | None = None,
        **game: Any,
    ) -> None:
        super().__init__(weight, **game)
        verbs, objects = (embedding(n, embeddings) for n in (vocabulary.verbs, vocabulary.objects))
        self.discriminator = ProjectionDiscriminator(channels, verbs, objects, hidden, projection)
        shares = object_shares(torch.from_numpy(vocabulary.count_table()).float())
        self.register_buffer("shares", shares, persistent=False)

    def value(self, logits: Tensor, samples: PairSamples) -> Tensor:
        own = F.logsigmoid(logits.gather(1, samples.objects[:, None]).squeeze(1))
        return own + (self.shares[samples.verbs] * F.logsigmoid(-logits)).sum(dim=1)

    def blind_value(self, samples: PairSamples) -> Tensor:
        return torch.full(samples.verbs.shape, -math.log(4), device=samples.verbs.device)
