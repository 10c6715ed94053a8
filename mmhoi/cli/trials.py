"""The runs behind `mmhoi compare`: one config, trained and tested with one seed."""

import copy
import io
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from multiprocessing import active_children, get_context, set_start_method
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from mmengine.config import Config

from mmhoi.cli.running import running
from mmhoi.config_files import MutableConfig
from mmhoi.errors import InputError
from mmhoi.hardware import usable_threads
from mmhoi.io.outputs import output_path
from mmhoi.notices import notify

if TYPE_CHECKING:
    from mmengine.runner import Runner

SEEDED_SPLITS = ("novel", "folds", "random", "holdout")
_notify_once = cache(notify)


class Result(TypedDict):
    """The test's scores, the last validation's under ``val/``, and `Curve.sampled`."""

    scores: dict[str, float]
    curve: list[list[float]] | None


@dataclass(frozen=True)
class Trial:
    """One run. Its work folder also holds ``settings.json`` and, when done, ``result.json``."""

    name: str
    seed: int
    cfg: Config
    folder: Path

    @classmethod
    def of(cls, name: str, cfg: Config, seed: int, out: Path) -> "Trial":
        """Give the seed to the training, and to each random split."""
        cfg = copy.deepcopy(cfg)
        cfg.merge_from_dict({"randomness.seed": seed})
        shared = cfg.get("data") or {}
        for dataset in seeded_split_datasets(cfg):
            settings = shared if "split_seed" in shared else dataset
            settings["split_seed"] = seed
        folder = out / "runs" / name / f"seed_{seed}"
        cfg.work_dir = str(folder)
        return cls(name, seed, cfg, folder)

    def result(self) -> Result | None:
        """Return the result, or None if unfinished. Refuse a folder of other settings."""
        settings = self.folder / "settings.json"
        result = self.folder / "result.json"
        if not result.exists() and not (self.folder / "last_checkpoint").exists():
            return None
        if not settings.exists() or settings.read_bytes() != self._settings():
            raise InputError(
                f"{self.folder}: holds a run with other settings than {self.name} has now. "
                "Delete that model's folder, or choose another --out"
            )
        try:
            return json.loads(result.read_bytes()) if result.exists() else None
        except ValueError:
            raise InputError(f"{result}: is damaged; delete it, and it is made again") from None

    def run(self) -> "Trial":
        """Train or resume training, then test the best checkpoint, or else the last."""
        self._write("settings.json", self._settings())
        checkpoint = self.cfg.get("load_from")
        scores = {}
        if self.cfg.get("train_dataloader") is not None:
            with self._runner(resume=True) as runner:
                runner.train()
                logs = runner.message_hub.log_scalars
                scores = {key: logs[key].current() for key in logs if key.startswith("val/")}
            pointers = (self.folder / f"{kind}_checkpoint" for kind in ("best", "last"))
            checkpoint = next((str(pointer) for pointer in pointers if pointer.exists()), None)
        with self._runner(load_from=checkpoint, resume=False, test_only=True) as runner:
            scores = {**runner.test(), **scores}
            curve = getattr(runner.test_evaluator.metrics[0], "curve", None)
        result = Result(
            scores={key: float(value) for key, value in scores.items()},
            curve=None if curve is None else curve.sampled(),
        )
        self._write("result.json", json.dumps(result).encode())
        return self

    @contextmanager
    def _runner(self, **settings: object) -> Iterator["Runner"]:
        """Yield a runner that logs only to its file."""
        cfg = copy.deepcopy(self.cfg)
        cfg.update(settings)
        notices = io.StringIO()
        with redirect_stdout(io.StringIO()), redirect_stderr(notices), running(cfg) as runner:
            yield runner
        for line in filter(None, notices.getvalue().split("\n")):
            _notify_once(line.rpartition("\r")[2])  # Of a progress bar, only its end.
        # MMEngine never frees these, and hundreds of runs may share this process.
        runner.message_hub.runtime_info.clear()
        runner.message_hub.log_scalars.clear()
        for handler in list(runner.logger.handlers):
            runner.logger.removeHandler(handler)  # A later model would write to the closed file.
            handler.close()

    def _settings(self) -> bytes:
        """The work folder is left out, so that a comparison can be moved."""
        settings = {**self.cfg.to_dict(), "work_dir": None}
        return json.dumps(settings, indent=1, sort_keys=True, default=repr).encode()

    def _write(self, name: str, content: bytes) -> None:
        with output_path(self.folder / name, "scores") as temporary:
            temporary.write_bytes(content)


def seeded_split_datasets(cfg: Config) -> list[MutableConfig]:
    """Return the configs of the datasets whose split depends on a seed."""
    loaders = (cfg.get(f"{stage}_dataloader") for stage in ("train", "val", "test"))
    datasets = (loader["dataset"] for loader in loaders if loader)
    shared = cfg.get("data") or {}
    return [dataset for dataset in datasets if {**dataset, **shared}.get("split") in SEEDED_SPLITS]


def run_trials(trials: Sequence[Trial], jobs: int) -> Iterator[Trial]:
    """Yield the trials as they finish."""
    if jobs == 1:
        yield from map(Trial.run, trials)
        return
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), _start_worker, (jobs,))
    try:
        for done in as_completed([pool.submit(trial.run) for trial in trials]):
            yield done.result()
    except KeyboardInterrupt:
        for worker in active_children():
            worker.terminate()  # Each saves its last step.
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(jobs: int) -> None:
    import torch

    set_start_method(None, force=True)  # The config chooses how its loaders start.
    threads = min(torch.get_num_threads(), usable_threads())
    torch.set_num_threads(max(threads // jobs, 1))
