"""The three-branch model of the ADG paper (section 4.1, Table 10)."""

import math
from collections.abc import Callable
from functools import partial
from types import MappingProxyType

import numpy as np
import torch
from mmengine.logging import print_log
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.backbone import LastStage, Maps
from mmhoi.models.geometry import union_boxes, with_margin
from mmhoi.models.heads.base import Explanation, HeadOutput, HOIHead, RegionHeatmap
from mmhoi.models.heads.branches import AppearanceBranch, SpatialBranch, in_chunks, table_10_blocks
from mmhoi.models.losses import count_labels, sample_labels, verb_loss
from mmhoi.perception.recording import recorded
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary


@MODELS.register_module()
class ThreeBranchHead(HOIHead):
    """A union, a human and a spatial branch.

    The defaults are the paper's, and checkpoints rely on them; the configs hold our recipe.
    Its pair features are ``union`` (fc4), ``union_early`` (the input of the two FC layers,
    for Table 8), ``human`` and ``spatial``.

    Args:
        last_stage: `Backbone.last_stage`.
        blocks: How many of Table 10's RoI blocks a branch has.
        union_margin: Added to each side of the union box, as a share of its size.
        negatives_per_positive: False labels sampled per true one; None takes them all.
        softmax_attention: Normalise the context attention over the positions.
        score_union: False gives Table 6's "HSp" inference.
        pretrained_blocks: Use copies of the backbone's last stage, if it has one, as RoI blocks.
        layout: Give the spatial branch the boxes' `layout_features` too.
        pool_object: Also pool the union's blocks over the object's box alone, for the union and
            the spatial branch. The mean over the whole union hides a small object.
        dropout: The share of the appearance that is hidden from each branch's FC layers.
        verb_balance: A true label weighs its verb's rarity to this power. The score is a product
            of two branches, and so counts a verb's frequency twice; about 0.5 undoes that.
    """

    verb_weights: Tensor
    pairs_at_once = 16  # An export's context attention takes 10 MB for each pair.
    layer_options = MappingProxyType(
        {"pretrained_blocks": False, "layout": False, "pool_object": False}
    )

    def __init__(
        self,
        vocabulary: Vocabulary,
        map_channels: int,
        channels: int = 1024,
        roi_size: int = 14,
        blocks: int = 3,
        mask_size: int = 64,
        mask_channels: int = 64,
        union_margin: float = 0.05,
        negatives_per_positive: int | None = 6,
        softmax_attention: bool = False,
        score_union: bool = True,
        pretrained_blocks: bool = False,
        layout: bool = False,
        pool_object: bool = False,
        dropout: float = 0.0,
        verb_balance: float = 0.0,
        last_stage: Callable[[], LastStage] | None = None,
    ) -> None:
        super().__init__()
        if not map_channels:
            raise InputError("the three-branch head reads pixels: set model.backbone")
        self.union_margin = union_margin
        self.negatives_per_positive = negatives_per_positive
        self.score_union = score_union
        if pretrained_blocks and last_stage is None:
            print_log("The backbone has no last stage to lend: using Table 10's blocks", "current")
        new_blocks = partial(table_10_blocks, map_channels, channels, blocks)
        make_blocks = last_stage if pretrained_blocks and last_stage else new_blocks
        self.union, self.human = (
            AppearanceBranch(
                make_blocks(),
                map_channels,
                channels,
                roi_size,
                softmax_attention,
                dropout,
                pool_part,
            )
            for pool_part in (pool_object, False)
        )
        looks = (1 + pool_object) * self.human.box_channels
        self.spatial = SpatialBranch(looks, channels, mask_size, mask_channels, layout, dropout)
        branches = {"union": channels, "human": channels, "spatial": channels}
        self.classifiers = nn.ModuleDict(
            {name: nn.Linear(channels, len(vocabulary.verbs)) for name in branches}
        )
        # Start at the share of true labels, or the features spend themselves on being a bias.
        negatives = len(vocabulary.verbs) - 1
        odds = max(min(negatives, negatives_per_positive or negatives), 1)
        for classifier in self.classifiers.values():
            nn.init.constant_(classifier.bias, -math.log(odds))  # type: ignore[arg-type]
        self.pair_channels = {**branches, "union_early": self.union.box_channels + channels}
        weights = _rarity(vocabulary) ** verb_balance
        self.register_buffer("verb_weights", weights, persistent=False)

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        subjects, objects = batch.boxes[batch.pairs].unbind(dim=1)
        sizes = batch.sizes[batch.pair_images]
        unions = with_margin(union_boxes(subjects, objects), self.union_margin, sizes)
        fc1, early, union = self.union(maps, unions, batch.pair_images, batch.sizes, objects)

        people, person_of = batch.subjects
        looks, _, human = self.human(
            maps, batch.boxes[people], batch.instance_images[people], batch.sizes
        )
        object_looks = fc1[:, self.union.block_channels :]  # No columns without `pool_object`.
        looks = torch.cat([looks.index_select(0, person_of), object_looks], dim=1)
        features = {
            "union": union,
            "human": human.index_select(0, person_of),
            "spatial": in_chunks(self.spatial, subjects, objects, sizes, looks),
        }
        logits = {name: self.classifiers[name](feature) for name, feature in features.items()}
        return HeadOutput(logits, {**features, "union_early": early})

    def loss(self, output: HeadOutput, batch: HOIBatch) -> dict[str, Tensor]:
        """Equation 1. A person counts once, however many pairs they are in."""
        belongs = _pairs_of_people(batch)
        human = belongs @ output.logits["human"].float() / belongs.sum(dim=1, keepdim=True)
        logits = {**output.logits, "human": human}
        losses = {}
        for branch, (positive, ignored) in _branch_labels(batch).items():
            counted = sample_labels(positive, ignored, self.negatives_per_positive)
            weights = counted * torch.where(positive, self.verb_weights, 1)
            losses[f"loss_{branch}"] = verb_loss(logits[branch], positive, weights)
        return losses

    def label_counts(self, output: HeadOutput, batch: HOIBatch) -> dict[str, Tensor]:
        return {
            f"loss_{branch}": count_labels(positive, ignored, self.negatives_per_positive)
            + (positive * (self.verb_weights - 1)).sum()
            for branch, (positive, ignored) in _branch_labels(batch).items()
        }

    def scores(self, output: HeadOutput) -> Tensor:
        """``(s_h + s_u) * s_sp``, halved so that it stays below 1."""
        s = {name: logits.float().sigmoid() for name, logits in output.logits.items()}
        return ((s["human"] + s["union"]) / 2 if self.score_union else s["human"]) * s["spatial"]

    def explain(
        self, maps: Maps | None, batch: HOIBatch, pair: int, verb: int, heatmap: RegionHeatmap
    ) -> list[Explanation]:
        """Grad-CAM of the union branch's logit, as in the paper's Figures 5 to 7."""
        assert maps is not None
        maps.features.requires_grad_()
        subject, obj = batch.boxes[batch.pairs[[pair]]].unbind(dim=1)
        union = with_margin(union_boxes(subject, obj), self.union_margin, batch.sizes)
        with torch.enable_grad(), recorded(self.union.blocks) as blocks:
            *_, feature = self.union(maps, union, batch.pair_images[[pair]], batch.sizes, obj)
            logit = self.classifiers["union"](feature)[0, verb]
        activations = (blocks.output, maps.features)
        of_union, of_backbone = map(_grad_cam, activations, torch.autograd.grad(logit, activations))
        height, width = maps.features.shape[2:]
        return [
            Explanation("union", of_union, union[0].cpu().numpy()),
            Explanation("backbone", of_backbone, maps.stride * np.array([0, 0, width, height])),
        ]


