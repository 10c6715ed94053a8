"""The registries of the scope ``mmhoi``, each a child of MMEngine's root."""

from mmengine import registry as root
from mmengine.registry import Registry

from mmhoi.compat.mmcv_ops import supply_mmcv_ops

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
