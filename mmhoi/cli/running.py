"""Loading a config with its command-line overrides, and building its runner."""

import argparse
import difflib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mmengine.config import Config, DictAction

from mmhoi.config_files import import_custom_modules, is_hoi_config, read_config
from mmhoi.errors import InputError

if TYPE_CHECKING:
    from mmengine.runner import Runner

# The errors that a mistyped setting or type causes when a registry builds it.
CONFIG_MISTAKE = re.compile(r"__init__\(\) got an unexpected keyword|is not in the \S+ registry")
# What the runners read at the top of a config.
_SECTIONS = """
    activation_checkpointing allow_trained_images auto_scale_lr compile custom_hooks custom_imports
    data data_preprocessor default_hooks default_scope efficient_conv_bn_eval env_cfg
    experiment_name feature_cache find_unused_parameters load_from log_level log_processor model
    model_wrapper_cfg optim_wrapper param_scheduler randomness resume runner_type sync_bn test_cfg
    test_dataloader test_evaluator test_only train_cfg train_dataloader val_cfg val_dataloader
    val_evaluator visualizer work_dir"""
SECTIONS = _SECTIONS.split()


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the config and MMDetection's flags for changing and launching it."""
    parser.add_argument("config", metavar="CONFIG", help="a path, or mmhoi::NAME for a shipped one")
    parser.add_argument("--work-dir", help="for logs and checkpoints (default: work_dirs/CONFIG)")
    add_overrides_argument(parser, "override settings, such as train_cfg.max_iters=4")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS)


def add_overrides_argument(parser: argparse.ArgumentParser, summary: str) -> None:
    """Add ``--cfg-options`` and ``--device``."""
    parser.add_argument("--device", metavar="D", help="cpu, cuda or mps (default: cuda, else cpu)")
    add_options_argument(parser, summary)


def add_options_argument(parser: argparse.ArgumentParser, summary: str) -> None:
    """Add ``--cfg-options``."""
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, default={}, metavar="KEY=VALUE", help=summary
    )


def merged_config(name: str, options: Mapping[str, object]) -> Config:
    """Return a config with its ``--cfg-options`` applied."""
    cfg = read_config(name, options)
    _check_options(cfg, options)
    _resolve_run_length(cfg.get("train_cfg") or {}, options)
    if any(".dataset." in key for key in options):
        from mmhoi.engine.overrides import resolve_data_overrides

        cfg = resolve_data_overrides(cfg, options)
    return cfg


def load_config(args: argparse.Namespace) -> Config:
    """Return the config of a run, with the whole command line applied."""
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    cfg = merged_config(args.config, args.cfg_options)
    if args.device:
        cfg.merge_from_dict({"env_cfg.device": args.device})
    cfg.launcher = args.launcher
    default_folder = Path("work_dirs", Path(cfg.filename).stem)
    cfg.work_dir = args.work_dir or cfg.get("work_dir") or str(default_folder)
    return cfg


def _check_options(cfg: Config, options: Mapping[str, object]) -> None:
    """Refuse an option that nothing reads. With ``custom_imports``, any key may be read."""
    for key in options:
        section = key.partition(".")[0]
        if section == "launcher":
            raise InputError("--cfg-options launcher cannot take effect; use --launcher")
        if section not in SECTIONS and not cfg.get("custom_imports"):
            suggestions = [name for name in _dotted_keys(cfg.to_dict()) if name.endswith(f".{key}")]
            suggestions = suggestions or difflib.get_close_matches(section, SECTIONS, n=1)
            hint = f"; did you mean {' or '.join(suggestions[:3])}?" if suggestions else ""
            raise InputError(f"--cfg-options {key} cannot take effect, as nothing reads it{hint}")


def _dotted_keys(settings: Mapping[str, object]) -> Iterator[str]:
    for key, value in settings.items():
        yield key
        if isinstance(value, Mapping):
            yield from (f"{key}.{name}" for name in _dotted_keys(value))


def _resolve_run_length(train_cfg: dict[str, object], options: Mapping[str, object]) -> None:
    """Of ``max_images`` and ``max_epochs``, keep the one that was set last."""
    keys = [*train_cfg, *(key.removeprefix("train_cfg.") for key in options)]
    lengths = [key for key in keys if key in ("max_images", "max_epochs") and train_cfg.get(key)]
    if "max_images" in lengths and lengths[-1] == "max_epochs":
        train_cfg["max_images"] = None  # The loop prefers it.


@contextmanager
def running(cfg: Config) -> Iterator["Runner"]:
    """Yield the config's runner. A plain MMDetection config gets the `DetectorRunner`."""
    import torch.distributed

    from mmhoi.registry import RUNNERS

    import_custom_modules(cfg)  # `mmhoi compare` sends configs to new processes.
    cfg.setdefault(
        "runner_type", "mmhoi.HOIRunner" if is_hoi_config(cfg) else "mmhoi.DetectorRunner"
    )
    try:
        yield RUNNERS.build(cfg)
    except InputError as error:
        # A data loader puts its worker's whole traceback into the message.
        raise InputError(str(error).rpartition("InputError: ")[2].strip()) from None
    except (KeyError, TypeError) as error:
        if not CONFIG_MISTAKE.search(str(error)):
            raise
        raise InputError(f"{cfg.filename}: {error.args[0]}") from None
    if cfg.launcher != "none":
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
