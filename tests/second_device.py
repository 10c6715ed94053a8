"""The device that is not the host: a GPU if there is one, and else a stand-in for it.

The stand-in computes on the CPU, but refuses to mix its tensors with the host's, and notes each
operation at which a host would wait for a GPU. It cannot be removed, so it gets its own process.
"""

import traceback
import warnings
from contextlib import contextmanager

import mmengine.device.utils
import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "cuda" if torch.cuda.is_available() else "remote"
CAN_STAND_IN = hasattr(backend_registration, "_setup_privateuseone_for_python_backend")

# These give a number, or a tensor whose shape depends on the values.
ANSWERING = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "nms"}
ANSWERING |= {"_unique2", "unique_dim", "unique_consecutive"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_waits = []


@contextmanager
def counted_waits():
    """Yield a list that, once the block has ended, says where the host has waited in it."""
    places = []
    if NAME != "cuda":
        _waits.clear()
        yield places
        places += _waits
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield places
        finally:
            torch.cuda.set_sync_debug_mode("default")
    syncs = (one for one in caught if "called a synchronizing" in str(one.message))
    places += [f"{one.filename}:{one.lineno}" for one in syncs]


class Remote(torch.Tensor):
    """A tensor on the stand-in. Its values lie in ``stored``."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, stored):
        if stored.dtype == torch.float64 and not _in_grad_scaler():
            raise TypeError("the device has no float64, as Apple's has none")
        layout = stored.shape, stored.stride(), stored.storage_offset()
        self = cls._make_wrapper_subclass(cls, *layout, dtype=stored.dtype, device=f"{NAME}:0")
        self.stored = stored
        return self

    def __tensor_flatten__(self):
        return ["stored"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return Remote(parts["stored"])

    def __repr__(self):
        return f"Remote({self.stored})"

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if name == "copy_":
            return _copy(args[1], args[0], *args[2:], **kwargs)
        hosted = [x for x in tree_leaves((args, kwargs)) if type(x) is not cls and _has_rows(x)]
        indices = [x for x in args[1] if x is not None] if name in INDEXING else []
        if any(not (type(args[0]) is cls and any(x is i for i in indices)) for x in hosted):
            raise RuntimeError(f"{op} got tensors of the host and of the device")
        to_host = kwargs.get("device") == torch.device("cpu")
        sized = name == "repeat_interleave" and kwargs.get("output_size") is None
        masked = any(index.dtype == torch.bool for index in indices)
        if name in ANSWERING or to_host or sized or masked or hosted:
            _note_wait(name)
        host_args, host_kwargs = tree_map_only(cls, lambda x: x.stored, (args, kwargs))
        result = op(*host_args, **host_kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        if to_host or result is None:
            return result
        result = tree_map_only(torch.Tensor, cls, result)
        return return_and_correct_aliasing(op, args, kwargs, result)


def _in_grad_scaler():
    """PyTorch's loss scaling uses float64 on every device but Apple's."""
    return any("grad_scaler" in frame.filename for frame in traceback.extract_stack())


def _has_rows(value):
    return isinstance(value, torch.Tensor) and value.dim() > 0


def _copy(source, target, non_blocking=False):
    if source.device != target.device and not non_blocking:
        _note_wait("copy")
    getattr(target, "stored", target).copy_(getattr(source, "stored", source))
    return target


def _note_wait(operation):
    ours = [frame for frame in traceback.extract_stack() if "mmhoi/" in frame.filename]
    _waits.append(f"{ours[-1].filename}:{ours[-1].lineno} {operation}" if ours else operation)


def install():
    """Make the stand-in the device that PyTorch and MMEngine take for the machine's GPU."""
    global _kernels, _fallbacks  # A library lasts only while something refers to it.
    backend_registration._setup_privateuseone_for_python_backend(NAME)
    getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    torch.accelerator.is_available = lambda: False  # It has neither streams nor pinned memory.
    _kernels = torch.library.Library("aten", "IMPL")
    _kernels.impl("_copy_from", _copy, "PrivateUse1")
    factories = "empty.memory_format empty_strided arange arange.start arange.start_step"
    for name in factories.split():
        factory = getattr(torch, name.partition(".")[0])
        _kernels.impl(name, _on_the_stand_in(factory), "PrivateUse1")
    _fallbacks = torch.library.Library("_", "IMPL")
    _fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    mmengine.device.utils.DEVICE = NAME


def _on_the_stand_in(factory):
    return lambda *args, **kwargs: Remote(factory(*args, **kwargs | {"device": "cpu"}))
