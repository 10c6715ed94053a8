"""The config inside a checkpoint is data.

MMEngine executes it, its registries import any dotted name, and a few OpenMMLab classes
evaluate or open a string that they are given.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.registry import MODELS, TASK_UTILS, Registry

from mmhoi.errors import InputError

# Looked up in mmcv.ops, and in no registry.
OPS = ("nms", "soft_nms", "RoIAlign")
# These only matter to training, and may name files to download.
TRAINING_KEYS = ("init_cfg", "pretrained", "train_cfg")
WORDS = re.compile(r"[\w +-]*")


def without_training_keys(config: Any) -> Any:
    """Return a copy of a model's config with what inference does not need set to None."""
    if isinstance(config, Mapping):
        return {
            key: None if key in TRAINING_KEYS else without_training_keys(value)
            for key, value in config.items()
        }
    if isinstance(config, list | tuple):
        return type(config)(without_training_keys(item) for item in config)
    return config


def check_embedded(config: Any, source: object, *registries: Registry) -> None:
    """Refuse a config with a type that is not registered, or with text that is code or a path."""
    family = [*registries] or [*_family(MODELS), *_family(TASK_UTILS)]
    for registry in family:
        registry.import_from_location()
    types = {*OPS}
    for registry in family:
        types.update(registry.module_dict, (f"{registry.scope}.{n}" for n in registry.module_dict))
    allowed = {"type": types, "_scope_": {registry.scope for registry in family}}
    for key, text in _strings(config):
        if key in allowed and text not in allowed[key]:
            raise InputError(
                f"{source}: its config names {text!r}, which is not registered. If that is a "
                "part from another package, import the package first (--imports MODULE)"
            )
        if key not in allowed and not WORDS.fullmatch(text):
            raise InputError(f"{source}: refused, as its config holds code or a path: {text!r}")


def _family(registry: Registry) -> Iterator[Registry]:
    yield registry
    for child in list(registry.children.values()):
        yield from _family(child)


def _strings(value: Any, key: object = None) -> Iterator[tuple[Any, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _strings(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item, key)
