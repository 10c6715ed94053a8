"""A model that finds its own boxes, cast as a detector, an encoder and a head.

In this form it gets all that inference offers: tracks, given boxes, phrases and thresholds. Such a
model predicts one person once for each of their pairs. Here those boxes become one instance.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from mmengine.model import BaseModel
from torch import Tensor

from mmhoi.datasets.truth import MATCH_IOU
from mmhoi.errors import InputError
from mmhoi.models.backbone import Maps
from mmhoi.models.building import build_pipeline
from mmhoi.models.checkpoint import Checkpoint
from mmhoi.models.heads import HeadOutput, HOIHead
from mmhoi.models.hoi_detector import HOIDetector
from mmhoi.models.plain import plain_from_checkpoint, without_boxes
from mmhoi.perception import BoxDetector, Detections, Encoder
from mmhoi.perception.interfaces import BoxMap, Features
from mmhoi.registry import Config
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.data_sample import Data, HOIDataSample, collate_samples
from mmhoi.structures.groups import map_by_key
from mmhoi.structures.instances import Instances
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary

SELECTION = {
    "subject_threshold": 0.05,
    "object_threshold": 0.05,
    "nms_iou": MATCH_IOU,  # So each box that is suppressed matches one that is kept.
    "max_per_class": 100,
}


def one_stage_detector(checkpoint: Checkpoint, source: object) -> HOIDetector:
    """Return the model of a plain model's checkpoint, for inference."""
    model, vocabulary = plain_from_checkpoint(checkpoint, source)
    if not getattr(model, "finds_boxes", False):
        raise InputError(
            f"{source}: {type(model).__name__} is no HOIDetector, and does not set finds_boxes, "
            "so it cannot be run on new images here. Use `mmhoi test` or mmhoi.apis.init_model"
        )
    detector = {"model": model, "names": vocabulary.objects}
    return HOIDetector(
        vocabulary=vocabulary.to_dict(),
        detector={"type": PairDetector, "steps": checkpoint["meta"]["pipeline"], **detector},
        instances=SELECTION,
        encoder={"type": OneStagePairs},
        head={"type": OneStageHead},
        valid_only=getattr(model, "valid_only", False),
        box_score_power=0,
    ).eval()


class PairDetector(BoxDetector):
    """Runs the whole model. Its map, ``interactions``, is `interactions_among`."""

    def __init__(self, model: BaseModel, steps: Sequence[Config], names: Sequence[str]) -> None:
        super().__init__()
        self.model = model
        self.pipeline = build_pipeline(steps)
        self.classes = names

    @property
    def architecture(self) -> str:
        return type(self.model).__name__

    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        items = [self.pipeline(without_boxes(image)) for image in images]
        # Padding shifts boxes, so only images of one shape share a pass.
        samples = map_by_key(self._predict, items, key=lambda item: item["inputs"].shape)
        return [
            Detections(
                Instances.from_boxes(found.boxes, found.labels, found.box_scores),
                {"interactions": partial(interactions_among, found)},
            )
            for found in (sample.prediction for sample in samples)
        ]

    def _predict(self, items: Sequence[Data]) -> list[HOIDataSample]:
        is_exact = self.dtype == torch.float32
        with nullcontext() if is_exact else torch.autocast(self.device.type, self.dtype):
            return self.model.test_step(collate_samples(items))


def interactions_among(found: ImagePrediction, instances: Tensor) -> Tensor:
    """Move each interaction to the instances that its boxes overlap most, or drop it.

    Args:
        instances: (N, 5) boxes and labels.

    Returns:
        (T, 4) subject, object, verb and score. A subject that acts alone is its own object.
    """
    boxes, labels = np.split(instances.numpy(), [4], axis=1)
    overlaps = box_iou(found.boxes, boxes) * (found.labels[:, None] == labels.T)
    # The added column wins where no instance matches.
    nearest = np.c_[overlaps, np.full(len(overlaps), MATCH_IOU)].argmax(axis=1)
    is_alone = found.objects == NO_OBJECT
    subjects = nearest[found.subjects]
    objects = np.where(is_alone, subjects, nearest[found.objects])
    is_kept = (np.maximum(subjects, objects) < len(boxes)) & (is_alone | (subjects != objects))
    rows = np.stack([subjects, objects, found.verbs, found.scores], axis=1)
    return torch.from_numpy(rows[is_kept]).float()


class OneStagePairs(Encoder):
    """Hands the model's interactions on to the head, once the instances are chosen."""

    reads_maps = True

    def __init__(self) -> None:
        super().__init__()
        self.channels = {"interactions": 4}

    def forward(
        self, image: np.ndarray, instances: Instances, maps: Mapping[str, BoxMap]
    ) -> Features:
        labelled = torch.from_numpy(np.c_[instances.boxes, instances.labels])
        return {"interactions": maps["interactions"](labelled).numpy()}


class OneStageHead(HOIHead):
    """Gives each pair and verb the best score that the model found for it, or 0."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.num_verbs = len(vocabulary.verbs)

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        found = batch.named_features["interactions"]
        counts = batch.instance_counts.to(found.device)
        firsts = (counts.cumsum(0) - counts)[batch.feature_images["interactions"]]
        subjects, objects, verbs = found[:, :3].long().T
        pair_count = len(batch.pairs)
        # The row past the last pair takes the interactions that belong to none.
        row_of = batch.pairs.new_full((len(batch.boxes),) * 2, pair_count)
        row_of[tuple(batch.pairs.T)] = torch.arange(pair_count, device=found.device)
        cells = row_of[firsts + subjects, firsts + objects] * self.num_verbs + verbs
        scores = found.new_zeros(pair_count + 1, self.num_verbs)
        scores.view(-1).scatter_reduce_(0, cells, found[:, 3], "amax")
        return HeadOutput({"verb": scores[:-1].logit()}, {})
