"""One trial: a method trained on one draw of the novel split, and scored on its other parts."""

import copy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.optim import CosineAnnealingLR, build_optim_wrapper

from benchmarks import data_root
from benchmarks.full_size import quiet_runner
from mmhoi import config_path
from mmhoi.datasets.formats import cached_annotations
from mmhoi.datasets.splits import novel_split
from mmhoi.evaluation.leak_probe import probe_leak
from mmhoi.evaluation.recall import recall_of_scores
from mmhoi.models import PairSamples
from mmhoi.registry import MODELS
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.pairs import merge_pairs

# What each method changes in configs/layout/geometry.py. The scenes have a config for each.
METHODS: dict[str, dict[str, Any]] = {
    "baseline": {},
    "deepc": {"loss_hooks": [{"type": "DeepC"}]},
    "adg_kld": {"loss_hooks": [{"type": "ADGKLD"}]},
    "cadg_kld": {"loss_hooks": [{"type": "CADGKLD"}]},
    "cadg_jsd": {"loss_hooks": [{"type": "CADGJSD"}]},
    "commonest": {"head": {"_delete_": True, "type": "FrequencyHead", "given_object": False}},
    "object_blind": {"head": {"object_channels": 0}},
}
PARTS = ("trainval", "testval", "test")


def scenes_trial(method: str, draw: int) -> dict[str, float]:
    """The three-branch head on the pixels of the generated scenes, through the runner."""
    options = {"data.split_seed": draw, "randomness.seed": draw, "default_hooks.checkpoint": None}
    with TemporaryDirectory() as folder:
        runner = quiet_runner(f"scenes/{method}.py", Path(folder), **options)
        runner.train()
        logged = runner.message_hub.log_scalars
        figures = {key[4:]: logged[key].current() for key in logged if key.startswith("val/leak/")}
        if "train/union_norm" in logged:
            figures["norm"] = logged["train/union_norm"].mean(50)
        scores = runner.test()
    # The plain keys of a test run are those of the part `test`.
    figures |= {key if key.startswith(PARTS) else f"test/{key}": v for key, v in scores.items()}
    return {key: float(value) for key, value in figures.items()}


def labels_trial(method: str, draw: int) -> dict[str, float]:
    """The geometry head on the real labels. Batches are cut from arrays, which saves the loader."""
    cfg = Config.fromfile(config_path("layout/geometry.py"))
    cfg.merge_from_dict({"model": copy.deepcopy(METHODS[method])})  # Merging pops `_delete_`.
    parts = _split(draw)
    torch.manual_seed(draw)
    model = MODELS.build({**cfg.model, "vocabulary": parts["train"].vocabulary.to_dict()})
    if method != "commonest":
        _train(model, cfg, _pairs_of(parts["train"]))
    return _score(model.eval(), parts)


@lru_cache(maxsize=1)
def _split(draw: int) -> dict[str, Annotations]:
    return novel_split(cached_annotations(data_root() / "hico_20160224_det/anno_bbox.mat"), draw)


def _pairs_of(annotations: Annotations) -> HOIBatch:
    """Return all merged pairs of a part as one batch."""
    pairs, kept = merge_pairs(annotations), ~annotations.ignored
    positive = torch.zeros(len(pairs), len(annotations.vocabulary.verbs), dtype=torch.bool)
    positive[pairs.pair_of[kept], annotations.verbs[kept]] = True
    return HOIBatch(
        sizes=torch.tensor(annotations.sizes).float(),
        instance_counts=np.diff(annotations.box_starts),
        boxes=torch.tensor(annotations.boxes).float(),
        labels=torch.tensor(annotations.labels),
        scores=torch.ones(len(annotations.boxes)),
        instance_images=torch.tensor(annotations.box_images),
        pairs=torch.tensor(np.stack([pairs.subjects, pairs.objects], axis=1)),
        objectless=torch.zeros(len(pairs), dtype=torch.bool),
        features=torch.zeros(len(annotations.boxes), 0),
        positive=positive,
        ignored=torch.zeros_like(positive),
    )


def _train(model: Any, cfg: Config, whole: HOIBatch) -> None:
    images, batch_size = len(whole.sizes), cfg.train_dataloader.batch_size
    steps = cfg.train_cfg.max_epochs * (images // batch_size)
    wrappers = build_optim_wrapper(model, cfg.optim_wrapper)
    schedules = [CosineAnnealingLR(one, end=steps, by_epoch=False) for one in wrappers.values()]
    for _ in range(cfg.train_cfg.max_epochs):
        step_of_pair = (torch.randperm(images) % (images // batch_size))[whole.pair_images]
        for rows in step_of_pair.argsort(stable=True).split(step_of_pair.bincount().tolist()):
            fields = ("pairs", "objectless", "positive", "ignored")
            batch = replace(whole, **{name: getattr(whole, name)[rows] for name in fields})
            model.train_on(wrappers, inputs=[], batch=batch)
            for schedule in schedules:
                schedule.step()


@torch.no_grad()
def _score(model: Any, parts: dict[str, Annotations]) -> dict[str, float]:
    figures: dict[str, float] = {}
    for name in PARTS:
        scores = model.network.head.scores(model([], _pairs_of(parts[name]))).numpy()
        recalls = recall_of_scores(parts[name], merge_pairs(parts[name]), scores)
        figures |= {f"{name}/{key}": value for key, value in recalls.items()}
    validation = _pairs_of(Annotations.concatenate([parts["trainval"], parts["testval"]]))
    for features in model([], validation).features.values():
        images = validation.pair_images[validation.true_triplets[0]]
        leak = probe_leak(*PairSamples.of(features, validation), images)
        figures |= {f"leak/{name}": value for name, value in leak._asdict().items()}
        figures["norm"] = features.norm(dim=1).mean().item()
    return figures


SETTINGS = {"labels": labels_trial, "scenes": scenes_trial}
