"""The classes of a dataset or a model."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any
from unicodedata import normalize

import numpy as np

NO_OBJECT = -1


def shift_indices(objects: np.ndarray, shift: np.ndarray | int) -> np.ndarray:
    """Add ``shift`` to box indices, leaving ``NO_OBJECT`` as it is."""
    return np.where(objects == NO_OBJECT, NO_OBJECT, objects + shift)


def look_up_cells(table: np.ndarray, rows: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Return ``table[rows, objects]``, several times faster. ``NO_OBJECT`` is the last column."""
    cells = rows * table.shape[1] + objects
    # With the last column moved one row up, the cell before a row's first is that row's last.
    return np.column_stack([table[:, :-1], np.roll(table[:, -1], -1)]).ravel()[cells]


def name_key(name: str) -> str:
    """Return what two spellings of a class share: case, spaces and underscores do not matter."""
    return re.sub(r"[\s_]+", "", normalize("NFKC", name)).casefold()


def join_names(names: Iterable[str], known: Sequence[str]) -> np.ndarray:
    """Return each name's index in ``known``, or -1."""
    index = {name_key(name): position for position, name in enumerate(known)}
    return np.array([index.get(name_key(name), -1) for name in names], dtype=np.int64)


class NameTable(dict[str, int]):
    """Numbers names as they are looked up. ``names`` holds the first spelling of each."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: list[str] = []
        self._by_key: dict[str, int] = {}
        for name in names:
            self.__missing__(name)

    def __missing__(self, name: str) -> int:
        index = self[name] = self._by_key.setdefault(name_key(name), len(self.names))
        if index == len(self.names):
            self.names.append(name)
        return index


def _union(names: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    known = {name_key(name) for name in names}
    return names + tuple(name for name in more if name_key(name) not in known)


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

    def class_ids(self, verbs: np.ndarray, objects: np.ndarray) -> np.ndarray:
        """Return the index in ``combinations`` of each verb and object, or -1."""
        return look_up_cells(self.table(np.arange(len(self.combinations)), -1), verbs, objects)

    def combination_names(self) -> list[tuple[str, str]]:
        """Return the verb and the object of each combination; "" stands for no object."""
        objects = (*self.objects, "")
        return [(self.verbs[verb], objects[thing]) for verb, thing in self.combinations]

    def join_combinations(self, other: "Vocabulary") -> np.ndarray:
        """Return the index in ``combinations`` of each of ``other``'s, by name, or -1."""
        own, wanted = (
            [f"{verb}\0{thing}" for verb, thing in vocabulary.combination_names()]
            for vocabulary in (self, other)
        )
        return join_names(wanted, own)

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """Append what only ``other`` has, so that every index of this one stays valid."""
        objects, verbs = _union(self.objects, other.objects), _union(self.verbs, other.verbs)
        object_ids = [*join_names(other.objects, objects).tolist(), NO_OBJECT]
        verb_ids = join_names(other.verbs, verbs).tolist()
        theirs = [(verb_ids[verb], object_ids[thing]) for verb, thing in other.combinations]
        combinations = tuple(dict.fromkeys([*self.combinations, *theirs]))
        counts = dict(zip(theirs, other.train_counts or (), strict=False))
        counts.update(zip(self.combinations, self.train_counts or (), strict=False))
        return Vocabulary(
            objects=objects,
            verbs=verbs,
            subjects=tuple(sorted({*self.subjects, *(object_ids[n] for n in other.subjects)})),
            combinations=combinations,
            train_counts=tuple(counts.get(pair, 0) for pair in combinations) if counts else None,
        )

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
