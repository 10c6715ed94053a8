"""Reading what passes through a module."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

from torch import nn


@contextmanager
def recorded(module: nn.Module) -> Iterator[SimpleNamespace]:
    """Yield an object that gets the module's latest ``inputs`` and ``output``."""
    record = SimpleNamespace()
    with module.register_forward_hook(
        lambda _, inputs, output: vars(record).update(inputs=inputs, output=output)
    ):
        yield record
