"""The model with which a run starts: that of its config, completed by a checkpoint."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config as RunConfig
from mmengine.logging import print_log

from mmhoi.checkpoint.hub import is_remote
from mmhoi.config_files import MutableConfig
from mmhoi.datasets.wrappers import wrapped_configs
from mmhoi.engine.overrides import is_shipped_default
from mmhoi.errors import InputError
from mmhoi.models import HOIDetector
from mmhoi.models.checkpoint import Checkpoint, load_stored_weights, stored_model
from mmhoi.notices import printable
from mmhoi.registry import MODELS, Config, class_of
from mmhoi.structures.names import join_names

FROM_CHECKPOINT = ("vocabulary", "word_channels")  # Unless the config sets them.
CALIBRATION = ("unseen_bias", "unseen_prior")
DETECTOR_SETTINGS = ("detector", "detector_scale")
INFERENCE_STEPS = ("LoadImage", "ResizeLongSide", "ResizeShortSide", "PackHOIInputs")


def with_scope(model: Config, cfg: RunConfig) -> MutableConfig:
    """Return a model's config with the scope in which its ``type`` is looked up."""
    return {"_scope_": cfg.get("default_scope") or "mmhoi", **model}


def inference_pipeline(cfg: RunConfig) -> list[Config]:
    """Return the test transforms or, with no test data, the training ones less augmentation."""
    eval_loader = cfg.get("test_dataloader") or cfg.get("val_dataloader")
    loader = eval_loader or cfg.get("train_dataloader")
    dataset = wrapped_configs(loader.dataset)[0] if loader else {}
    steps = {**dataset, **cfg.get("data", {})}.get("pipeline", [])
    if eval_loader:
        return list(steps)
    kept = [step for step in steps if step["type"].removeprefix("mmhoi.") in INFERENCE_STEPS]
    # Of several sizes to draw from, the largest is the usual one for testing.
    return [{**one, "size": int(np.max(one["size"]))} if "size" in one else one for one in kept]


def model_from(
    settings: Config, cfg: RunConfig, checkpoint: Checkpoint, source: str, resumes: bool
) -> HOIDetector:
    """Build a config's model with a checkpoint's weights, and with no download that it spares."""
    stored = stored_model(checkpoint, source)
    # The data names the classes of a run that trains. A new one does not keep the old bias.
    kept = [*FROM_CHECKPOINT, *CALIBRATION * (resumes or "vocabulary" not in settings)]
    settings = {
        **{key: stored[key] for key in kept if key in stored},
        **settings,
        "head": _with_stored_layers(settings["head"], stored["head"]),
        "weights_follow": True,
    }
    if new := _new_classes(settings["vocabulary"], stored["vocabulary"]):
        print_log(f"{source} lacks these classes, which start anew: {', '.join(new)}", "current")
        if settings.get("word_vectors"):
            settings["word_channels"] = None
    replaces_detector = _names_a_detector(settings, cfg, checkpoint)
    if not replaces_detector and "detector" in stored:
        settings |= {key: settings.get(key) or stored.get(key) for key in DETECTOR_SETTINGS}
        settings |= {key: stored.get(key) for key in ("detector_classes", "detector_checkpoint")}
    model = MODELS.build(settings)
    if replaces_detector and _detector_differs(model, checkpoint):
        _check_replacement(settings["detector_checkpoint"], checkpoint, source, resumes)
    load_stored_weights(model, checkpoint, source, own_detector=replaces_detector)
    return model


def _with_stored_layers(head: Config, stored: Config) -> Config:
    """Return a head's config with the optional layers of the stored one, whose weights it gets."""
    if head.get("type") != stored.get("type"):
        return head
    options = getattr(class_of(head), "layer_options", {})
    return {**head, **{key: stored.get(key, default) for key, default in options.items()}}


def _new_classes(own: Config, stored: Config) -> list[str]:
    return [
        printable(name)
        for kind in ("objects", "verbs")
        for name, row in zip(own[kind], join_names(own[kind], stored[kind]), strict=True)
        if row < 0
    ]


def _names_a_detector(settings: Config, cfg: RunConfig, checkpoint: Checkpoint) -> bool:
    """Tell a detector that the user asks for from one that the checkpoint stands in for."""
    named = settings.get("detector_checkpoint")
    if named is None or "detector" not in checkpoint["meta"]["model"]:
        return named is not None
    if is_shipped_default(cfg, "model.detector_checkpoint"):
        return False
    return not (str(named) == _trained_with(checkpoint) and _cannot_have_changed(str(named)))


def _trained_with(checkpoint: Checkpoint) -> object:
    trained = checkpoint["meta"].get("cfg")
    return trained["model"].get("detector_checkpoint") if isinstance(trained, Mapping) else None


def _cannot_have_changed(name: str) -> bool:
    return is_remote(name) or not Path(name).exists()


def _detector_differs(model: HOIDetector, checkpoint: Checkpoint) -> bool:
    stored = {k: v for k, v in checkpoint["state_dict"].items() if k.startswith("detector.")}
    own = {k: v for k, v in model.state_dict().items() if k.startswith("detector.")}
    return own.keys() != stored.keys() or not all(torch.equal(own[k], stored[k]) for k in own)


def _check_replacement(named: object, checkpoint: Checkpoint, source: str, resumes: bool) -> None:
    if resumes or str(named) == _trained_with(checkpoint):
        raise InputError(
            f"{named} is not the detector that {source} was trained with. To use the one inside "
            "that checkpoint, set model.detector_checkpoint=None"
        )
    print_log(f"Using the detector {named}, and not that of {source}", "current")
