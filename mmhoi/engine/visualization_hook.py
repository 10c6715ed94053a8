"""Pictures of predictions during validation and testing."""

from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

from mmengine.hooks import Hook

from mmhoi.registry import HOOKS
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.images import read_image, write_image


@HOOKS.register_module()
class HOIVisualizationHook(Hook):
    """Draws with the runner's visualizer.

    Args:
        draw: Send a picture of every ``interval``-th batch to the visualizer's backends,
            TensorBoard among them.
        show_dir: Write a picture of every test image there.
    """

    def __init__(self, draw: bool = False, interval: int = 50, show_dir: str | None = None) -> None:
        self.draw = draw
        self.interval = interval
        self.show_dir = show_dir

    def after_val_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._log(runner, batch_idx, outputs, runner.iter)

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._log(runner, batch_idx, outputs, batch_idx)
        for sample in outputs if self.show_dir else ():
            # Folders are kept, but no name may lead out of show_dir or onto the photograph.
            name = PurePath(sample.file_name)
            parts = [part for part in name.parts if part not in ("..", name.anchor)]
            target = Path(str(self.show_dir), *parts[:-1], f"{parts[-1]}.jpg")
            image = read_image(sample.img_path, sample.apply_exif)
            write_image(runner.visualizer.draw_prediction(image, sample.prediction), target)

    def _log(self, runner: Any, batch: int, samples: Sequence[HOIDataSample], step: int) -> None:
        if self.draw and batch % self.interval == 0 and runner.rank == 0:
            image = read_image(samples[0].img_path, samples[0].apply_exif)
            name = PurePath(samples[0].file_name).stem
            runner.visualizer.add_datasample(name, image, samples[0], step=step)
