"""The instances and pairs of several images, laid end to end so that heads need no loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from mmhoi.compat.devices import copy_to
from mmhoi.structures.joining import FEATURE, FEATURE_IMAGES


class Edges(NamedTuple):
    """The E edges that join every two instances of an image both ways, sorted by ``i``.

    Attributes:
        ends: (E, 2) instances ``i`` and ``j``.
        offsets: (N,) where each instance's edges start.
        kinds: (K, 2) the distinct pairs of classes of ``i`` and ``j``.
        kind_of: (E,) each edge's row of ``kinds``.
    """

    ends: Tensor
    offsets: Tensor
    kinds: Tensor
    kind_of: Tensor


class Queries(NamedTuple):
    """Q actions that a head which reads text is asked for. Their scores follow its verbs'.

    Attributes:
        labels: (Q,) the object class of each, or ``NO_OBJECT``.
        texts: (Q, 3, D) its embedded caption; the same less its modifiers; and its verb alone.
        neutral: (1, D) the caption of a subject and nothing more.
        any_action: (1, D) the mean of some captions of a subject who does something vague.
        rivals: (Q, R, D) for a new class, its captions with the commonest verbs; else zeros.
        rival_verbs: (R,) those verbs.
        similar: (Q, K) the head's own verbs that may mean the same.
        similarity: (Q, K) the probability that each does.
        kinds: (Q,) how each is judged: a `Kind`.
        has_modifiers: (Q,) True where words describe the subject or the object.
        keeps_own: Whether the head's own verbs are wanted too.
    """

    labels: Tensor
    texts: Tensor
    neutral: Tensor
    any_action: Tensor
    rivals: Tensor
    rival_verbs: Tensor
    similar: Tensor
    similarity: Tensor
    kinds: Tensor
    has_modifiers: Tensor
    keeps_own: bool = False


@dataclass(frozen=True, eq=False)
class HOIBatch:
    """B images, N instances, P pairs and V verbs.

    Every index whose length depends on the data is here already, so that a head never has to
    wait for a GPU to learn a shape.

    Attributes:
        sizes: (B, 2) width and height of each image, without padding.
        instance_counts: (B,) which stays on the CPU.
        boxes: (N, 4) float32 x1, y1, x2, y2.
        labels: (N,) object classes.
        scores: (N,) detection scores, 1 for true boxes.
        instance_images: (N,) image indices.
        pairs: (P, 2) instance indices of subject and object.
        pair_images: (P,) image indices.
        pair_counts: (B,) which stays on the CPU.
        objectless: (P,) True where a subject acts alone, and so stands in both columns.
        object_labels: (P,) the class of each pair's object, or ``NO_OBJECT``.
        subjects: The (S,) instances that are a subject, and (P,) each pair's index among them.
        named_features: The encoder's arrays, each with the rows of all images. One whose name
            ends in ``_shape`` stays on the CPU.
        feature_images: For each of those, the image of each row.
        positive: (P, V) the true verbs.
        ignored: (P, V) labels that are neither true nor false.
        true_triplets: The (T,) pairs and (T,) verbs of the true labels that have an object.
        queries: Set at inference, to score other verbs or classes than the head's own.
    """

    sizes: Tensor
    instance_counts: Tensor
    boxes: Tensor
    labels: Tensor
    scores: Tensor
    instance_images: Tensor
    pairs: Tensor
    pair_images: Tensor
    pair_counts: Tensor
    objectless: Tensor
    object_labels: Tensor
    subjects: tuple[Tensor, Tensor]
    edges: Edges
    named_features: dict[str, Tensor]
    feature_images: dict[str, Tensor]
    positive: Tensor
    ignored: Tensor
    true_triplets: tuple[Tensor, Tensor]
    queries: Queries | None = None

    @classmethod
    def from_named(cls, tensors: Mapping[str, Tensor]) -> "HOIBatch":
        """Return a batch without labels, from the arrays of `join_images` as tensors."""
        names = [name.removeprefix(FEATURE) for name in tensors if name.startswith(FEATURE)]
        no_labels = tensors["objectless"][:, None][:, :0]
        no_rows = tensors["pair_images"][:0]
        return cls(
            sizes=tensors["sizes"],
            instance_counts=tensors["instance_counts"],
            boxes=tensors["boxes"],
            labels=tensors["labels"],
            scores=tensors["scores"],
            instance_images=tensors["instance_images"],
            pairs=tensors["pairs"],
            pair_images=tensors["pair_images"],
            pair_counts=tensors["pair_counts"],
            objectless=tensors["objectless"],
            object_labels=tensors["object_labels"],
            subjects=(tensors["subjects"], tensors["subject_of"]),
            edges=Edges(*(tensors[f"edge_{name}"] for name in Edges._fields)),
            named_features={name: tensors[FEATURE + name] for name in names},
            feature_images={name: tensors[FEATURE_IMAGES + name] for name in names},
            positive=no_labels,
            ignored=no_labels,
            true_triplets=(no_rows, no_rows),
        )

    @property
    def features(self) -> Tensor:
        """(N, D) the feature ``box``: the detector's, unless the model has another encoder."""
        return self.named_features.get("box", self.boxes[:, :0])

    def to(self, device: torch.device | str) -> "HOIBatch":
        """Return the batch on a device."""
        return self._with_tensors(lambda tensor: copy_to(tensor, device))

    def pin_memory(self) -> "HOIBatch":
        """Return the batch in pinned memory. A `DataLoader` calls this."""
        return self._with_tensors(Tensor.pin_memory)

    def _with_tensors(self, change: Callable[[Tensor], Tensor]) -> "HOIBatch":
        names = (field.name for field in fields(self) if not field.name.endswith("_counts"))
        changed = tree_map_only(Tensor, change, {name: getattr(self, name) for name in names})
        shapes = {name: one for name, one in self.named_features.items() if name.endswith("_shape")}
        changed["named_features"] |= shapes
        return replace(self, **changed)


def rows_by_object(table: Tensor, batch: HOIBatch) -> Tensor:
    """Return each pair's row of a table that has one for each object class, and two more.

    Those are for any class that the table lacks, and for no object.
    """
    return table[batch.object_labels.clamp(max=len(table) - 2)]
