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
from mmhoi.inference.predictor import tell_unjudged
from mmhoi.inference.results import HOIResult
from mmhoi.inference.workers import on_all_cores
from mmhoi.io.frames import Playback, frame_count, read_still
from mmhoi.io.live import Break, End, LiveSources
from mmhoi.io.sources import Source
from mmhoi.io.video_reader import VideoFrame
from mmhoi.notices import notify
from mmhoi.ranks import Ranks
from mmhoi.signals import orderly_stops, uninterrupted
from mmhoi.sinks.journal import Entry
from mmhoi.sinks.writer import Sink
from mmhoi.structures.episodes import Episode
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import NO_FRAME, ImagePrediction
from mmhoi.structures.zones import Zones
from mmhoi.video.query import Query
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
class _Video:
    """A video that is under way.

    Attributes:
        is_replaying: An earlier run has done all its frames so far.
        broken_by: Why a live source is broken off, while it is.
    """

    playback: Playback
    session: "VideoSession"
    is_replaying: bool = True
    broken_by: InputError | None = None


@dataclass
class Run:
    """The work of one `HOIInferencer.events` call. However it stops, its files are closed.

    Sources are taken in order, but for the live ones: those come last, and all at once.
    """

    query: Query
    video_query: Query
    settings: VideoSettings
    zones: Zones | None
    sources: Sequence[Source]
    given: GivenBoxes | None
    sink: Sink
    batch_size: int
    every: int
    reconnect: float
    progress: bool
    on_error: Callable[[InputError], None] | None
    ranks: Ranks | None

    _videos: dict[Source, _Video] = field(default_factory=dict)
    _may_stop: bool = False  # True in the last, endless sources: stopping is then how the run ends.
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
        with closing(LiveSources[Playback](self.reconnect)) as live:
            for are_videos, sources in groupby(own, lambda source: source.is_video):
                if not are_videos:
                    yield from self._images(sources)
                    continue
                for source in sources:
                    video = self._start_video(source)
                    if video.playback.is_live:
                        live.add(video.playback)
                    else:
                        is_last = source is self.sources[-1] and not live.feeds
                        yield from self._recording(video, is_last)
            yield from self._live(live)

    def _images(self, sources: Iterable[Source]) -> Iterator[Event]:
        count = len(self.sources) // self.batch_size
        vocabulary = self.query.prompts.vocabulary
        for batch in on_all_cores(
            self._predict, self._read(sources), count, self.query.predictor.backend
        ):
            for still in batch.stills:
                assert still.found is not None
                tell_unjudged(still.source.name, still.found.unjudged)
                kept = self.query.thresholds.apply(still.found)
                size = still.image.shape[1::-1]
                pixels = ImageReference(still.image, still.source)
                result = HOIResult(kept, vocabulary, size, zones=self.zones, pixels=pixels)
                with uninterrupted():
                    self.sink.add_image(still.source, still.image, result, still.entry)
                    self._unsent.append(result)
                yield from self._send()
            self._report(batch.error)

    def _read(self, sources: Iterable[Source]) -> Iterator[_Batch]:
        apply_profile = self.query.predictor.backend.perception.applies_colour_profiles
        batch = _Batch()
        for source in sources:
            try:
                image = read_still(source, apply_profile)
            except InputError as unreadable:
                batch.error = unreadable
            else:
                batch.error = self._misfit(source, image)
            if not batch.error:
                given = self._given(source, image)
                entry = self.sink.look_up(source.name, image, given, self.query.prompts.vocabulary)
                batch.stills.append(_Still(source, image, given, entry, entry.prediction))
            if batch.error or len(batch.stills) == self.batch_size:
                yield batch
                batch = _Batch()
        yield batch

    def _predict(self, batch: _Batch) -> _Batch:
        if new := [still for still in batch.stills if still.found is None]:
            given = [still.given for still in new if still.given is not None] or None
            images = [still.image for still in new]
            predictions = self.query.predictor(images, self.query.prompts, given)
            for still, found in zip(new, predictions, strict=True):
                still.found = replace(found, file_name=still.source.name)
        return batch

    def _start_video(self, source: Source) -> _Video:
        from mmhoi.video.session import VideoSession  # Its tracker takes a second to import.

        session = VideoSession(self.video_query, self.settings, source.name, self.given, self.zones)
        self._videos[source] = video = _Video(Playback(source, self.every), session)
        video.playback.open_web_address()
        return video

    def _recording(self, video: _Video, is_last: bool) -> Iterator[Event]:
        playback = video.playback
        error = None
        with closing(iter(playback)) as frames:
            while batch := list(islice(frames, self.batch_size)):
                if error := self._misfit(playback.source, *(frame.image for frame in batch)):
                    break
                self._may_stop = is_last and playback.source.is_endless
                yield from self._frames(video, batch)
        yield from self._finish(video, playback.length, error or playback.error)

    def _live(self, live: LiveSources[Playback]) -> Iterator[Event]:
        for playback, item in live:
            self._may_stop = True
            video = self._videos[playback.source]
            if isinstance(item, End):
                time = video.session.time if video.broken_by else playback.length
                yield from self._finish(video, time, item.error)
            elif isinstance(item, Break):
                yield from self._break_off(video, item.cause)
            elif error := self._misfit(playback.source, item.image):
                live.remove(playback)
                yield from self._finish(video, video.session.time, error)
            else:
                yield from self._frames(video, [self._after_gap(video, item)])

    def _break_off(self, video: _Video, cause: InputError) -> Iterator[Event]:
        notify(f"{cause}; reconnecting")
        with uninterrupted():
            video.broken_by = cause
            self._add_episodes(video, video.session.interrupt())
        yield from self._send()

    def _after_gap(self, video: _Video, frame: VideoFrame) -> VideoFrame:
        """Record the gap before a live frame, if there was one."""
        if video.broken_by is None:
            return frame
        # Frames since its return may have been dropped, and that return began a shot.
        gap = round(frame.shot_start - video.session.time, 6)
        notify(f"{video.session.name}: is back after {gap:.1f} s")
        with uninterrupted():
            self._record_gap(video, frame.shot_start)
        return replace(frame, gap=gap)

    def _record_gap(self, video: _Video, end: float | None) -> None:
        if video.broken_by:
            cause = str(video.broken_by).removeprefix(f"{video.session.name}: ")
            video.broken_by = None
            self.sink.add_gap(video.playback.source, video.session.time, end, cause)

    def _frames(self, video: _Video, frames: Sequence[VideoFrame]) -> Iterator[Event]:
        source = video.playback.source
        session = video.session
        given = [self._given(source, frame.image, frame.index) for frame in frames]
        session.learn_classes()
        vocabulary = session.query.prompts.vocabulary
        entries = []
        for frame, boxes in zip(frames, given, strict=True):
            entry = self.sink.look_up(source.name, frame.image, boxes, vocabulary, frame)
            # Once one frame is new, an earlier run's later frames have other track numbers.
            video.is_replaying &= entry.prediction is not None
            entries.append(entry if video.is_replaying else Entry(entry.key))
        earlier = [entry.prediction for entry in entries if entry.prediction]
        observations = session.observe(frames, given, earlier)
        for frame, observation, entry in zip(frames, observations, entries, strict=True):
            with uninterrupted():
                update = session.advance(frame, observation)
                self.sink.add_frame(source, frame, update, entry)
                self._unsent.extend([*update.result.ended, update.result])
            yield from self._send()

    def _finish(self, video: _Video, time: float, error: InputError | None) -> Iterator[Event]:
        if self.given:
            self.given.report(video.playback.source, None if error else video.playback.count)
        with uninterrupted():
            self._end_video(video, time)
        yield from self._send()
        self._report(error)

    def _end_video(self, video: _Video, time: float) -> None:
        del self._videos[video.playback.source]
        self._record_gap(video, None)
        self._add_episodes(video, video.session.close(time))
        self.sink.end_video(video.playback.source, time)

    def _add_episodes(self, video: _Video, episodes: Sequence[Episode]) -> None:
        self._unsent.extend(episodes)
        self.sink.add_episodes(video.playback.source, episodes)

    def _given(self, source: Source, image: np.ndarray, frame: int = NO_FRAME) -> Instances | None:
        return None if self.given is None else self.given.at(source, image, frame)

    def _misfit(self, source: Source, *images: np.ndarray) -> InputError | None:
        """Return the error of a source that the zones do not fit into."""
        errors = (self.zones.misfit(image, source.name) for image in images if self.zones)
        return next(filter(None, errors), None)

    def _stop(self, cause: BaseException) -> None:
        """End the open episodes and the files of a run that was stopped."""
        videos = list(self._videos.values())
        if self._may_stop and not isinstance(cause, OSError):
            for video in videos:
                self._end_video(video, video.session.time)
            self.sink.close()
        else:
            for video in videos:
                with suppress(OSError):
                    self._add_episodes(video, video.session.close())
            self.sink.abandon(cause)

    def _send(self) -> Iterator[Event]:
        while self._unsent:
            yield self._unsent.popleft()

    def _report(self, error: InputError | None) -> None:
        if error and self.on_error:
            self.on_error(error)
        elif error:
            raise error
