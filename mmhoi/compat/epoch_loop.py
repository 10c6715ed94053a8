"""Resumed within an epoch, MMEngine's epoch-based loop trains on that epoch's start again."""

from mmengine.runner import EpochBasedTrainLoop


def skip_finished_batches(loop: EpochBasedTrainLoop) -> None:
    """Make a resumed loop pass over the batches that its checkpoint has seen."""
    epoch = loop.epoch
    finished = loop.iter - epoch * len(loop.dataloader)
    run_iter = loop.run_iter

    def run_new_iter(index: int, batch: object) -> None:
        if loop.epoch > epoch or index >= finished:
            run_iter(index, batch)

    loop.run_iter = run_new_iter
