"""The base of both runners: MMEngine's, with safe checkpoints and exact resuming."""

import copy
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.config import Config as RunConfig
from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper, revert_sync_batchnorm
from mmengine.optim import OptimWrapper, OptimWrapperDict, _ParamScheduler
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch import nn
from typing_extensions import Self

from mmhoi.checkpoint.download import without_secrets
from mmhoi.checkpoint.files import FORMAT, Checkpoint, read_checkpoint, write_checkpoint
from mmhoi.checkpoint.safety import check_embedded
from mmhoi.checkpoint.weights import load_weights
from mmhoi.compat.amp import with_safe_amp
from mmhoi.compat.devices import set_up_runner
from mmhoi.compat.distributed import backend_for_this_machine, replicate, wrapper_options
from mmhoi.compat.epoch_loop import skip_finished_batches
from mmhoi.config_files import Config, MutableConfig
from mmhoi.engine.logs import describe_setup, is_informative
from mmhoi.engine.resume import check_same_run, data_digest, resume_optimizer
from mmhoi.engine.schedules import scale_rates
from mmhoi.engine.stop_hook import StopHook
from mmhoi.engine.work_folder import (
    WorkFolderHook,
    holding_work_folder,
    new_log_folder,
    with_atomic_checkpoints,
)
from mmhoi.errors import InputError
from mmhoi.files import PathLike

# Hooks keep their state in the message hub. These entries describe the run instead.
RUN_INFO = ("cfg", "dataset_meta", "experiment_name", "loop_stage", "max_epochs", "max_iters")


def starting_checkpoint(
    work_dir: str, load_from: str | None, resume: bool | str
) -> tuple[str | None, bool]:
    """Return the checkpoint to start from, or None, and whether to resume its run.

    With ``resume=True`` the work folder's last checkpoint takes precedence over ``load_from``,
    which only names initial weights. ``resume`` may also be the checkpoint itself.
    """
    if isinstance(resume, str):
        return resume, True
    pointer = Path(work_dir, "last_checkpoint")
    if resume and pointer.is_file():
        return str(pointer), True
    return load_from, False


