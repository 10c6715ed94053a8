"""What this machine computes fastest in, and running frozen networks in 16 bits."""

from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

HAS_ONEDNN = torch.backends.mkldnn.is_available()
# The second test heeds ONEDNN_MAX_CPU_ISA, and passes where bfloat16 is only emulated.
CPU_HAS_BFLOAT16 = (
    HAS_ONEDNN
    and torch.cpu._is_avx512_bf16_supported()
    and torch.ops.mkldnn._is_mkldnn_bf16_supported()
)
CPU_HAS_INT8 = HAS_ONEDNN and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def fastest_precision(device: str) -> str:
    """Return int8 on an x86 CPU, and bfloat16 on a GPU that computes in it."""
    if device.startswith("cuda"):
        return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float32"
    return "int8" if device == "cpu" and CPU_HAS_INT8 else "float32"


def fastest_float() -> torch.dtype:
    """Return the type of the layers that int8 leaves. Emulated, bfloat16 is slower than float32."""
    return torch.bfloat16 if CPU_HAS_BFLOAT16 else torch.float32


def lower_precision(part: nn.Module, dtype: torch.dtype) -> None:
    """Make a frozen part compute in a 16-bit type. It still takes and returns float32.

    Its weights are converted now. Autocast alone would convert frozen weights on every call.
    """
    for layer in part.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.MultiheadAttention):
            layer.to(dtype).to(memory_format=torch.channels_last)
    forward = part.forward

    @wraps(forward)
    def autocast_forward(*args: object, **kwargs: object) -> Any:
        with torch.autocast(next(part.parameters()).device.type, dtype):
            output = forward(*args, **kwargs)
        return tree_map_only(Tensor, lambda one: one.float() if one.dtype == dtype else one, output)

    part.forward = autocast_forward
