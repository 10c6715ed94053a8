"""Importing PyTorch, MMDetection and `transformers` in a third less time.

They make a million objects that all stay, and the garbage collector would search them many times.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Collect no garbage within the block, and count all that it makes as old."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # The user's own frozen objects must stay so.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
