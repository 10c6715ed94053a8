"""Under ``paramwise_cfg``, MMEngine makes a group, and so an optimizer call, for each weight."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from torch import nn

Group = dict[str, Any]


class MergingConstructor(DefaultOptimWrapperConstructor):
    """Joins the groups whose settings are equal. Each lists their former ``positions``."""

    def add_params(self, params: list[Group], module: nn.Module, *args: Any, **kwargs: Any) -> None:
        single: list[Group] = []
        stock = DefaultOptimWrapperConstructor(
            {"optimizer": self.optimizer_cfg}, self.paramwise_cfg
        )
        stock.add_params(single, module)
        merged: dict[str, Group] = {}
        for position, own in enumerate(single):
            settings = {key: value for key, value in own.items() if key != "params"}
            group = merged.setdefault(repr(settings), {**settings, "params": [], "positions": []})
            group["params"] += own["params"]
            group["positions"].append(position)
        params.extend(merged.values())


def regrouped(saved: dict[str, Any], groups: list[Group]) -> dict[str, Any]:
    """Return an optimizer's state in today's groups, if it was saved with one for each weight."""
    positions = [position for group in groups for position in group.get("positions", [])]
    singles = saved["param_groups"]
    if "positions" in singles[0] or [len(own["params"]) for own in singles] != [1] * len(positions):
        return saved
    numbers = {position: number for number, position in enumerate(positions)}
    return saved | {
        "state": {numbers[position]: state for position, state in saved["state"].items()},
        "param_groups": [
            singles[group["positions"][0]] | {key: group[key] for key in ("params", "positions")}
            for group in groups
        ],
    }