def _grad_cam(activation: Tensor, gradient: Tensor) -> np.ndarray:
    """Return an (h, w) map from 0 to 1, given a (1, C, h, w) activation and its gradient."""
    heat = (gradient.mean(dim=(2, 3), keepdim=True) * activation).sum(dim=1)[0].relu()
    return (heat / heat.max().clamp(min=1e-12)).detach().float().cpu().numpy()


def _rarity(vocabulary: Vocabulary) -> Tensor:
    """Return (V,): the mean count of a verb in the training data, over each one's own."""
    table = torch.from_numpy(vocabulary.table(vocabulary.train_counts or 0, 0))
    counts = table.sum(dim=1).float().clamp(min=1)
    return counts.mean() / counts


def _pairs_of_people(batch: HOIBatch) -> Tensor:
    """Return (S, P): 1 where a subject is that of a pair."""
    people, person_of = batch.subjects
    return (person_of == torch.arange(len(people), device=people.device)[:, None]).float()


def _branch_labels(batch: HOIBatch) -> dict[str, tuple[Tensor, Tensor]]:
    """Return each branch's true and ignored labels. Only the spatial one learns from idle pairs."""
    belongs = _pairs_of_people(batch)
    does, might = (belongs @ labels.float() > 0 for labels in (batch.positive, batch.ignored))
    return {
        "union": (batch.positive, batch.ignored | ~batch.positive.any(dim=1, keepdim=True)),
        "human": (does, might | ~does.any(dim=1, keepdim=True)),
        "spatial": (batch.positive, batch.ignored),
    }
