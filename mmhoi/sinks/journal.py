"""The finished lines of a run, from which the same run can go on after a stop."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmhoi.inference.results import HOIResult
from mmhoi.io.outputs import check_outputs, remove_output
from mmhoi.io.video_reader import VideoFrame
from mmhoi.notices import notify
from mmhoi.sinks.growing_file import GrowingFile
from mmhoi.structures.instances import Instances
from mmhoi.structures.names import join_names
from mmhoi.structures.predictions import NO_TRACK, ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

PARTIAL = "predictions.partial.jsonl"
RANK_PARTIAL = "predictions.rank{}.partial.jsonl"


class Entry(NamedTuple):
    """What identifies the line of an image or frame, and its prediction by an earlier run."""

    key: str = ""
    prediction: ImagePrediction | None = None


class Journal:
    """Keeps ``predictions.partial.jsonl``: ordinary lines, each with one more key, ``partial``.

    It holds a hash of the settings and of the pixels and given boxes, so that no line is taken for
    another, and in a video the scores under the threshold, which its episodes need.

    Args:
        settings: All else that a line depends on, as plain data, in one or more equivalent forms.
            New lines get the first.

    Attributes:
        rank: Any but the first adds its lines to a file of its own, which the next run takes in.
    """

    def __init__(self, folder: Path, settings: Sequence[object], vocabulary: Vocabulary) -> None:
        self.path = folder / PARTIAL
        self.rank = 0
        classes = vocabulary.to_dict()
        self.settings = [_digest(json.dumps([form, classes]).encode()) for form in settings]
        self.file: GrowingFile | None = None
        self.earlier: dict[str, int] = {}
        self.unused: set[str] = set()
        self.size = 0

    def read_earlier(self) -> None:
        """Find the lines that a stopped run has left. Call it once the folder is held."""
        if self.rank == 0:
            self._take_in_other_ranks()
        self.earlier, self.size = self._finished_lines()
        self.unused = set(self.earlier)
        if not self.earlier:
            check_outputs([self.path], "predictions")

    def look_up(
        self,
        name: str,
        image: np.ndarray,
        given: Instances | None,
        vocabulary: Vocabulary,
        frame: VideoFrame | None,
    ) -> Entry:
        """Return the key of an image or frame, and its prediction if an earlier run has made it."""
        place = frame and (frame.index, frame.time)
        about = [name, place, image.shape, zlib.crc32(image.data)]
        arrays = [] if given is None else [given.boxes, given.labels, given.scores, given.tracks]
        boxes = [array.tolist() for array in arrays if array is not None]
        key = _digest(json.dumps([about, boxes]).encode())
        if key not in self.earlier:
            return Entry(key)
        with self.path.open("rb") as file:
            file.seek(self.earlier[key])
            return Entry(key, self._prediction(json.loads(file.readline()), vocabulary))

    def add(self, entry: Entry, result: HOIResult, weak: HOIResult | None, origin: str) -> None:
        """Append a result's line, unless it came from this file."""
        if entry.prediction is not None:
            if len(self.unused) == len(self.earlier) and self.rank == 0:
                notify(f"Going on from the {len(self.earlier):,} finished lines of {self.path}")
            self.unused.discard(entry.key)
            return
        self.file = self.file or self._open()
        partial: dict[str, object] = {"settings": self.settings[0], "key": entry.key}
        if weak is not None:
            partial["weak"] = weak.to_dict()["interactions"]
        self.file.append(result.line(detector=origin, partial=partial))

    def close(self, is_whole: bool) -> None:
        """Remove the file if the run is whole, unless it has lines that the run did not use."""
        if self.file is not None:
            self.file.close()
        if self.rank:
            return
        for path in self._files_of_other_ranks() if is_whole else ():
            path.unlink()
        if is_whole and self.unused:
            remove_output(self.path, "predictions")
        elif is_whole and (self.file or self.earlier):
            self.path.unlink()
        elif self.file or self.earlier:
            notify(f"Kept the finished lines in {self.path}; the same run will go on from them")

    def _open(self) -> GrowingFile:
        if self.rank:
            return GrowingFile(self.path.with_name(RANK_PARTIAL.format(self.rank)))
        if not self.earlier:
            remove_output(self.path, "predictions")  # Another run's lines are set aside.
        return GrowingFile(self.path, keep=self.size)

    def _files_of_other_ranks(self) -> list[Path]:
        return sorted(self.path.parent.glob(RANK_PARTIAL.format("[0-9]*")))

    def _take_in_other_ranks(self) -> None:
        """Move the whole lines of a stopped run's other ranks into the first rank's file."""
        for path in self._files_of_other_ranks():
            own_size = sum(map(len, _whole_lines(self.path)))
            with closing(GrowingFile(self.path, keep=own_size)) as own:
                for line in _whole_lines(path):
                    own.append(line.decode(errors="replace"))
            path.unlink()

    def _finished_lines(self) -> tuple[dict[str, int], int]:
        """Return where each line of the same settings starts, and where the last of them ends."""
        starts = {}
        size = 0
        for line in _whole_lines(self.path):
            if (key := self._key_of(line)) is None:
                return {}, 0
            starts[key] = size
            size += len(line)
        return starts, size

    def _key_of(self, line: bytes) -> str | None:
        try:
            partial = json.loads(line)["partial"]
            return partial["key"] if partial["settings"] in self.settings else None
        except (ValueError, LookupError, TypeError):
            return None

    def _prediction(self, line: dict, vocabulary: Vocabulary) -> ImagePrediction:
        boxes = line["instances"]
        links = line["interactions"] + line["partial"].get("weak", [])
        has_tracks = "frame" in line or any("track" in box for box in boxes)
        phrases = [link.get("phrase") for link in links]
        return ImagePrediction(
            file_name=line["file_name"],
            boxes=np.array([box["bbox"] for box in boxes], np.float32).reshape(-1, 4),
            labels=join_names([box["label"] for box in boxes], vocabulary.objects),
            box_scores=np.array([box["score"] for box in boxes], np.float32),
            subjects=_indices(link["subject"] for link in links),
            objects=_indices(NO_OBJECT if x["object"] is None else x["object"] for x in links),
            verbs=join_names([link["verb"] for link in links], vocabulary.verbs),
            scores=np.array([link["score"] for link in links]),
            tracks=_indices(box.get("track", NO_TRACK) for box in boxes) if has_tracks else None,
            phrases=np.array(phrases, object) if any(phrases) else None,
        )


def _whole_lines(path: Path) -> Iterator[bytes]:
    """Yield a file's lines, if it exists, less a last one that a kill has cut off."""
    if path.is_file():
        with path.open("rb") as file:
            yield from (line for line in file if line.endswith(b"\n"))


def _indices(values: Iterable[int]) -> np.ndarray:
    return np.fromiter(values, np.int64)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
