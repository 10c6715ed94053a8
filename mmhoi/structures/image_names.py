"""Finding an image by a name that may carry more or fewer folders."""

from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize


def _parts(name: str) -> list[str]:
    """Return the path's parts, last first, in one spelling for every operating system."""
    parts = normalize("NFC", name).casefold().replace("\\", "/").split("/")
    return [part for part in reversed(parts) if part not in ("", ".")] or [""]


class ImageIndex:
    """Positions of image names. Two names agree if one path ends with the other."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact: dict[str, int] = {}
        for position, name in enumerate(names):
            self._exact.setdefault(name, position)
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

    def _index_paths(self) -> None:
        for name, position in self._exact.items():
            path = tuple(_parts(name))
            self._by_path[path].append(position)
            for length in range(1, len(path)):
                self._by_ending[path[:length]].append(position)
