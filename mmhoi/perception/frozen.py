"""What detectors and encoders share: they are frozen, and may load their weights late."""

import hashlib
import threading
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from mmhoi.compat.devices import copy_to
from mmhoi.errors import InputError
from mmhoi.perception.precision import lower_precision

# Building a model changes global state in `transformers` and MMEngine, so threads take turns.
LOADING = threading.RLock()

Value = TypeVar("Value")


class loaded_once(cached_property[Value]):
    """A `cached_property` that only one thread computes."""

    def __get__(self, instance: object, owner: type | None = None) -> Value:  # type: ignore[override]
        with LOADING:
            return super().__get__(instance, owner)


class Frozen(nn.Module):
    """A module that is never trained, so that its results can be cached."""

    _probe: Tensor
    dtype = torch.float32

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_probe", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        """Where the model was moved, even if this part has no weights."""
        return self._probe.device

    def to_device(self, values: np.ndarray | Tensor) -> Tensor:
        """Copy an input there. From pinned memory, this need not wait for a GPU's other work."""
        tensor = torch.as_tensor(values)
        return copy_to(tensor.pin_memory() if self.device.type == "cuda" else tensor, self.device)

    @torch.no_grad()
    def __call__(self, *args: object, **kwargs: object) -> Any:
        return super().__call__(*args, **kwargs)

    def train(self, mode: bool = True) -> "Frozen":
        return super().train(False)

    def set_precision(self, dtype: torch.dtype) -> None:
        """Make the `costly_parts` compute in a 16-bit type. This cannot be undone."""
        if dtype == torch.int8:
            raise InputError(
                f"{type(self).__name__} cannot run in int8: only the default model's networks can"
            )
        self.dtype = dtype
        for part in self.costly_parts():
            lower_precision(part, dtype)

    def costly_parts(self) -> list[nn.Module]:
        """Return the modules that may compute in 16 bits. Boxes are too fine for that."""
        return []

    def fingerprint(self) -> str:
        """Return text that changes with the weights. Override it if some lie outside the module."""
        digest = hashlib.sha256()
        for weight in self.state_dict().values():
            digest.update(weight.cpu().flatten().view(torch.uint8).numpy())
        return digest.hexdigest()
