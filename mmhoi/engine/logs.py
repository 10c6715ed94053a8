"""The training log: what it shows, its means over the ranks, and stopping on a NaN loss in it."""

import logging
import math
from collections import Counter
from collections.abc import Mapping

import torch
from mmengine.device import get_device
from mmengine.dist import all_reduce
from torch import Tensor

from mmhoi.errors import InputError

# The starts of the messages that MMEngine prints in every run.
BOILERPLATE = (
    "Hooks will be executed",
    "Distributed training is not used",
    "paramwise_options",
    "Exp name:",
    "The prefix is not set in metric class",
)

# Consecutive failures allowed in mixed precision. The loss scale halves at each overflow, so it
# takes several to find one that works.
MAX_NAN_LOSSES = 10
MAX_OVERFLOWS = 50


def describe_setup(ranks: int, seed: int) -> str:
    """Return the log's first line: the PyTorch version, the devices and the seed."""
    device = torch.cuda.get_device_name() if get_device() == "cuda" else get_device()
    return f"PyTorch {torch.__version__} on {ranks} x {device}, seed {seed}"


def is_informative(record: logging.LogRecord) -> bool:
    """A logging filter that drops the messages that MMEngine prints in every run."""
    message = str(record.msg)
    return not (message.startswith(BOILERPLATE) or message.endswith("its requires_grad=False"))


def mean_logs(logs: Mapping[str, Tensor | float], **numbers: float) -> dict[str, float]:
    """Average a step's values over the ranks, so that all ranks stop at the same step.

    This is the only point in a step at which the host waits for the device.
    """
    numbers |= {name: value for name, value in logs.items() if not isinstance(value, Tensor)}
    named = {name: value for name, value in logs.items() if isinstance(value, Tensor)}
    tensors = [value.detach().float() for value in named.values()]
    device = tensors[0].device if tensors else None
    tensors += [torch.full((), float(number), device=device) for number in numbers.values()]
    values = torch.stack(tensors)
    all_reduce(values, op="mean")
    return dict(zip([*named, *numbers], values.tolist(), strict=True))


class DivergenceCheck:
    """Stops a run whose loss is not finite, or whose gradients overflow at every step."""

    def __init__(self) -> None:
        self.nan_losses = 0
        self.overflows: Counter[str] = Counter()

    def check(self, logs: Mapping[str, float], iteration: int, skips_overflows: bool) -> None:
        """Raise if training must stop at this iteration."""
        not_finite = [name for name in logs if "loss" in name and not math.isfinite(logs[name])]
        self.nan_losses = self.nan_losses + 1 if not_finite else 0
        if self.nan_losses >= (MAX_NAN_LOSSES if skips_overflows else 1):
            raise _divergence_error(iteration, ", ".join(not_finite), self.nan_losses)
        for name, overflowed in logs.items():
            if name.endswith(".overflow"):
                self.overflows[name] = self.overflows[name] + 1 if overflowed else 0
                if self.overflows[name] >= MAX_OVERFLOWS:
                    player = name.removesuffix(".overflow")
                    raise _divergence_error(iteration, f"gradients of the {player}", MAX_OVERFLOWS)


def _divergence_error(iteration: int, what: str, steps: int) -> InputError:
    repeats = f", {steps} times in a row" if steps > 1 else ""
    return InputError(
        f"training stopped at iteration {iteration}: NaN or infinite {what}{repeats}. "
        "The last checkpoint is unchanged; try a lower learning rate"
    )
