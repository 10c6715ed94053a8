"""The step from frames to predictions: in batches, tracked, and never twice."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmhoi.inference.given_boxes import GivenBoxes
from mmhoi.io.frames import End, Frame
from mmhoi.sinks.journal import Journal
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.video.looks import LookMemory
from mmhoi.video.settings import VideoSettings

if TYPE_CHECKING:
    from mmhoi.inference.prompts import Search
    from mmhoi.video.tracking import Tracker


class Predicted(NamedTuple):
    """A frame's prediction, its `Journal.key`, and whether an earlier run made it."""

    frame: Frame
    prediction: ImagePrediction
    key: str | None
    was_done: bool


class Predictor:
    """Runs the model on the frames that ``journal`` does not have yet."""

    def __init__(
        self,
        model: "Search",
        given: GivenBoxes | None,
        settings: VideoSettings,
        journal: Journal | None,
    ) -> None:
        self.model = model
        self.given = given
        self.settings = settings
        self.journal = journal
        self._start_video()

    def __call__(self, items: Iterable[Frame | End], batch_size: int) -> Iterator[Predicted | End]:
        """Yield a prediction for each frame. No batch reaches past an `End`."""
        batch: list[Frame] = []
        for item in items:
            if isinstance(item, Frame):
                batch.append(item)
            if len(batch) == batch_size or isinstance(item, End):
                yield from self._predict(batch)
                batch = []
            if isinstance(item, End):
                self._start_video()
                if self.given:
                    self.given.report(item.source)
                yield item
        yield from self._predict(batch)

    def _start_video(self) -> None:
        self.tracker: Tracker | None = None
        self.looks = LookMemory(self.settings.refresh)
        # Once one frame is new, the later lines of an earlier run have other track numbers.
        self.may_go_on = True

    def _predict(self, frames: list[Frame]) -> Iterator[Predicted]:
        given = [self.given[frame] if self.given else None for frame in frames]
        rows = zip(frames, given, strict=True)
        keys = [self.journal.key(*row) if self.journal else None for row in rows]
        done = [self._earlier(*each) for each in zip(frames, given, keys, strict=True)]
        new = [row for row, prediction in enumerate(done) if prediction is None]
        found = iter(self._detect([frames[row] for row in new], [given[row] for row in new]))
        for frame, key, earlier in zip(frames, keys, done, strict=True):
            prediction = earlier or replace(next(found), file_name=frame.source.name)
            yield Predicted(frame, prediction, key, was_done=earlier is not None)

    def _earlier(
        self, frame: Frame, given: Instances | None, key: str | None
    ) -> ImagePrediction | None:
        if self.journal is None or key is None or not self.may_go_on:
            return None
        earlier = self.journal.recall(key)
        if frame.video is None:
            return earlier
        if earlier is None:
            self.may_go_on = False
        elif given is None:
            self._tracker().replay(frame.video, earlier)
        else:
            self._track(frame, given)
        return earlier

    def _detect(self, frames: list[Frame], given: list[Instances | None]) -> list[ImagePrediction]:
        if not frames:
            return []
        return self.model.detect(
            [frame.image for frame in frames],
            given=[own for own in given if own is not None] or None,
            track=lambda index, found: self._track(frames[index], found),
            recall=lambda index, *crops: self._look(frames[index], *crops),
        )

    def _look(
        self,
        frame: Frame,
        keys: np.ndarray,
        boxes: np.ndarray,
        look: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        if frame.video is None:
            return look(np.arange(len(keys)))
        return self.looks.recall(frame.video, keys, boxes, look)

    def _track(self, frame: Frame, found: Instances) -> Instances:
        if frame.video is None:
            return found
        if self.given:
            return self._tracker().number_given(frame.video, found)
        return self._tracker().number_detected(
            frame.video, self.model.perception.select(found), found
        )

    def _tracker(self) -> "Tracker":
        from mmhoi.video.tracking import Tracker  # It takes a second, which pictures are spared.

        first = self.given.last_track + 1 if self.given else 1
        self.tracker = self.tracker or Tracker(
            self.settings.max_gap, self.model.vocabulary.subjects, first
        )
        return self.tracker
