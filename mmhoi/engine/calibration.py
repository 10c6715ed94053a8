"""Fitting a model's ``unseen_bias`` on validation data."""

from pathlib import Path

from mmengine.dist import broadcast_object_list
from mmengine.hooks import Hook

from mmhoi.checkpoint.files import read_checkpoint, write_checkpoint
from mmhoi.checkpoint.paths import follow_pointer
from mmhoi.engine.runner import HOIRunner
from mmhoi.errors import InputError
from mmhoi.evaluation.trade_off import Point
from mmhoi.files import PathLike
from mmhoi.models import HOIDetector
from mmhoi.models.scorer import Scorer
from mmhoi.registry import HOOKS

NO_CURVE = (
    "the unseen bias cannot be fitted: that needs validation by recall on both seen and unseen "
    "combinations, such as a novel split's trainval and testval"
)


@HOOKS.register_module()
class CalibrationHook(Hook):
    """Fits the bias after each validation, whose own metrics still use the previous bias.

    Args:
        seen_cost: The largest allowed drop in seen R@1, in points, from the model's best.
    """

    priority = "HIGHEST"  # Before the metrics are logged, and the best checkpoint is saved.

    def __init__(self, seen_cost: float) -> None:
        self.seen_cost = checked_cost(seen_cost)

    def before_train(self, runner: HOIRunner) -> None:
        check_has_bias(runner)
        if runner.val_loop is None:
            runner.logger.warning(NO_CURVE.capitalize())

    def after_val_epoch(self, runner: HOIRunner, metrics: dict[str, float]) -> None:
        point = fit_bias(runner, self.seen_cost)
        if point is None:
            runner.logger.warning(NO_CURVE.capitalize())
            return
        metrics |= {f"calibrated/{name}": value for name, value in point._asdict().items()}
        # The checkpoint of this iteration was saved before its validation.
        pointer = Path(runner.work_dir, "last_checkpoint")
        if runner.rank == 0 and not runner.cfg.get("test_only") and pointer.is_file():
            last = follow_pointer(pointer)
            if last.stem in (f"iter_{runner.iter}", f"epoch_{runner.epoch}"):
                copy_calibrated(last, last, runner.model.network)


def check_has_bias(runner: HOIRunner) -> None:
    """Refuse a model that has no ``unseen_bias`` to fit."""
    if not isinstance(runner.model, HOIDetector):
        raise InputError(f"only an HOIDetector can be calibrated, and this is {runner.model_name}")


def checked_cost(seen_cost: float) -> float:
    """Return the cost, or raise if it is not between 0 and 100 percentage points."""
    if not 0 <= seen_cost <= 100:
        raise InputError(f"the seen cost is {seen_cost}; give points of recall, from 0 to 100")
    return seen_cost


def fit_bias(runner: HOIRunner, seen_cost: float) -> Point | None:
    """Set the model's bias from the curve of the latest validation, and return that point."""
    curves = (getattr(metric, "curve", None) for metric in runner.val_evaluator.metrics)
    points = [next((curve.at_cost(seen_cost) for curve in curves if curve), None)]
    broadcast_object_list(points)  # Only the first rank has computed the metrics.
    point = points[0]
    if point is None:
        return None
    runner.model.network.unseen_bias += point.bias
    return point._replace(bias=runner.model.network.unseen_bias)


def copy_calibrated(source: PathLike, target: PathLike, scorer: Scorer) -> None:
    """Copy a checkpoint with the scorer's bias, and the prior with which that was fitted."""
    checkpoint = read_checkpoint(source)
    checkpoint["meta"]["model"].update(
        unseen_bias=scorer.unseen_bias, unseen_prior=scorer.unseen_prior
    )
    write_checkpoint(checkpoint, target)
