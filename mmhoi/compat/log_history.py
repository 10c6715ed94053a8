"""MMEngine copies the whole history of each logged number at every iteration.

At its default length of a million, that costs more than a training step on a GPU.
"""

from mmengine.logging import MessageHub

MAX_HISTORY = 10_000


def shorten_log_history(hub: MessageHub) -> None:
    """Keep only as much of each training scalar as any smoothing window needs."""
    for name, history in hub.log_scalars.items():
        if name.startswith("train/"):
            history.max_length = MAX_HISTORY
