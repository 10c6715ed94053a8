"""Several images' instances and pairs, joined into the named arrays that make a `HOIBatch`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mmhoi.structures.groups import expand_ranges
from mmhoi.structures.vocabulary import NO_OBJECT

# In front of the name of an encoder's array, and of the images of its rows.
FEATURE, FEATURE_IMAGES = "feature_", "images_of_"


class PairedImage(NamedTuple):
    """One image as a head sees it.

    Attributes:
        shape: Its height and width.
        boxes: (N, 4) in that image.
        pairs: (P, 2) subject and object, or ``NO_OBJECT``.
    """

    shape: Sequence[int]
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    pairs: np.ndarray
    features: Mapping[str, np.ndarray]


def join_images(images: Sequence[PairedImage]) -> dict[str, np.ndarray]:
    """Return what `HOIBatch.from_named` takes, which is also an exported scorer's input."""
    labels = np.concatenate([one.labels for one in images])
    counts = np.array([len(one.labels) for one in images], np.int64)
    pair_images = _owners([one.pairs for one in images])
    ends = np.concatenate([one.pairs for one in images])
    objectless = ends[:, 1] == NO_OBJECT
    ends = np.where(objectless[:, None], ends[:, :1], ends)
    ends += (counts.cumsum() - counts)[pair_images, None]
    subjects, subject_of = np.unique(ends[:, 0], return_inverse=True)
    features = {name: [one.features[name] for one in images] for name in images[0].features}
    return {
        "sizes": np.array([one.shape[::-1] for one in images], np.float32),
        "instance_counts": counts,
        "boxes": np.concatenate([one.boxes for one in images], dtype=np.float32),
        "labels": labels,
        "scores": np.concatenate([one.scores for one in images], dtype=np.float32),
        "instance_images": _owners([one.labels for one in images]),
        "pairs": ends,
        "pair_images": pair_images,
        "pair_counts": np.array([len(one.pairs) for one in images], np.int64),
        "objectless": objectless,
        "object_labels": np.where(objectless, NO_OBJECT, labels[ends[:, 1]]),
        "subjects": subjects,
        "subject_of": subject_of,
        **{f"edge_{name}": array for name, array in complete_graphs(counts, labels).items()},
        **{FEATURE + name: np.concatenate(arrays) for name, arrays in features.items()},
        **{FEATURE_IMAGES + name: _owners(arrays) for name, arrays in features.items()},
    }


def complete_graphs(counts: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Return the `Edges` of graphs that have (B,) ``counts`` nodes, of (N,) classes."""
    degrees = np.repeat(counts - 1, counts)
    i, j = expand_ranges(np.repeat(counts.cumsum() - counts, counts), degrees)
    j += j >= i  # No loops.
    classes = labels.max(initial=0) + 1
    kinds, kind_of = np.unique(labels[i] * classes + labels[j], return_inverse=True)
    return {
        "ends": np.c_[i, j],
        "offsets": degrees.cumsum() - degrees,
        "kinds": np.c_[np.divmod(kinds, classes)],
        "kind_of": kind_of,
    }


def _owners(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return, for each row of the joined arrays, the index of the array that it came from."""
    return np.repeat(np.arange(len(arrays)), list(map(len, arrays)))
