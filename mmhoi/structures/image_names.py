"""Matching an image's name with the forms that it takes in other files.

Another file may have more or fewer folders in the name (`ImageIndex`), a labelling tool may have
renamed it (`match_tool_names`), and the official evaluators' files have only the image's position
(`official_order`) or its number (`coco_id`).
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath, PureWindowsPath
from unicodedata import normalize

import numpy as np

from mmhoi.errors import InputError

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
# Label Studio truncates an upload's path to 100 characters, and ends it with seven random ones.
_TRUNCATED = re.compile(r"(.{60,})_[a-z0-9]{7}(\.\w+)")

_HICO_TEST_IMAGES = 9_658


def _reversed_parts(name: str) -> list[str]:
    """Return the path's parts, last first, normalized to be equal on every operating system."""
    parts = normalize("NFC", name).casefold().replace("\\", "/").split("/")
    return [part for part in reversed(parts) if part not in ("", ".")] or [""]


class ImageIndex:
    """Finds the positions of image names. Two names match if one path ends with the other."""

    def __init__(self, names: Sequence[str]) -> None:
        # Filled backwards, so that the first of equal names wins.
        self._exact = dict(zip(reversed(names), range(len(names) - 1, -1, -1), strict=True))
        self._by_path: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._by_ending: dict[tuple[str, ...], list[int]] = defaultdict(list)

    def find(self, name: str) -> list[int]:
        """Return the position of ``name``, or else those of all the names that match it."""
        if name in self._exact:
            return [self._exact[name]]
        if not self._by_path:
            self._index_paths()
        path = tuple(_reversed_parts(name))
        if path in self._by_path:
            return self._by_path[path]
        if path in self._by_ending:  # Indexed names with more folders.
            return self._by_ending[path]
        for length in range(len(path) - 1, 0, -1):  # Indexed names with fewer folders.
            if path[:length] in self._by_path:
                return self._by_path[path[:length]]
        return []

    def positions(self, names: Sequence[str]) -> np.ndarray:
        """Return the position of each name, or -1 where no name or several names match it."""
        positions = np.array([self._exact.get(name, -1) for name in names], dtype=np.int64)
        for number in np.flatnonzero(positions < 0).tolist():
            found = self.find(names[number])
            if len(found) == 1:
                positions[number] = found[0]
        return positions

    def _index_paths(self) -> None:
        for name, position in reversed(self._exact.items()):
            path = tuple(_reversed_parts(name))
            self._by_path[path].append(position)
            for length in range(1, len(path)):
                self._by_ending[path[:length]].append(position)


def match_tool_names(names: Sequence[str], file_names: Sequence[str]) -> list[list[int]]:
    """Return, for each of a labelling tool's names, the positions of the files that it may mean.

    Label Studio puts eight hexadecimal digits before an upload's name, turns spaces into
    underscores and drops other punctuation. CVAT lists the frames of a video with no suffix.
    """
    spellings = defaultdict(list)
    for position, name in enumerate(file_names):
        for spelling in _spellings(name):
            spellings[spelling].append(position)
    keys = list(spellings)
    index = ImageIndex(keys)
    matches = []
    for name in map(_as_uploaded, names):
        found = [keys[n] for n in index.find(name)]
        if not found and (truncated := _TRUNCATED.fullmatch(name)):
            start, suffix = truncated.groups()
            found = [key for key in keys if start in key and key.endswith(suffix)]
        # A bare file name does not match a name with folders, since folders tell videos apart.
        found = [key for key in found if key.count("/") >= name.count("/")]
        matches.append(sorted({position for key in found for position in spellings[key]}))
    return matches


def _spellings(file_name: str) -> Iterator[str]:
    uploaded = _as_uploaded(file_name)
    yield uploaded
    yield uploaded.removesuffix(PureWindowsPath(uploaded).suffix)


def _as_uploaded(name: str) -> str:
    """Return a name as Label Studio stores it, without the upload prefix.

    Accents are dropped too, since macOS sends them as separate combining characters.
    """
    *folders, file = normalize("NFD", name).casefold().replace("\\", "/").split("/")
    file = UPLOAD_PREFIX.sub("", file).strip().replace(" ", "_")
    file = re.sub(r"[^-\w.]", "", file)
    return "/".join([*(folder for folder in folders if folder not in ("", ".")), file])


def official_order(file_names: np.ndarray) -> np.ndarray:
    """Return the image of each column of ``all_boxes``. HICO-DET's test set is sorted by name."""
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
