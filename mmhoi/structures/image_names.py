"""Matching image names: across folders, labelling tools and the official evaluators' files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath, PureWindowsPath
from unicodedata import normalize

import numpy as np

from mmhoi.errors import InputError

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
# Label Studio cuts an upload's whole path to 100 letters, and ends it with seven random ones.
_CUT = re.compile(r"(.{60,})_[a-z0-9]{7}(\.\w+)")

_HICO_TEST_IMAGES = 9_658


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


def match_tool_names(names: Sequence[str], own_names: Sequence[str]) -> list[list[int]]:
    """Return, for each name, the positions of the own names that a tool would turn into it.

    Label Studio puts eight hexadecimal digits before an upload's name, turns spaces into
    underscores and drops other signs. CVAT lists the frames of a video with no suffix.
    """
    spellings = defaultdict(list)
    for position, name in enumerate(own_names):
        for spelling in _spellings(name):
            spellings[spelling].append(position)
    keys = list(spellings)
    index, matches = ImageIndex(keys), []
    for name in map(_as_uploaded, names):
        found = [keys[n] for n in index.find(name)]
        if not found and (cut := _CUT.fullmatch(name)):
            found = [key for key in keys if cut[1] in key and key.endswith(cut[2])]
        # A bare file name does not answer for a name with folders: they tell videos apart.
        found = [key for key in found if key.count("/") >= name.count("/")]
        matches.append(sorted({position for key in found for position in spellings[key]}))
    return matches


def _spellings(own_name: str) -> Iterator[str]:
    uploaded = _as_uploaded(own_name)
    yield uploaded
    yield uploaded.removesuffix(PureWindowsPath(uploaded).suffix)


def _as_uploaded(name: str) -> str:
    """Accents go too: from macOS they arrive as separate signs, which are dropped."""
    *folders, file = normalize("NFD", name).casefold().replace("\\", "/").split("/")
    file = re.sub(r"[^-\w.]", "", UPLOAD_PREFIX.sub("", file).strip().replace(" ", "_"))
    return "/".join([*(folder for folder in folders if folder not in ("", ".")), file])


def official_order(file_names: np.ndarray) -> np.ndarray:
    """Return the image of each column of ``all_boxes``: by name for HICO-DET's whole test set."""
    names = [PurePath(name).name for name in file_names.tolist()]
    if len(names) == _HICO_TEST_IMAGES and all(n.startswith("HICO_test2015_") for n in names):
        return np.argsort(names)
    return np.arange(len(names))


def coco_id(file_name: str) -> int:
    """Return the number that ends a COCO image's name."""
    digits = re.search(r"\d+$", PurePath(file_name).stem)
    if digits is None:
        raise InputError(f"image {file_name}: file_name: does not end in a COCO image id")
    return int(digits.group())
