"""Class names, compared without regard to case, spaces and underscores."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from unicodedata import normalize

import numpy as np


@lru_cache(maxsize=2**14)
def name_key(name: str) -> str:
    """Return the key by which names are compared: it ignores case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", normalize("NFKC", name)).casefold()


def join_names(names: Iterable[str], known: Sequence[str]) -> np.ndarray:
    """Return each name's index in ``known``, or -1."""
    index = {name_key(name): position for position, name in enumerate(known)}
    return np.array([index.get(name_key(name), -1) for name in names], dtype=np.int64)


class NameTable(dict[str, int]):
    """Gives each new name the next index. ``names`` holds the first spelling of each."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: list[str] = []
        self._by_key: dict[str, int] = {}
        for name in names:
            self.__missing__(name)

    def __missing__(self, name: str) -> int:
        index = self._by_key.setdefault(name_key(name), len(self.names))
        self[name] = index
        if index == len(self.names):
            self.names.append(name)
        return index
