"""A head's weights, carried over to other classes by name."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from mmhoi.checkpoint.weights import load_weights
from mmhoi.models.building import build_head, word_vectors_for
from mmhoi.models.heads import HOIHead
from mmhoi.models.hoi_detector import HOIDetector
from mmhoi.structures.names import join_names
from mmhoi.structures.vocabulary import Vocabulary

# So many made-up classes of each kind are added to a head, to see which of its axes grow.
PROBES = {"verbs": 1, "objects": 5, "combinations": 11}

Rows = dict[str, np.ndarray]  # For each kind of class, each new one's old index, or -1.


def same_classes(one: Vocabulary, other: Vocabulary) -> bool:
    """Tell whether every index means the same in both."""
    return all(getattr(one, kind) == getattr(other, kind) for kind in PROBES)


def transferred_head(
    model: HOIDetector, old: Vocabulary, stored: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return weights for a model's head from those of one like it that had other classes.

    Classes are matched by name, and a new class keeps the weights that it has now. But in a head
    that reads text, a new verb starts as the old one that is nearest in meaning.
    """
    head = model.network.head
    settings = model.network_settings

    def build(vocabulary: Vocabulary) -> HOIHead:
        words = word_vectors_for(vocabulary, settings["word_channels"])
        return build_head(
            settings["head"], vocabulary, model.encoder, model.network.backbone, words
        )

    rows = _rows_by_name(model.vocabulary, old)
    weights = _joined_weights(build, head.state_dict(), stored, model.vocabulary, rows)
    if not head.reads_text or model.encoder is None:
        return weights
    load_weights(head, weights, "the starting checkpoint")
    head.embed_captions(model.encoder.embed_captions)
    rows["verbs"] = np.where(rows["verbs"] < 0, head.similar_verbs(old, stored), rows["verbs"])
    return _joined_weights(build, head.state_dict(), stored, model.vocabulary, rows)


def _rows_by_name(new: Vocabulary, old: Vocabulary) -> Rows:
    """Find the new classes among the old ones."""
    return {
        "verbs": join_names(new.verbs, old.verbs),
        "objects": join_names(new.objects, old.objects),
        "combinations": old.join_combinations(new),
    }


def _joined_weights(
    build: Callable[[Vocabulary], nn.Module],
    own: Mapping[str, Tensor],
    stored: Mapping[str, Tensor],
    new: Vocabulary,
    rows: Rows,
) -> dict[str, Tensor]:
    """Return a head's ``stored`` weights in the order of the new classes, whose own rows stay.

    No head has to declare which of its axes list classes, and no size is taken for a sign of one.

    Args:
        build: Builds the head for any vocabulary.
        own: The weights that it starts with.
    """
    with torch.random.fork_rng(devices=[]):
        grown = build(_with_probes(new)).state_dict()
    kinds = {growth: kind for kind, growth in PROBES.items()}
    joined = dict(stored)
    for key in own.keys() & stored.keys():
        growths = np.subtract(grown[key].shape, own[key].shape).tolist()
        if not {*growths} <= {0, *kinds}:  # It depends on the classes in some other way.
            joined[key] = own[key]
        elif any(growths) and stored[key].ndim == own[key].ndim:
            axes = [rows[kinds[growth]] if growth else None for growth in growths]
            joined[key] = _joined(own[key], stored[key], axes)
    return joined


def _with_probes(vocabulary: Vocabulary) -> Vocabulary:
    verbs, objects, combinations = PROBES.values()
    counts = vocabulary.train_counts
    return replace(
        vocabulary,
        verbs=(*vocabulary.verbs, *(f"probe {n}" for n in range(verbs))),
        objects=(*vocabulary.objects, *(f"probe {n}" for n in range(objects))),
        combinations=vocabulary.combinations + ((len(vocabulary.verbs), 0),) * combinations,
        train_counts=counts and counts + (1,) * combinations,
    )


def _joined(own: Tensor, stored: Tensor, axes: list[np.ndarray | None]) -> Tensor:
    """Rows after those of the classes, such as that of no object, keep their order at the end."""
    places, sources = [], []
    for size, old_size, rows in zip(own.shape, stored.shape, axes, strict=True):
        if rows is None and size != old_size:
            return stored  # Loading will name it.
        rows = np.zeros(0, np.int64) if rows is None else rows
        rows = np.append(rows, np.arange(old_size - size + len(rows), old_size))
        places.append(np.flatnonzero(rows >= 0))
        sources.append(rows[rows >= 0])
    joined = own.cpu().clone()
    joined[np.ix_(*places)] = stored.cpu()[np.ix_(*sources)].to(joined)
    return joined
