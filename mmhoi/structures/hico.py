"""The classes of HICO-DET, and those that its zero-shot protocols hold out."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from mmhoi.errors import InputError
from mmhoi.structures.vocabulary import Vocabulary

ZERO_SHOT_PROTOCOLS = ("rf-uc", "nf-uc", "uo", "uv")


@dataclass(frozen=True, eq=False)
class ImageLabels:
    """The objects that each image is known to show, for the Known Object mode.

    Attributes:
        file_names: (I,) strings.
        shown: (I, 80) True for the objects of `hico_vocabulary` that an image shows.
    """

    file_names: tuple[str, ...]
    shown: np.ndarray


class _Tables(msgspec.Struct, rename="kebab"):
    """The content of ``hico.json``: the classes, and what each zero-shot protocol holds out."""

    classes: dict[str, dict[str, int]]  # Object, verb, training count.
    rf_uc: dict[str, list[str]]  # Object, verbs.
    nf_uc: dict[str, list[str]]
    uo: list[str]  # Objects.
    uv: list[str]  # Verbs.


@cache
def _tables() -> _Tables:
    return msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes(), type=_Tables)


@cache
def hico_vocabulary() -> Vocabulary:
    """Return the 80 objects, 117 verbs and 600 classes, each in the official order."""
    classes = _tables().classes
    objects = sorted(classes)
    verbs = sorted({verb for counts in classes.values() for verb in counts})
    return Vocabulary(
        objects=tuple(objects),
        verbs=tuple(verbs),
        subjects=(objects.index("person"),),
        combinations=tuple(
            (verbs.index(verb), objects.index(name)) for name in classes for verb in classes[name]
        ),
        train_counts=tuple(count for counts in classes.values() for count in counts.values()),
    )


def hico_class_ids(vocabulary: Vocabulary) -> np.ndarray:
    """Return the (C,) 0-based HICO-DET class of each combination, or -1."""
    return hico_vocabulary().join_combinations(vocabulary)


def has_hico_classes(vocabulary: Vocabulary) -> bool:
    """Tell whether every HICO-DET class is among the combinations."""
    return bool((vocabulary.join_combinations(hico_vocabulary()) >= 0).all())


def unseen_classes(vocabulary: Vocabulary, protocol: str) -> np.ndarray:
    """Return (C,) True for the combinations that a zero-shot protocol holds out of training."""
    if protocol not in ZERO_SHOT_PROTOCOLS:
        choices = ", ".join(ZERO_SHOT_PROTOCOLS)
        raise InputError(f"{protocol!r} is no zero-shot protocol; choose from {choices}")
    if not has_hico_classes(vocabulary):
        raise InputError(f"the zero-shot protocol {protocol} needs HICO-DET's classes")
    tables = _tables()
    official = hico_vocabulary().combination_names()
    if protocol == "uo":
        unseen = [obj in tables.uo for _, obj in official]
    elif protocol == "uv":
        unseen = [verb in tables.uv for verb, _ in official]
    else:
        held_out = tables.rf_uc if protocol == "rf-uc" else tables.nf_uc
        unseen = [verb in held_out.get(obj, ()) for verb, obj in official]
    # The appended entry is for the class id -1, a combination that HICO-DET lacks.
    return np.append(unseen, False)[hico_class_ids(vocabulary)]
