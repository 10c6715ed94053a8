"""One optimizer for each of the two players: the network, and its adversaries."""

import copy

import torch
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapper, OptimWrapperDict
from torch import Tensor, nn

from mmhoi.compat.amp import SafeAmpOptimWrapper, with_safe_amp
from mmhoi.compat.param_groups import MergingConstructor
from mmhoi.config_files import Config, MutableConfig
from mmhoi.errors import InputError
from mmhoi.models import HOIDetector
from mmhoi.registry import OPTIM_WRAPPER_CONSTRUCTORS


class PlayerOptimWrapper(OptimWrapper):
    """Keeps its gradient norm on the device. To log it, MMEngine synchronizes in mid-step.

    Attributes:
        logs: What the latest step has to report, until the loop takes it.
    """

    def __init__(self, *args: object, **kwargs: object) -> None:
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

    def step(self, **kwargs: object) -> None:
        super().step(**kwargs)
        self.logs["overflow"] = self.overflowed


class PlayerOptimWrappers(OptimWrapperDict):
    """Also starts its members' accumulation counters, which `OptimWrapperDict` leaves at 0."""

    def initialize_count_status(self, model: nn.Module, cur_iter: int, max_iters: int) -> None:
        if "network" in self:  # The adversaries accumulate samples instead of gradients.
            self["network"].initialize_count_status(model, cur_iter, max_iters)


def skips_overflows(wrapper: OptimWrapper) -> bool:
    """Tell whether a loss that is not finite leaves every weight as it was."""
    return all(isinstance(one, SafeAmpOptimWrapper) for one in _by_player(wrapper).values())


def take_logs(wrapper: OptimWrapper) -> dict[str, Tensor]:
    """Return what the players' steps have reported since the last call."""
    logs: dict[str, Tensor] = {}
    for name, one in _by_player(wrapper).items():
        if isinstance(one, PlayerOptimWrapper):
            logs |= {f"{name}.{key}": value for key, value in one.logs.items()}
            one.logs = {}
    return logs


def _by_player(wrapper: OptimWrapper) -> dict[str, OptimWrapper]:
    return dict(wrapper.items()) if isinstance(wrapper, OptimWrapperDict) else {"network": wrapper}


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class PlayerOptimWrapperConstructor:
    """``optim_wrapper`` is the network's, and its key ``adversaries`` overrides it for them.

    So ``--amp`` and clipping, set at the top as in any MMDetection config, apply to both.
    A player with nothing to train gets no optimizer. A plain model is all network.
    """

    def __init__(self, optim_wrapper_cfg: Config, paramwise_cfg: Config | None = None) -> None:
        network = dict(optim_wrapper_cfg)
        overrides = network.pop("adversaries", None) or {}
        if overrides.get("accumulative_counts", 1) != 1:
            raise InputError(
                "optim_wrapper.adversaries.accumulative_counts cannot take effect: the adversaries "
                "step when the network does. Set optim_wrapper.accumulative_counts"
            )
        self.adversaries = {**network, **overrides, "accumulative_counts": 1}
        self.network = {**network, "paramwise_cfg": paramwise_cfg}

    def __call__(self, model: nn.Module) -> OptimWrapper:
        if not isinstance(model, HOIDetector):
            return _build(
                model.get_submodule("module" if is_model_wrapper(model) else ""), self.network
            )
        players = {
            "network": (model.network, self.network),
            "adversaries": (model.adversaries, self.adversaries),
        }
        wrappers = {
            name: _build(module, config)
            for name, (module, config) in players.items()
            if trains(module)
        }
        return PlayerOptimWrappers(**wrappers)


def trains(module: nn.Module) -> bool:
    """Tell whether a module has any weight to train."""
    return any(parameter.requires_grad for parameter in module.parameters())


def _build(module: nn.Module, config: MutableConfig) -> OptimWrapper:
    config = with_safe_amp(copy.deepcopy(config))
    uses_amp = config.get("type") is SafeAmpOptimWrapper
    if uses_amp or config.get("type", "OptimWrapper") == "OptimWrapper":
        config["type"] = PlayerAmpOptimWrapper if uses_amp else PlayerOptimWrapper
    optimizer = config["optimizer"]
    fusable = ("Adam", "AdamW") if uses_amp else ("Adam", "AdamW", "SGD")
    if optimizer["type"] in fusable and torch.__version__ >= "2.6" and "foreach" not in optimizer:
        # A fused step is one pass over the weights, and skips an overflow without a host sync.
        optimizer.setdefault("fused", True)
    paramwise = config.pop("paramwise_cfg", None)
    return MergingConstructor(config, paramwise)(module)
