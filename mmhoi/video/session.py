"""`VideoSession`: all the state of one video."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mmhoi.inference.pixels import ImageReference
from mmhoi.inference.predictor import Predictor, tell_unjudged
from mmhoi.inference.prompts import Prompts
from mmhoi.inference.results import FrameUpdate, HOIResult
from mmhoi.inference.thresholds import Thresholds
from mmhoi.io.video_reader import VideoFrame
from mmhoi.notices import notify
from mmhoi.structures.episodes import Episode
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.video.crop_cache import CropFeatureCache
from mmhoi.video.episodes import FLOOR, EpisodeSegmenter
from mmhoi.video.settings import VideoSettings
from mmhoi.video.tracking import Tracker


class VideoSession:
    """Holds a video's tracks, cached crops and open episodes. Frames must come in order.

    Each frame goes through `predict`, which is slow, and then through `advance`.

    Args:
        first_track: The number of the first new track.
    """

    def __init__(
        self,
        predictor: Predictor,
        prompts: Prompts,
        thresholds: Thresholds,
        settings: VideoSettings,
        name: str,
        first_track: int = 1,
    ) -> None:
        self.predictor = predictor
        self.prompts = prompts
        self.thresholds = thresholds
        self.name = name
        self.perception = predictor.perception(prompts)
        self.tracker = Tracker(settings.max_gap, prompts.vocabulary.subjects, first_track)
        self.crop_cache = CropFeatureCache(settings.refresh)
        self.segmenter = EpisodeSegmenter(name, prompts.vocabulary, settings)
        self.time = 0.0  # The end of the last frame.
        self.dropped = 0
        self.unjudged = 0  # The most of any frame.
        self.only_replayed = True

    def predict(
        self, frames: Sequence[VideoFrame], given: Sequence[Instances] | None = None
    ) -> list[ImagePrediction]:
        """Detect, track and score the next frames. ``given`` boxes replace the detector's."""
        self.only_replayed = False
        images = [frame.image for frame in frames]
        instances = []
        for frame, found in zip(frames, self.perception.detect(images, given), strict=True):
            tracked = self._track(frame, found.instances, were_given=given is not None)
            reuse = partial(self.crop_cache.embeddings, frame)
            found = replace(found, instances=tracked)
            instances.append(self.perception.encode(frame.image, found, reuse))
        predictions = self.predictor.score(images, instances, self.prompts)
        self.unjudged = max(self.unjudged, *(one.unjudged for one in predictions))
        return [replace(prediction, file_name=self.name) for prediction in predictions]

    def replay(self, frame: VideoFrame, earlier: ImagePrediction, given: Instances | None) -> None:
        """In place of `predict`, follow the tracks of a frame that an earlier run has done."""
        if given is None:
            self.tracker.replay(frame, earlier)
        else:
            self.tracker.number_given(frame, given)

    def advance(self, frame: VideoFrame, prediction: ImagePrediction) -> FrameUpdate:
        """Update the episodes with a frame's prediction, and apply the thresholds."""
        vocabulary = self.prompts.vocabulary
        self.time = frame.end
        self.dropped = frame.dropped
        found = self.thresholds.apply(prediction, FLOOR)
        thresholds = self.thresholds(found)
        ended = self.segmenter.update(frame, found, thresholds)
        kept = found.scores >= thresholds
        result = HOIResult(
            prediction=found.take(kept),
            vocabulary=vocabulary,
            size=frame.image.shape[1::-1],
            frame=frame.index,
            time=frame.time,
            ongoing=self.segmenter.ongoing(),
            dropped=frame.dropped,
            pixels=ImageReference(frame.image),
        )
        return FrameUpdate(result, ended, replace(result, prediction=found.take(~kept)))

    def close(self, time: float | None = None) -> list[Episode]:
        """End the open episodes: at ``time``, or else with the last frame."""
        if self.dropped:
            notify(f"{self.name}: dropped {self.dropped:,} frames while the model was busy")
        tell_unjudged(f"{self.name}, in its fullest frame", self.unjudged)
        return self.segmenter.close(self.time if time is None else time)

    def _track(self, frame: VideoFrame, found: Instances, were_given: bool) -> Instances:
        if were_given:
            return self.tracker.number_given(frame, found)
        tracked = self.tracker.number_detected(frame, self.perception.select(found), found)
        return self.perception.select(tracked)
