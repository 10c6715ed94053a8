"""The MMEngine metric. It scores with the very functions of `mmhoi evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.evaluator import BaseMetric
from mmengine.logging import MessageHub, print_log

from mmhoi.datasets.formats.image_labels import read_image_labels
from mmhoi.datasets.formats.predictions import prediction_line
from mmhoi.evaluation.scoring import score
from mmhoi.files import atomic_path, data_root
from mmhoi.registry import METRICS
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.predictions import ImagePrediction, Predictions

# What is logged for each part of a split. The pooled result has every key.
PART_KEYS = ("predcls/R@1", "predcls/R@5", "preddet/R@5", "preddet/R@10", "hico/full")


@METRICS.register_module()
class HOIMetric(BaseMetric):
    """Scores the dataset's parts together and, if there are several, each under its own name.

    Args:
        metric: ``recall``, ``hico`` or ``vcoco``. It, ``protocol`` and ``zero_shot`` are as in
            `mmhoi evaluate`.
        image_labels: ``anno.mat``, relative to the data folder, for the Known Object mode.
        main_parts: The parts that the plain keys and ``out_file`` cover; all by default.
        out_file: Where to write the predictions. Other parts go beside it, as NAME.PART.jsonl.
    """

    def __init__(
        self,
        metric: str,
        protocol: str = "official",
        zero_shot: str | None = None,
        image_labels: str | None = None,
        main_parts: Sequence[str] | None = None,
        out_file: str | None = None,
    ) -> None:
        # "gpu" gathers through the process group, on gloo too; "cpu" needs a shared disk.
        super().__init__(collect_device="gpu", prefix="")
        self.settings: dict[str, Any] = {
            "metric": metric,
            "protocol": protocol,
            "zero_shot": zero_shot,
        }
        self.main_parts = main_parts
        self.out_file = out_file
        if image_labels is not None and (data_root() / image_labels).exists():
            self.settings["image_labels"] = read_image_labels(data_root() / image_labels)
        elif image_labels is not None:
            print_log(f"No Known Object mode: {data_root() / image_labels} is missing", "current")

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results.extend(sample["prediction"] for sample in data_samples)

    def compute_metrics(self, results: list[ImagePrediction]) -> dict[str, float]:
        by_name = {image.file_name: image for image in results}
        parts: dict[str, Annotations] = self.dataset_meta["parts"]
        main = [name for name in parts if name in (self.main_parts or parts)] or list(parts)
        print_log(f"Instances: {_instance_source()}", "current")

        scores: dict[str, float] = {}
        for name, truth in parts.items() if len(parts) > 1 else ():
            images = [by_name[file_name] for file_name in truth.file_names]
            own = self._score(truth, images)
            scores |= {f"{name}/{key}": own[key] for key in PART_KEYS if key in own}
            if self.out_file and name not in main:
                self._write(images, Path(self.out_file).with_suffix(f".{name}.jsonl"))
        truth = Annotations.concatenate([parts[name] for name in main])
        images = [by_name[file_name] for file_name in truth.file_names]
        if self.out_file:
            self._write(images, Path(self.out_file))
        return scores | self._score(truth, images)

    def _score(self, truth: Annotations, images: list[ImagePrediction]) -> dict[str, float]:
        names = self.dataset_meta["classes"], self.dataset_meta["verbs"]
        return score(truth, Predictions.from_images(images, *names), **self.settings)

    def _write(self, images: list[ImagePrediction], path: Path) -> None:
        names = self.dataset_meta["classes"], self.dataset_meta["verbs"]
        source = _instance_source()
        with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.writelines(prediction_line(image, *names, detector=source) for image in images)
        print_log(f"Wrote {path}", "current")


def _instance_source() -> str:
    return MessageHub.get_current_instance().get_info("instances", "unknown")
