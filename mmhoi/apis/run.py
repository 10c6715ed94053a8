"""One run over some sources: each is read, predicted, written, and then handed to the caller."""

import atexit
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np
from tqdm import tqdm

from mmhoi.errors import InputError
from mmhoi.inference.given_boxes import GivenBoxes
from mmhoi.inference.pixels import ImageReference
from mmhoi.inference.predictor import Predictor, tell_unjudged
from mmhoi.inference.prompts import Prompts
from mmhoi.inference.results import HOIResult
from mmhoi.inference.thresholds import Thresholds
from mmhoi.inference.workers import on_all_cores
from mmhoi.io.frames import Playback, frame_count, read_still
from mmhoi.io.sources import Source
from mmhoi.io.video_reader import VideoFrame
from mmhoi.ranks import Ranks
from mmhoi.signals import orderly_stops, uninterrupted
from mmhoi.sinks.journal import Entry
from mmhoi.sinks.writer import Sink
from mmhoi.structures.episodes import Episode
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import NO_FRAME, ImagePrediction
from mmhoi.video.settings import VideoSettings

if TYPE_CHECKING:
    from mmhoi.video.session import VideoSession

Event = HOIResult | Episode

_unfinished: WeakSet[Generator[Event, None, None]] = WeakSet()


@atexit.register
def _close_unfinished_runs() -> None:
    """Python would close them only once it has unloaded the modules that finish their files."""
    for events in list(_unfinished):
        with suppress(ValueError):  # Another thread is running it.
            events.close()


@dataclass
class _Still:
    """An image on its way from the reader to the sink."""

    source: Source
    image: np.ndarray
    given: Instances | None
    entry: Entry
    found: ImagePrediction | None


@dataclass
class _Batch:
    """Some images, and the error of an unreadable one that came after them."""

    stills: list[_Still] = field(default_factory=list)
    error: InputError | None = None


