"""Saving such that a kill at any moment leaves a whole checkpoint to resume from."""

from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook

from mmhoi.compat.checkpoints import follow_pointer, read_checkpoint
from mmhoi.errors import InputError
from mmhoi.files import atomic_path
from mmhoi.registry import HOOKS


@HOOKS.register_module()
class AtomicCheckpointHook(Hook):
    """MMEngine's `CheckpointHook` in a safe order: write the new, point to it, delete the old.

    Args:
        interval: Iterations between checkpoints, or epochs with ``by_epoch``.
        by_epoch: For MMEngine's epoch loop, with which detectors train.
        max_keep_ckpts: How many to keep; all if not positive.
        save_best: The metric whose highest value marks the best checkpoint.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        interval: int = 1000,
        by_epoch: bool = False,
        max_keep_ckpts: int = 2,
        save_best: str | None = None,
    ) -> None:
        self.interval = interval
        self.by_epoch = by_epoch
        self.max_keep_ckpts = max_keep_ckpts
        self.save_best = save_best
        self._due = False

    def before_train(self, runner: Any) -> None:
        if runner.rank == 0:
            for leftover in Path(runner.work_dir).glob(".partial-*"):
                leftover.unlink()
        # The best may be newer than the checkpoint that the run resumes from.
        pointer = Path(runner.work_dir, "best_checkpoint")
        if runner.iter and pointer.is_file() and follow_pointer(pointer).is_file():
            info = read_checkpoint(pointer)["message_hub"]["runtime_info"]
            runner.message_hub.update_info_dict({k: info[k] for k in ("best_score", "best_ckpt")})

    def after_train_iter(self, runner: Any, batch_idx: int, **_: Any) -> None:
        if self.by_epoch:
            return
        self._due |= self.every_n_train_iters(runner, self.interval)
        # Gradients that are still accumulating would be lost, so wait for their step.
        wrappers = runner.optim_wrapper
        stepped = "network" not in wrappers or wrappers["network"].should_update()
        if (self._due and stepped) or self.is_last_train_iter(runner):
            self._save(runner, f"iter_{runner.iter + 1}.pth", {"iter": runner.iter + 1})

    def after_train_epoch(self, runner: Any) -> None:
        if self.by_epoch:
            if self.every_n_epochs(runner, self.interval) or self.is_last_train_epoch(runner):
                self._save(runner, f"epoch_{runner.epoch + 1}.pth", {"epoch": runner.epoch + 1})
        elif runner.train_loop.stop_training:
            self._save(runner, f"iter_{runner.iter}.pth", {})

    def after_val_epoch(self, runner: Any, metrics: dict[str, float]) -> None:
        hub = runner.message_hub
        if self.save_best is None or isinstance(runner._train_loop, dict | None):
            return
        if self.save_best not in metrics:
            runner.logger.warning(f"No best checkpoint: validation gave no {self.save_best}")
        elif metrics[self.save_best] > hub.get_info("best_score", -torch.inf):
            step = f"epoch_{runner.epoch}" if self.by_epoch else f"iter_{runner.iter}"
            name = f"best_{self.save_best.replace('/', '_')}_{step}.pth"
            older = hub.get_info("best_ckpt")
            hub.update_info_dict({"best_score": metrics[self.save_best], "best_ckpt": name})
            runner.save_checkpoint(runner.work_dir, name, save_optimizer=False)
            self._point(
                runner, "best_checkpoint", name, [older] if older not in (None, name) else []
            )

    def _save(self, runner: Any, name: str, meta: dict[str, int]) -> None:
        weights = (weight for weight in runner.model.parameters() if weight.requires_grad)
        if not all(weight.isfinite().all() for weight in weights):
            raise InputError(f"training stopped: NaN weights, so {name} was not saved")
        hub, self._due = runner.message_hub, False
        names = [*(kept for kept in hub.get_info("kept_ckpts", []) if kept != name), name]
        surplus = names[: -self.max_keep_ckpts] if self.max_keep_ckpts > 0 else []
        hub.update_info("kept_ckpts", names[len(surplus) :])
        runner.save_checkpoint(runner.work_dir, name, meta=meta)
        self._point(runner, "last_checkpoint", name, surplus)

    @staticmethod
    def _point(runner: Any, pointer: str, name: str, obsolete: list[str]) -> None:
        if runner.rank != 0:
            return
        folder = Path(runner.work_dir)
        with atomic_path(folder / pointer) as scratch:
            scratch.write_text(str(folder / name), encoding="utf-8")
        for old in map(Path, obsolete):
            if old.suffix == ".pth":  # The names may come from a checkpoint, which is only data.
                (folder / old.name).unlink(missing_ok=True)
        runner.logger.info(f"Saved {folder / name}")
