"""Loading a config with its command-line overrides, and building its runner."""

import argparse
import copy
import difflib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mmengine.config import Config, DictAction
from mmengine.utils import import_modules_from_strings

from mmhoi.config_files import config_path
from mmhoi.errors import InputError

if TYPE_CHECKING:
    from mmengine.runner import Runner

# The errors that a mistyped setting or type causes when a registry builds it.
CONFIG_MISTAKE = re.compile(r"__init__\(\) got an unexpected keyword|is not in the \S+ registry")
IMPORT = re.compile(r"^(import|from) \w", re.MULTILINE)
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
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, default={}, metavar="KEY=VALUE", help=summary
    )


def load_config(args: argparse.Namespace) -> Config:
    """Return the config with the command line applied."""
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    name = args.config
    path = Path(config_path(name.removeprefix("mmhoi::")) if name.startswith("mmhoi::") else name)
    if not path.is_file():
        raise InputError(f"{path}: no such config")
    cfg = _read_config(path, args.cfg_options)
    _check_options(cfg, args.cfg_options)
    _resolve_run_length(cfg.get("train_cfg") or {}, args.cfg_options)
    if any(".dataset." in key for key in args.cfg_options):
        from mmhoi.engine.overrides import resolve_data_overrides

        cfg = resolve_data_overrides(cfg, args.cfg_options)
    if args.device:
        cfg.merge_from_dict({"env_cfg.device": args.device})
    cfg.launcher = args.launcher
    cfg.work_dir = args.work_dir or cfg.get("work_dir") or str(Path("work_dirs", path.stem))
    return cfg


def _read_config(path: Path, options: Mapping[str, object]) -> Config:
    try:
        cfg = Config.fromfile(path)
        cfg.merge_from_dict(dict(options))
        import_modules_from_strings(**cfg.get("custom_imports") or {"imports": []})
        copy.deepcopy(cfg)  # The runner will, and a module among the settings cannot be copied.
    except InputError:
        raise
    except Exception as error:  # A config is a program, and may fail in any way.
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        if IMPORT.search(path.read_text(encoding="utf-8", errors="replace")):
            cause = f'a config cannot hold `import`; write __import__("os").NAME instead ({cause})'
        raise InputError(f"{path}: {cause}") from None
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


def is_hoi_config(cfg: Config) -> bool:
    """Tell an HOI model's config from a plain detector's."""
    return str(cfg.get("model", {}).get("type")).endswith("HOIDetector")


@contextmanager
def running(cfg: Config) -> Iterator["Runner"]:
    """Yield the config's runner. A plain MMDetection config gets the `DetectorRunner`."""
    import torch.distributed

    from mmhoi.registry import RUNNERS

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
