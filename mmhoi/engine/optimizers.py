"""One optimizer for the network, and one for its adversaries."""

import copy
from typing import Any

import torch
from mmengine.optim import OptimWrapper, OptimWrapperDict
from torch import Tensor, nn

from mmhoi.compat.amp import SafeAmpOptimWrapper, with_safe_amp
from mmhoi.compat.param_groups import MergingConstructor
from mmhoi.errors import InputError
from mmhoi.registry import OPTIM_WRAPPER_CONSTRUCTORS


class PlayerOptimWrapper(OptimWrapper):
    """Leaves its gradient norm on the device. MMEngine waits for it in mid-step, to log it.

    Attributes:
        logs: What the latest step has to report, until the loop takes it.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.logs: dict[str, Tensor] = {}

    def _clip_grad(self) -> None:
        weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        weights = [weight for weight in weights if weight.grad is not None]
        norm = self.clip_func(weights, **self.clip_grad_kwargs) if weights else None
        if norm is not None:  # Clipping by value gives none.
            self.logs["grad_norm"] = norm


class PlayerAmpOptimWrapper(PlayerOptimWrapper, SafeAmpOptimWrapper):
    """Also reports whether its step overflowed."""

    def step(self, **kwargs: Any) -> None:
        super().step(**kwargs)
        self.logs["overflow"] = self.overflowed


class PlayerOptimWrappers(OptimWrapperDict):
    """Also starts its members' accumulation counters, which `OptimWrapperDict` leaves at 0."""

    def initialize_count_status(self, model: nn.Module, cur_iter: int, max_iters: int) -> None:
        if "network" in self:  # The adversaries accumulate samples instead of gradients.
            self["network"].initialize_count_status(model, cur_iter, max_iters)

    @property
    def skips_overflows(self) -> bool:
        """Whether a loss that is not finite leaves every weight as it was."""
        return all(isinstance(wrapper, SafeAmpOptimWrapper) for wrapper in self.values())

    def take_logs(self) -> dict[str, Tensor]:
        """Return what the players' steps have reported since the last call."""
        logs: dict[str, Tensor] = {}
        for name, wrapper in self.items():
            if isinstance(wrapper, PlayerOptimWrapper):
                logs |= {f"{name}.{key}": value for key, value in wrapper.logs.items()}
                wrapper.logs = {}
        return logs


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class PlayerOptimWrapperConstructor:
    """Reads ``optim_wrapper`` as the network's, and its key ``adversaries`` as what differs.

    So ``--amp`` and clipping, set at the top as in any MMDetection config, reach both.
    A player with nothing to train gets no optimizer.
    """

    def __init__(self, optim_wrapper_cfg: dict[str, Any], paramwise_cfg: Any = None) -> None:
        network = dict(optim_wrapper_cfg)
        differences = network.pop("adversaries", None) or {}
        if differences.get("accumulative_counts", 1) != 1:
            raise InputError(
                "optim_wrapper.adversaries.accumulative_counts cannot take effect: the adversaries "
                "step when the network does. Set optim_wrapper.accumulative_counts"
            )
        self.adversaries = {**network, **differences, "accumulative_counts": 1}
        self.network = {**network, "paramwise_cfg": paramwise_cfg}

    def __call__(self, model: Any) -> PlayerOptimWrappers:
        players = {
            "network": (model.network, self.network),
            "adversaries": (model.adversaries, self.adversaries),
        }
        return PlayerOptimWrappers(
            **{name: _build(*player) for name, player in players.items() if trains(player[0])}
        )


def trains(module: nn.Module) -> bool:
    """Tell whether a module has any weight to train."""
    return any(parameter.requires_grad for parameter in module.parameters())


def _build(module: nn.Module, config: dict[str, Any]) -> OptimWrapper:
    config = with_safe_amp(copy.deepcopy(config))
    scaled = config.get("type") is SafeAmpOptimWrapper
    if scaled or config.get("type", "OptimWrapper") == "OptimWrapper":
        config["type"] = PlayerAmpOptimWrapper if scaled else PlayerOptimWrapper
    optimizer = config["optimizer"]
    fusable = ("Adam", "AdamW") if scaled else ("Adam", "AdamW", "SGD")
    if optimizer["type"] in fusable and torch.__version__ >= "2.6" and "foreach" not in optimizer:
        # One pass over the weights, which skips an overflow without the host having to know.
        optimizer.setdefault("fused", True)
    paramwise = config.pop("paramwise_cfg", None)
    return MergingConstructor(config, paramwise)(module)
