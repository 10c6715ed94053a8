"""The last step: each event is written, then handed on. However a run stops, its files close."""

import signal
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import current_thread, main_thread

from mmhoi.apis.finisher import Event, Finished, Finisher
from mmhoi.apis.predictor import Predicted
from mmhoi.errors import InputError
from mmhoi.inference.results import HOIResult
from mmhoi.io.frames import End
from mmhoi.io.sources import Source
from mmhoi.sinks.writer import ResultWriter
from mmhoi.video.episodes import Episode


def deliver(
    items: Iterable[Predicted | End],
    finisher: Finisher,
    writer: ResultWriter | None,
    last: Sequence[Source],
    on_error: Callable[[InputError], None] | None,
) -> Generator[HOIResult | Episode, None, None]:
    """Yield results and episodes.

    Args:
        last: The last source, if any. If it is endless, being stopped in it is how the run ends.
    """
    may_stop, waiting = False, list[Event]()
    try:
        for item in items:
            source = item.source if isinstance(item, End) else item.frame.source
            may_stop |= source in last and source.is_endless and isinstance(item, Predicted)
            with _uninterrupted():
                waiting += _written(finisher(item), writer)
            yield from _handed_on(waiting, on_error)
    except BaseException as stop:
        with _uninterrupted():
            waiting += _close(finisher, writer, stop, may_stop and not isinstance(stop, OSError))
        if isinstance(stop, KeyboardInterrupt):
            yield from _handed_on(waiting, on_error)
        raise
    if writer:
        with _uninterrupted():
            writer.close()


def _written(events: Sequence[Event], writer: ResultWriter | None) -> Sequence[Event]:
    if writer:
        for event in events:
            writer.add(event)
    return events


def _handed_on(
    waiting: list[Event], on_error: Callable[[InputError], None] | None
) -> Iterator[HOIResult | Episode]:
    while waiting:
        event = waiting.pop(0)
        if not isinstance(event, End):
            yield event.result if isinstance(event, Finished) else event
        elif event.error and on_error:
            on_error(event.error)
        elif event.error:
            raise event.error


def _close(
    finisher: Finisher, writer: ResultWriter | None, stop: BaseException, is_whole: bool
) -> list[Episode]:
    """End the open episodes and the files of a run that was stopped."""
    episodes = finisher.end_video(finisher.time)
    if writer and is_whole:
        _written(episodes, writer)
        writer.close(finisher.time)
    elif writer:
        with suppress(OSError):
            _written(episodes, writer)
        writer.abandon(finisher.time, stop)
    return episodes


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put Ctrl-C off until the block is done, so that all files hold the same frames."""
    handler = signal.getsignal(signal.SIGINT)
    if current_thread() is not main_thread() or not callable(handler):
        yield
        return
    pressed = []
    signal.signal(signal.SIGINT, lambda *arguments: pressed.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if pressed:
        handler(*pressed[0])
