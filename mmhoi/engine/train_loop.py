"""A training loop that gives the same result however often it is stopped and resumed."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from mmengine.runner import BaseLoop, Runner
from torch.utils.data import DataLoader

from mmhoi.compat.log_history import shorten_log_history
from mmhoi.config_files import Config
from mmhoi.datasets.sampler import ResumableSampler
from mmhoi.engine.logs import DivergenceCheck, mean_logs
from mmhoi.engine.optimizers import skips_overflows, take_logs
from mmhoi.errors import InputError
from mmhoi.registry import LOOPS


@LOOPS.register_module()
class HOITrainLoop(BaseLoop):
    """Trains for a length counted in images or epochs, whatever the batch and the ranks.

    The images are one stream, so an epoch ends with the batch that holds its last image.

    Args:
        max_images: The length of the run, over all ranks.
        max_epochs: The length in passes over the data, if ``max_images`` is not set.
        max_iters: Stop after this many iterations. Alone, it is the length.
        val_interval: Iterations between validations; epochs if ``max_epochs`` is set.
            The last iteration is always validated.

    Attributes:
        planned_iters: The length that schedules are fitted to; ``max_iters`` does not change it.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: DataLoader | Config,
        max_images: int | None = None,
        max_epochs: int | None = None,
        max_iters: int | None = None,
        val_interval: int = 1,
    ) -> None:
        super().__init__(runner, dataloader)
        self.sampler = self.dataloader.batch_sampler.sampler
        if not isinstance(self.sampler, ResumableSampler):
            raise InputError("HOITrainLoop needs train_dataloader.sampler.type='ResumableSampler'")
        self.global_batch = self.dataloader.batch_sampler.batch_size * runner.world_size
        self.epoch_images = len(self.dataloader.dataset)
        if max_images is None and max_epochs is not None:
            max_images = max_epochs * self.epoch_images
        planned = max_iters if max_images is None else self.iterations(max_images)
        if planned is None:
            raise InputError("train_cfg needs max_images, max_epochs or max_iters")
        self.planned_iters = max(planned, max_iters or 0)
        self.max_iters = self.planned_iters if max_iters is None else max_iters
        if min(self.max_iters, val_interval) <= 0:
            raise InputError("train_cfg's length and its val_interval must be above 0")
        self.max_epochs = self._epochs_after(self.max_iters - 1) + 1
        unit = self.global_batch if max_epochs is None else self.epoch_images
        self.val_images = val_interval * unit
        self._iter = 0
        self._epoch = 0
        self._divergence = DivergenceCheck()
        self.stop_training = False

    def iterations(self, images: float) -> int:
        """Return how many iterations it takes to see this many images."""
        return math.ceil(images / self.global_batch)

    @property
    def iter(self) -> int:
        """Iterations done."""
        return self._iter

    @property
    def epoch(self) -> int:
        """Epochs done. As in MMEngine, it rises only after the hooks of an epoch's end."""
        return self._epoch

    def run(self) -> torch.nn.Module:
        """Train, and return the model."""
        self._epoch = self._epochs_after(self._iter)
        self.runner.call_hook("before_train")
        self.runner.logger.info(
            f"Training on {self.epoch_images:,} images, {self.global_batch} an iteration, "
            f"from iteration {self._iter:,} to {self.max_iters:,}"
        )
        if self._iter:  # A checkpoint is saved before its iteration's validation.
            self._validate_if_due()
        self.sampler.start = self._iter * self.global_batch
        batches = iter(self.dataloader)
        while self._iter < self.max_iters and not self.stop_training:
            self.run_epoch(batches)
            self._validate_if_due()
        self.runner.call_hook("after_train")
        return self.runner.model

    def run_epoch(self, batches: Iterator[object]) -> None:
        """Train to the end of this epoch, or of the run."""
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        end = min(self.iterations((self._epoch + 1) * self.epoch_images), self.max_iters)
        while self._iter < end and not self.stop_training:
            with self._saving_on_bad_input():
                data = next(batches)
            self.run_iter(data)
            if self._iter < end:
                self._validate_if_due()
        self.runner.call_hook("after_train_epoch")
        self._epoch = self._epochs_after(self._iter)

    def run_iter(self, data: object) -> None:
        """Train on one batch."""
        self.runner.call_hook("before_train_iter", batch_idx=self._iter, data_batch=data)
        self._seed_iteration()
        wrapper = self.runner.optim_wrapper
        logs = self.runner.model.train_step(data, optim_wrapper=wrapper)
        stop = self.runner.stop_hook
        logs = mean_logs(logs | take_logs(wrapper), stop_votes=bool(stop.received))
        stop.count_votes(logs.pop("stop_votes"))
        self._divergence.check(logs, self._iter + 1, skips_overflows(wrapper))
        # A skipped step's infinities would spoil the means of the steps around it.
        logs = {name: value for name, value in logs.items() if math.isfinite(value)}
        self.runner.call_hook(
            "after_train_iter", batch_idx=self._iter, data_batch=data, outputs=logs
        )
        shorten_log_history(self.runner.message_hub)
        self._iter += 1

    def _epochs_after(self, iterations: int) -> int:
        return iterations * self.global_batch // self.epoch_images

    def _seed_iteration(self) -> None:
        """Seed dropout and sampling from the iteration, so that no random state needs saving."""
        entropy = [self.runner.seed, self._iter, self.runner.rank]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_available():
            torch.cuda.manual_seed(seed)

    def _validate_if_due(self) -> None:
        images_seen = self._iter * self.global_batch
        hub = self.runner.message_hub
        due = images_seen % self.val_images < self.global_batch or self._iter == self.max_iters
        if not due or hub.get_info("validated_iter") == self._iter:
            return
        if self.runner.val_loop is not None and len(self.runner.val_dataloader.dataset):
            with self._saving_on_bad_input():
                self.runner.val_loop.run()
            hub.update_info("validated_iter", self._iter)
            self.runner.model.train()

    @contextmanager
    def _saving_on_bad_input(self) -> Iterator[None]:
        """Save a checkpoint if an image cannot be read. Between steps, the weights are valid."""
        try:
            yield
        except (InputError, OSError):
            self.runner.call_hook("after_bad_input")
            raise
