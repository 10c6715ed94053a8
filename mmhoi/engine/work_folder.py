"""Keeping one run in a work folder. MMEngine writes a new run's checkpoints over an old run's."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from mmengine.dist import barrier, broadcast_object_list, is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmhoi.checkpoint.paths import POINTERS, follow_pointer
from mmhoi.config_files import Config, MutableConfig
from mmhoi.errors import InputError
from mmhoi.io.outputs import holding

CHECKPOINT_NAME = re.compile(r"(best_.+_)?(iter|epoch)_\d+\.pth")
LOG_FOLDER_NAME = re.compile(r"\d{8}_\d{6}(_\d+)?")
STOCK_DEFAULTS = {"interval": -1, "by_epoch": True, "max_keep_ckpts": -1, "save_best": "auto"}
# The last run that this process started in each second. MMEngine keeps state under a run's name.
_starts: Counter[str] = Counter()


def with_atomic_checkpoints(hooks: Config) -> MutableConfig:
    """Replace MMEngine's checkpoint hook with ours, unless it has settings that ours lacks."""
    stock = hooks.get("checkpoint", {"type": "CheckpointHook", "interval": 1})
    if not isinstance(stock, Mapping) or stock.get("type") != "CheckpointHook":
        return dict(hooks)
    settings = {key: value for key, value in stock.items() if key not in ("type", "_scope_")}
    if set(settings) - {*STOCK_DEFAULTS, "rule"} or isinstance(settings.get("save_best"), list):
        return dict(hooks)
    ours = {"_scope_": "mmhoi", "type": "AtomicCheckpointHook", **STOCK_DEFAULTS, **settings}
    return {**hooks, "checkpoint": ours}


@contextmanager
def holding_work_folder(runner: Runner) -> Iterator[None]:
    """Keep other runs out of the work folder. If one is in it, every rank raises the error."""
    with ExitStack() as stack:
        problems: list[str | None] = [None]
        if runner.rank == 0:
            try:
                stack.enter_context(holding(runner.work_dir))
            except InputError as error:
                problems = [str(error)]
        broadcast_object_list(problems)
        if problems[0]:
            raise InputError(problems[0])
        yield


def new_log_folder(work_dir: str, timestamp: str) -> str:
    """Create a log folder, and return its name. Runs that start in one second would share one."""
    names = [timestamp]
    if is_main_process():
        for number in count(_starts[timestamp] + 1):
            names = [timestamp if number == 1 else f"{timestamp}_{number}"]
            with suppress(FileExistsError):
                Path(work_dir, names[0]).mkdir(parents=True)
                _starts[timestamp] = number
                break
    broadcast_object_list(names)
    return names[0]


class WorkFolderHook(Hook):
    """Moves an earlier run into a subfolder, once this one has loaded its checkpoint."""

    priority = "HIGHEST"

    def before_train(self, runner: Runner) -> None:
        barrier()  # Until every rank has read its checkpoint.
        if runner.rank == 0:
            folder = Path(runner.work_dir)
            if not _continues_folder(runner.resumed_from, folder) and _checkpoints(folder):
                target = folder / f"before_{runner.timestamp}"
                _move_aside(runner, folder, target)
                runner.logger.warning(
                    f"{folder} held an earlier run, which is now in {target}. To go on with a run, "
                    "pass --resume"
                )
            _copy_config(runner, folder)
        barrier()


def _continues_folder(source: str | None, folder: Path) -> bool:
    """Tell whether a run that resumes from ``source`` continues the folder's own run."""
    pointer = folder / "last_checkpoint"
    if source is None or not pointer.is_file():
        return False
    return Path(source).resolve() in (pointer.resolve(), follow_pointer(pointer).resolve())


def _checkpoints(folder: Path) -> list[Path]:
    """Return the pointers first, so that an interrupted move leaves nothing to resume."""
    files = [path for path in folder.iterdir() if CHECKPOINT_NAME.fullmatch(path.name)]
    return [folder / name for name in POINTERS if (folder / name).is_file()] + files


def _log_folders(folder: Path) -> list[Path]:
    named = (path for path in folder.iterdir() if LOG_FOLDER_NAME.fullmatch(path.name))
    return [path for path in named if (path / f"{path.name}.log").is_file()]


def _config_copies(runner: Runner, folder: Path) -> list[Path]:
    """Return the config copies that earlier runs left, recognized by their log folders' copies."""
    logged = {path.read_bytes() for log in _log_folders(folder) for path in log.rglob("config.py")}
    own_config = Path(runner.cfg.filename or "").resolve()
    others = (
        path for path in folder.glob("*.py") if path.is_file() and path.resolve() != own_config
    )
    return [path for path in others if path.read_bytes() in logged]


def _move_aside(runner: Runner, folder: Path, target: Path) -> None:
    logs = [path for path in _log_folders(folder) if path != Path(runner.log_dir)]
    target.mkdir()
    for path in [*_checkpoints(folder), *_config_copies(runner, folder), *logs]:
        path.rename(target / path.name)


def _copy_config(runner: Runner, folder: Path) -> None:
    """Put the config where MMDetection's users look for it, unless a user's file is there."""
    copy = folder / f"{Path(runner.cfg.filename or 'config').stem}.py"
    if not copy.exists() or copy in _config_copies(runner, folder):
        shutil.copyfile(runner.config_file, copy)
