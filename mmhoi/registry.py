"""The registries of the scope ``mmhoi``, and building a model's parts from their configs."""

import inspect
from typing import Any

from mmengine import registry as root
from mmengine.registry import Registry

from mmhoi.compat.find_loader import supply_find_loader
from mmhoi.compat.mmcv_ops import supply_mmcv_ops
from mmhoi.config_files import Config
from mmhoi.errors import InputError

supply_find_loader()
supply_mmcv_ops()


def _child(parent: Registry, *locations: str) -> Registry:
    return Registry(parent.name, parent=parent, scope="mmhoi", locations=list(locations))


RUNNERS = _child(root.RUNNERS, "mmhoi.engine")
LOOPS = _child(root.LOOPS, "mmhoi.engine")
HOOKS = _child(root.HOOKS, "mmhoi.engine")
OPTIMIZERS = _child(root.OPTIMIZERS, "mmhoi.engine")
OPTIM_WRAPPER_CONSTRUCTORS = _child(root.OPTIM_WRAPPER_CONSTRUCTORS, "mmhoi.engine")
DATASETS = _child(root.DATASETS, "mmhoi.datasets.hoi_dataset", "mmhoi.datasets.box_dataset")
DATA_SAMPLERS = _child(root.DATA_SAMPLERS, "mmhoi.datasets.sampler")
TRANSFORMS = _child(root.TRANSFORMS, "mmhoi.datasets.transforms")
MODELS = _child(root.MODELS, "mmhoi.models", "mmhoi.perception")
METRICS = _child(root.METRICS, "mmhoi.engine")
VISUALIZERS = _child(root.VISUALIZERS, "mmhoi.visualization.visualizer")

# These are empty. They exist because MMEngine warns when the default scope lacks them.
EVALUATOR = _child(root.EVALUATOR)
FUNCTIONS = _child(root.FUNCTIONS)
LOG_PROCESSORS = _child(root.LOG_PROCESSORS)
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS)
PARAM_SCHEDULERS = _child(root.PARAM_SCHEDULERS)
VISBACKENDS = _child(root.VISBACKENDS)
WEIGHT_INITIALIZERS = _child(root.WEIGHT_INITIALIZERS)


def takes(config: Config, argument: str) -> bool:
    """Tell whether the constructor of a config's ``type`` has a parameter of this name."""
    return argument in inspect.signature(class_of(config)).parameters


def build_with(config: Config, **offered: object) -> Any:
    """Build a part, passing it those ``offered`` arguments that its constructor takes.

    A value in the config overrides an offered one.
    """
    accepted = {name: value for name, value in offered.items() if takes(config, name)}
    return MODELS.build({"_scope_": "mmhoi", **accepted, **config})


def class_of(config: Config) -> type:
    """Return the class that a part's config names."""
    part_class = config["type"]
    if isinstance(part_class, str):
        with MODELS.switch_scope_and_registry(config.get("_scope_", "mmhoi")) as registry:
            part_class = registry.get(part_class)
    if part_class is None:
        raise InputError(f"{config['type']} is not registered; is its module in custom_imports?")
    return part_class
