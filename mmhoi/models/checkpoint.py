"""A model from its checkpoint alone."""

from typing import Any

from mmhoi.compat.embedded_config import check_embedded
from mmhoi.compat.strict_loading import load_weights
from mmhoi.errors import InputError
from mmhoi.models.hoi_detector import HOIDetector

NAMES = ("vocabulary", "detector_classes")  # Any text may stand here; nothing is built from it.
SETTINGS = (
    "head",
    "instances",
    "backbone",
    "valid_only",
    "word_channels",
    "detector",
    "detector_scale",
)


def stored_model(checkpoint: dict[str, Any], source: object) -> dict[str, Any]:
    """Return the `HOIDetector.inference_config` that a checkpoint holds."""
    stored = checkpoint.get("meta", {}).get("model")
    if not isinstance(stored, dict) or "vocabulary" not in stored:
        raise InputError(f"{source}: not a checkpoint of an mmhoi model (a detector's, perhaps?)")
    if "detector" in stored and not stored.get("detector_classes"):
        raise InputError(f"{source}: its detector has no class names")
    return {key: stored[key] for key in (*NAMES, *SETTINGS) if key in stored}


def without_adversaries(weights: dict[str, Any]) -> dict[str, Any]:
    """Leave out the adversaries' weights, which matter only to the run that they belong to."""
    return {key: value for key, value in weights.items() if not key.startswith("adversaries.")}


def model_from_checkpoint(checkpoint: dict[str, Any], source: object) -> HOIDetector:
    """Build a model for inference. Nothing else is read, and nothing stored is run."""
    stored = stored_model(checkpoint, source)
    check_embedded({key: stored.get(key) for key in SETTINGS}, source)
    model = HOIDetector(**stored)
    load_weights(model, without_adversaries(checkpoint["state_dict"]), source)
    return model.eval()
