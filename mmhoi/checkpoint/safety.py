"""The config inside a checkpoint is data.

MMEngine executes it, its registries import any dotted name, and some OpenMMLab classes evaluate
or open what they are given. So a config may hold only what is known to do nothing.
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
# The model's own settings, which no type stands beside, that name files.
MODEL_PATHS = ("detector_checkpoint", "word_vectors")
# The packages whose parts are registered whether or not the user asked for them.
UPSTREAM = ("mmcv", "mmdet", "mmengine", "torch", "torchvision")
WORD = re.compile(r"[\w.+-]*")
HUB_ID = re.compile(r"hf://\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?")

MAX_VALUES = 1_000_000
MAX_COUNT = 500_000
# Sizes that cost memory but no weights, so that `building` does not see them.
MAX_SIZES = {
    **dict.fromkeys(("crop_size", "detector_scale", "height", "scale", "size", "width"), 8192),
    **dict.fromkeys(("mask_size", "output_size", "pad_size_divisor", "roi_size"), 1024),
    **dict.fromkeys(("size_divisor", "size_divisibility"), 1024),
    **dict.fromkeys(("num_outs", "sampling_ratio", "scale_factor", "scales_per_octave"), 64),
    # Bounds and tallies, which cost nothing however large.
    **dict.fromkeys(("max_per_class", "max_per_image", "nms_pre", "regress_ranges"), math.inf),
    "train_counts": math.inf,
}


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


def check_embedded(config: object, source: object) -> None:
    """Refuse a config that a checkpoint may not hold. Saving and loading both ask this.

    It may hold JSON values of sane sizes, and name three kinds of type:

    - MMDetection's that are listed as inert, with text only where they choose among words;
    - mmhoi's, with a hub id or nothing for each argument that is annotated as a path;
    - those that the user registered, by importing their package.
    """
    pending: list[tuple[object, _Place]] = [(config, _Place())]
    for _step in range(MAX_VALUES):
        if not pending:
            return
        value, place = pending.pop()
        try:
            pending.extend(_checked_items(value, place))
        except _Refusal as refusal:
            where = ".".join(place.keys[-6:]) or "the config"
            raise InputError(f"{source}: refused, as {where} {refusal}") from None
    raise InputError(f"{source}: refused, as its config has over {MAX_VALUES:,} values")


class _Refusal(Exception):
    """Says what is wrong with a value, as the rest of a sentence about it."""


@dataclass(frozen=True)
class _Part:
    """What the nearest enclosing ``type`` may be given."""

    any_text: bool = True
    any_size: bool = False
    paths: frozenset[str] = frozenset()


@dataclass(frozen=True)
class _Place:
    """Where a value stands in the config."""

    keys: tuple[str, ...] = ()
    part: _Part = _Part(paths=frozenset(MODEL_PATHS))
    depth: int = 0

    @property
    def key(self) -> str:
        return self.keys[-1] if self.keys else ""


def _checked_items(value: object, place: _Place) -> list[tuple[object, _Place]]:
    """Check one value, and return those that it contains."""
    if isinstance(value, np.ndarray | np.generic):  # It is saved as a list or a number.
        value = value.tolist()
    if value is None or type(value) is bool:
        return []
    if place.depth > MAX_NESTING:
        raise _Refusal(f"is nested over {MAX_NESTING} levels deep")
    if place.key in TRAINING_KEYS:
        raise _Refusal("is set, and could name a file to open")
    if place.key in place.part.paths and not (type(value) is str and HUB_ID.fullmatch(value)):
        raise _Refusal(f"is {value!r:.80}; only hf://owner/model may name outside files")
    if isinstance(value, Mapping):
        return _settings(value, place)
    if isinstance(value, list | tuple):
        if any(_is_type_pair(item) for item in value):
            raise _Refusal("names a type outside a dict")
        inside = _Place(place.keys, place.part, place.depth + 1)
        return [(item, inside) for item in value]
    if type(value) is str:
        _check_text(value, place)
    elif type(value) is int or type(value) is float:
        _check_number(value, place)
    else:
        raise _Refusal(f"is of the type {type(value).__name__}, and no JSON value")
    return []


def _is_type_pair(item: object) -> bool:
    """`dict` turns a list of pairs into a config."""
    match item:
        case [str(key), _]:
            return key in ("type", "_scope_")
    return False


def _settings(config: Mapping[object, object], place: _Place) -> list[tuple[object, _Place]]:
    part = _part(config["type"]) if "type" in config else place.part
    if "_scope_" in config and config["_scope_"] not in _scopes():
        raise _Refusal(f"has the scope {config['_scope_']!r:.80}, which is not imported")
    for key in config:
        is_name = type(key) is str and key.isidentifier()
        if not (is_name or (type(key) in (str, int) and part.any_text and "type" not in config)):
            raise _Refusal(f"has the key {key!r:.80}, which names no setting")
    return [
        (value, _Place((*place.keys, str(key)), part, place.depth + 1))
        for key, value in config.items()
        if key not in ("type", "_scope_")
    ]


def _check_text(text: str, place: _Place) -> None:
    if place.key == "detector":
        raise _Refusal("names a config file, which would be run")
    if not (place.part.any_text or (place.key in INERT_CHOICES and WORD.fullmatch(text))):
        raise _Refusal(f"is the text {text!r:.80}, which is not known to be inert there")


def _check_number(number: float, place: _Place) -> None:
    if isinstance(number, float) and math.isnan(number):
        raise _Refusal("is NaN")
    limit = MAX_SIZES.get(place.key, MAX_COUNT if isinstance(number, int) else math.inf)
    if abs(number) > limit and not place.part.any_size:
        raise _Refusal(f"is too large; the limit is {limit:,}")


def _part(name: object) -> _Part:
    """Return what a type may be given, if it may be named at all."""
    if type(name) is not str:
        raise _Refusal(f"has a type that is no name, but {name!r:.80}")
    scope, _, bare = name.rpartition(".")
    if bare in INERT_TYPES and scope in ("", "mmdet", "mmengine"):
        return _Part(any_text=False)
    # No name of ours is also MMDetection's, so their parts need not be imported to know.
    own = [kind for kind in _registered(name, "mmhoi") if _package(kind) == "mmhoi"]
    if own:
        return _Part(paths=frozenset(path for kind in own for path in _path_arguments(kind)))
    packages = {_package(kind) for kind in _registered(name, *_scopes())}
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
    return _Part(any_text=packages.isdisjoint(MODULE2PACKAGE), any_size=True)


def _registered(name: str, *scopes: str) -> Iterator[Callable[..., object]]:
    """Yield whatever the name could mean in these scopes. `Registry.get` would import it."""
    registries = [registry for registry in _registries() if registry.scope in scopes]
    for registry in registries:  # Importing one's parts also fills its parent.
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


def _package(kind: Callable[..., object]) -> str:
    return kind.__module__.partition(".")[0]


def _path_arguments(kind: Callable[..., object]) -> list[str]:
    """A subclass may hand its keyword arguments on, so its bases' count too."""
    family = [base for base in getattr(kind, "__mro__", [kind]) if _package(base) == "mmhoi"]
    parameters = [one for base in family for one in inspect.signature(base).parameters.values()]
    return [parameter.name for parameter in parameters if "Path" in str(parameter.annotation)]
