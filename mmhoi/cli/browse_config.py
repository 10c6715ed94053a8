"""`mmhoi browse CONFIG`, in a file of its own because it needs PyTorch."""

import argparse
import math
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from tempfile import TemporaryDirectory

from mmengine.config import Config

from mmhoi.cli.running import add_config_arguments, load_config, running
from mmhoi.config_files import is_hoi_config
from mmhoi.datasets.hoi_dataset import HOIDataset
from mmhoi.datasets.wrappers import build_dataset, datasets_in, joint_vocabulary
from mmhoi.engine.overrides import resolve_data_overrides
from mmhoi.errors import InputError
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.visualization.browse import evenly_spaced, write_browser
from mmhoi.visualization.pages import Page
from mmhoi.visualization.samples import sample_scenes


def browse_config(
    page: Page, name: str, options: Sequence[str], stage: str, limit: int, seed: int
) -> None:
    """Write the page of up to ``limit`` samples of a stage, spread over its data."""
    parser = argparse.ArgumentParser(prog="mmhoi browse")
    add_config_arguments(parser)
    cfg = load_config(parser.parse_args([name, *(["--cfg-options", *options] if options else [])]))
    if not is_hoi_config(cfg):
        raise InputError(f"{name}: is a detector's config; browse its annotation file instead")
    if not cfg.get(f"{stage}_dataloader"):
        raise InputError(f"{name}: has no {stage}_dataloader; choose another --stage")
    datasets = _datasets(cfg, stage)
    total = sum(map(len, datasets))
    for dataset in datasets:
        count = math.ceil(limit * len(dataset) / max(total, 1))
        dataset.keep_only(evenly_spaced(len(dataset), count))
        dataset.full_init()
    about = (
        f"What the model is fed: {sum(map(len, datasets)):,} of {total:,} {stage} images after "
        f"their pipeline, with seed {seed}. Boxes: {datasets[0].origin}."
    )
    vocabulary = reduce(
        Vocabulary.extended, (dataset.annotations.vocabulary for dataset in datasets)
    )
    scenes = chain.from_iterable(sample_scenes(page, dataset, seed) for dataset in datasets)
    write_browser(page, name, about, vocabulary, scenes)


def _datasets(cfg: Config, stage: str) -> list[HOIDataset]:
    """Return the datasets with the same classes. Only detected boxes need the model."""
    resolved = resolve_data_overrides(cfg)
    config = resolved[f"{stage}_dataloader"].dataset
    shared = resolved.get("data", {})
    datasets = datasets_in(build_dataset(config, **shared))
    if any(dataset.instance_source == "detected" for dataset in datasets):
        with TemporaryDirectory(ignore_cleanup_errors=True) as work_dir:
            cfg.work_dir = work_dir
            cfg.log_level = "WARNING"
            with running(cfg) as runner:
                return datasets_in(getattr(runner, f"{stage}_dataset"))
    if len(datasets) > 1:
        shared = {**shared, "vocabulary": joint_vocabulary(datasets).to_dict()}
        return datasets_in(build_dataset(config, **shared))
    return datasets
