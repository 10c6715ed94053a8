"""The registries of the scope ``mmhoi``, and building parts from them."""

import inspect
from collections.abc import Mapping
from typing import Any

from mmengine import registry as root
from mmengine.registry import Registry

from mmhoi.compat.mmcv_ops import supply_mmcv_ops
from mmhoi.errors import InputError

supply_mmcv_ops()

Config = Mapping[str, Any]


def _child(parent: Registry, *locations: str) -> Registry:
    return Registry(parent.name, parent=parent, scope="mmhoi", locations=list(locations))


RUNNERS = _child(root.RUNNERS, "mmhoi.engine")
LOOPS = _child(root.LOOPS, "mmhoi.engine")
HOOKS = _child(root.HOOKS, "mmhoi.engine")
OPTIMIZERS = _child(root.OPTIMIZERS, "mmhoi.engine")
OPTIM_WRAPPER_CONSTRUCTORS = _child(root.OPTIM_WRAPPER_CONSTRUCTORS, "mmhoi.engine")
DATASETS = _child(root.DATASETS, "mmhoi.datasets.hoi_dataset", "mmhoi.datasets.box_dataset")
DATA_SAMPLERS = _child(root.DATA_SAMPLERS, "mmhoi.datasets.sampler")
TRANSFORMS = _child(root.TRANSFORMS, "mmhoi.datasets.transforms", "mmhoi.datasets.bystanders")
MODELS = _child(root.MODELS, "mmhoi.models", "mmhoi.perception")
METRICS = _child(root.METRICS, "mmhoi.engine")
VISUALIZERS = _child(root.VISUALIZERS, "mmhoi.visualization.visualizer")

# Nothing of ours is in these. MMEngine warns when the default scope lacks one that it builds from.
EVALUATOR = _child(root.EVALUATOR)
FUNCTIONS = _child(root.FUNCTIONS)
LOG_PROCESSORS = _child(root.LOG_PROCESSORS)
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS)
PARAM_SCHEDULERS = _child(root.PARAM_SCHEDULERS)
VISBACKENDS = _child(root.VISBACKENDS)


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
