"""Running frozen networks in bfloat16 or float16, and on the CPU's fastest kernels."""

from functools import wraps
from typing import Any

import torch
import torch.nn.functional as F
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


class FrozenLinear(nn.Module):
    """A linear layer, and optionally a GELU, that computes in its own type.

    On the CPU it calls oneDNN. PyTorch's default for float32, MKL, is half as fast on AMD's CPUs.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor, dtype: torch.dtype, tanh_gelu: bool = False
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.to(dtype, copy=True), requires_grad=False)
        self.bias = nn.Parameter(bias.to(dtype, copy=True), requires_grad=False)
        self.tanh_gelu = tanh_gelu

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self.weight.dtype)
        if _suits_onednn(inputs):
            activation, form = ("gelu", "tanh") if self.tanh_gelu else ("none", "")
            return torch.ops.mkldnn._linear_pointwise(
                inputs, self.weight, self.bias, activation, [], form
            )
        outputs = F.linear(inputs, self.weight, self.bias)
        return F.gelu(outputs, approximate="tanh") if self.tanh_gelu else outputs


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """`F.scaled_dot_product_attention`. In bfloat16 on a CPU, its plain form is twice as fast."""
    if query.is_cpu and query.dtype == torch.bfloat16:
        return ((query * query.shape[-1] ** -0.5) @ key.mT).softmax(dim=-1) @ value
    return F.scaled_dot_product_attention(query, key, value)


def _suits_onednn(inputs: Tensor) -> bool:
    """Its operator has no gradient and no ONNX form, and few CPUs have it in 16 bits."""
    if not (HAS_ONEDNN and inputs.is_cpu) or inputs.requires_grad or torch.jit.is_tracing():
        return False
    return inputs.dtype == torch.float32 or (inputs.dtype == torch.bfloat16 and CPU_HAS_BFLOAT16)
