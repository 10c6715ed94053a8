"""Finding an image by a name that may carry more or fewer folders."""

from collections import defaultdict
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np


def _parts(name: str) -> list[str]:
    """Return the path's parts, last first, in one spelling for every operating system."""
    parts = normalize("NFC", name).casefold().replace("\\", "/").split("/")
    return [part for part in reversed(parts) if part not in ("", ".")] or [""]


class ImageIndex:
    """Positions of image names. Two names agree if one path ends with the other."""

    def __init__(self, names: Sequence[str]) -> None:
        # Backwards, so that the first of equal names stays.
        self._exact = dict(zip(reversed(names), range(len(names) - 1, -1, -1), strict=True))
        self._by_path: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[int]] = defaultdict(list)

    def find(self, name: str) -> list[int]:
        """Return the position of ``name``, else those of all the names that agree with it."""
        if name in self._exact:
            return [self._exact[name]]
        if not self._by_path:
            self._index_paths()
        path = tuple(_parts(name))
        shorter = (self._by_path.get(path[:length]) for length in range(len(path), 0, -1))
        if path not in self._by_path and path in self._by_ending:
            return self._by_ending[path]
        return next(filter(None, shorter), [])

    def positions(self, names: Sequence[str]) -> np.ndarray:
        """Return the position of each name, or -1 where none agrees with it or several do."""
        positions = np.array([self._exact.get(name, -1) for name in names], dtype=np.int64)
        for number in np.flatnonzero(positions < 0).tolist():
            if len(found := self.find(names[number])) == 1:
                positions[number] = found[0]
        return positions

    def _index_paths(self) -> None:
        for name, position in reversed(self._exact.items()):
            path = tuple(_parts(name))
            self._by_path[path].append(position)
            for length in range(1, len(path)):
                self._by_ending[path[:length]].append(position)
