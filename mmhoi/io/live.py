"""Live sources. Each is read in a thread, dropped while the model is busy, and reconnected."""

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from threading import Condition, Thread
from typing import Generic, NamedTuple, Protocol, TypeVar

from mmhoi.errors import InputError
from mmhoi.io.video_reader import VideoFrame

CATCH_UP_SPEED = 2  # A backlog is played this much faster than it was recorded.
RETRY_RANGE = (0.25, 2.0)  # Seconds between attempts to reconnect: at first, and at most.


class LiveSource(Protocol):
    """A `Playback`. Each iteration connects anew, and sets ``error`` if it ends in one."""

    error: InputError | None
    is_live: bool

    @property
    def can_reconnect(self) -> bool: ...

    def __iter__(self) -> Iterator[VideoFrame]: ...


Source = TypeVar("Source", bound=LiveSource)


class Break(NamedTuple):
    """A source has broken off, and is being reconnected."""

    cause: InputError


class End(NamedTuple):
    """A source will give no more frames."""

    error: InputError | None


class LiveSources(Generic[Source]):
    """Reads any number of sources at once, and shares the consumer's time fairly among them.

    Args:
        patience: For how many seconds to go on reconnecting once all sources have broken off.
            With 0, none is reconnected.
    """

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.changed = Condition()
        self.feeds: list[_Feed[Source]] = []  # Those that have not ended.

    def add(self, source: Source) -> None:
        """Start to read a source."""
        self.feeds.append(_Feed(source, self.changed, reconnects=self.patience > 0))

    def remove(self, source: Source) -> None:
        """Stop reading a source."""
        (feed,) = (feed for feed in self.feeds if feed.source is source)
        feed.close()
        self.feeds.remove(feed)

    def __iter__(self) -> Generator[tuple[Source, VideoFrame | Break | End], None, None]:
        """Yield, whenever asked, the newest frame of the source that has had the least time."""
        while self.feeds:
            feed, item = self._next(self.feeds)
            if isinstance(item, End):
                self.remove(feed.source)
            # A source that has been idle saves up no claim to time.
            for other in self.feeds:
                other.busy = max(other.busy, feed.busy)
            start = time.monotonic()
            yield feed.source, item
            feed.busy += time.monotonic() - start

    def close(self) -> None:
        """Stop reading. A silent source must not hold up Ctrl-C, so its thread is left behind."""
        deadline = time.monotonic() + 1
        for feed in self.feeds:
            feed.close()
        for feed in self.feeds:
            feed.thread.join(max(deadline - time.monotonic(), 0))

    def _next(
        self, feeds: list["_Feed[Source]"]
    ) -> tuple["_Feed[Source]", VideoFrame | Break | End]:
        with self.changed:
            while not (ready := [feed for feed in feeds if feed.item is not None]):
                left = max(feed.broken_at for feed in feeds) + self.patience - time.monotonic()
                if left <= 0:
                    return feeds[0], End(feeds[0].cause)
                self.changed.wait(None if left == math.inf else left)
            feed = min(ready, key=lambda feed: (feed.busy, feed.taken_at))
            return feed, feed.take()


class _Feed(Generic[Source]):
    """Holds a source's newest frame, which the next one replaces only once that one is due.

    So frames that arrive in a burst, as a stream's segments do, are not dropped on arrival.

    Attributes:
        busy: The seconds that the consumer has spent on it.
        broken_at: The clock's time at which it broke off with ``cause``, or else infinity.
    """

    def __init__(self, source: Source, changed: Condition, reconnects: bool) -> None:
        self.source = source
        self.changed = changed
        self.reconnects = reconnects
        self.item: VideoFrame | Break | End | Exception | None = None
        self.dropped = 0
        self.busy = 0.0
        self.broken_at = math.inf
        self.cause: InputError | None = None
        self.is_closed = False
        self.taken_at = time.monotonic()
        self.taken_time = 0.0  # In the video.
        self.thread = Thread(target=self._run, name="mmhoi live source", daemon=True)
        self.thread.start()

    def take(self) -> VideoFrame | Break | End:
        item = self.item
        assert item is not None
        self.item = None
        self.changed.notify_all()
        if isinstance(item, Exception):
            raise item
        if not isinstance(item, VideoFrame):
            return item
        self.taken_at = time.monotonic()
        self.taken_time = item.time
        return replace(item, dropped=self.dropped, is_live=self.source.is_live)

    def close(self) -> None:
        with self.changed:
            self.is_closed = True
            self.changed.notify_all()

    def _run(self) -> None:
        try:
            self._read()
        except Exception as error:  # Of the caller's own iterator, say.
            self._put(error)
        else:
            self._put(End(self.source.error))

    def _read(self) -> None:
        shortest, longest = RETRY_RANGE
        pause = shortest
        while not self.is_closed:
            for frame in self.source:
                self.broken_at = math.inf
                pause = shortest
                self._put(frame)
                if self.is_closed:
                    return
            if not (self.source.error and self.reconnects and self.source.can_reconnect):
                return
            if self.broken_at == math.inf:
                self.cause = self.source.error
                self._put(Break(self.cause))
            with self.changed:
                self.broken_at = min(self.broken_at, time.monotonic())
                self.changed.notify_all()
                self.changed.wait_for(lambda: self.is_closed, pause)
            pause = min(2 * pause, longest)

    def _put(self, item: VideoFrame | Break | End | Exception) -> None:
        """Wait until the last item has been taken, or is a frame that this one may replace."""
        with self.changed:
            timeout = None
            if isinstance(item, VideoFrame) and isinstance(self.item, VideoFrame):
                due = self.taken_at + (item.time - self.taken_time) / CATCH_UP_SPEED
                timeout = due - time.monotonic() if self.source.is_live else None
            self.changed.wait_for(lambda: self.item is None or self.is_closed, timeout)
            self.dropped += self.item is not None
            self.item = item
            self.changed.notify_all()
