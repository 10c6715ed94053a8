"""The step from predictions to results: episodes are followed, and weak scores left out."""

from dataclasses import replace
from typing import NamedTuple

from mmhoi.apis.predictor import Predicted
from mmhoi.inference.results import HOIResult
from mmhoi.inference.thresholds import Thresholds
from mmhoi.io.frames import End
from mmhoi.io.video_reader import VideoFrame
from mmhoi.notices import notify
from mmhoi.structures.predictions import confident
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.video.episodes import FLOOR, Episode, EpisodeSegmenter
from mmhoi.video.settings import VideoSettings


class Finished(NamedTuple):
    """A frame's result and, in a video, the interactions that only its episodes hear of."""

    predicted: Predicted
    result: HOIResult
    weak: HOIResult | None = None


Event = Finished | Episode | End


class Finisher:
    """Turns each prediction into what has happened: the episodes that ended, then the result."""

    def __init__(
        self, vocabulary: Vocabulary, thresholds: Thresholds, settings: VideoSettings
    ) -> None:
        self.vocabulary = vocabulary
        self.thresholds = thresholds
        self.settings = settings
        self.segmenter: EpisodeSegmenter | None = None
        self.time, self.dropped = 0.0, 0  # Up to the end of the last frame.

    def __call__(self, item: Predicted | End) -> list[Event]:
        if isinstance(item, End):
            return [*self.end_video(item.time), item]
        if item.frame.video is not None:
            return self._follow(item, item.frame.video)
        shown = confident(item.prediction, self.vocabulary.verbs, self.thresholds(item.prediction))
        return [Finished(item, HOIResult(shown, self.vocabulary, item.frame.image.shape[1::-1]))]

    def end_video(self, time: float) -> list[Episode]:
        """Close the open episodes, if a video is under way."""
        segmenter, self.segmenter = self.segmenter, None
        if segmenter is None:
            return []
        if self.dropped:
            notify(
                f"{segmenter.file_name}: dropped {self.dropped:,} frames while the model was busy"
            )
        return segmenter.close(time)

    def _follow(self, item: Predicted, frame: VideoFrame) -> list[Event]:
        found, vocabulary = item.prediction, self.vocabulary
        self.segmenter = self.segmenter or EpisodeSegmenter(
            found.file_name, vocabulary, self.settings
        )
        self.time, self.dropped = frame.end, frame.dropped
        found = confident(found, vocabulary.verbs, FLOOR * self.thresholds(found))
        thresholds = self.thresholds(found)
        ended = self.segmenter.update(frame, found, thresholds)
        kept = found.scores >= thresholds
        moment = frame.index, frame.time, self.segmenter.ongoing(), frame.dropped
        result = HOIResult(found.take(kept), vocabulary, frame.image.shape[1::-1], *moment)
        return [*ended, Finished(item, result, replace(result, prediction=found.take(~kept)))]
