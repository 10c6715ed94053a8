"""Matching the names that labelling tools give pictures with the pictures' own."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from unicodedata import normalize

from mmhoi.structures.image_names import ImageIndex

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
# Label Studio cuts an upload's whole path to 100 letters, and ends it with seven random ones.
_CUT = re.compile(r"(.{60,})_[a-z0-9]{7}(\.\w+)")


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
