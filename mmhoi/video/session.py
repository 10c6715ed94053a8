"""`VideoSession`: all the state of one video."""

from collections.abc import Sequence
from dataclasses import replace

from mmhoi.errors import InputError
from mmhoi.inference.given_boxes import FrameBoxes, GivenBoxes
from mmhoi.inference.pixels import ImageReference
from mmhoi.inference.predictor import tell_unjudged
from mmhoi.inference.results import FrameUpdate, HOIResult
from mmhoi.io.cuts import CutDetector
from mmhoi.io.frames import OwnFrames
from mmhoi.io.sources import InMemoryImage
from mmhoi.io.video_reader import DEFAULT_FPS, VideoFrame
from mmhoi.notices import notify
from mmhoi.structures.episodes import Episode
from mmhoi.structures.events import EventPhrase
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.zones import Zones
from mmhoi.video.corrections import StateCorrector
from mmhoi.video.episodes import FLOOR, EpisodeSegmenter
from mmhoi.video.motion import EventFinder
from mmhoi.video.observer import Observation, Observer
from mmhoi.video.query import Query
from mmhoi.video.scene import Event, Snapshot
from mmhoi.video.settings import VideoSettings
from mmhoi.video.zone_log import ZoneLog


class VideoSession:
    """Holds one video's tracks, cached crops and open episodes. `HOIInferencer.session` makes one.

    >>> session = inferencer.session(find=["picking up a bottle"])
    >>> for seconds, frame in camera:
    ...     print(session.update(frame, time=seconds).ended)
    >>> print(session.close())

    `update` is `observe`, which is slow and takes batches, and then `advance`. A run calls those.

    Args:
        given: Reads the given boxes, and learns their classes.
        fps: The rate of frames that come without a time.
    """

    def __init__(
        self,
        query: Query,
        settings: VideoSettings,
        name: str,
        given: GivenBoxes | None = None,
        zones: Zones | None = None,
        fps: float = DEFAULT_FPS,
    ) -> None:
        self.query = query
        self.name = name
        self.given = given
        self.zones = zones
        self.own_frames = OwnFrames(name, fps)
        self.cuts = CutDetector()
        vocabulary = query.prompts.vocabulary
        first_track = given.last_track + 1 if given else 1
        self.observer = Observer(vocabulary.subjects, settings, first_track)
        self.segmenter = EpisodeSegmenter(name, vocabulary, settings)
        self.corrector = StateCorrector()
        self.event_finder = EventFinder(query)
        self.zone_log = ZoneLog()
        self.kept: ImagePrediction | None = None  # The last keyframe's, down to the `FLOOR`.
        self.scene_start = 0.0
        self.time = 0.0  # The end of the last frame.
        self.dropped = 0
        self.unjudged = 0  # The most of any frame.
        self.is_closed = False

    def update(
        self, frame: InMemoryImage, time: float | None = None, boxes: FrameBoxes | None = None
    ) -> HOIResult:
        """Take the next frame. Its result has the ``ongoing`` episodes, and those that ``ended``.

        Args:
            frame: An (H, W, 3) uint8 BGR array, a PIL image, or the bytes of an image file.
            time: Its seconds, which must rise from frame to frame.
            boxes: `supervision.Detections` or a list of boxes, in place of the detector's. Those
                that have a track keep it.
        """
        if self.is_closed:
            raise InputError(f"{self.name}: the session is closed; start another")
        current = self.own_frames.make(frame, time)
        if self.zones and (error := self.zones.misfit(current.image, self.name)):
            raise error
        given = None
        if boxes is not None:
            assert self.given is not None
            given = self.given.parse(boxes, current.image, self.name, current.index)
        self.own_frames.last = current  # Only now, so that a refused frame changes nothing.
        current = self.cuts.mark(current)
        (observation,) = self.observe([current], [given])
        return self.advance(current, observation).result

    def close(self, time: float | None = None) -> list[Episode]:
        """End the open episodes and return them: at ``time``, or else with the last frame."""
        if self.is_closed:
            return []
        if self.dropped:
            notify(f"{self.name}: dropped {self.dropped:,} frames while the model was busy")
        tell_unjudged(f"{self.name}, in its fullest frame", self.unjudged)
        self.is_closed = True
        self.time = self.time if time is None else time
        return self.interrupt()

    def interrupt(self) -> list[Episode]:
        """End the open episodes with the last frame, as when a camera breaks off."""
        events = self._end_scene()
        episodes = self.segmenter.close(self.time)
        episodes += [*self._as_episodes(events, self.query.events), *self._missed_holds(events)]
        return [self.zone_log.locate(episode) for episode in episodes]

    def learn_classes(self) -> None:
        """Ask about the classes of given boxes that have only now come for the first time."""
        if self.given and len(self.given.labels) > len(self.query.objects):
            self.query = self.query.with_classes(self.given.classes)
            self.segmenter.vocabulary = self.query.prompts.vocabulary
            self.event_finder.ask(self.query)

    def observe(
        self,
        frames: Sequence[VideoFrame],
        given: Sequence[Instances | None],
        earlier: Sequence[ImagePrediction] = (),
    ) -> list[Observation]:
        """Run the networks on the next frames, where needed. See `Observer.observe`."""
        self.learn_classes()
        return self.observer.observe(self.query, frames, given, earlier)

    def advance(self, frame: VideoFrame, observation: Observation) -> FrameUpdate:
        """Update the events and episodes with a frame, and apply the thresholds."""
        events = self._end_scene() if observation.scene_start != self.scene_start else []
        self.scene_start = observation.scene_start
        self.time = frame.end
        self.dropped = frame.dropped
        found, snapshot = self._corrected(frame, observation)
        events += self.event_finder.update(snapshot) if observation.is_current else []
        typed_events = self._as_episodes(events, self.query.events)
        thresholds = self.query.thresholds(found)
        ended = self.segmenter.update(frame, found, thresholds)
        ended += [*typed_events, *self._missed_holds(events)]
        ongoing = self.segmenter.ongoing()
        if self.zones:
            ended = [self.zone_log.locate(episode) for episode in ended]
            subjects = [snapshot.tracks[row] for row in snapshot.subjects]
            places = self.zones.containing(found.boxes[snapshot.subjects])
            self.zone_log.update(frame.time, zip(subjects, places, strict=True))
            self.zone_log.forget(frame.time, ongoing)
        kept = found.scores >= thresholds
        result = HOIResult(
            prediction=found.take(kept),
            vocabulary=self.query.prompts.vocabulary,
            size=frame.image.shape[1::-1],
            frame=frame.index,
            time=frame.time,
            ongoing=tuple(map(self.zone_log.locate, ongoing)),
            ended=tuple(ended),
            dropped=frame.dropped,
            gap=frame.gap,
            zones=self.zones,
            pixels=ImageReference(frame.image),
        )
        return FrameUpdate(result, typed_events, replace(result, prediction=found.take(~kept)))

    def _corrected(
        self, frame: VideoFrame, observation: Observation
    ) -> tuple[ImagePrediction, Snapshot]:
        """Return a frame's interactions down to the `FLOOR`, and its boxes in the scene."""
        found = observation.prediction
        if found is None:
            assert self.kept is not None
            found = replace(self.kept, boxes=observation.instances.boxes)
        vocabulary = self.query.prompts.vocabulary
        pixels = None if observation.were_given else observation.change.thumbnail
        snapshot = Snapshot(frame, found, vocabulary, observation.view, pixels)
        if observation.change.is_keyframe:
            self.unjudged = max(self.unjudged, found.unjudged)
            self.corrector.follow(snapshot)
            if not observation.is_replayed:
                found = self.corrector.correct(found, snapshot, self.query.prompts)
        if observation.prediction is not None:
            found = self.query.thresholds.apply(replace(found, file_name=self.name), FLOOR)
        if observation.change.is_keyframe:
            self.kept = found
            self.corrector.note_seats(found, snapshot, vocabulary)
        return found, snapshot

    def _end_scene(self) -> list[Event]:
        """Return the last events before a cut, and forget all motion."""
        events = self.event_finder.close()
        self.event_finder = EventFinder(self.query)
        self.corrector = StateCorrector()
        return events

    def _missed_holds(self, events: Sequence[Event]) -> list[Episode]:
        """Whoever has picked something up or put it down has held it, whatever the scores say."""
        holds = self._as_episodes([one for one in events if one.shows_grip], self.query.holds)
        return [hold for hold in holds if self.segmenter.is_missed(hold)]

    def _as_episodes(
        self, events: Sequence[Event], phrases: Sequence[EventPhrase]
    ) -> list[Episode]:
        """Return an episode for each phrase that an event answers."""
        return [
            event.as_episode(self.name, phrase)
            for event in events
            for phrase in phrases
            if event.answers(phrase)
            and event.score >= self.query.thresholds.of_phrase(phrase.text, phrase.verb)
        ]
