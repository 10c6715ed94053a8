"""What a search returns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmhoi.errors import InputError
from mmhoi.index.rows import File, Frame
from mmhoi.inference.pixels import ImageReference
from mmhoi.inference.results import HOIResult, Interaction
from mmhoi.io.sources import Source
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary


class PairKey(NamedTuple):
    """One subject, or one pair, of an index. As text it stays valid while its file is indexed."""

    frame: int
    subject: int
    obj: int

    def __str__(self) -> str:
        return "_".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> "PairKey":
        """Read what `str` wrote."""
        parts = re.fullmatch(r"([0-9]{1,19})_([0-9]{1,6})_(-1|[0-9]{1,6})", text)
        if parts is None or int(parts[1]) >= 2**63:
            raise InputError(f"{text!r} is not the key of a hit")
        return cls(*map(int, parts.groups()))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Hit(HOIResult):
    """The answers in one image of an archive, or at one moment of a video.

    Attributes:
        path: The image or the video.
        id: The number by which `Archive.hit` finds it again.
        is_in_place: False if the file has moved or changed since it was indexed.
    """

    path: Path
    id: int
    is_in_place: bool

    @property
    def score(self) -> float:
        """That of its best answer."""
        return float(self.prediction.scores.max(initial=0))

    def key(self, interaction: Interaction) -> str:
        """Return the name under which `Archive.teach` takes a mark for one of its answers."""
        obj = NO_OBJECT if interaction.object_index is None else interaction.object_index
        return str(PairKey(self.id, interaction.subject_index, obj))

    def line(self, **extra: object) -> str:
        return super().line(**{"path": str(self.path), **extra})


class Scored(NamedTuple):
    """A frame, less its embeddings, and its answers, best first."""

    frame: Frame
    found: ImagePrediction


def best_first(scored: Iterable[Scored]) -> list[Scored]:
    """Sort frames by their best answers. Of a video, keep each track's best moment for a phrase."""
    kept = []
    shown: set[tuple[int, int, object]] = set()
    for frame, found in sorted(scored, key=lambda one: (-one.found.scores[0], one.frame.id)):
        if found.tracks is None:
            kept.append(Scored(frame, found))
            continue
        assert found.phrases is not None
        answers = zip(found.tracks[found.subjects].tolist(), found.phrases, strict=True)
        own = {(frame.content, *answer) for answer in answers}
        if own - shown:
            kept.append(Scored(frame, found))
        shown |= own
    return kept


class _Preview(ImageReference):
    """A video's frame, enlarged from the index's small copy."""

    def __init__(self, jpeg: bytes, size: tuple[int, ...]) -> None:
        self.jpeg = jpeg
        self.size = size

    def __call__(self) -> np.ndarray:
        rgb = Image.open(BytesIO(self.jpeg)).resize((self.size[0], self.size[1]))
        return np.ascontiguousarray(np.asarray(rgb)[:, :, ::-1])

    def __getstate__(self) -> dict[str, object]:
        return vars(self)


def make_hit(scored: Scored, file: File, vocabulary: Vocabulary, index: Path) -> Hit:
    """Return the hit of a frame, as one of the files that hold it."""
    frame, found = scored
    path = file.place(index)
    is_in_place = path.is_file() and path.stat().st_size == file.size
    pixels = ImageReference()
    if frame.preview is not None:
        pixels = _Preview(frame.preview, frame.size)
    elif is_in_place:
        pixels = ImageReference(source=Source(file.name, path))
    found = replace(found, file_name=file.name)
    return Hit(
        found,
        vocabulary,
        frame.size,
        frame.number,
        frame.time,
        pixels=pixels,
        path=path,
        id=frame.id,
        is_in_place=is_in_place,
    )
