"""An iteration loop whose run is the same however often it is stopped and resumed."""

from typing import Any

import numpy as np
import torch
from mmengine.dist import all_reduce
from mmengine.runner import BaseLoop

from mmhoi.compat.log_history import shorten_log_history
from mmhoi.datasets.sampler import ResumableSampler
from mmhoi.errors import InputError
from mmhoi.registry import LOOPS


@LOOPS.register_module()
class HOITrainLoop(BaseLoop):
    """Trains for a length counted in images or epochs, whatever the batch and the ranks.

    Args:
        max_images: The length of the run, over all ranks.
        max_epochs: The length in passes over the data, if ``max_images`` is not set.
        max_iters: Stop after so many iterations. Alone, it is the length.
        val_interval: Iterations between validations; epochs if ``max_epochs`` is set.
            The last iteration is always validated.

    Attributes:
        planned_iters: The length that schedules are fitted to; ``max_iters`` does not change it.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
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
        self.val_interval = val_interval
        if max_epochs is not None:
            max_images = max_epochs * self.epoch_images
            self.val_interval = self.iterations(val_interval * self.epoch_images)
        planned = max_iters if max_images is None else self.iterations(max_images)
        if planned is None:
            raise InputError("train_cfg needs max_images, max_epochs or max_iters")
        self.planned_iters = max(planned, max_iters or 0)
        self.max_iters = self.planned_iters if max_iters is None else max_iters
        self.max_epochs = -(-self.max_iters * self.global_batch // self.epoch_images)
        self._iter = 0
        self.stop_training = False

    def iterations(self, images: int) -> int:
        """Return how many iterations see so many images."""
        return -(-images // self.global_batch)

    @property
    def iter(self) -> int:
        """Iterations done."""
        return self._iter

    @property
    def epoch(self) -> int:
        """Whole passes over the data."""
        return self._iter * self.global_batch // self.epoch_images

    def run(self) -> Any:
        """Train, and return the model."""
        self.runner.call_hook("before_train")
        self.runner.call_hook("before_train_epoch")
        if self._iter:  # A checkpoint is saved before its iteration's validation.
            self._validate_if_due()
        self.sampler.start = self._iter * self.global_batch
        batches = iter(self.dataloader)
        self.runner.model.train()
        while self._iter < self.max_iters and not self.stop_training:
            self.run_iter(next(batches))
            self._validate_if_due()
        self.runner.call_hook("after_train_epoch")
        self.runner.call_hook("after_train")
        return self.runner.model

    def run_iter(self, data: Any) -> None:
        """Train on one batch."""
        self.runner.call_hook("before_train_iter", batch_idx=self._iter, data_batch=data)
        self._seed_iteration()
        logs = self.runner.model.train_step(data, optim_wrapper=self.runner.optim_wrapper)
        logs = self._as_numbers(logs)
        self.runner.call_hook(
            "after_train_iter", batch_idx=self._iter, data_batch=data, outputs=logs
        )
        shorten_log_history(self.runner.message_hub)
        self._iter += 1

    def _seed_iteration(self) -> None:
        """Make dropout and sampling follow from the iteration, so no random state need be saved."""
        place = [self.runner.seed, self._iter, self.runner.rank]
        seed = int(np.random.SeedSequence(place).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_available():
            torch.cuda.manual_seed(seed)

    def _as_numbers(self, logs: dict[str, torch.Tensor]) -> dict[str, float]:
        """Average the logs over the ranks in one transfer, so that all of them see a NaN."""
        if not logs:
            return {}
        values = torch.stack([value.float() for value in logs.values()])
        all_reduce(values, op="mean")
        numbers = dict(zip(logs, values.tolist(), strict=True))
        broken = [name for name in numbers if "loss" in name and not np.isfinite(numbers[name])]
        if broken:
            raise InputError(
                f"training stopped at iteration {self._iter + 1}: NaN or infinite "
                f"{', '.join(broken)}. The last checkpoint is unchanged; try a lower learning rate"
            )
        return numbers

    def _validate_if_due(self) -> None:
        due = self._iter % self.val_interval == 0 or self._iter == self.max_iters
        if due and self.runner.val_loop is not None and len(self.runner.val_dataloader.dataset):
            self.runner.val_loop.run()
            self.runner.model.train()
