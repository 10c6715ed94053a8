"""Saving checkpoints so that a run that is killed at any moment can still resume."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmhoi.checkpoint.files import read_checkpoint
from mmhoi.checkpoint.paths import follow_pointer
from mmhoi.engine.work_folder import CHECKPOINT_NAME
from mmhoi.errors import InputError
from mmhoi.files import atomic_path
from mmhoi.registry import HOOKS

MAIN_METRICS = ("hico/full", "vcoco/role_s1", "vcoco/pair_map", "predcls/R@1", "coco/bbox_mAP")
COUNTS = ("images", "true_pairs")


@HOOKS.register_module()
class AtomicCheckpointHook(Hook):
    """MMEngine's `CheckpointHook` in a safe order: write the new, point to it, delete the old.

    Args:
        interval: Iterations between checkpoints, or epochs with ``by_epoch``.
        max_keep_ckpts: How many to keep; all if not positive.
        save_best: The validation score that marks the best checkpoint; ``auto`` is the main one.
        rule: Whether a higher or a lower score is better; by default, lower only for a loss.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        interval: int = 1000,
        by_epoch: bool = False,
        max_keep_ckpts: int = 2,
        save_best: str | None = "auto",
        rule: Literal["greater", "less"] | None = None,
    ) -> None:
        if rule not in (None, "greater", "less"):
            raise InputError(f"the checkpoint hook's rule is {rule!r}, not 'greater' or 'less'")
        self.interval = interval
        self.by_epoch = by_epoch
        self.max_keep_ckpts = max_keep_ckpts
        self.save_best = save_best
        self.rule = rule
        self._due = False

    def before_train(self, runner: Runner) -> None:
        # Use the folder's best, which may be newer than the checkpoint that the run resumes from.
        pointer = Path(runner.work_dir, "best_checkpoint")
        info = {}
        if pointer.is_file() and follow_pointer(pointer).is_file():
            info = read_checkpoint(pointer)["message_hub"]["runtime_info"]
        runner.message_hub.update_info_dict({k: info.get(k) for k in ("best_score", "best_ckpt")})

    def after_train_iter(self, runner: Runner, batch_idx: int, **_: object) -> None:
        if self.by_epoch:
            return
        self._due |= self.every_n_train_iters(runner, self.interval)
        # Gradients that are still accumulating would be lost, so wait for their step.
        stepped = (runner.iter + 1) % runner.accumulation == 0
        if (self._due and stepped) or self.is_last_train_iter(runner):
            self._save(runner, "iter", runner.iter + 1)

    def after_train_epoch(self, runner: Runner) -> None:
        due = self.every_n_epochs(runner, self.interval) or self.is_last_train_epoch(runner)
        if self.by_epoch and due:
            self._save(runner, "epoch", runner.epoch + 1)

    def after_train(self, runner: Runner) -> None:
        if runner.train_loop.stop_training:
            self._save(runner, *self._progress(runner))

    def after_bad_input(self, runner: Runner) -> None:
        """Save on the rank that failed: the others may be blocked."""
        self.save_last_step(runner, writer_rank=runner.rank)

    def save_last_step(self, runner: Runner, writer_rank: int) -> None:
        """Save the last complete step. Call it between two iterations."""
        unsaved = 0 if runner.iter == runner.max_iters else runner.iter % runner.accumulation
        if runner.iter > unsaved:
            self._save(runner, "iter", runner.iter - unsaved, writer_rank)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        if self.save_best is None or isinstance(runner._train_loop, dict | None):
            return
        hub = runner.message_hub
        best_name = hub.get_info("best_ckpt")
        if not metrics and best_name:  # A detector that finds no box gets no score.
            return
        key = _chosen_metric(self.save_best, metrics) if metrics else "unscored"
        prefix = f"best_{key.replace('/', '_')}_"
        score = float(metrics.get(key, math.nan))
        # A resumed run may use another metric, and then the old best score is not comparable.
        is_comparable = best_name and best_name.startswith(prefix)
        best_score = hub.get_info("best_score") if is_comparable else None
        if best_score is None or self._is_better(key, score, best_score):
            unit, count = self._progress(runner)
            name = f"{prefix}{unit}_{count}.pth"
            hub.update_info_dict({"best_score": score, "best_ckpt": name})
            _check_weights(runner, name)
            if runner.rank == 0:
                runner.write_checkpoint(name, save_optimizer=False)
                _update_pointer(runner, "best_checkpoint", name, [best_name] if best_name else [])

    def _is_better(self, key: str, score: float, best_score: float) -> bool:
        lower_is_better = self.rule == "less" or (self.rule is None and "loss" in key)
        return math.isnan(best_score) or (
            score < best_score if lower_is_better else score > best_score
        )

    def _progress(self, runner: Runner) -> tuple[str, int]:
        return ("epoch", runner.epoch) if self.by_epoch else ("iter", runner.iter)

    def _save(self, runner: Runner, unit: str, count: int, writer_rank: int = 0) -> None:
        self._due = False
        hub = runner.message_hub
        name = f"{unit}_{count}.pth"
        _check_weights(runner, name)
        names = [*(kept for kept in hub.get_info("kept_ckpts", []) if kept != name), name]
        obsolete = names[: -self.max_keep_ckpts] if self.max_keep_ckpts > 0 else []
        hub.update_info("kept_ckpts", names[len(obsolete) :])
        if runner.rank == writer_rank:
            runner.write_checkpoint(name, meta={unit: count})
            _update_pointer(runner, "last_checkpoint", name, obsolete)


def _chosen_metric(wanted: str, metrics: Mapping[str, float]) -> str:
    if wanted == "auto":
        scores = (key for key in metrics if key.rpartition("/")[2] not in COUNTS)
        return next((key for key in MAIN_METRICS if key in metrics), next(scores, COUNTS[0]))
    if wanted not in metrics:
        raise InputError(
            f"default_hooks.checkpoint.save_best is {wanted!r}, which validation does not give. "
            f"Choose 'auto' or one of {', '.join(metrics)}, and resume"
        )
    return wanted


def _check_weights(runner: Runner, name: str) -> None:
    weights = (weight for weight in runner.model.parameters() if weight.requires_grad)
    finite = [weight.isfinite().all() for weight in weights]
    if finite and not torch.stack(finite).all():
        raise InputError(f"training stopped: NaN weights, so {name} was not saved")


def _update_pointer(runner: Runner, pointer: str, name: str, obsolete: list[str]) -> None:
    folder = Path(runner.work_dir)
    with atomic_path(folder / pointer) as temporary:
        temporary.write_text(str(folder / name), encoding="utf-8")
    for old in map(Path, obsolete):
        # The names may come from a checkpoint, so delete only checkpoints, and only here.
        if CHECKPOINT_NAME.fullmatch(old.name) and old.name != name:
            (folder / old.name).unlink(missing_ok=True)
    runner.logger.info(f"Saved {folder / name}")
