"""Building registered parts whose constructors name what they need."""

import inspect
from collections.abc import Mapping
from typing import Any

from mmhoi.errors import InputError
from mmhoi.registry import MODELS

Config = Mapping[str, Any]


def _class_of(config: Config) -> type:
    """Return the class that a part's config names."""
    kind = config["type"]
    if isinstance(kind, str):
        with MODELS.switch_scope_and_registry(config.get("_scope_", "mmhoi")) as registry:
            kind = registry.get(kind)
    if kind is None:
        raise InputError(f"{config['type']} is not registered; is its module in custom_imports?")
    return kind


def takes(config: Config, argument: str) -> bool:
    """Tell whether a part's constructor names an argument."""
    return argument in inspect.signature(_class_of(config)).parameters


def build_with(config: Config, **offered: object) -> Any:
    """Build a part with those of the offered arguments that it names and its config lacks."""
    taken = {name: value for name, value in offered.items() if takes(config, name)}
    return MODELS.build({"_scope_": "mmhoi", **taken, **config})
