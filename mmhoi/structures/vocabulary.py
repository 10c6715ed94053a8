"""The classes of a dataset or a model."""

from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike

from mmhoi.config_files import Config, MutableConfig
from mmhoi.structures.groups import look_up_cells
from mmhoi.structures.names import NameTable, join_names

NO_OBJECT = -1
COMMON_VERBS = 16
MANY_CLASSES = 5


def shift_indices(objects: np.ndarray, shift: np.ndarray | int) -> np.ndarray:
    """Add ``shift`` to box indices, leaving ``NO_OBJECT`` as it is."""
    return np.where(objects == NO_OBJECT, NO_OBJECT, objects + shift)


@dataclass(frozen=True)
class Vocabulary:
    """Object classes and verbs, and the ways in which they combine.

    Attributes:
        objects: The classes of all boxes, subjects included.
        verbs: The verbs.
        subjects: Indices of the object classes that can be the subject of a verb.
        combinations: The valid ``(verb, object)`` index pairs: the classes of mAP, in order.
            The object is ``NO_OBJECT`` where a verb occurs without one.
        train_counts: Training pairs of each combination, or None where they are unknown.
    """

    objects: tuple[str, ...]
    verbs: tuple[str, ...]
    subjects: tuple[int, ...]
    combinations: tuple[tuple[int, int], ...]
    train_counts: tuple[int, ...] | None = None

    def table(self, values: ArrayLike, fill: float) -> np.ndarray:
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
        return [(self.verbs[verb], objects[obj]) for verb, obj in self.combinations]

    def join_combinations(self, other: "Vocabulary") -> np.ndarray:
        """Return the index in ``combinations`` of each of ``other``'s, by name, or -1."""
        known = [f"{verb}\0{obj}" for verb, obj in self.combination_names()]
        wanted = [f"{verb}\0{obj}" for verb, obj in other.combination_names()]
        return join_names(wanted, known)

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """Append what only ``other`` has, so that every index of this one stays valid."""
        objects = NameTable(self.objects)
        verbs = NameTable(self.verbs)
        new_object = [*(objects[name] for name in other.objects), NO_OBJECT]
        new_verb = [verbs[name] for name in other.verbs]
        added = [(new_verb[verb], new_object[obj]) for verb, obj in other.combinations]
        combinations = tuple(dict.fromkeys([*self.combinations, *added]))
        # Where both have a count for a combination, this vocabulary's wins.
        counts = dict(zip(added, other.train_counts or (), strict=False))
        counts.update(zip(self.combinations, self.train_counts or (), strict=False))
        return Vocabulary(
            objects=tuple(objects.names),
            verbs=tuple(verbs.names),
            subjects=tuple(sorted({*self.subjects, *(new_object[n] for n in other.subjects)})),
            combinations=combinations,
            train_counts=tuple(counts.get(pair, 0) for pair in combinations) if counts else None,
        )

    def count_table(self) -> np.ndarray:
        """Return the (verbs, objects) training counts."""
        return self.table(self.train_counts or 0, 0)[:, :-1]

    def common_verbs(self) -> list[str]:
        """Return the verbs to try on a new class: the commonest that suit many classes."""
        classes = self.table(1, 0)[:, :-1].sum(axis=1)
        counts = self.count_table().sum(axis=1)
        order = np.argsort(-counts, kind="stable")
        order = order[classes[order] >= min(MANY_CLASSES, len(self.objects) // 4, classes.max())]
        order = order[order != join_names(["no_interaction"], self.verbs)]
        return [self.verbs[verb] for verb in order[:COMMON_VERBS]]

    def problem(self) -> str | None:
        """Say what is wrong with a vocabulary that was read from a file, if anything is."""
        objects = range(len(self.objects))
        verbs = range(len(self.verbs))
        if not all(subject in objects for subject in self.subjects) or not all(
            verb in verbs and (obj in objects or obj == NO_OBJECT)
            for verb, obj in self.combinations
        ):
            return "refers to a class or a verb that it lacks"
        if any(len(NameTable(names).names) < len(names) for names in (self.objects, self.verbs)):
            return "has a class or a verb twice"
        return None

    def to_dict(self) -> MutableConfig:
        """Return plain data, for configs and checkpoints."""
        return asdict(self)

    @classmethod
    def from_dict(cls, data: Config) -> "Vocabulary":
        """Undo `to_dict`."""
        counts = data.get("train_counts")
        return cls(
            objects=tuple(data["objects"]),
            verbs=tuple(data["verbs"]),
            subjects=tuple(data["subjects"]),
            combinations=tuple((verb, obj) for verb, obj in data["combinations"]),
            train_counts=None if counts is None else tuple(counts),
        )
