"""Stopping in good order: on Ctrl-C, and on the signals of Docker, systemd, Slurm and ssh."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import current_thread, main_thread
from types import FrameType

Handler = Callable[[int, FrameType | None], object]

# Windows has no SIGHUP.
STOP_SIGNALS = tuple(
    number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")
)


class Terminated(KeyboardInterrupt):
    """Raised in place of dying on a signal. Whatever handles Ctrl-C handles this too."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


def exit_status(stop: KeyboardInterrupt) -> int:
    """Return what a shell reports for a program that this signal has ended."""
    return 128 + (stop.number if isinstance(stop, Terminated) else signal.SIGINT)


@contextmanager
def handling(numbers: Iterable[int], handler: Handler) -> Iterator[None]:
    """Give these signals to ``handler`` within the block. Only the main thread gets signals."""
    if current_thread() is not main_thread():
        yield
        return
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        # A generator may be closed in another thread, or after its caller has set a handler.
        for number, earlier_handler in earlier.items():
            if current_thread() is main_thread() and signal.getsignal(number) is handler:
                signal.signal(number, earlier_handler)


def handled_signals() -> dict[int, Handler]:
    """Return the stop signals that have a handler in Python, each with its handler."""
    handlers = {int(number): signal.getsignal(number) for number in STOP_SIGNALS}
    return {number: handler for number, handler in handlers.items() if callable(handler)}


@contextmanager
def orderly_stops() -> Iterator[None]:
    """Raise `Terminated` on a stop signal that would otherwise kill the process at once."""
    owner = os.getpid()
    is_stopping = False

    def stop(number: int, _: FrameType | None) -> None:
        nonlocal is_stopping
        if os.getpid() != owner:  # A forked child has nothing to close.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif not is_stopping:  # A launcher passes on a signal that its children have got as well.
            is_stopping = True
            raise Terminated(number)

    with handling([n for n in STOP_SIGNALS if signal.getsignal(n) == signal.SIG_DFL], stop):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put a stop off until the block is done."""
    handlers = handled_signals()
    received: list[int] = []
    with handling(handlers, lambda number, _: received.append(number)):
        yield
    if received:
        handlers[received[0]](received[0], None)