@dataclass
class Run:
    """The work of one `HOIInferencer.events` call. However it stops, its files are closed."""

    predictor: Predictor
    prompts: Prompts
    thresholds: Thresholds
    settings: VideoSettings
    sources: Sequence[Source]
    given: GivenBoxes | None
    sink: Sink
    batch_size: int
    every: int
    progress: bool
    on_error: Callable[[InputError], None] | None
    ranks: Ranks | None

    _session: "VideoSession | None" = None  # That of the video that is under way.
    _may_stop: bool = False  # True in a last, endless source: stopping is then how the run ends.
    _unsent: deque[Event] = field(default_factory=deque)  # Written, but not yet handed on.

    def events(self) -> Generator[Event, None, None]:
        """Yield results and episodes as they come."""
        events = self._events()
        _unfinished.add(events)
        return events

    def _events(self) -> Generator[Event, None, None]:
        total = frame_count(self.sources, self.every) if self.progress and not self.ranks else None
        hidden = None if self.progress else True  # None hides it unless this is a terminal.
        with (
            orderly_stops(),
            self.sink.opened(),
            tqdm(total=total, unit="frame", leave=False, disable=hidden) as bar,
        ):
            try:
                with closing(self._all_sources()) as events:
                    for event in events:
                        bar.update(isinstance(event, HOIResult))
                        yield event
                self.sink.flush()
            except BaseException as cause:
                with uninterrupted():
                    self._stop(cause)
                if isinstance(cause, KeyboardInterrupt):
                    yield from self._send()
                raise
            with uninterrupted():
                self.sink.close()

    def _all_sources(self) -> Generator[Event, None, None]:
        own = self.ranks.share(self.sources) if self.ranks else self.sources
        for are_videos, sources in groupby(own, lambda source: source.is_video):
            if are_videos:
                for source in sources:
                    yield from self._video(source)
            else:
                yield from self._images(sources)

    def _images(self, sources: Iterable[Source]) -> Iterator[Event]:
        count = len(self.sources) // self.batch_size
        for batch in on_all_cores(
            self._predict, self._read(sources), count, self.predictor.backend
        ):
            for still in batch.stills:
                assert still.found is not None
                tell_unjudged(still.source.name, still.found.unjudged)
                kept = self.thresholds.apply(still.found)
                size = still.image.shape[1::-1]
                pixels = ImageReference(still.image, still.source)
                result = HOIResult(kept, self.prompts.vocabulary, size, pixels=pixels)
                with uninterrupted():
                    self.sink.add_image(still.source, still.image, result, still.entry)
                    self._unsent.append(result)
                yield from self._send()
            self._report(batch.error)

    def _read(self, sources: Iterable[Source]) -> Iterator[_Batch]:
        apply_profile = self.predictor.backend.perception.applies_colour_profiles
        batch = _Batch()
        for source in sources:
            try:
                image = read_still(source, apply_profile)
            except InputError as unreadable:
                batch.error = unreadable
            else:
                given = self._given(source, image)
                entry = self.sink.look_up(source.name, image, given)
                batch.stills.append(_Still(source, image, given, entry, entry.prediction))
            if batch.error or len(batch.stills) == self.batch_size:
                yield batch
                batch = _Batch()
        yield batch

    def _predict(self, batch: _Batch) -> _Batch:
        if new := [still for still in batch.stills if still.found is None]:
            given = _if_given([still.given for still in new])
            predictions = self.predictor([still.image for still in new], self.prompts, given)
            for still, found in zip(new, predictions, strict=True):
                still.found = replace(found, file_name=still.source.name)
        return batch

    def _video(self, source: Source) -> Iterator[Event]:
        from mmhoi.video.session import VideoSession  # Its tracker takes a second to import.

        first_track = self.given.last_track + 1 if self.given else 1
        self._session = session = VideoSession(
            self.predictor, self.prompts, self.thresholds, self.settings, source.name, first_track
        )
        playback = Playback(source, self.every)
        with closing(iter(playback)) as frames:
            while batch := list(islice(frames, self.batch_size)):
                yield from self._frame_batch(source, session, batch)
        if self.given:
            self.given.report(source)
        with uninterrupted():
            self._end_episodes(playback.length)
            self.sink.end_video(playback.length)
        yield from self._send()
        self._report(playback.error)

    def _frame_batch(
        self, source: Source, session: "VideoSession", frames: Sequence[VideoFrame]
    ) -> Iterator[Event]:
        given = [self._given(source, frame.image, frame.index) for frame in frames]
        entries: list[Entry] = []
        predictions: list[ImagePrediction] = []
        for frame, boxes in zip(frames, given, strict=True):
            entry = self.sink.look_up(source.name, frame.image, boxes, frame)
            # Once one frame is new, an earlier run's later frames have other track numbers.
            if entry.prediction and session.only_replayed and len(predictions) == len(entries):
                session.replay(frame, entry.prediction, boxes)
                predictions.append(entry.prediction)
                entries.append(entry)
            else:
                entries.append(Entry(entry.key))
        if (done := len(predictions)) < len(frames):
            predictions += session.predict(frames[done:], _if_given(given[done:]))
        self._may_stop = source.is_endless and source is self.sources[-1]
        for frame, prediction, entry in zip(frames, predictions, entries, strict=True):
            with uninterrupted():
                update = session.advance(frame, prediction)
                self.sink.add_frame(source, frame, update, entry)
                self._unsent.extend([*update.ended, update.result])
            yield from self._send()

    def _given(self, source: Source, image: np.ndarray, frame: int = NO_FRAME) -> Instances | None:
        return None if self.given is None else self.given.at(source, image, frame)

    def _end_episodes(self, time: float) -> None:
        """Close the session, if a video is under way."""
        if self._session is not None:
            episodes = self._session.close(time)
            self._session = None
            self._unsent.extend(episodes)
            self.sink.add_episodes(episodes)

    def _stop(self, cause: BaseException) -> None:
        """End the open episodes and the files of a run that was stopped."""
        time = self._session.time if self._session else 0.0
        if self._may_stop and not isinstance(cause, OSError):
            self._end_episodes(time)
            self.sink.end_video(time)
            self.sink.close()
        else:
            with suppress(OSError):
                self._end_episodes(time)
            self.sink.abandon(time, cause)

    def _send(self) -> Iterator[Event]:
        while self._unsent:
            yield self._unsent.popleft()

    def _report(self, error: InputError | None) -> None:
        if error and self.on_error:
            self.on_error(error)
        elif error:
            raise error


def _if_given(boxes: Sequence[Instances | None]) -> list[Instances] | None:
    """Either every image has given boxes, or none has."""
    return [own for own in boxes if own is not None] or None
