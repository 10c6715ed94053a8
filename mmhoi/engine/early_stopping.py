"""Early stopping whose patience survives a restart."""

from typing import Any

from mmengine.hooks import EarlyStoppingHook

from mmhoi.registry import HOOKS


@HOOKS.register_module()
class ResumableEarlyStoppingHook(EarlyStoppingHook):
    """MMEngine's hook, with its state in the message hub, which checkpoints carry."""

    wait_count: int
    best_score: float

    def before_run(self, runner: Any) -> None:
        """Unlike MMEngine's, do not build the training loop: this may be a test run."""

    def before_train(self, runner: Any) -> None:
        fresh = self.wait_count, self.best_score
        self.wait_count, self.best_score = runner.message_hub.get_info("early_stopping", fresh)

    def after_val_epoch(self, runner: Any, metrics: dict[str, float]) -> None:
        super().after_val_epoch(runner, metrics)
        runner.message_hub.update_info("early_stopping", (self.wait_count, self.best_score))
