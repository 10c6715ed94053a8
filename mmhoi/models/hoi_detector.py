"""The one model class, for every head and every detector."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from mmengine.model import BaseDataPreprocessor, BaseModel
from mmengine.optim import OptimWrapperDict
from torch import Tensor, nn

from mmhoi.compat.devices import copy_to
from mmhoi.errors import InputError
from mmhoi.models.building import build_parts
from mmhoi.models.heads import HeadOutput
from mmhoi.models.losses import averaged_over_ranks, mean
from mmhoi.perception import Perception
from mmhoi.perception.crops import CropSelection
from mmhoi.perception.detectors.base import InTraining
from mmhoi.registry import MODELS, Config
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.data_sample import Data, HOIDataSample, batch_of, collate
from mmhoi.structures.groups import map_by_key
from mmhoi.structures.instances import Instances
from mmhoi.structures.lessons import Lesson


class HOIPreprocessor(BaseDataPreprocessor):
    """Moves a loader's batch to the model's device, after collating it if the loader did not."""

    def forward(self, data: Data, training: bool = False) -> Data:
        samples = data["data_samples"]
        return {
            "inputs": [copy_to(image, self.device) for image in data.get("inputs", [])],
            "batch": (data.get("batch") or batch_of(samples)).to(self.device),
            "data_samples": samples,
        }


@MODELS.register_module()
class HOIDetector(BaseModel):
    """A frozen detector and encoder, a network that scores pairs, and its adversaries.

    Its arguments are the fields of `ModelConfig`, and `Scorer`'s settings.
    """

    def __init__(self, head: Config, **config: object) -> None:
        super().__init__(HOIPreprocessor())
        parts = build_parts({"head": head, **config})
        self.vocabulary = parts.vocabulary
        self.pipeline = parts.pipeline
        self.detector = parts.detector
        self.selection = parts.selection
        self.encoder = parts.encoder
        self.network = parts.network
        self.adversaries = parts.adversaries
        self.adversary_steps = parts.adversary_steps
        self.perception_settings = parts.perception_settings
        self.network_settings = parts.network_settings
        self.precision = "float32"
        self.lessons: Sequence[Lesson] = ()  # Only inference applies them.
        # The runner puts DDP wrappers here. They are no submodules, so no weight is renamed.
        self.players: dict[str, nn.Module] = {
            "network": self.network,
            "adversaries": self.adversaries,
        }

    def init_weights(self) -> None:
        """Do nothing: the constructor has set every weight, and no ``init_cfg`` may undo that."""

    def inference_config(self) -> Config:
        """Return arguments that rebuild this model, less its hooks, without reading any file."""
        return {
            **self.network_settings,
            **self.perception_settings,
            "unseen_bias": self.network.unseen_bias,
            "vocabulary": self.vocabulary.to_dict(),
        }

    @property
    def perception(self) -> Perception:
        """The frozen parts, as one function from images to instances with features."""
        crops = None
        if self.encoder is not None and (limits := self.encoder.crop_limits):
            ranker = self.network.head.ranker if limits.ranked_by_head else None
            crops = CropSelection(self.vocabulary, limits, ranker)
        return Perception(
            self.vocabulary, self.detector, self.selection, self.encoder, crops, self.precision
        )

    def set_precision(self, precision: str) -> None:
        """Make the frozen parts compute in ``bfloat16``, ``float16`` or ``int8``, from now on."""
        self.precision = precision
        for part in filter(None, (self.detector, self.encoder)):
            part.set_precision(getattr(torch, precision))

    def with_detections(self, data: Data) -> Data:
        """Detect in a loader's batch, if its dataset has ``instances="detected_live"``."""
        samples = data["data_samples"]
        is_live = [sample.get("live") is not None for sample in samples]
        if not any(is_live):
            return data
        if not (all(is_live) and data.get("inputs")):
            raise InputError(
                "instances='detected_live' needs LoadImage, and must be in every dataset"
            )
        perception = self.perception
        if self.training and self.detector is not None:
            perception = replace(perception, detector=InTraining(self.detector))
        found = perception([image.permute(1, 2, 0).numpy() for image in data["inputs"]])
        samples = [sample.live(sample, own) for sample, own in zip(samples, found, strict=True)]
        images = [] if self.network.backbone is None else data["inputs"]
        return {"inputs": images, "data_samples": samples, "batch": batch_of(samples)}

    def forward(
        self,
        inputs: Sequence[Tensor],
        batch: HOIBatch,
        data_samples: Sequence[HOIDataSample] = (),
        mode: str = "tensor",
    ) -> HeadOutput | dict[str, Tensor] | list[HOIDataSample]:
        """Return the head's output, the losses, or the samples with their ``prediction``."""
        if mode == "loss":
            return self.loss(inputs, batch)
        if mode == "predict":
            return self.predict(inputs, batch, data_samples)
        return self.network(inputs, batch)

    def predict(
        self, images: Sequence[Tensor], batch: HOIBatch, samples: Sequence[HOIDataSample]
    ) -> list[HOIDataSample]:
        """Give each sample its ``prediction``: every allowed verb of every pair."""
        bounds = np.cumsum([len(sample.pairs) for sample in samples])[:-1]
        all_scores, all_allowed = (
            np.split(table.detach().cpu().numpy(), bounds)
            for table in self.network.final_scores(self.network(images, batch), batch)
        )
        for sample, scores, allowed in zip(samples, all_scores, all_allowed, strict=True):
            own = sample.instances
            found = Instances(sample.ori_boxes, own.labels, own.scores, tracks=sample.tracks)
            pairs = sample.pairs.indices
            sample.prediction = found.interacting(pairs, scores, allowed, sample.file_name)
        return list(samples)

    def test_step(self, data: Data) -> list[HOIDataSample]:
        """Predict. Only images of one shape share a pass, as padding shifts their features."""
        data = self.with_detections(data)
        if len({image.shape for image in data.get("inputs", [])}) <= 1:
            return super().test_step(data)
        columns = zip(data["inputs"], data["data_samples"], strict=True)
        items = [{"inputs": image, "data_samples": sample} for image, sample in columns]
        return map_by_key(
            lambda group: self.test_step(collate(group)), items, lambda item: item["inputs"].shape
        )

    val_step = test_step

    def train_step(self, data: Data, optim_wrapper: OptimWrapperDict) -> dict[str, Tensor]:
        """Let the network, then its adversaries, step on the features of one backbone pass."""
        if "network" not in optim_wrapper:  # It has nothing to train.
            return {}
        network = optim_wrapper["network"]
        inputs = self.data_preprocessor(self.with_detections(data), True)
        with network.optim_context(self.players["network"]):
            logs = self(**inputs, mode="loss")
        network.update_params(logs["loss"])

        # While gradients accumulate, the adversaries' samples do too.
        if network.should_update() and "adversaries" in optim_wrapper:
            samples = self.adversaries.take_samples()
            adversaries = optim_wrapper["adversaries"]
            for step in range(self.adversary_steps):
                with adversaries.optim_context(self.players["adversaries"]):
                    losses = self.players["adversaries"](samples)
                adversaries.update_params(sum(losses.values()))
                if step == 0:  # Later steps have seen these samples already.
                    logs |= losses
        return {name: value.detach() for name, value in logs.items()}

    def loss(self, images: Sequence[Tensor], batch: HOIBatch) -> dict[str, Tensor]:
        """Return the network's ``loss``, its terms, and the figures to log."""
        head = self.network.head
        output = self.players["network"](images, batch)
        counts = head.label_counts(output, batch)
        sample_count = torch.ones_like(batch.true_triplets[0]).sum()
        mean_counts = averaged_over_ranks({**counts, "samples": sample_count})
        # A rank with more labels than the others must weigh more in the averaged gradient.
        losses = {
            name: mean(loss * counts[name], mean_counts[name]) if name in counts else loss
            for name, loss in head.loss(output, batch).items()
        }
        labels = next(iter(mean_counts.values()))
        losses |= self.adversaries.network_losses(
            output.features, batch, labels, mean_counts["samples"]
        )
        terms = (loss for name, loss in losses.items() if name.startswith("loss"))
        total = sum(terms, start=batch.boxes.new_zeros(()))
        norms = {f"{name}_norm": _mean_norm(rows) for name, rows in output.features.items()}
        return {"loss": total, **losses, **norms}


def _mean_norm(features: Tensor) -> Tensor:
    return features.detach().float().norm(dim=1).sum() / max(len(features), 1)
