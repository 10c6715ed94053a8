"""What inference returns, and the files that it writes."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmhoi.apis.frames import Frame, Source
from mmhoi.datasets.formats.predictions import prediction_line
from mmhoi.errors import InputError
from mmhoi.files import atomic_path, refuse_overwriting
from mmhoi.structures.images import write_image
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.visualization.visualizer import HOIVisualizer

PREDICTIONS = "predictions.jsonl"


@dataclass(frozen=True, eq=False)
class HOIResult:
    """The interactions of one picture or video frame, best first.

    Attributes:
        prediction: The arrays; their labels and verbs index ``vocabulary``.
        frame: The index in a video.
        time: The time in a video, in seconds.
    """

    prediction: ImagePrediction
    vocabulary: Vocabulary = field(repr=False)
    frame: int | None = None
    time: float | None = None

    def line(self, **extra: Any) -> str:
        """Return the line of a predictions file."""
        if self.frame is not None:
            extra = {"frame": self.frame, "time": self.time, **extra}
        names = self.vocabulary.objects, self.vocabulary.verbs
        return prediction_line(self.prediction, *names, **extra)

    def to_dict(self) -> dict[str, Any]:
        """Return that line as plain data: ``file_name``, ``instances`` and ``interactions``."""
        return json.loads(self.line())

    def triplets(self) -> list[tuple[str, str, str | None, float]]:
        """Return the subject's class, the verb, the object's class and the score of each."""
        found = self.prediction
        # The None at the end is what NO_OBJECT indexes.
        names: list[Any] = [*(self.vocabulary.objects[label] for label in found.labels), None]
        rows = zip(found.subjects, found.verbs, found.objects, found.scores.tolist(), strict=True)
        return [(names[s], self.vocabulary.verbs[v], names[o], score) for s, v, o, score in rows]


class ResultWriter(ExitStack):
    """Writes ``predictions.jsonl`` and the drawings. No file gets its name before it is whole.

    Args:
        folder: Where to write; with None nothing is written.
        other_inputs: Files besides the sources that must not be overwritten.
        origin: Where the boxes come from; every line states it.
    """

    def __init__(
        self,
        folder: Path | None,
        sources: Sequence[Source],
        other_inputs: Sequence[Path],
        vocabulary: Vocabulary,
        pictures: bool,
        origin: str,
    ) -> None:
        super().__init__()
        self.origin, self.lines = origin, None
        self.drawings = _drawing_paths(folder, sources) if folder and pictures else {}
        if folder is None:
            return
        inputs = [*other_inputs, *(s.content for s in sources if isinstance(s.content, Path))]
        refuse_overwriting([folder / PREDICTIONS, *self.drawings.values()], inputs)
        self.visualizer = HOIVisualizer(threshold=0)
        self.visualizer.dataset_meta = {"classes": vocabulary.objects, "verbs": vocabulary.verbs}
        scratch = self.enter_context(atomic_path(folder / PREDICTIONS))
        self.lines = self.enter_context(scratch.open("w", encoding="utf-8"))
        self.open_video = self.enter_context(ExitStack())

    def add(self, frame: Frame, result: HOIResult) -> None:
        """Write one frame's result."""
        if self.lines is not None:
            self.lines.write(result.line(detector=self.origin))
        if (path := self.drawings.get(frame.source.name)) is None:
            return
        drawing = self.visualizer.draw_prediction(frame.image, result.prediction)
        if frame.index is None:
            write_image(drawing, path)
            return
        # Codecs take only even sizes.
        drawing = np.pad(drawing, [(0, side % 2) for side in drawing.shape[:2]] + [(0, 0)], "edge")
        if frame.index == 0:
            self._start_video(path, frame.fps, (drawing.shape[1], drawing.shape[0]))
        self.video.write(drawing)
        self.frames_written += 1

    def _start_video(self, path: Path, fps: float, size: tuple[int, int]) -> None:
        self.open_video.close()
        scratch = self.open_video.enter_context(atomic_path(path)).absolute()
        self.video = cv2.VideoWriter(str(scratch), cv2.VideoWriter.fourcc(*"mp4v"), fps, size)
        self.frames_written = 0

        def finish(failure: object, *_: object) -> None:
            self.video.release()
            # OpenCV reports no failed write, not even on a full disk.
            stored = cv2.VideoCapture(str(scratch)).get(cv2.CAP_PROP_FRAME_COUNT)
            if failure is None and stored != self.frames_written:
                raise InputError(f"{path}: could not write the whole video; is the disk full?")

        self.open_video.push(finish)


def _drawing_paths(folder: Path, sources: Sequence[Source]) -> dict[str, Path]:
    """Name a drawing after its source, keeping the old suffix where two would clash."""
    suffixes = {source.name: ".mp4" if source.is_video else ".jpg" for source in sources}
    short = {name: Path(name).with_suffix(suffix) for name, suffix in suffixes.items()}
    if len({str(path).casefold() for path in short.values()}) == len(short):
        return {name: folder / path for name, path in short.items()}
    return {name: folder / f"{name}{suffix}" for name, suffix in suffixes.items()}
