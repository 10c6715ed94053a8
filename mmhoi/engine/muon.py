"""The Muon optimizer (Jordan et al., 2024), for small heads trained on a CPU."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mmhoi.compat.param_groups import StateDict
from mmhoi.registry import OPTIMIZERS

# Five rounds of this odd polynomial take singular values from about 0.002 up to near 1.
LINEAR = 3.4445
CUBIC = -4.7750
QUINTIC = 2.0315
ROUNDS = 5
ADAMW_STEP_RMS = 0.2


@OPTIMIZERS.register_module()
class Float32Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised Nesterov momentum, scaled so that AdamW's rates carry over.

    `torch.optim.Muon` needs PyTorch 2.9, refuses biases, and multiplies in bfloat16, which many
    CPUs only emulate. Here a bias is a matrix of one row.
    """

    def __init__(
        self,
        params: Iterable[Tensor] | Iterable[StateDict],
        lr: float,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                average = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
                average.lerp_(weight.grad, 1 - group["momentum"])
                nesterov = weight.grad.lerp(average, group["momentum"])
                direction = torch.atleast_2d(nesterov).flatten(1)
                rate = group["lr"] * ADAMW_STEP_RMS * max(direction.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(_orthogonalised(direction).view_as(weight), alpha=rate)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iteration: keep the singular vectors, and bring every value close to 1."""
    if len(matrix) > matrix.shape[1]:  # The smaller Gram matrix is cheaper.
        return _orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        polynomial = gram.addmm(gram, gram, beta=CUBIC, alpha=QUINTIC)
        matrix = matrix.addmm(polynomial, matrix, beta=LINEAR)
    return matrix
