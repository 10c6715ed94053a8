"""`init_model`: a config's model with a checkpoint's weights, outside a runner."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmengine.config import Config as RunConfig
from mmengine.model import BaseModel, revert_sync_batchnorm
from mmengine.registry import DefaultScope, init_default_scope

from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.checkpoint.hub import is_pinned, is_remote
from mmhoi.checkpoint.paths import checkpoint_path
from mmhoi.checkpoint.weights import load_weights
from mmhoi.compat.devices import set_up_torch
from mmhoi.config_files import Config, MutableConfig, detector_config, is_hoi_config, read_config
from mmhoi.datasets.sources import MissingData
from mmhoi.datasets.wrappers import build_dataset, datasets_in, joint_vocabulary
from mmhoi.engine.overrides import resolve_data_overrides
from mmhoi.engine.start import inference_pipeline, model_from, with_scope
from mmhoi.errors import InputError
from mmhoi.files import PathLike
from mmhoi.models.checkpoint import holds_plain_model, model_from_checkpoint
from mmhoi.models.plain import (
    build_plain,
    is_plain,
    load_plain_weights,
    plain_from_checkpoint,
    stored_vocabulary,
)
from mmhoi.notices import notify
from mmhoi.perception.detectors.building import DETR_CONFIG
from mmhoi.perception.detectors.mmdetection import MMDetDetector
from mmhoi.perception.detectors.weights import read_detector_weights
from mmhoi.registry import MODELS
from mmhoi.structures.coco import COCO_OBJECTS
from mmhoi.structures.hico import hico_vocabulary
from mmhoi.structures.vocabulary import Vocabulary

WORD_CHANNELS = 300  # Of word2vec and GloVe, where their file is absent.


@contextmanager
def _quietly() -> Iterator[None]:
    """With no log file, MMEngine would print how each weight was initialized."""
    level = logging.root.manager.disable
    logging.disable(max(level, logging.INFO))
    try:
        yield
    finally:
        logging.disable(level)


@_quietly()
def init_model(
    config: PathLike | RunConfig | None,
    checkpoint: PathLike | None = None,
    device: str | None = None,
    cfg_options: Config | None = None,
) -> BaseModel:
    """Return a model in evaluation mode, with its ``cfg`` and ``dataset_meta``. It needs no data.

    >>> model = init_model("mmhoi::cadg_jsd_r50.py", "work_dirs/cadg_jsd_r50/best_checkpoint")
    >>> model.dataset_meta["verbs"]

    Args:
        config: A path, ``mmhoi::NAME`` or a `Config`; None takes the one in the checkpoint.
        checkpoint: The weights and the classes. Without one the weights are random, and the
            classes are those of the training data or, if that is absent, HICO-DET's.
        device: Such as ``cpu`` or ``cuda:1``; by default CUDA if there is a GPU for it.
        cfg_options: Settings that override the config's, under their dotted keys.
    """
    device = set_up_torch(None if device is None else str(device))
    source = None if checkpoint is None else str(checkpoint_path(checkpoint))
    cfg = None if config is None else _read(config, cfg_options or {})
    if cfg is None:
        if source is None or cfg_options:
            raise InputError("init_model needs a config, or else a checkpoint and no cfg_options")
        model, vocabulary = _from_checkpoint(source)
        meta = _class_names(vocabulary)
    elif is_hoi_config(cfg):
        with DefaultScope.overwrite_default_scope(cfg.get("default_scope") or "mmhoi"):
            model, vocabulary = _hoi_model(cfg, source or cfg.get("load_from"))
        meta = _class_names(vocabulary)
    else:
        model, meta = _detector(cfg, source)
    model.cfg = cfg
    model.dataset_meta = meta
    return revert_sync_batchnorm(model).to(device).eval()


def _read(config: PathLike | RunConfig, options: Config) -> RunConfig:
    if isinstance(config, RunConfig):
        cfg = copy.deepcopy(config)
        cfg.merge_from_dict(dict(options))
    else:
        cfg = read_config(config, options)
    if not cfg.get("model"):
        raise InputError(f"{cfg.filename or 'the config'}: has no model")
    return resolve_data_overrides(cfg, options)


def _class_names(vocabulary: Vocabulary) -> MutableConfig:
    return {"classes": vocabulary.objects, "verbs": vocabulary.verbs, "vocabulary": vocabulary}


def _from_checkpoint(source: str) -> tuple[BaseModel, Vocabulary]:
    checkpoint = read_checkpoint(source)
    if holds_plain_model(checkpoint):
        return plain_from_checkpoint(checkpoint, source)
    model = model_from_checkpoint(checkpoint, source)
    return model, model.vocabulary


def _hoi_model(cfg: RunConfig, source: str | None) -> tuple[BaseModel, Vocabulary]:
    settings = with_scope(cfg.model, cfg)
    checkpoint = {} if source is None else read_checkpoint(source)
    if is_plain(settings):
        vocabulary = stored_vocabulary(checkpoint, source) or _vocabulary_of(cfg)
        model = build_plain(settings, vocabulary)
        if source is not None:
            load_plain_weights(model, vocabulary, checkpoint, source)
        return model, vocabulary
    settings |= {"pipeline": inference_pipeline(cfg), "loss_hooks": ()}
    if source is None:
        vocabulary = _vocabulary_of(cfg)
        model = MODELS.build(_without_weights(settings) | {"vocabulary": vocabulary.to_dict()})
    else:
        model = model_from(settings, cfg, checkpoint, source, resumes=False)
    return model, model.vocabulary


def _vocabulary_of(cfg: RunConfig) -> Vocabulary:
    """Return the classes that a config states or trains on, or else HICO-DET's."""
    if stated := cfg.model.get("vocabulary"):
        return Vocabulary.from_dict(stated)
    if not cfg.get("train_dataloader"):
        return hico_vocabulary()
    try:
        dataset = build_dataset(cfg.train_dataloader.dataset, **cfg.get("data", {}))
    except MissingData:
        notify("The training data is absent, so the model gets HICO-DET's classes")
        return hico_vocabulary()
    return joint_vocabulary(datasets_in(dataset))


def _without_weights(settings: Config) -> MutableConfig:
    """Return an `HOIDetector`'s settings, changed so that no absent or large file is needed."""
    changes: MutableConfig = {"weights_follow": True}
    weights = settings.get("detector_checkpoint")
    detector = settings.get("detector")
    if not detector and _is_absent(weights):
        notify(f"{weights} is absent, so DETR stands in for that detector")
        detector = changes["detector"] = detector_config(DETR_CONFIG)
    if detector and weights and not is_pinned(str(weights)):
        changes["detector_classes"] = settings.get("detector_classes") or COCO_OBJECTS
    if _is_absent(settings.get("word_vectors")):
        changes["word_channels"] = settings.get("word_channels") or WORD_CHANNELS
    return {**settings, **changes}


def _is_absent(name: PathLike | None) -> bool:
    return name is not None and not is_remote(str(name)) and not Path(name).exists()


def _detector(cfg: RunConfig, source: str | None) -> tuple[BaseModel, MutableConfig]:
    """Build the model of a plain detector's config, as MMDetection's `init_detector` would."""
    init_default_scope("mmdet")  # Its `inference_detector` builds the pipeline in this scope.
    weights = None if source is None else read_detector_weights(source)
    classes = COCO_OBJECTS if weights is None else weights.classes
    model = MMDetDetector(cfg.to_dict()["model"], classes).model
    if weights is not None:
        load_weights(model, weights.tensors, source)
    return model, {"classes": classes}
