"""Who acts on what, judged from boxes and classes alone."""

import hashlib
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from mmhoi.models import geometry
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary

CLASS_CHANNELS = 32
CLAIM_CHANNELS = 32
ANY_VERB = -1.5  # The logit of a verb that was never trained, less that of interacting at all.
ALONE = -5.0  # The logit of a verb without an object, of which a box says next to nothing.


class Prior(NamedTuple):
    """The (P, C) features of P pairs, the (P, 1) logits of interacting, and the (P, V) of verbs."""

    features: Tensor
    interacts: Tensor
    verbs: Tensor


class PairCompetition(nn.Module):
    """Tells each pair by how much others outbid it: for its object, and for its subject."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.claim = nn.Sequential(nn.Linear(channels, CLAIM_CHANNELS), nn.ReLU())
        self.update = nn.Sequential(
            nn.Linear(channels + 2 * CLAIM_CHANNELS, channels),
            nn.ReLU(),
            nn.Linear(channels, channels),
        )

    def forward(self, pairs: Tensor, contests: Tensor, weights: Tensor, count: int) -> Tensor:
        """Update (P, C) pair features.

        Args:
            contests: (2, P) group numbers below ``count``. The pairs of one group are rivals.
            weights: (2, P) how far each pair counts as a rival: a doubtful box, hardly.
        """
        claims, outbid = self.claim(pairs), []
        for groups, scores in zip(contests, weights, strict=True):
            bids = claims * scores[:, None]
            places = groups[:, None].expand_as(bids)
            best = bids.new_zeros(count, CLAIM_CHANNELS).scatter_reduce(0, places, bids, "amax")
            outbid.append((best.index_select(0, groups) - claims).relu())
        return pairs + self.update(torch.cat([pairs, *outbid], dim=1))


class LayoutPrior(nn.Module):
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
        labels = batch.labels.clamp(max=len(self.classes))
        classes = self._class_vectors(labels[batch.pairs[:, 1]])
        pairs = self.embed(torch.cat([_layout(batch), classes], dim=1))
        # A subject chooses among the objects of one class, which their first one names.
        subjects, objects = batch.pairs.unbind(dim=1)
        firsts = _first_of_class(batch, labels, len(self.classes) + 1)[objects]
        contests = torch.stack([objects, cells(batch, subjects, firsts)])
        weights = batch.scores[batch.pairs].T * ~batch.objectless
        for rivalry in self.rivalries:
            pairs = rivalry(pairs, contests, weights, cell_count(batch))
        pairs, alone = self.norm(pairs), batch.objectless[:, None]
        interacts = self.interacts(pairs).float()
        verbs = interacts + self.verbs(pairs) + ANY_VERB
        return Prior(pairs, interacts.masked_fill(alone, 0), verbs.masked_fill(alone, ALONE))

    def likelihood(self, batch: HOIBatch) -> Tensor:
        """Return (P,): how likely each pair is to interact at all."""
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
    """Return `layout_features` of each pair, with its subject in the middle of a square picture.

    So a pair means the same wherever it stands, and labels need give only a picture's long side.
    """
    subjects, objects = batch.boxes[batch.pairs].unbind(dim=1)
    square = batch.sizes[batch.pair_images].amax(dim=1, keepdim=True).expand(-1, 2)
    shift = ((square - subjects[:, :2] - subjects[:, 2:]) / 2).repeat(1, 2)
    return geometry.layout_features(subjects + shift, objects + shift, square)


def _first_of_class(batch: HOIBatch, labels: Tensor, class_count: int) -> Tensor:
    """Return, for each of N instances, the first one of its image and class."""
    kinds = batch.instance_images * class_count + labels
    instances = torch.arange(len(labels), device=labels.device)
    table = labels.new_zeros(len(batch.sizes) * class_count)
    return table.scatter_reduce(0, kinds, instances, "amin", include_self=False)[kinds]
