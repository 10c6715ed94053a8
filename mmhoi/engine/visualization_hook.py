"""Drawing predictions during validation and testing."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePath

from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmhoi.io.images import read_image, write_image
from mmhoi.io.outputs import check_outputs
from mmhoi.registry import HOOKS
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.visualization.visualizer import beside_ground_truth


@HOOKS.register_module()
class HOIVisualizationHook(Hook):
    """Draws with the runner's visualizer.

    Args:
        draw: Send a drawing of every ``interval``-th batch to the visualizer's backends,
            TensorBoard among them.
        show_dir: Write every test image there, with its ground truth beside its prediction.
    """

    def __init__(self, draw: bool = False, interval: int = 50, show_dir: str | None = None) -> None:
        self.draw = draw
        self.interval = interval
        self.show_dir = show_dir
        self.targets: list[Path] = []

    def before_test(self, runner: Runner) -> None:
        if self.show_dir:
            dataset = runner.test_dataloader.dataset
            self.targets = _targets(Path(self.show_dir), dataset.annotations.file_names.tolist())
            check_outputs(self.targets, "drawing", map(dataset.image_path, range(len(dataset))))

    def after_val_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: object = None,
        outputs: Sequence[HOIDataSample] = (),
    ) -> None:
        self._log(runner, batch_idx, outputs, runner.iter)

    def after_test_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: object = None,
        outputs: Sequence[HOIDataSample] = (),
    ) -> None:
        self._log(runner, batch_idx, outputs, batch_idx)
        if not self.show_dir:
            return
        for sample in outputs:
            pixels = read_image(sample.img_path, sample.apply_exif)
            drawing = runner.visualizer.draw_prediction(pixels, sample.prediction)
            truth = runner.test_dataloader.dataset.annotations
            drawing = beside_ground_truth(drawing, pixels, truth, sample.img_id)
            write_image(drawing, self.targets[sample.img_id])

    def _log(self, runner: Runner, batch: int, samples: Sequence[HOIDataSample], step: int) -> None:
        if self.draw and batch % self.interval == 0 and runner.rank == 0:
            image = read_image(samples[0].img_path, samples[0].apply_exif)
            name = PurePath(samples[0].file_name).stem
            runner.visualizer.add_datasample(name, image, samples[0], step=step)


def _targets(folder: Path, names: list[str]) -> list[Path]:
    """Return each image's output path inside ``folder``. Names that would clash get a number."""
    taken: Counter[str] = Counter()
    targets = []
    for name in map(PurePath, names):
        parents = [part for part in name.parent.parts if part not in ("..", name.anchor)]
        target = folder.joinpath(*parents, f"{name.stem}.jpg")
        key = str(target).casefold()
        taken[key] += 1
        if taken[key] > 1:
            target = target.with_stem(f"{name.stem}~{taken[key]}")
        targets.append(target)
    return targets
