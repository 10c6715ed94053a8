"""Importing PyTorch and MMDetection in half the time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

# torchvision, MMEngine and MMDetection import these modules, or these functions of them, at once.
DEFERRED = {
    "torch._dynamo.utils": {"is_compile_supported"},
    "mmengine.model.wrappers.fully_sharded_distributed": {"MMFullyShardedDataParallel"},
    "matplotlib.pyplot": set(),
    "scipy.linalg": set(),
    "scipy.optimize": {"linear_sum_assignment"},
    "scipy.sparse": {"csr_matrix"},
    "scipy.sparse.csgraph": {"maximum_bipartite_matching"},
}
# They do without these, and then lack BERT, Adafactor, ZeroRedundancyOptimizer and FSDP.
HIDDEN = ("transformers", "torch.distributed.optim", "torch.distributed.fsdp")


@contextmanager
def collector_paused() -> Iterator[None]:
    """Collect no garbage within the block, and count all that it makes as old.

    The imports make a million objects that all stay, and it would search them many times.
    """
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


@collector_paused()
def import_for_inference() -> None:
    """Import MMDetection, less what no checkpoint of ours can use. Only a command may do so."""
    import_module("torch")
    stand_ins = {**dict.fromkeys(HIDDEN), **{name: _Deferred(name) for name in DEFERRED}}
    stand_ins = {name: one for name, one in stand_ins.items() if name not in sys.modules}
    sys.modules.update(stand_ins)  # type: ignore[arg-type]
    try:
        import_module("mmhoi.registry")  # Without its patches, mmdet.models does not import.
        import_module("mmdet.models")
    finally:
        for name, stand_in in stand_ins.items():
            _withdraw(name, stand_in)


class _Deferred(ModuleType):
    """Imports its module when a deferred function is called, or when anything else is read."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in DEFERRED[self.__name__]:
            return lambda *args, **kwargs: self._real(name)(*args, **kwargs)
        return self._real(name)

    def _real(self, name: str) -> Any:
        _withdraw(self.__name__, self)
        return getattr(import_module(self.__name__), name)


def _withdraw(name: str, stand_in: ModuleType | None) -> None:
    if name in sys.modules and sys.modules[name] is stand_in:
        del sys.modules[name]
