"""What the commands that take a config share."""

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.config import Config, DictAction

from mmhoi import config_path
from mmhoi.errors import InputError

# How a mistyped setting or type shows, when a registry builds it.
CONFIG_MISTAKE = re.compile(r"__init__\(\) got an unexpected keyword|is not in the \S+ registry")


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the config and MMDetection's flags for changing and launching it."""
    parser.add_argument("config", metavar="CONFIG", help="a path, or mmhoi::NAME for a shipped one")
    parser.add_argument("--work-dir", help="for logs and checkpoints (default: work_dirs/CONFIG)")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=DictAction,
        default={},
        metavar="KEY=VALUE",
        help="override settings, such as train_cfg.max_iters=4",
    )
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS)


def load_config(args: argparse.Namespace) -> Config:
    """Return the config with the command line applied."""
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    name = args.config
    path = Path(config_path(name.removeprefix("mmhoi::")) if name.startswith("mmhoi::") else name)
    if not path.is_file():
        raise InputError(f"{path}: no such config")
    try:
        cfg = Config.fromfile(path)
        cfg.merge_from_dict(args.cfg_options)
    except (SyntaxError, NameError, KeyError, TypeError, ImportError) as error:
        raise InputError(f"{path}: {type(error).__name__}: {error}") from None
    cfg.launcher = args.launcher
    cfg.work_dir = args.work_dir or cfg.get("work_dir") or str(Path("work_dirs", path.stem))
    return cfg


def is_hoi_config(cfg: Config) -> bool:
    """Tell an HOI model's config from a plain detector's."""
    return str(cfg.get("model", {}).get("type")).endswith("HOIDetector")


@contextmanager
def running(cfg: Config) -> Iterator[Any]:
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
