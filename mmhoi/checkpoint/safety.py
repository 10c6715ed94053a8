"""Checking that the config inside a checkpoint is only data.

Building a config can run code: MMEngine's registries import any dotted name, and some OpenMMLab
classes evaluate or open what they are given. So only what is known to be harmless is allowed.
"""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmengine.registry import MODELS, TASK_UTILS, TRANSFORMS, Registry
from mmengine.registry.registry import MODULE2PACKAGE

from mmhoi.checkpoint.inert_types import INERT_CHOICES, INERT_TYPES
from mmhoi.errors import InputError
from mmhoi.limits import MAX_NESTING

# These only matter to training, and may name files to download.
TRAINING_KEYS = ("init_cfg", "pretrained", "train_cfg")
# The model's top-level settings that name files. No ``type`` beside them says so.
MODEL_PATHS = ("detector_checkpoint", "word_vectors")
# Packages whose classes are always registered, so registration shows no trust by the user.
UPSTREAM = ("mmcv", "mmdet", "mmengine", "torch", "torchvision")
WORD = re.compile(r"[\w.+-]*")
HUB_ID = re.compile(r"hf://\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?")

MAX_VALUES = 1_000_000
MAX_COUNT = 500_000
# Sizes that cost memory but add no weights, so the guard in `weights.building` misses them.
MAX_SIZES = {
    **dict.fromkeys(("crop_size", "detector_scale", "height", "scale", "size", "width"), 8192),
    **dict.fromkeys(("mask_size", "output_size", "pad_size_divisor", "roi_size"), 1024),
    **dict.fromkeys(("size_divisor", "size_divisibility"), 1024),
    **dict.fromkeys(("num_outs", "sampling_ratio", "scale_factor", "scales_per_octave"), 64),
    # Upper bounds and counts, which cost nothing however large.
    **dict.fromkeys(("max_per_class", "max_per_image", "nms_pre", "regress_ranges"), math.inf),
    "train_counts": math.inf,
}


def without_training_keys(config: object) -> Any:
    """Return a copy of a model's config with the training-only settings set to None."""
    if isinstance(config, Mapping):
        return {
            key: None if key in TRAINING_KEYS else without_training_keys(value)
            for key, value in config.items()
        }
    if isinstance(config, list | tuple):
        return type(config)(without_training_keys(item) for item in config)
    return config


def check_embedded(config: object, source: object) -> None:
    """Refuse a config that a checkpoint may not hold. It is called on saving and on loading.

    The config may hold JSON values of reasonable sizes, and name three kinds of type:

    - MMDetection's that are listed as inert, with strings only in `INERT_CHOICES`;
    - mmhoi's, with a hub id or None for each argument that is annotated as a path;
    - those that the user registered, by importing their package.
    """
    pending: list[tuple[object, _Location]] = [(config, _Location())]
    for _step in range(MAX_VALUES):
        if not pending:
            return
        value, location = pending.pop()
        try:
            pending.extend(_check_value(value, location))
        except _Refusal as refusal:
            where = ".".join(location.keys[-6:]) or "the config"
            raise InputError(f"{source}: refused, as {where} {refusal}") from None
    raise InputError(f"{source}: refused, as its config has over {MAX_VALUES:,} values")


class _Refusal(Exception):
    """Says what is wrong with a value, as the rest of a sentence about it."""


@dataclass(frozen=True)
class _Rules:
    """Which values are allowed, as decided by the nearest enclosing ``type``."""

    allows_any_text: bool = True
    allows_any_size: bool = False
    path_keys: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _Location:
    """Where a value is in the config."""

    keys: tuple[str, ...] = ()
    rules: _Rules = _Rules(path_keys=frozenset(MODEL_PATHS))
    depth: int = 0

    @property
    def key(self) -> str:
        return self.keys[-1] if self.keys else ""


def _check_value(value: object, location: _Location) -> list[tuple[object, _Location]]:
    """Check one value, and return those that it contains."""
    if isinstance(value, np.ndarray | np.generic):  # It is saved as a list or a number.
        value = value.tolist()
    if value is None or type(value) is bool:
        return []
    if location.depth > MAX_NESTING:
        raise _Refusal(f"is nested over {MAX_NESTING} levels deep")
    if location.key in TRAINING_KEYS:
        raise _Refusal("is set, and could name a file to open")
    if location.key in location.rules.path_keys and not (
        type(value) is str and HUB_ID.fullmatch(value)
    ):
        raise _Refusal(f"is {value!r:.80}; only hf://owner/model may name outside files")
    if isinstance(value, Mapping):
        return _check_mapping(value, location)
    if isinstance(value, list | tuple):
        if any(_is_type_pair(item) for item in value):
            raise _Refusal("names a type outside a dict")
        inside = _Location(location.keys, location.rules, location.depth + 1)
        return [(item, inside) for item in value]
    if type(value) is str:
        _check_text(value, location)
    elif type(value) is int or type(value) is float:
        _check_number(value, location)
    else:
        raise _Refusal(f"is of the type {type(value).__name__}, and no JSON value")
    return []


