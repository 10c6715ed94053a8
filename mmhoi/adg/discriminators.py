"""The discriminators. Each maps (S, D) features and (S,) verbs to (S, objects) logits."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from mmhoi.errors import InputError

EMBEDDING_CHANNELS = 50


def class_embedding(classes: int, vectors: Tensor | None) -> nn.Embedding:
    """Return a learned embedding, or a fixed one of the given (classes, E) vectors."""
    if vectors is None:
        return nn.Embedding(classes, EMBEDDING_CHANNELS)
    if vectors.ndim != 2 or len(vectors) != classes:
        raise InputError(f"{classes} classes need as many word vectors, not {tuple(vectors.shape)}")
    return nn.Embedding.from_pretrained(vectors.float())


class MLPDiscriminator(nn.Module):
    """An MLP on ``[feature, verb embedding]``, or on the feature alone. Its output starts at 0."""

    def __init__(
        self, channels: int, verbs: nn.Embedding | None, hidden: Sequence[int], outputs: int
    ) -> None:
        super().__init__()
        self.verbs = verbs
        widths = [channels + (0 if verbs is None else verbs.embedding_dim), *hidden]
        self.hidden = nn.Sequential()
        for in_channels, out_channels in pairwise(widths):
            self.hidden.append(nn.Linear(in_channels, out_channels))
            self.hidden.append(nn.ReLU(inplace=True))
        self.output = nn.Linear(widths[-1], outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, features: Tensor, verbs: Tensor) -> Tensor:
        if self.verbs is not None:
            features = torch.cat([features, self.verbs(verbs)], dim=1)
        return self.output(self.hidden(features))


class ProjectionDiscriminator(nn.Module):
    """An MLP on feature and verb, whose output is dotted with each object's embedding.

    Without ``projection`` and hidden layers it is Table 10's layer on ``[feature, verb, object]``.
    That is a sum of three separate terms, and cannot tell which feature goes with which object.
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
        self.projection = projection
        self.objects = objects
        self.object_term = nn.Linear(objects.embedding_dim, 1, bias=False)
        nn.init.zeros_(self.object_term.weight)
        outputs = 1 + objects.embedding_dim if projection else 1
        self.sample = MLPDiscriminator(channels, verbs, hidden, outputs)

    def forward(self, features: Tensor, verbs: Tensor) -> Tensor:
        sample = self.sample(features, verbs)  # (S, 1 + E)
        objects = self.objects.weight  # (objects, E)
        logits = sample[:, :1] + self.object_term(objects).T
        if self.projection:
            logits = logits + sample[:, 1:] @ objects.T / math.sqrt(objects.shape[1])
        return logits
