"""A model from its checkpoint alone."""

import inspect
from collections.abc import Mapping
from typing import Any

import msgspec
from torch import Tensor

from mmhoi.checkpoint.hub import is_pinned
from mmhoi.checkpoint.safety import check_embedded
from mmhoi.checkpoint.weights import building, load_weights
from mmhoi.errors import InputError
from mmhoi.limits import MAX_INSTANCES, Threshold
from mmhoi.models.building import build_pipeline
from mmhoi.models.hoi_detector import HOIDetector
from mmhoi.models.scorer import Scorer
from mmhoi.models.transfer import same_classes, transferred_head
from mmhoi.registry import Config
from mmhoi.structures.lessons import read_lessons
from mmhoi.structures.vocabulary import Vocabulary

Checkpoint = dict[str, Any]

SCORER = tuple(
    name for name, one in inspect.signature(Scorer).parameters.items() if one.default != one.empty
)
DETECTOR = ("detector", "detector_checkpoint", "detector_scale", "detector_classes")
SETTINGS = ("vocabulary", "head", "instances", "encoder", "backbone", "word_channels")
HEAD = "network.head."


class _Selection(msgspec.Struct):
    subject_threshold: Threshold = 0
    object_threshold: Threshold = 0
    nms_iou: Threshold = 0
    max_per_class: float = 0
    max_per_image: int | None = None
    min_per_kind: int = 0
    max_per_kind: int | None = None


class _Settings(msgspec.Struct):
    """The types of the stored settings that no constructor would find fault with."""

    vocabulary: Vocabulary
    instances: _Selection | None = None
    detector_classes: list[str] | None = None


def holds_plain_model(checkpoint: Checkpoint) -> bool:
    """Tell whether a checkpoint's model is a plain MMEngine one, and no `HOIDetector`."""
    stored = checkpoint.get("meta", {}).get("model")
    return isinstance(stored, dict) and "config" in stored


def stored_model(checkpoint: Checkpoint, source: object) -> Config:
    """Return the `HOIDetector.inference_config` that a checkpoint holds, if it is safe to build."""
    stored = checkpoint.get("meta", {}).get("model")
    if holds_plain_model(checkpoint):
        raise InputError(f"{source}: holds a model that is no HOIDetector, such as QPIC")
    if not isinstance(stored, dict) or not {"vocabulary", "head"} <= set(stored):
        raise InputError(f"{source}: not a checkpoint of an mmhoi model (a detector's, perhaps?)")
    stored = {key: stored[key] for key in (*SETTINGS, *DETECTOR, *SCORER) if key in stored}
    check_embedded({"model": stored}, source)
    _check_types(stored, source)
    detector, weights = stored.get("detector"), stored.get("detector_checkpoint")
    if not isinstance(detector, dict | None) or not (weights is None or is_pinned(weights)):
        raise InputError(f"{source}: refused, as it names a file for its detector")
    if detector and not (weights or stored.get("detector_classes")):
        raise InputError(f"{source}: its detector has no class names")
    return stored


def _check_types(stored: Config, source: object) -> None:
    try:
        vocabulary = msgspec.convert(stored, _Settings).vocabulary
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{source}: its config is damaged ({error})") from None
    if problem := vocabulary.problem():
        raise InputError(f"{source}: its vocabulary {problem}")


def model_from_checkpoint(checkpoint: Checkpoint, source: object) -> HOIDetector:
    """Build a model for inference. Nothing stored is run, and only hub models are fetched."""
    stored = stored_model(checkpoint, source)
    pipeline = checkpoint["meta"].get("pipeline")
    if not pipeline or "state_dict" not in checkpoint:
        raise InputError(f"{source}: holds no {'weights' if pipeline else 'pipeline'}")
    check_embedded(pipeline, source)
    with building(source, checkpoint["state_dict"]):
        model = HOIDetector(**_judging_everyone(stored), pipeline=pipeline, weights_follow=True)
        build_pipeline(model.pipeline)  # Build now, so that errors name the checkpoint.
    load_stored_weights(model, checkpoint, source)
    model.lessons = read_lessons(checkpoint["meta"].get("lessons"), model.vocabulary, source)
    if model.encoder is not None:
        model.encoder.fetch()
    return model.eval()


def _judging_everyone(stored: Config) -> Config:
    """Lift the caps on people and crops that ``from_default.py`` of mmhoi 0.2 left unsaid."""
    encoder, head, instances = (stored.get(key) or {} for key in ("encoder", "head", "instances"))
    if head.get("trains") != ["adapter"] or set(encoder) != {"type", "model"}:
        return stored
    caps = dict.fromkeys(("max_per_class", "max_per_image"), MAX_INSTANCES)
    return {
        **stored,
        "encoder": {**encoder, "max_crops": None},
        "instances": {**caps, "tiles": True, **instances},
    }


def load_stored_weights(
    model: HOIDetector,
    checkpoint: Checkpoint,
    source: object,
    own_detector: bool = False,
    adversaries: bool = False,
) -> None:
    """Put a checkpoint's weights into a model. Classes are joined by name.

    Args:
        own_detector: Leave the model's detector as it is.
        adversaries: Load theirs too. They matter only to the run that they belong to.
    """
    kept = ("detector.",) * own_detector + ("adversaries.",) * (not adversaries)
    own = {key: weight for key, weight in model.state_dict().items() if key.startswith(kept)}
    weights = without(checkpoint["state_dict"], *kept) | own
    vocabulary = Vocabulary.from_dict(stored_model(checkpoint, source)["vocabulary"])
    if not same_classes(vocabulary, model.vocabulary):
        if adversaries:
            raise InputError(f"{source}: its classes are not the data's, so it cannot be resumed")
        head = {k.removeprefix(HEAD): weight for k, weight in weights.items() if k.startswith(HEAD)}
        joined = transferred_head(model, vocabulary, head)
        weights |= {HEAD + key: weight for key, weight in joined.items()}
    load_weights(model, weights, source)


def without(weights: Mapping[str, Tensor], *prefixes: str) -> dict[str, Tensor]:
    """Leave out the weights of some parts."""
    return {key: weight for key, weight in weights.items() if not key.startswith(prefixes)}
