"""QPIC (Tamura, Ohashi and Yoshinaga, CVPR 2021, arXiv:2103.05399): a DETR that predicts pairs.

Shapes: L decoder layers, B images, Q queries, T true pairs, C object classes and V verbs.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import DETRHead
from mmdet.models.task_modules import HungarianAssigner
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_overlaps, bbox_xyxy_to_cxcywh
from mmengine.config import ConfigDict
from mmengine.model import BaseModel
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torchvision.ops import sigmoid_focal_loss

from mmhoi.checkpoint.weights import load_weights
from mmhoi.errors import InputError
from mmhoi.models.losses import averaged_over_ranks
from mmhoi.perception.detectors.mmdetection import with_class_count
from mmhoi.perception.detectors.weights import read_detector_weights
from mmhoi.registry import MODELS, Config
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.names import join_names
from mmhoi.structures.predictions import ImagePrediction
from mmhoi.structures.vocabulary import NO_OBJECT, Vocabulary


class Pairs(NamedTuple):
    """What the queries predict. Each tensor starts with the axes (L, B, Q)."""

    boxes: Tensor  # (2, 4) the subject's and the object's centre and size, from 0 to 1
    class_logits: Tensor  # (C + 1,) the last is "no pair"
    verb_logits: Tensor  # (V,)


class Targets(NamedTuple):
    """The true pairs of all images, end to end."""

    boxes: Tensor  # (T, 2, 4) as in `Pairs`
    has_box: Tensor  # (T, 2) False for the object of a subject that acts alone
    labels: Tensor  # (T,)
    positive: Tensor  # (T, V)
    ignored: Tensor  # (T, V)


@MODELS.register_module()
class QPIC(BaseModel):
    """Each query predicts a subject's box, an object's box and class, and their verbs.

    Args:
        detr: MMDetection's DETR. Its own head predicts the object; its losses are not used.
        pretrained: DETR's weights to start from, in any form that ``detector_checkpoint`` takes.
        l1_weight: This and ``giou_weight`` weigh the boxes, in the loss and in the matching.
        no_pair_weight: The weight of the class "no pair".
        valid_only: Give an object only the verbs that the vocabulary lists for it.
        max_per_image: How many interactions to keep.
    """

    finds_boxes = True

    def __init__(
        self,
        vocabulary: Vocabulary,
        detr: Config,
        pretrained: str | None = None,
        l1_weight: float = 2.5,
        giou_weight: float = 1,
        no_pair_weight: float = 0.1,
        valid_only: bool = True,
        max_per_image: int = 100,
    ) -> None:
        if len(vocabulary.subjects) != 1:
            subjects = ", ".join(vocabulary.objects[label] for label in vocabulary.subjects)
            raise InputError(f"QPIC takes one class of subjects, and the data has: {subjects}")
        classes = _class_names(vocabulary)
        config = ConfigDict(with_class_count(detr, len(classes)))
        config.bbox_head.loss_cls = {"type": "CrossEntropyLoss"}  # Its default builds only once.
        detector = MODELS.build(config)
        super().__init__(detector.data_preprocessor)
        self.detr = detector
        head = detector.bbox_head
        self.subject_box = _copy_of_box_layers(head)
        self.verb_classifier = nn.Linear(head.embed_dims, len(vocabulary.verbs))
        self.matcher = HungarianAssigner({"_scope_": "mmdet", "type": _GivenCost})
        self.vocabulary = vocabulary
        self.pretrained = pretrained
        self.l1_weight = l1_weight
        self.giou_weight = giou_weight
        self.no_pair_weight = no_pair_weight
        self.valid_only = valid_only
        self.max_per_image = max_per_image
        self.allowed = vocabulary.table(True, False).T  # (objects + 1, V)
        if not valid_only:
            self.allowed[:-1] = self.allowed[:-1].any(axis=0) | ~self.allowed[-1]

    def init_weights(self) -> None:
        """Start from DETR, whose box layers become those of both the subject and the object."""
        if self.pretrained is None:
            self.detr.init_weights()
            return
        start = read_detector_weights(str(self.pretrained))
        rows = _class_rows(self.vocabulary, start.classes)
        weights = _with_rows(self.detr, start.tensors, "bbox_head.fc_cls", rows)
        load_weights(self.detr, weights, self.pretrained)
        self.subject_box.load_state_dict(_copy_of_box_layers(self.detr.bbox_head).state_dict())

    def transfer_weights(self, weights: Mapping[str, Tensor], old: Vocabulary) -> dict[str, Tensor]:
        """Return the weights of a QPIC of other classes, joined to this one's by name."""
        class_rows = _class_rows(self.vocabulary, _class_names(old))
        weights = _with_rows(self, weights, "detr.bbox_head.fc_cls", class_rows)
        verb_rows = join_names(self.vocabulary.verbs, old.verbs)
        return _with_rows(self, weights, "verb_classifier", verb_rows)

    def forward(
        self, inputs: Tensor, data_samples: Sequence[HOIDataSample], mode: str = "tensor"
    ) -> Pairs | dict[str, Tensor] | Sequence[HOIDataSample]:
        """Return the queries' pairs, the losses, or the samples with their ``prediction``."""
        features = self.detr.extract_feat(inputs)
        queries = self.detr.forward_transformer(features, data_samples)["hidden_states"].float()
        with torch.autocast(queries.device.type, enabled=False):  # Boxes need float32.
            class_logits, object_boxes = self.detr.bbox_head(queries)
            boxes = torch.stack([self.subject_box(queries), object_boxes], dim=-2)
            pairs = Pairs(boxes, class_logits, self.verb_classifier(queries))
            if mode == "loss":
                return self.loss(pairs, data_samples)
        return self.predict(pairs, data_samples) if mode == "predict" else pairs

    def loss(self, pairs: Pairs, samples: Sequence[HOIDataSample]) -> dict[str, Tensor]:
        """Return the four losses, each summed over the decoder's layers."""
        own = [_targets_of(sample, len(self.vocabulary.objects)) for sample in samples]
        device = pairs.boxes.device
        true = Targets(*(torch.cat(field).to(device) for field in zip(*own, strict=True)))
        matches = self.match(pairs, true, [len(targets.labels) for targets in own])
        is_matched = matches >= 0
        true = Targets(*(field[matches[is_matched]] for field in true))

        no_pair = pairs.class_logits.shape[-1] - 1
        labels = torch.full_like(matches, no_pair).masked_scatter(is_matched, true.labels)
        weights = torch.where(is_matched, 1, self.no_pair_weight)
        entropy = F.cross_entropy(pairs.class_logits.movedim(-1, 1), labels, reduction="none")

        positive = torch.zeros_like(pairs.verb_logits)
        positive[is_matched] = true.positive.float()
        is_known = torch.ones_like(positive)
        is_known[is_matched] = (~true.ignored).float()
        focal = sigmoid_focal_loss(pairs.verb_logits, positive, alpha=-1, gamma=2)

        boxes = pairs.boxes[is_matched]  # (M, 2, 4)
        l1 = (boxes - true.boxes).abs().sum(dim=-1)
        giou = bbox_overlaps(*map(bbox_cxcywh_to_xyxy, (boxes, true.boxes)), "giou", True)

        totals = {"class": weights.sum(), "verb": positive.sum()}
        totals |= dict(zip(("subject", "object"), true.has_box.sum(dim=0), strict=True))
        counts = {
            name: torch.where(total > 0, total / len(matches), 1)
            for name, total in averaged_over_ranks(totals).items()
        }
        box_weights = true.has_box / torch.stack([counts["subject"], counts["object"]])
        return {
            "loss_class": (entropy * weights).sum() / counts["class"],
            "loss_verb": (focal * is_known).sum() / counts["verb"],
            "loss_l1": self.l1_weight * (l1 * box_weights).sum(),
            "loss_giou": self.giou_weight * ((1 - giou) * box_weights).sum(),
        }

    @torch.no_grad()
    def match(self, pairs: Pairs, true: Targets, counts: Sequence[int]) -> Tensor:
        """Return (L, B, Q): each query's true pair, or -1. Image b has ``counts[b]`` of those."""
        # One copy to the host serves every layer and image. A NaN is left for the loss to show.
        costs = self.matching_costs(pairs, true).nan_to_num(0, 0, 0).cpu()
        matches = torch.full(costs.shape[:3], -1)
        stops = np.cumsum(counts)
        for image, (start, stop) in enumerate(zip(stops - counts, stops, strict=True)):
            own = InstanceData(labels=torch.arange(start, stop))
            for layer, cost in enumerate(costs[:, image, :, start:stop]):
                matches[layer, image] = self.matcher.assign(InstanceData(cost=cost), own).labels
        return matches.to(pairs.boxes.device)

    def matching_costs(self, pairs: Pairs, true: Targets) -> Tensor:
        """Return (L, B, Q, T). Of the two boxes, the worse one counts."""
        classes = pairs.class_logits.softmax(dim=-1)[..., true.labels]
        scores = pairs.verb_logits.sigmoid()
        negative = ~true.positive & ~true.ignored
        hits = scores @ F.normalize(true.positive.float(), p=1).T
        rejections = (1 - scores) @ F.normalize(negative.float(), p=1).T

        boxes = pairs.boxes.flatten(0, 2).transpose(0, 1)  # (2, L B Q, 4)
        true_boxes = true.boxes.transpose(0, 1)  # (2, T, 4)
        l1 = torch.cdist(boxes, true_boxes, p=1)
        giou = bbox_overlaps(*map(bbox_cxcywh_to_xyxy, (boxes, true_boxes)), "giou")
        no_box = ~true.has_box.T[:, None]
        worse_l1 = l1.masked_fill(no_box, 0).amax(dim=0)
        worse_giou = giou.masked_fill(no_box, 1).amin(dim=0)
        box_costs = self.l1_weight * worse_l1 - self.giou_weight * worse_giou
        return box_costs.view_as(classes) - classes - (hits + rejections) / 2

    def predict(self, pairs: Pairs, samples: Sequence[HOIDataSample]) -> Sequence[HOIDataSample]:
        """Give each sample the last layer's best interactions, as its ``prediction``."""
        boxes, class_logits, verb_logits = (field[-1].detach().cpu() for field in pairs)
        confidences, labels = class_logits.softmax(dim=-1)[..., :-1].max(dim=-1)
        scores = confidences[..., None] * verb_logits.sigmoid()
        columns = bbox_cxcywh_to_xyxy(boxes).clamp(0, 1), labels, confidences, scores
        for sample, *arrays in zip(samples, *(one.numpy() for one in columns), strict=True):
            sample.prediction = self._interactions(sample, *arrays)
        return samples

    def _interactions(
        self,
        sample: HOIDataSample,
        boxes: np.ndarray,
        labels: np.ndarray,
        confidences: np.ndarray,
        scores: np.ndarray,
    ) -> ImagePrediction:
        """Keep the best of (Q, V) scores, and the boxes of their queries."""
        queries, verbs = np.nonzero(self.allowed[labels])
        best = np.argsort(-scores[queries, verbs], kind="stable")[: self.max_per_image]
        queries, verbs = queries[best], verbs[best]
        is_used = np.zeros((len(labels), 2), bool)  # The subject's and the object's box.
        is_used[queries] = True
        is_used[:, 1] &= labels < len(self.vocabulary.objects)
        rows = np.where(is_used, is_used.cumsum().reshape(-1, 2) - 1, NO_OBJECT)
        both_labels = np.c_[np.full_like(labels, self.vocabulary.subjects[0]), labels]
        return ImagePrediction(
            file_name=sample.file_name,
            boxes=boxes[is_used] * np.array(sample.ori_shape[::-1] * 2, np.float32),
            labels=both_labels[is_used],
            box_scores=confidences[is_used.nonzero()[0]],
            subjects=rows[queries, 0],
            objects=rows[queries, 1],
            verbs=verbs,
            scores=scores[queries, verbs],
        )


