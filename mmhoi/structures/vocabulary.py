"""The classes of a dataset or a model."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

NO_OBJECT = -1


def name_key(name: str) -> str:
    """Return what two spellings of a class share: case, spaces and underscores do not matter."""
    return re.sub(r"[\s_]+", "", name).casefold()


def join_names(names: Iterable[str], known: Sequence[str]) -> np.ndarray:
    """Return each name's index in ``known``, or -1."""
    index = {name_key(name): position for position, name in enumerate(known)}
    return np.array([index.get(name_key(name), -1) for name in names], dtype=np.int64)


@dataclass(frozen=True)
class Vocabulary:
    """Object classes and verbs, and the ways in which they combine.

    Attributes:
        objects: The classes of all boxes, subjects included.
        verbs: The verbs.
        subjects: Indices of the object classes that act.
        combinations: The valid ``(verb, object)`` index pairs: the classes of mAP, in order.
            The object is ``NO_OBJECT`` where a verb occurs without one.
        train_counts: Training pairs of each combination, or None where they are unknown.
    """

    objects: tuple[str, ...]
    verbs: tuple[str, ...]
    subjects: tuple[int, ...]
    combinations: tuple[tuple[int, int], ...]
    train_counts: tuple[int, ...] | None = None

    def table(self, values: Any, fill: Any) -> np.ndarray:
        """Spread one value per combination over a (verbs, objects + 1) table.

        The last column is that of ``NO_OBJECT``, so -1 indexes it.
        """
        table = np.full((len(self.verbs), len(self.objects) + 1), fill)
        verbs, objects = np.array(self.combinations, dtype=np.int64).reshape(-1, 2).T
        table[verbs, objects] = values
        return table

    def count_table(self) -> np.ndarray:
        """Return the (verbs, objects) training counts."""
        return self.table(self.train_counts or 0, 0)[:, :-1]

    def to_dict(self) -> dict[str, Any]:
        """Return plain data, for configs and checkpoints."""
        return asdict(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Vocabulary":
        """Undo `to_dict`."""
        counts = data.get("train_counts")
        return cls(
            objects=tuple(data["objects"]),
            verbs=tuple(data["verbs"]),
            subjects=tuple(data["subjects"]),
            combinations=tuple((verb, thing) for verb, thing in data["combinations"]),
            train_counts=None if counts is None else tuple(counts),
        )
