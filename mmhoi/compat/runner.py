"""MMEngine's Runner, with the repairs of this package in place."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

import mmengine
from mmengine.dist import master_only
from mmengine.model import MMDistributedDataParallel, is_model_wrapper, revert_sync_batchnorm
from mmengine.optim import OptimWrapper, OptimWrapperDict
from mmengine.runner import Runner
from torch import nn

from mmhoi.compat.amp import amp_for_this_machine
from mmhoi.compat.checkpoints import FORMAT, read_checkpoint, write_checkpoint
from mmhoi.compat.distributed import backend_for_this_machine, replicate
from mmhoi.compat.embedded_config import check_embedded
from mmhoi.compat.schedules import resume_optimizer
from mmhoi.compat.strict_loading import load_weights
from mmhoi.errors import InputError

# Hooks keep their state in the message hub. These entries describe the run instead.
RUN_INFO = ("cfg", "dataset_meta", "experiment_name", "loop_stage", "max_epochs", "max_iters")
_starts: Counter[str] = Counter()


def starting_checkpoint(work_dir: str, load_from: str | None, resume: bool) -> tuple[Any, bool]:
    """Return the checkpoint to start from, or None, and whether its run goes on.

    With ``resume=True`` the work folder's last checkpoint comes before ``load_from``, which
    then only names starting weights. ``resume`` may also be the checkpoint itself.
    """
    if isinstance(resume, str):
        return resume, True
    pointer = Path(work_dir, "last_checkpoint")
    return (str(pointer), True) if resume and pointer.is_file() else (load_from, False)


class RepairedRunner(Runner):
    """Runs on CPU ranks too, and saves, loads and resumes safely."""

    optim_wrapper: Any
    param_schedulers: Any
    _timestamp: str

    @property
    def bare_model(self) -> Any:
        """The model without its data-parallel wrapper."""
        return self.model.module if is_model_wrapper(self.model) else self.model

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        with backend_for_this_machine(env_cfg) as settings:
            super().setup_env(settings)
        # Runs of one process that start within a second would share their log and their state.
        _starts[self._timestamp] += 1
        if _starts[self._timestamp] > 1:
            self._timestamp += f"_{_starts[self._timestamp]}"

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> nn.Module:
        if not self.distributed or mmengine.device.is_cuda_available():
            return super().wrap_model(model_wrapper_cfg, model)
        unused = self.cfg.get("find_unused_parameters", False)
        model = revert_sync_batchnorm(model)
        return replicate(model, MMDistributedDataParallel, find_unused_parameters=unused)

    def build_optim_wrapper(self, optim_wrapper: Any) -> OptimWrapper:
        if isinstance(optim_wrapper, dict):
            optim_wrapper = amp_for_this_machine(optim_wrapper)
        return super().build_optim_wrapper(optim_wrapper)

    def train(self) -> nn.Module:
        if self._train_loop is not None:
            stored = self.describe_model()
            built_on_loading = {key: stored.get(key) for key in ("model", "pipeline")}
            check_embedded(built_on_loading, "the checkpoint that this run would write")
        return super().train()

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        source, resumes = starting_checkpoint(self.work_dir, self._load_from, self._resume)
        if resumes:
            self.resume(source)
        elif source is not None:
            self.load_checkpoint(source)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint = read_checkpoint(filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        self.load_model(checkpoint, filename)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    def load_model(self, checkpoint: dict[str, Any], source: str) -> None:
        """Put a checkpoint's weights into the model."""
        load_weights(self.bare_model, checkpoint.get("state_dict", checkpoint), source)

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint = self.load_checkpoint(filename)
        if "optimizer" not in checkpoint or "mmhoi_format" not in checkpoint.get("meta", {}):
            raise InputError(f"{filename}: holds no training state; start from it with load_from")
        meta = checkpoint["meta"]
        if meta["global_batch"] != self.global_batch:
            raise InputError(
                f"{filename}: trained with {meta['global_batch']} images a step over all ranks, "
                f"and cannot resume with {self.global_batch}; change the ranks or the batch size"
            )
        self.train_loop._epoch, self.train_loop._iter = meta["epoch"], meta["iter"]
        self.set_randomness(**{**self._randomness_cfg, "seed": meta["seed"]})
        self.message_hub.update_info_dict(checkpoint["message_hub"]["runtime_info"])
        for name, (wrapper, schedulers) in self._optimizers().items():
            saved = checkpoint["optimizer"][name], checkpoint["param_schedulers"][name]
            resume_optimizer(wrapper, schedulers, *saved, meta["epoch"], meta["iter"])
        self.logger.info(f"Resumed at iteration {self.iter}")
        return checkpoint

    @property
    def global_batch(self) -> int:
        """Images in one iteration, over all ranks."""
        return self.train_dataloader.batch_sampler.batch_size * self.world_size

    def describe_model(self) -> dict[str, Any]:
        """Return what a checkpoint must hold, beside the weights, to be used on its own."""
        return {}

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        *args: Any,
        save_optimizer: bool = True,
        meta: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        info = self.message_hub.runtime_info
        checkpoint: dict[str, Any] = {
            "meta": {
                "mmhoi_format": FORMAT,
                "epoch": self.epoch,
                "iter": self.iter,
                "seed": self.seed,
                "global_batch": self.global_batch,
                "time": time.strftime("%Y%m%d_%H%M%S"),
                **self.describe_model(),
                **(meta or {}),
            },
            "state_dict": self.bare_model.state_dict(),
            "message_hub": {"runtime_info": {k: v for k, v in info.items() if k not in RUN_INFO}},
        }
        if save_optimizer:
            optimizers = self._optimizers().items()
            checkpoint["optimizer"] = {name: own.state_dict() for name, (own, _) in optimizers}
            checkpoint["param_schedulers"] = {
                name: [scheduler.state_dict() for scheduler in schedulers]
                for name, (_, schedulers) in optimizers
            }
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        write_checkpoint(checkpoint, Path(out_dir, filename))

    def _optimizers(self) -> dict[str, tuple[OptimWrapper, list[Any]]]:
        """Return each optimizer with its schedulers, whether there is one or several."""
        if not isinstance(self.optim_wrapper, OptimWrapperDict):
            return {"model": (self.optim_wrapper, self.param_schedulers or [])}
        schedulers = self.param_schedulers or {}
        return {name: (own, schedulers.get(name, [])) for name, own in self.optim_wrapper.items()}
