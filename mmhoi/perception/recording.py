"""Recording what passes through a module."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

from torch import nn


@contextmanager
def recorded(module: nn.Module) -> Iterator[SimpleNamespace]:
    """Yield an object that gets the ``inputs`` and ``output`` of this thread's latest call."""
    record = SimpleNamespace()
    owner = threading.get_ident()

    def keep(_: nn.Module, inputs: tuple[object, ...], output: object) -> None:
        if threading.get_ident() == owner:
            record.inputs = inputs
            record.output = output

    with module.register_forward_hook(keep):
        yield record
