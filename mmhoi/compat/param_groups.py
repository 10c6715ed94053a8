"""With ``paramwise_cfg``, MMEngine makes one parameter group for each weight.

That costs one optimizer call for each weight, so we merge the groups with equal settings.
"""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from torch import nn

StateDict = dict[str, Any]  # Of an optimizer, a scheduler or one parameter group.


class MergingConstructor(DefaultOptimWrapperConstructor):
    """Merges groups with equal settings. ``positions`` lists the groups that each replaces."""

    def add_params(
        self, params: list[StateDict], module: nn.Module, *args: object, **kwargs: object
    ) -> None:
        unmerged: list[StateDict] = []
        stock = DefaultOptimWrapperConstructor(
            {"optimizer": self.optimizer_cfg}, self.paramwise_cfg
        )
        stock.add_params(unmerged, module)
        merged: dict[str, StateDict] = {}
        for position, group in enumerate(unmerged):
            settings = {key: value for key, value in group.items() if key != "params"}
            target = merged.setdefault(repr(settings), {**settings, "params": [], "positions": []})
            target["params"] += group["params"]
            target["positions"].append(position)
        params.extend(merged.values())


def regroup_state(saved: StateDict, groups: list[StateDict]) -> StateDict:
    """Convert an optimizer state that was saved with one group per weight to merged ``groups``."""
    positions = [position for group in groups for position in group.get("positions", [])]
    saved_groups = saved["param_groups"]
    saved_sizes = [len(group["params"]) for group in saved_groups]
    if "positions" in saved_groups[0] or saved_sizes != [1] * len(positions):
        return saved
    new_index = {position: index for index, position in enumerate(positions)}
    return saved | {
        "state": {new_index[position]: state for position, state in saved["state"].items()},
        "param_groups": [
            saved_groups[group["positions"][0]]
            | {"params": group["params"], "positions": group["positions"]}
            for group in groups
        ],
    }