class _GivenCost:
    """A match cost for MMDetection's assigner, which was computed for the whole batch at once."""

    def __call__(self, pred_instances: InstanceData, **_: object) -> Tensor:
        return pred_instances.cost


def _targets_of(sample: HOIDataSample, no_object_label: int) -> Targets:
    """Return an image's pairs that have a true verb."""
    pairs = sample.pairs
    interacts = pairs.positive.any(axis=1)
    indices = pairs.indices[interacts]
    has_box = indices != NO_OBJECT
    corners = sample.instances.bboxes[indices] / (sample.img_shape[::-1] * 2)
    labels = np.where(has_box[:, 1], sample.instances.labels[indices[:, 1]], no_object_label)
    arrays = has_box, labels, pairs.positive[interacts], pairs.ignored[interacts]
    boxes = bbox_xyxy_to_cxcywh(torch.from_numpy(corners).float())
    return Targets(boxes, *map(torch.from_numpy, arrays))


def _class_names(vocabulary: Vocabulary) -> tuple[str, ...]:
    """Return the object classes. If subjects also act alone, "no object" is one more."""
    acts_alone = any(obj == NO_OBJECT for _, obj in vocabulary.combinations)
    return vocabulary.objects + ("<no object>",) * acts_alone


def _class_rows(vocabulary: Vocabulary, old_classes: Sequence[str]) -> np.ndarray:
    """Return the old row of each class and of "no pair", or -1."""
    return np.append(join_names(_class_names(vocabulary), old_classes), len(old_classes))


def _with_rows(
    module: nn.Module, weights: Mapping[str, Tensor], layer: str, rows: np.ndarray
) -> dict[str, Tensor]:
    """Return weights in which a layer's outputs are its old ``rows``; at -1, the module's own."""
    joined = dict(weights)
    old_rows = torch.from_numpy(rows)
    for key in joined.keys() & {f"{layer}.weight", f"{layer}.bias"}:
        joined[key] = module.get_parameter(key).detach().cpu().clone()
        joined[key][old_rows >= 0] = weights[key][old_rows[old_rows >= 0]].float()
    return joined


def _copy_of_box_layers(head: DETRHead) -> nn.Sequential:
    return copy.deepcopy(nn.Sequential(head.reg_ffn, head.activate, head.fc_reg, nn.Sigmoid()))