class BaseRunner(Runner):
    """Adds distributed training on CPUs, and safe saving, loading and resuming."""

    resumed_from: str | None = None
    optim_wrapper: OptimWrapper | OptimWrapperDict
    param_schedulers: list[_ParamScheduler] | dict[str, list[_ParamScheduler]] | None
    _timestamp: str

    @classmethod
    def from_cfg(cls, cfg: Any) -> Self:
        """The config goes into logs and checkpoints, so its URLs first lose their secrets."""
        cfg = copy.deepcopy(cfg)
        for section in (cfg, cfg.get("model")):
            for key in ("load_from", "resume", "detector_checkpoint"):
                if isinstance(section, dict | RunConfig) and key in section:
                    section[key] = without_secrets(section[key])
        return super().from_cfg(cfg)

    @property
    def bare_model(self) -> nn.Module:
        """The model without its data-parallel wrapper."""
        return self.model.module if is_model_wrapper(self.model) else self.model

    @property
    def global_batch(self) -> int:
        """Images in one iteration, over all ranks."""
        return self.train_dataloader.batch_sampler.batch_size * self.world_size

    @property
    def accumulation(self) -> int:
        """Iterations in one step of the optimizers."""
        wrappers = (wrapper for wrapper, _ in self._optimizers().values())
        return max((wrapper._accumulative_counts for wrapper in wrappers), default=1)

    @property
    def config_file(self) -> Path:
        """Where the whole config of this run is written."""
        return Path(self.log_dir, "config.py")

    def setup_env(self, env_cfg: Config) -> None:
        set_up_runner(env_cfg.get("device"), self.distributed)
        with backend_for_this_machine(env_cfg) as settings:
            super().setup_env(settings)
        self._timestamp = new_log_folder(self.work_dir, self._timestamp)

    def build_logger(
        self, log_level: int | str = "INFO", *args: object, **kwargs: object
    ) -> MMLogger:
        logger = super().build_logger(log_level, *args, **kwargs)
        if log_level != "DEBUG":
            logger.addFilter(is_informative)
        return logger

    def _log_env(self, env_cfg: Config) -> None:
        # The config is written out three times, and yapf would take up to a second for each.
        object.__setattr__(self.cfg, "_format_python_code", False)
        self.logger.info(describe_setup(self.world_size, self.seed))
        self.logger.info(f"The whole config is in {self.config_file}")
        if self.cfg.get("log_level") == "DEBUG":
            super()._log_env(env_cfg)

    @master_only
    def dump_config(self) -> None:
        self.config_file.write_text(self.cfg.pretty_text, encoding="utf-8")

    def register_default_hooks(self, hooks: Config | None = None) -> None:
        super().register_default_hooks(with_atomic_checkpoints(hooks or {}))
        self.register_hook(WorkFolderHook())
        self.stop_hook = StopHook()
        self.register_hook(self.stop_hook)

    def wrap_model(self, model_wrapper_cfg: Config | None, model: Any) -> nn.Module:
        if not self.distributed or get_device() == "cuda":
            return super().wrap_model(model_wrapper_cfg, model)
        options = wrapper_options(model_wrapper_cfg, self.cfg)
        return replicate(revert_sync_batchnorm(model), MMDistributedDataParallel, **options)

    def build_optim_wrapper(self, optim_wrapper: OptimWrapper | Config) -> OptimWrapper:
        if isinstance(optim_wrapper, dict):
            optim_wrapper = with_safe_amp(optim_wrapper)
        return super().build_optim_wrapper(optim_wrapper)

    def scale_lr(self, optim_wrapper: OptimWrapper, auto_scale_lr: Config | None = None) -> None:
        if auto_scale_lr and auto_scale_lr.get("enable"):
            wrappers = [wrapper for wrapper, _ in self._optimizers().values()]
            scale_rates(wrappers, self.global_batch * self.accumulation, auto_scale_lr)

    def train(self) -> nn.Module:
        if self._train_loop is not None:
            stored = self.describe_model()
            embedded_config = {key: stored.get(key) for key in ("model", "pipeline")}
            check_embedded(embedded_config, "the checkpoint that this run would write")
        with holding_work_folder(self), self.stop_hook.guarding(self):
            return super().train()

    def _init_model_weights(self) -> None:
        # A backbone's init_cfg would download weights only for a checkpoint to replace them.
        if starting_checkpoint(self.work_dir, self._load_from, self._resume)[0] is None:
            super()._init_model_weights()

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        source, resumes = starting_checkpoint(self.work_dir, self._load_from, self._resume)
        if resumes and source is not None:
            self.resume(source)
        elif source is not None:
            self.load_checkpoint(source)

    def load_checkpoint(self, filename: str, *args: object, **kwargs: object) -> Checkpoint:
        checkpoint = read_checkpoint(filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        self.load_model(checkpoint, filename)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    def load_model(self, checkpoint: Checkpoint, source: str) -> None:
        """Put a checkpoint's weights into the model."""
        load_weights(self.bare_model, checkpoint.get("state_dict", checkpoint), source)

    def resume(self, filename: str, *args: object, **kwargs: object) -> Checkpoint:
        checkpoint = self.load_checkpoint(filename)
        if "optimizer" not in checkpoint or "mmhoi_format" not in checkpoint.get("meta", {}):
            raise InputError(f"{filename}: holds no training state; start from it with load_from")
        meta = checkpoint["meta"]
        check_same_run(meta, self._describe_run(), filename)
        self.train_loop._epoch = meta["epoch"]
        self.train_loop._iter = meta["iter"]
        if isinstance(self.train_loop, EpochBasedTrainLoop):
            skip_finished_batches(self.train_loop)
        self._restore_seed(meta["seed"])
        self.message_hub.update_info_dict(checkpoint["message_hub"]["runtime_info"])
        if set(checkpoint["optimizer"]) != set(self._optimizers()):
            raise InputError(f"{filename}: cannot resume, as other parts of the model now train")
        for name, (wrapper, schedulers) in self._optimizers().items():
            saved = checkpoint["optimizer"][name]
            saved_schedulers = checkpoint["param_schedulers"][name]
            resume_optimizer(
                wrapper, schedulers, saved, saved_schedulers, meta["epoch"], meta["iter"]
            )
        self.resumed_from = str(filename)
        self.logger.info(f"Resumed at iteration {self.iter}")
        return checkpoint

    def _restore_seed(self, seed: int) -> None:
        """Use the checkpoint's seed, also in a sampler that was given this run's random one."""
        sampler = self.train_dataloader.batch_sampler.sampler
        if getattr(sampler, "seed", None) == self.seed and self._randomness_cfg["seed"] is None:
            sampler.seed = seed
        self.set_randomness(**{**self._randomness_cfg, "seed": seed})

    def _describe_run(self) -> MutableConfig:
        """Return what must be the same for a run to resume."""
        return {
            "seed": self.seed,
            "global_batch": self.global_batch,
            "data_digests": self._data_digests,
            "cfg": self.cfg.to_dict(),
        }

    @cached_property
    def _data_digests(self) -> dict[str, str]:
        loops = {"training": self.train_loop, "validation": self.val_loop}
        return {name: data_digest(loop.dataloader.dataset) for name, loop in loops.items() if loop}

    def describe_model(self) -> MutableConfig:
        """Return what a checkpoint must hold, beside the weights, to be used on its own."""
        return {}

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        *args: object,
        save_optimizer: bool = True,
        meta: Config | None = None,
        **kwargs: object,
    ) -> None:
        self.write_checkpoint(Path(out_dir, filename).absolute(), save_optimizer, meta)

    def write_checkpoint(
        self, name: PathLike, save_optimizer: bool = True, meta: Config | None = None
    ) -> None:
        """Save into the work folder, from any one rank: all of them hold the same state."""
        info = self.message_hub.runtime_info
        checkpoint: Checkpoint = {
            "meta": {
                "mmhoi_format": FORMAT,
                "epoch": self.epoch,
                "iter": self.iter,
                "time": time.strftime("%Y%m%d_%H%M%S"),
                **self._describe_run(),
                **self.describe_model(),
                **(meta or {}),
            },
            "state_dict": self.bare_model.state_dict(),
            "message_hub": {"runtime_info": {k: v for k, v in info.items() if k not in RUN_INFO}},
        }
        if save_optimizer:
            optimizers = self._optimizers().items()
            checkpoint["optimizer"] = {
                name: wrapper.state_dict() for name, (wrapper, _) in optimizers
            }
            checkpoint["param_schedulers"] = {
                name: [scheduler.state_dict() for scheduler in schedulers]
                for name, (_, schedulers) in optimizers
            }
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        write_checkpoint(checkpoint, Path(self.work_dir, name))

    def _optimizers(self) -> dict[str, tuple[OptimWrapper, list[_ParamScheduler]]]:
        """Return each optimizer with its schedulers, whether there is one or several."""
        if not isinstance(self.optim_wrapper, OptimWrapperDict):
            return {"model": (self.optim_wrapper, list(self.param_schedulers or []))}
        schedulers = self.param_schedulers if isinstance(self.param_schedulers, dict) else {}
        return {
            name: (wrapper, schedulers.get(name, []))
            for name, wrapper in self.optim_wrapper.items()
        }
