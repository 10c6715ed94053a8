"""The training log: keeping it short, averaging it over ranks, and stopping on a NaN loss."""

import logging
import math
from collections import Counter
from collections.abc import Mapping

import torch
from mmengine.device import get_device
from mmengine.dist import all_reduce
from torch import Tensor

from mmhoi.errors import InputError

# In a row, in mixed precision. The loss scale halves at each overflow, so it needs some.
MAX_BROKEN_LOSSES, MAX_OVERFLOWS = 10, 50

NOISE = (
    "Hooks will be executed",
    "Distributed training is not used",
    "paramwise_options",
    "Exp name:",
    "The prefix is not set in metric class",
)


def mean_logs(logs: Mapping[str, Tensor]) -> dict[str, float]:
    """Average over the ranks, so that all decide alike. It is a step's one wait for the device."""
    if not logs:
        return {}
    values = torch.stack([value.float() for value in logs.values()])
    all_reduce(values, op="mean")
    return dict(zip(logs, values.tolist(), strict=True))


class LossWatch:
    """Stops a run whose weights are spoiled, or that can no longer take a step."""

    def __init__(self) -> None:
        self.broken_losses = 0
        self.overflows: Counter[str] = Counter()

    def check(self, logs: Mapping[str, float], iteration: int, skips_overflows: bool) -> None:
        """Raise if training must stop at this iteration."""
        broken = [name for name in logs if "loss" in name and not math.isfinite(logs[name])]
        self.broken_losses = self.broken_losses + 1 if broken else 0
        if self.broken_losses >= (MAX_BROKEN_LOSSES if skips_overflows else 1):
            raise _stop(iteration, ", ".join(broken), self.broken_losses)
        for name, overflowed in logs.items():
            if name.endswith(".overflow"):
                self.overflows[name] = self.overflows[name] + 1 if overflowed else 0
                if self.overflows[name] >= MAX_OVERFLOWS:
                    player = name.removesuffix(".overflow")
                    raise _stop(iteration, f"gradients of the {player}", MAX_OVERFLOWS)


def _stop(iteration: int, what: str, steps: int) -> InputError:
    lasting = f", {steps} times in a row" if steps > 1 else ""
    return InputError(
        f"training stopped at iteration {iteration}: NaN or infinite {what}{lasting}. "
        "The last checkpoint is unchanged; try a lower learning rate"
    )


def is_news(record: logging.LogRecord) -> bool:
    """Tell a message worth reading from one that MMEngine prints in every run."""
    message = str(record.msg)
    return not (message.startswith(NOISE) or message.endswith("its requires_grad=False"))


def describe_setup(ranks: int, seed: int) -> str:
    """Return one line on what a run runs on."""
    device = torch.cuda.get_device_name() if get_device() == "cuda" else get_device()
    return f"PyTorch {torch.__version__} on {ranks} x {device}, seed {seed}"
