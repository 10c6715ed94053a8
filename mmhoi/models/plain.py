"""Plain MMEngine models, which are no `HOIDetector`: building them, and their checkpoints."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from torch import nn

from mmhoi.checkpoint.safety import check_embedded, without_training_keys
from mmhoi.checkpoint.weights import building, load_weights
from mmhoi.config_files import MutableConfig
from mmhoi.errors import InputError
from mmhoi.models.checkpoint import Checkpoint
from mmhoi.models.hoi_detector import HOIDetector
from mmhoi.registry import Config, build_with, class_of
from mmhoi.structures.data_sample import Data, collate, collate_samples
from mmhoi.structures.instances import Instances
from mmhoi.structures.vocabulary import Vocabulary


def is_plain(config: Config) -> bool:
    """Tell whether a model's config builds anything but an `HOIDetector`."""
    model_class = class_of(config)
    return not (isinstance(model_class, type) and issubclass(model_class, HOIDetector))


def build_plain(config: Config, vocabulary: Vocabulary) -> nn.Module:
    """Build a model. It gets the ``vocabulary`` if its constructor names one."""
    settings = {key: value for key, value in config.items() if key != "vocabulary"}
    return build_with(copy.deepcopy(settings), vocabulary=vocabulary)


def collate_for(model: nn.Module) -> Callable[[Sequence[Data]], Data]:
    """Return the function that joins a model's samples. A ``batch`` is made only on request."""
    return collate if "batch" in inspect.signature(model.forward).parameters else collate_samples


def without_boxes(image: np.ndarray) -> Data:
    """Return what a pipeline takes, for an (H, W, 3) BGR image of which nothing is known."""
    none = Instances.from_boxes(np.zeros((0, 4)), np.zeros(0))
    return {
        "file_name": "",
        "img": image,
        "img_shape": image.shape[:2],
        "instances": none,
        "bboxes": none.boxes,
        "pairs": np.zeros((0, 2), np.int64),
    }


def describe_plain(
    config: Config | None, pipeline: Sequence[Config], vocabulary: Vocabulary
) -> MutableConfig:
    """Return a checkpoint's ``model`` and ``pipeline``, less what a checkpoint may not hold."""
    classes = {"vocabulary": vocabulary.to_dict()}
    described = {
        "model": {**classes, "config": without_training_keys(config)},
        "pipeline": pipeline,
    }
    try:
        check_embedded(described, "the model")
    except InputError:  # Training goes on, but users of the checkpoint must name its config.
        return {"model": {**classes, "config": None}, "pipeline": None}
    return described


def stored_vocabulary(checkpoint: Checkpoint, source: object) -> Vocabulary | None:
    """Return a checkpoint's classes, or None if mmhoi did not write it."""
    stored = checkpoint.get("meta", {}).get("model")
    if not isinstance(stored, Mapping) or "vocabulary" not in stored:
        return None
    with building(source, {}):
        vocabulary = Vocabulary.from_dict(stored["vocabulary"])
        problem = vocabulary.problem()
    if problem:
        raise InputError(f"{source}: its vocabulary {problem}")
    return vocabulary


def load_plain_weights(
    model: nn.Module, vocabulary: Vocabulary, checkpoint: Checkpoint, source: object
) -> None:
    """Load every weight. Those of other classes go through the model's ``transfer_weights``."""
    weights = checkpoint.get("state_dict", checkpoint)
    stored = stored_vocabulary(checkpoint, source) or vocabulary
    if (stored.objects, stored.verbs) != (vocabulary.objects, vocabulary.verbs):
        transfer = getattr(model, "transfer_weights", None)
        if transfer is None:
            raise InputError(
                f"{source}: its classes are not the data's, and {type(model).__name__} has no "
                "transfer_weights to join them by name"
            )
        with building(source, weights):
            weights = transfer(weights, stored)
    load_weights(model, weights, source)


def plain_from_checkpoint(checkpoint: Checkpoint, source: object) -> tuple[nn.Module, Vocabulary]:
    """Build a model for inference from its checkpoint alone. Nothing stored is run."""
    meta = checkpoint["meta"]
    config = meta["model"]["config"]
    vocabulary = stored_vocabulary(checkpoint, source)
    if not config or vocabulary is None:
        raise InputError(
            f"{source}: holds no config that can be built safely. Name the config as well, in "
            "`mmhoi test` or mmhoi.apis.init_model"
        )
    check_embedded({"model": config, "pipeline": meta.get("pipeline")}, source)
    with building(source, checkpoint.get("state_dict", {})):
        model = build_plain(config, vocabulary)
    load_plain_weights(model, vocabulary, checkpoint, source)
    return model.eval(), vocabulary
