"""Stopping a training run on Ctrl-C or SIGTERM, with its last whole step saved."""

import ctypes
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.sharedctypes import RawValue
from types import FrameType

import torch
from mmengine.dist import all_reduce, barrier
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmhoi.engine.checkpoint_hook import AtomicCheckpointHook
from mmhoi.signals import STOP_SIGNALS, Terminated, handled_signals, handling, orderly_stops

INSISTING_AFTER = 1.0  # Seconds after which a second Ctrl-C is the user's, and not a launcher's.


class StopHook(Hook):
    """Puts a stop off until the step is done, so that all ranks save and leave at the same one.

    Attributes:
        received: The signal that this rank has got, or 0.
        is_agreed: Some rank has got one, and all ranks know.
    """

    priority = "LOWEST"

    def __init__(self) -> None:
        self.received = 0
        self.is_agreed = False
        self._received_at = 0.0
        self._has_voted = False
        self._between_steps = False
        self._stack = ExitStack()

    @contextmanager
    def guarding(self, runner: Runner) -> Iterator[None]:
        """Wrap a whole training run. Until its first step, a signal stops it at once."""
        self.received = 0
        self.is_agreed = False
        with orderly_stops(), self._stack:
            try:
                yield
            except Exception:
                if not (self.received and self._between_steps):
                    raise
                self._stop(runner)  # The signal has killed a loader's worker, or another rank.
        if self.received or self.is_agreed:  # It came during the last step.
            raise Terminated(self.received or signal.SIGTERM)

    def count_votes(self, share: float) -> None:
        """Take the mean of ``bool(received)`` over the ranks, from a loop that has it anyway."""
        self.is_agreed |= share > 0
        self._has_voted = True

    def before_train(self, runner: Runner) -> None:
        self._stack.enter_context(handling(handled_signals(), self._note))
        is_training = RawValue(ctypes.c_bool, True)
        self._stack.callback(setattr, is_training, "value", False)
        for loop in filter(None, (runner.train_loop, runner.val_loop)):
            loader = loop.dataloader
            self._stack.callback(setattr, loader, "worker_init_fn", loader.worker_init_fn)
            loader.worker_init_fn = _WorkerStart(loader.worker_init_fn, is_training)

    def before_train_iter(self, runner: Runner, **_: object) -> None:
        if self.is_agreed and runner.iter % runner.accumulation == 0:
            self._stop(runner)
        self._between_steps = False
        self._has_voted = False

    def after_train_iter(self, runner: Runner, **_: object) -> None:
        if not self._has_voted:
            votes = torch.tensor(float(bool(self.received)))
            all_reduce(votes, op="mean")
            self.count_votes(votes.item())
        self._between_steps = True

    def before_val_iter(self, runner: Runner, **_: object) -> None:
        # Validation may outlast the time that is granted, and has no point at which ranks meet.
        if self.is_agreed or self.received:
            self._stop(runner)

    def _note(self, number: int, _: FrameType | None) -> None:
        if not self.received:
            self.received = number
            self._received_at = time.monotonic()
            # PyTorch raises an error, even in mid-step, once a loader's worker has died.
            child_ended = [signal.SIGCHLD] if os.name == "posix" else []
            self._stack.enter_context(handling(child_ended, lambda *_: None))
        elif number == signal.SIGINT and time.monotonic() > self._received_at + INSISTING_AFTER:
            raise KeyboardInterrupt

    def _stop(self, runner: Runner) -> None:
        """Save and raise. A rank that cannot tell the others writes the checkpoint itself."""
        savers = (hook for hook in runner.hooks if isinstance(hook, AtomicCheckpointHook))
        saver = next(savers, AtomicCheckpointHook(max_keep_ckpts=-1))
        saver.save_last_step(runner, writer_rank=0 if self.is_agreed else runner.rank)
        if self.is_agreed:
            barrier()  # A launcher kills all ranks once one has left.
        runner.logger.warning(f"Stopped at iteration {runner.iter}. To go on, pass --resume")
        raise Terminated(self.received or signal.SIGTERM)


@dataclass
class _WorkerStart:
    """Lets a loader's worker outlive a signal to the whole job, since the step needs its data."""

    start: Callable[[int], None] | None
    is_training: ctypes.c_bool

    def __call__(self, worker: int) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, self._leave_unless_training)
        if self.start is not None:
            self.start(worker)

    def _leave_unless_training(self, *_: object) -> None:
        if not self.is_training.value:
            os._exit(0)
