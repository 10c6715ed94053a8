"""`mmhoi test`: score a checkpoint on a config's test data."""

import argparse
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from mmengine.config import Config, ConfigDict

from mmhoi.cli.running import add_config_arguments, load_config, running
from mmhoi.cli.scores import print_test_scores
from mmhoi.config_files import is_hoi_config
from mmhoi.errors import InputError
from mmhoi.files import data_root
from mmhoi.io.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "checkpoint", nargs="?", metavar="CKPT", help="only the Frequency baseline needs none"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the predictions")
    parser.add_argument("--show-dir", metavar="DIR", help="write a drawing of each image")
    parser.add_argument(
        "--allow-trained-images",
        action="store_true",
        help="test even on images that the checkpoint was trained on",
    )


def run(args: argparse.Namespace) -> None:
    cfg = load_config(args)
    if cfg.get("test_dataloader") is None:
        raise InputError(f"{args.config}: has no test data")
    cfg.update(load_from=_checkpoint(args, cfg), resume=False, test_only=True)
    if args.allow_trained_images:
        cfg.allow_trained_images = True
    if (args.out or args.show_dir) and not is_hoi_config(cfg):
        raise InputError(f"{args.config}: --out and --show-dir are for HOI models, not detectors")
    if args.out:
        _first_metric(cfg).out_file = str(args.out)
    if args.show_dir:
        drawing = {"_scope_": "mmhoi", "type": "HOIVisualizationHook", "show_dir": args.show_dir}
        cfg.merge_from_dict({"default_hooks.visualization": drawing})
    with running(cfg) as runner:
        if is_hoi_config(cfg) and _first_metric(cfg).get("out_file"):
            outputs = _prediction_files(cfg, runner.test_dataloader.dataset.metainfo["parts"])
            check_outputs(outputs, "predictions", _inputs(cfg))
        scores = runner.test()
        if runner.rank == 0:
            curve = getattr(runner.test_evaluator.metrics[0], "curve", None)
            print_test_scores(scores, curve, runner.log_dir)


def _checkpoint(args: argparse.Namespace, cfg: Config) -> str | None:
    """Return the checkpoint to test. The config's own ``load_from`` is only for training."""
    if args.cfg_options.get("resume"):
        raise InputError("--cfg-options resume cannot take effect in a test; name the checkpoint")
    named = {args.checkpoint, args.cfg_options.get("load_from")} - {None}
    if len(named) > 1:
        raise InputError("CKPT and --cfg-options load_from name two checkpoints; leave out one")
    if not named and not is_hoi_config(cfg):
        raise InputError("name a checkpoint to test: this detector has weights to learn")
    return next(iter(named), None)


def _first_metric(cfg: Config) -> ConfigDict:
    evaluator = cfg.test_evaluator
    return evaluator[0] if isinstance(evaluator, list) else evaluator


def _prediction_files(cfg: Config, parts: Collection[str]) -> list[Path]:
    metric = _first_metric(cfg)
    main = set(parts).intersection(metric.get("main_parts") or parts) or parts
    out = Path(metric.out_file)
    return [out, *(out.with_suffix(f".{part}.jsonl") for part in parts if part not in main)]


def _inputs(cfg: Config) -> Iterator[Path]:
    """Yield every path that a setting might name. Even a predictions file can be an input."""
    settings = cfg.to_dict()
    read = [settings.get(key) for key in ("load_from", "model", "data", "test_dataloader")]
    strings = [str(cfg.filename), *_strings(read)]
    for root in (str(data_root()), *strings):
        paths = (Path(root, string) for string in ("", *strings))
        # Unlike Path.is_file, it returns False for a string too long to be a name.
        yield from (path for path in paths if os.path.isfile(path))  # noqa: PTH113


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
