"""One optimizer for the network, and one for its adversaries."""

import copy
from typing import Any

import torch
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper, OptimWrapperDict
from torch import nn

from mmhoi.compat.amp import amp_for_this_machine
from mmhoi.registry import OPTIM_WRAPPER_CONSTRUCTORS

FUSED = ("SGD", "Adam", "AdamW")


class PlayerOptimWrappers(OptimWrapperDict):
    """Also starts its members' accumulation counters, which `OptimWrapperDict` leaves at 0."""

    def initialize_count_status(self, model: nn.Module, cur_iter: int, max_iters: int) -> None:
        if "network" in self:  # The adversaries accumulate samples instead of gradients.
            self["network"].initialize_count_status(model, cur_iter, max_iters)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class PlayerOptimWrapperConstructor:
    """Reads ``optim_wrapper`` as the network's, and its key ``adversaries`` as what differs.

    So ``--amp`` and clipping, set at the top as in any MMDetection config, reach both.
    A player with nothing to train gets no optimizer.
    """

    def __init__(self, optim_wrapper_cfg: dict[str, Any], paramwise_cfg: Any = None) -> None:
        self.network = dict(optim_wrapper_cfg)
        differences = self.network.pop("adversaries", {})
        self.adversaries = {**self.network, **differences, "accumulative_counts": 1}
        self.paramwise_cfg = paramwise_cfg

    def __call__(self, model: Any) -> OptimWrapperDict:
        players = {
            "network": (model.network, self.network, self.paramwise_cfg),
            "adversaries": (model.adversaries, self.adversaries, None),
        }
        return PlayerOptimWrappers(
            **{name: _build(name, *player) for name, player in players.items() if trains(player[0])}
        )


def trains(module: nn.Module) -> bool:
    """Tell whether a module has any weight to train."""
    return any(parameter.requires_grad for parameter in module.parameters())


def _build(name: str, module: nn.Module, config: dict[str, Any], paramwise: Any) -> OptimWrapper:
    config = amp_for_this_machine(copy.deepcopy(config))
    optimizer = config["optimizer"]
    if optimizer["type"] in FUSED and torch.__version__ >= "2.6" and "foreach" not in optimizer:
        optimizer.setdefault("fused", True)  # One pass over the weights instead of several.
    wrapper = DefaultOptimWrapperConstructor(config, paramwise)(module)
    wrapper.grad_name = f"{name}.grad_norm"
    return wrapper
