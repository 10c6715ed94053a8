"""Early stopping whose patience survives a restart."""

from mmengine.hooks import EarlyStoppingHook
from mmengine.runner import Runner

from mmhoi.errors import InputError
from mmhoi.registry import HOOKS


@HOOKS.register_module()
class ResumableEarlyStoppingHook(EarlyStoppingHook):
    """MMEngine's hook, with its state in the message hub, which checkpoints carry."""

    wait_count: int
    best_score: float

    def before_run(self, runner: Runner) -> None:
        """Unlike MMEngine's, do not build the training loop: this may be a test run."""

    def before_train(self, runner: Runner) -> None:
        initial = self.wait_count, self.best_score
        self.wait_count, self.best_score = runner.message_hub.get_info("early_stopping", initial)
        if self.wait_count and self.wait_count >= self.patience:
            runner.logger.info("This run has stopped early; to go on, raise the patience")
            runner.train_loop.stop_training = True

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        if metrics and self.monitor not in metrics:
            raise InputError(
                f"early stopping monitors {self.monitor!r}, which validation does not give. "
                f"Choose one of {', '.join(metrics)}, and resume"
            )
        super().after_val_epoch(runner, metrics)
        runner.message_hub.update_info("early_stopping", (self.wait_count, self.best_score))
