"""The MMEngine metric. It scores with the same functions as `mmhoi evaluate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmhoi.errors import InputError
from mmhoi.evaluation.scoring import Evaluation, evaluate
from mmhoi.evaluation.trade_off import Curve, trade_off
from mmhoi.files import data_root
from mmhoi.formats.image_labels import read_image_labels
from mmhoi.formats.predictions import prediction_line
from mmhoi.io.outputs import output_path
from mmhoi.registry import METRICS
from mmhoi.structures.annotations import Annotations
from mmhoi.structures.hico import ImageLabels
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

    Attributes:
        curve: The latest trade-off between seen and unseen recall. It covers the main parts, and
            any other part that has only seen combinations.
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
        self.metric = metric
        self.protocol = protocol
        self.zero_shot = zero_shot
        self.image_labels: ImageLabels | None = None
        self.main_parts = main_parts
        self.out_file = out_file
        self.curve: Curve | None = None
        if image_labels is not None and (data_root() / image_labels).exists():
            self.image_labels = read_image_labels(data_root() / image_labels)
        elif image_labels is not None:
            print_log(f"No Known Object mode: {data_root() / image_labels} is missing", "current")

    def process(self, data_batch: object, data_samples: Sequence[dict[str, object]]) -> None:
        for sample in data_samples:
            prediction = sample.get("prediction")
            if not isinstance(prediction, ImagePrediction):
                raise InputError(
                    "HOIMetric needs the model to return its data samples, each with an "
                    "ImagePrediction as its `prediction` (see docs/extending.md)"
                )
            file_name = str(sample.get("file_name", prediction.file_name))
            self.results.append(replace(prediction, file_name=file_name))

    def compute_metrics(self, results: list[ImagePrediction]) -> dict[str, float]:
        by_name = {image.file_name: image for image in results}
        parts: dict[str, Annotations] = self.dataset_meta["parts"]
        main = [name for name in parts if name in (self.main_parts or parts)] or list(parts)
        print_log(f"Instances: {self.dataset_meta['instances']}", "current")

        scores: dict[str, float] = {}
        by_part: dict[str, Evaluation] = {}
        if len(parts) > 1:
            for name, truth in parts.items():
                images = [by_name[file_name] for file_name in truth.file_names]
                by_part[name] = self._evaluate(truth, images)
                summary = by_part[name].summary
                part_scores = {key: summary[key] for key in PART_KEYS if key in summary}
                part_scores |= _counts(truth, by_part[name])
                scores |= {f"{name}/{key}": value for key, value in part_scores.items()}
                if self.out_file and name not in main:
                    self._write(images, Path(self.out_file).with_suffix(f".{name}.jsonl"))

        truth = Annotations.concatenate([parts[name] for name in main])
        images = [by_name[file_name] for file_name in truth.file_names]
        if self.out_file:
            self._write(images, Path(self.out_file))
        pooled = by_part[main[0]] if by_part and len(main) == 1 else self._evaluate(truth, images)
        scores |= pooled.summary | _counts(truth, pooled)
        if pooled.pairs is not None:
            seen = [name for name in by_part if name not in main and _all_seen(parts[name])]
            others = (by_part[name].pairs for name in seen)
            summary, self.curve = trade_off(truth.vocabulary, [pooled.pairs, *filter(None, others)])
            scores |= summary
        return scores

    def _evaluate(self, truth: Annotations, images: list[ImagePrediction]) -> Evaluation:
        names = self.dataset_meta["classes"], self.dataset_meta["verbs"]
        predictions = Predictions.from_images(images, *names)
        return evaluate(
            truth, predictions, self.metric, self.protocol, self.zero_shot, self.image_labels
        )

    def _write(self, images: list[ImagePrediction], path: Path) -> None:
        names = self.dataset_meta["classes"], self.dataset_meta["verbs"]
        source = self.dataset_meta["instances"]
        with (
            output_path(path, "predictions") as temporary,
            temporary.open("w", encoding="utf-8") as file,
        ):
            file.writelines(prediction_line(image, *names, detector=source) for image in images)
        print_log(f"Wrote {path}", "current")


def _counts(truth: Annotations, evaluation: Evaluation) -> dict[str, int]:
    return {"images": len(truth), "true_pairs": evaluation.true_pairs}


def _all_seen(truth: Annotations) -> bool:
    counts = truth.vocabulary.table(truth.vocabulary.train_counts or 0, 0)
    return bool(counts[truth.verbs, truth.object_labels][~truth.ignored].all())