def _is_type_pair(item: object) -> bool:
    """Tell whether a list item is a ``("type", ...)`` pair, which `dict` would make a config."""
    match item:
        case [str(key), _]:
            return key in ("type", "_scope_")
    return False


def _check_mapping(
    config: Mapping[object, object], location: _Location
) -> list[tuple[object, _Location]]:
    rules = _rules_for(config["type"]) if "type" in config else location.rules
    if "_scope_" in config and config["_scope_"] not in _scopes():
        raise _Refusal(f"has the scope {config['_scope_']!r:.80}, which is not imported")
    for key in config:
        is_setting = type(key) is str and key.isidentifier()
        # A plain dict of data, such as a table of names, may have any string or integer as a key.
        is_data = type(key) in (str, int) and rules.allows_any_text and "type" not in config
        if not (is_setting or is_data):
            raise _Refusal(f"has the key {key!r:.80}, which names no setting")
    return [
        (value, _Location((*location.keys, str(key)), rules, location.depth + 1))
        for key, value in config.items()
        if key not in ("type", "_scope_")
    ]


def _check_text(text: str, location: _Location) -> None:
    if location.key == "detector":
        raise _Refusal("names a config file, which would be run")
    if not (
        location.rules.allows_any_text or (location.key in INERT_CHOICES and WORD.fullmatch(text))
    ):
        raise _Refusal(f"is the text {text!r:.80}, which is not known to be inert there")


def _check_number(number: float, location: _Location) -> None:
    if isinstance(number, float) and math.isnan(number):
        raise _Refusal("is NaN")
    limit = MAX_SIZES.get(location.key, MAX_COUNT if isinstance(number, int) else math.inf)
    if abs(number) > limit and not location.rules.allows_any_size:
        raise _Refusal(f"is too large; the limit is {limit:,}")


def _rules_for(name: object) -> _Rules:
    """Return the rules for the arguments of a type, or refuse the type."""
    if type(name) is not str:
        raise _Refusal(f"has a type that is no name, but {name!r:.80}")
    scope, _, class_name = name.rpartition(".")
    if class_name in INERT_TYPES and scope in ("", "mmdet", "mmengine"):
        return _Rules(allows_any_text=False)
    # Our names never clash with MMDetection's, so its modules need not be imported here.
    ours = [cls for cls in _registered_classes(name, "mmhoi") if _package(cls) == "mmhoi"]
    if ours:
        return _Rules(path_keys=frozenset(path for cls in ours for path in _path_arguments(cls)))
    packages = {_package(cls) for cls in _registered_classes(name, *_scopes())}
    if not packages:
        raise _Refusal(
            f"names {name!r:.80}, which is not registered. If that is a part from another "
            "package, import the package first (--imports MODULE)"
        )
    if packages.intersection(UPSTREAM):
        raise _Refusal(
            f"names {name!r}, which is not among the types known to be inert. To vouch for it, "
            "register a subclass under another name, in a package of your own"
        )
    # MMDetection imports some of its sister packages by itself.
    return _Rules(allows_any_text=packages.isdisjoint(MODULE2PACKAGE), allows_any_size=True)


def _registered_classes(name: str, *scopes: str) -> Iterator[Callable[..., object]]:
    """Yield every class that the name could mean in these scopes.

    `Registry.get` is not used, because it imports any name that it does not know.
    """
    registries = [registry for registry in _registries() if registry.scope in scopes]
    for registry in registries:  # Importing a registry's modules also fills its parent.
        registry.import_from_location()
    for registry in registries:
        bare = name.removeprefix(f"{registry.scope}.")
        if bare in registry.module_dict:
            yield registry.module_dict[bare]


def _scopes() -> list[str]:
    return [registry.scope for registry in _registries()]


def _registries() -> list[Registry]:
    import mmdet.registry  # noqa: F401

    import mmhoi.registry  # noqa: F401

    found = [MODELS, TASK_UTILS, TRANSFORMS]
    for registry in found:
        found.extend(registry.children.values())
    return found


def _package(cls: Callable[..., object]) -> str:
    return cls.__module__.partition(".")[0]


def _path_arguments(cls: Callable[..., object]) -> list[str]:
    """Return the arguments that are annotated as paths, also in the base classes.

    A subclass may pass its keyword arguments on to them.
    """
    bases = [base for base in getattr(cls, "__mro__", [cls]) if _package(base) == "mmhoi"]
    return [
        parameter.name
        for base in bases
        for parameter in inspect.signature(base).parameters.values()
        if "Path" in str(parameter.annotation)
    ]
