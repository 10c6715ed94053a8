"""Who acts on what, judged from boxes and classes alone."""

import hashlib
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from mmhoi.models import geometry
from mmhoi.models.heads.base import Ranker
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary

CLASS_CHANNELS = 32
CLAIM_CHANNELS = 32
ANY_VERB = -1.5  # The logit of a verb that was never trained, less that of interacting at all.
NO_OBJECT_LOGIT = -5.0  # Of a verb without an object, about which a box says next to nothing.


class Prior(NamedTuple):
    """The (P, C) features of P pairs, the (P, 1) logits of interacting, and the (P, V) of verbs."""

    features: Tensor
    interacts: Tensor
    verbs: Tensor


class PairCompetition(nn.Module):
    """Tells each pair how far it trails the best pair with its object, and with its subject."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.claim = nn.Sequential(nn.Linear(channels, CLAIM_CHANNELS), nn.ReLU())
        self.update = nn.Sequential(
            nn.Linear(channels + 2 * CLAIM_CHANNELS, channels),
            nn.ReLU(),
            nn.Linear(channels, channels),
        )

    def forward(self, pairs: Tensor, group_ids: Tensor, weights: Tensor, groups: int) -> Tensor:
        """Update (P, C) pair features.

        Args:
            group_ids: (2, P) numbers below ``groups``. The pairs of one group compete.
            weights: (2, P) how much each pair counts as a competitor: its other box's score.
        """
        claims = self.claim(pairs)
        gaps_to_max = []
        for ids, weight in zip(group_ids, weights, strict=True):
            weighted = claims * weight[:, None]
            index = ids[:, None].expand_as(weighted)
            maxima = weighted.new_zeros(groups, CLAIM_CHANNELS)
            maxima = maxima.scatter_reduce(0, index, weighted, "amax")
            gaps_to_max.append((maxima.index_select(0, ids) - claims).relu())
        return pairs + self.update(torch.cat([pairs, *gaps_to_max], dim=1))


class LayoutPrior(Ranker):
    """Scores whether a pair interacts at all, and each verb as a departure from that.

    A verb that was never trained therefore follows the pair, and a class that was never trained
    is an object like any other.

    Args:
        rounds: The number of `PairCompetition` layers.
        class_dropout: The share of training pairs whose object's class is hidden.
    """

    def __init__(
        self, vocabulary: Vocabulary, channels: int, rounds: int = 2, class_dropout: float = 0.1
    ) -> None:
        super().__init__()
        self.class_dropout = class_dropout
        self.classes = nn.Parameter(torch.zeros(len(vocabulary.objects), CLASS_CHANNELS))
        self.embed = nn.Sequential(
            nn.Linear(geometry.LAYOUT_CHANNELS + CLASS_CHANNELS, channels),
            nn.ReLU(),
            nn.Linear(channels, channels),
        )
        self.rivalries = nn.ModuleList(PairCompetition(channels) for _ in range(rounds))
        self.norm = nn.LayerNorm(channels)
        self.interacts = nn.Linear(channels, 1)
        self.verbs = nn.Linear(channels, len(vocabulary.verbs))
        nn.init.zeros_(self.verbs.weight)
        nn.init.zeros_(self.verbs.bias)

    def forward(self, batch: HOIBatch) -> Prior:
        subjects, objects = batch.pairs.unbind(dim=1)
        classes = self._class_vectors(batch.labels[objects].clamp(max=len(self.classes)))
        pairs = self.embed(torch.cat([_layout(batch), classes], dim=1))
        # Subjects compete for an object, and the objects of one class compete for a subject.
        same_subject_and_class = cells(batch, subjects, first_of_class(batch)[objects])
        group_ids = torch.stack([objects, same_subject_and_class])
        weights = batch.scores[batch.pairs].T * ~batch.objectless
        for competition in self.rivalries:
            pairs = competition(pairs, group_ids, weights, cell_count(batch))
        pairs = self.norm(pairs)
        interacts = self.interacts(pairs).float()
        verbs = interacts + self.verbs(pairs) + ANY_VERB
        objectless = batch.objectless[:, None]
        return Prior(
            pairs,
            interacts.masked_fill(objectless, 0),
            verbs.masked_fill(objectless, NO_OBJECT_LOGIT),
        )

    def probabilities(self, batch: HOIBatch) -> Tensor:
        return self(batch).interacts[:, 0].sigmoid()

    def fingerprint(self) -> str:
        """Return a hash of the weights that decide ``interacts``, which the verbs' do not."""
        weights = [one for name, one in self.state_dict().items() if not name.startswith("verbs.")]
        return hashlib.sha256(parameters_to_vector(weights).cpu().numpy().tobytes()).hexdigest()

    def _class_vectors(self, labels: Tensor) -> Tensor:
        """Any other class, and a hidden one, is a vector of zeros."""
        vectors = F.embedding(labels, F.pad(self.classes, (0, 0, 0, 1)))
        if self.training and self.classes.requires_grad and torch.is_grad_enabled():
            return vectors * (torch.rand_like(vectors[:, :1]) >= self.class_dropout)
        return vectors


def cell_count(batch: HOIBatch) -> int:
    """Return the length of the images' n-by-n tables of subject and object, laid end to end."""
    return len(batch.edges.ends) + len(batch.labels)


def cells(batch: HOIBatch, subjects: Tensor, objects: Tensor) -> Tensor:
    """Return the places of some pairs of instances in those tables."""
    first_instances = first_rows(batch.instance_images, len(batch.sizes))[batch.instance_images]
    return batch.edges.offsets[subjects] + subjects + objects - first_instances[objects]


def first_rows(images: Tensor, image_count: int) -> Tensor:
    """Return where the rows of each image start, given the image of each row."""
    counts = images.new_zeros(image_count).scatter_add(0, images, torch.ones_like(images))
    return counts.cumsum(dim=0) - counts


def _layout(batch: HOIBatch) -> Tensor:
    """Return `layout_features` of each pair, with its subject in the middle of a square image.

    So a pair means the same wherever it stands, and labels need give only an image's long side.
    """
    subjects, objects = batch.boxes[batch.pairs].unbind(dim=1)
    square = batch.sizes[batch.pair_images].amax(dim=1, keepdim=True).expand(-1, 2)
    shift = ((square - subjects[:, :2] - subjects[:, 2:]) / 2).repeat(1, 2)
    return geometry.layout_features(subjects + shift, objects + shift, square)


def first_of_class(batch: HOIBatch) -> Tensor:
    """Return, for each of N instances, the first one of its image and class."""
    i, j = batch.edges.ends.unbind(dim=1)
    candidates = torch.where(batch.labels[i] == batch.labels[j], j, i)
    instances = torch.arange(len(batch.labels), device=i.device)
    return instances.scatter_reduce(0, i, candidates, "amin")
