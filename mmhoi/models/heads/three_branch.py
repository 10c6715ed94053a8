"""The three-branch model of the ADG paper (section 4.1, Table 10)."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torchvision.models.resnet import Bottleneck
from torchvision.ops import roi_align

from mmhoi.errors import InputError
from mmhoi.models.backbone import Maps
from mmhoi.models.geometry import pair_masks, union_boxes, with_margin
from mmhoi.models.heads.base import HeadOutput, HOIHead
from mmhoi.models.heads.context_attention import ContextAttention
from mmhoi.models.losses import sample_labels, verb_loss
from mmhoi.registry import MODELS
from mmhoi.structures.batch import HOIBatch
from mmhoi.structures.vocabulary import Vocabulary

CHUNK = 64  # Boxes at a time; a full-size RoI takes 0.8 MB before its first block.


def _in_chunks(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    parts = zip(*(tensor.split(CHUNK) for tensor in inputs), strict=True)
    return torch.cat([function(*part) for part in parts])


def _two_layers(in_channels: int, channels: int) -> nn.Sequential:
    first, second = nn.Linear(in_channels, channels), nn.Linear(channels, channels)
    for layer in (first, second):
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))


class AppearanceBranch(nn.Module):
    """Stages P0 to P2 of Table 10, on the union box or on the human box."""

    def __init__(
        self, map_channels: int, channels: int, roi_size: int, blocks: int, softmax: bool
    ) -> None:
        super().__init__()
        self.roi_size = roi_size
        # Group norm, because a box's result must not depend on the others in its batch.
        norm = partial(nn.GroupNorm, max(channels // 32, 1))
        shortcut = nn.Sequential(
            nn.Conv2d(map_channels, channels, 1, 2, bias=False), norm(channels)
        )
        self.blocks = nn.Sequential(
            Bottleneck(map_channels, channels // 4, 2, shortcut, norm_layer=norm),
            *(Bottleneck(channels, channels // 4, norm_layer=norm) for _ in range(blocks - 1)),
        )
        for block in self.blocks:  # Each starts as its shortcut, and keeps the backbone's features.
            nn.init.zeros_(block.get_parameter("bn3.weight"))
        self.context = ContextAttention(map_channels, channels, softmax)
        self.layers = _two_layers(2 * channels, channels)

    def forward(
        self, maps: Maps, boxes: Tensor, images: Tensor, sizes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return ``fc1`` (R, C), ``[fc1, fc3]`` (R, 2C) and ``fc4`` (R, C) of (R, 4) boxes."""
        appearance = self.pool(maps, boxes, images)
        joined = torch.cat([appearance, self.context(appearance, images, maps, sizes)], dim=1)
        return appearance, joined, self.layers(joined)

    def pool(self, maps: Maps, boxes: Tensor, images: Tensor) -> Tensor:
        """RoIAlign and stage P0."""
        features = maps.features.float().contiguous()

        def pooled(rois: Tensor) -> Tensor:
            crops = roi_align(features, rois, self.roi_size, 1 / maps.stride, 2, aligned=True)
            return self.blocks(crops).mean(dim=(2, 3))

        return _in_chunks(pooled, torch.cat([images[:, None], boxes], dim=1))


class SpatialBranch(nn.Module):
    """iCAN's: two convolutions on a drawing of the boxes, joined by the human's appearance."""

    def __init__(self, channels: int, mask_size: int, mask_channels: int) -> None:
        super().__init__()
        self.mask_size = mask_size
        self.convolutions = nn.Sequential(
            nn.Conv2d(2, mask_channels, 5),
            nn.MaxPool2d(2),
            nn.ReLU(inplace=True),
            nn.Conv2d(mask_channels, mask_channels // 2, 5),
            nn.MaxPool2d(2),
            nn.ReLU(inplace=True),
            nn.Flatten(),
        )
        side = ((mask_size - 4) // 2 - 4) // 2
        self.layers = _two_layers(mask_channels // 2 * side**2 + channels, channels)

    def forward(self, subjects: Tensor, objects: Tensor, human: Tensor) -> Tensor:
        """Return (P, C) features of (P, 4) boxes and the (P, C) appearance of their subjects."""
        masks = pair_masks(subjects, objects, self.mask_size)
        layout = self.convolutions(masks.contiguous(memory_format=torch.channels_last))
        return self.layers(torch.cat([layout, human], dim=1))


@MODELS.register_module()
class ThreeBranchHead(HOIHead):
    """A union, a human and a spatial branch. The defaults are Table 10's sizes.

    Its pair features are ``union`` (fc4), ``union_early`` (the input of the two FC layers,
    for Table 8), ``human`` and ``spatial``.

    Args:
        union_margin: Added to each side of the union box, as a share of its size.
        negatives_per_positive: False labels sampled per true one; None takes them all.
        softmax_attention: Normalise the context attention over the positions.
        score_union: False gives Table 6's "HSp" inference.
    """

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
    ) -> None:
        super().__init__()
        if not map_channels:
            raise InputError("the three-branch head reads pixels: set model.backbone")
        self.union_margin = union_margin
        self.negatives_per_positive = negatives_per_positive
        self.score_union = score_union
        self.union = AppearanceBranch(map_channels, channels, roi_size, blocks, softmax_attention)
        self.human = AppearanceBranch(map_channels, channels, roi_size, blocks, softmax_attention)
        self.spatial = SpatialBranch(channels, mask_size, mask_channels)
        branches = {"union": channels, "human": channels, "spatial": channels}
        self.classifiers = nn.ModuleDict(
            {name: nn.Linear(channels, len(vocabulary.verbs)) for name in branches}
        )
        # Start at the share of true labels, or the features spend themselves on being a bias.
        negatives = len(vocabulary.verbs) - 1
        odds = max(min(negatives, negatives_per_positive or negatives), 1)
        for classifier in self.classifiers.values():
            nn.init.constant_(classifier.bias, -math.log(odds))  # type: ignore[arg-type]
        self.pair_channels = {**branches, "union_early": 2 * channels}

    def forward(self, maps: Maps | None, batch: HOIBatch) -> HeadOutput:
        subjects, objects = batch.boxes[batch.pairs].unbind(dim=1)
        sizes = batch.sizes[batch.pair_images]
        unions = with_margin(union_boxes(subjects, objects), self.union_margin, sizes)
        _, early, union = self.union(maps, unions, batch.pair_images, batch.sizes)

        people, person_of = batch.subjects
        looks, _, human = self.human(
            maps, batch.boxes[people], batch.instance_images[people], batch.sizes
        )
        features = {
            "union": union,
            "human": human.index_select(0, person_of),
            "spatial": _in_chunks(
                self.spatial, subjects, objects, looks.index_select(0, person_of)
            ),
        }
        logits = {name: self.classifiers[name](feature) for name, feature in features.items()}
        return HeadOutput(logits, {**features, "union_early": early})

    def loss(self, output: HeadOutput, batch: HOIBatch) -> dict[str, Tensor]:
        """Equation 1. Pairs that do not interact train only the spatial branch."""
        people, person_of = batch.subjects
        belongs = (person_of == torch.arange(len(people), device=people.device)[:, None]).float()
        # A person has the verbs of all their pairs, and counts once.
        does = belongs @ batch.positive.float() > 0
        might = (belongs @ batch.ignored.float() > 0) & ~does
        human = belongs @ output.logits["human"].float() / belongs.sum(dim=1, keepdim=True)
        branches = {
            "union": (output.logits["union"], batch.positive, batch.ignored),
            "human": (human, does, might),
            "spatial": (output.logits["spatial"], batch.positive, batch.ignored),
        }
        losses = {}
        for name, (logits, positive, ignored) in branches.items():
            counted = sample_labels(positive, ignored, self.negatives_per_positive)
            if name != "spatial":
                counted &= positive.any(dim=1, keepdim=True)
            losses[f"loss_{name}"] = verb_loss(logits, positive, counted)
        return losses

    def label_count(self, batch: HOIBatch) -> Tensor:
        """That of the union branch."""
        positives, usable = batch.positive.sum(dim=1), (~batch.ignored).sum(dim=1)
        negatives = self.negatives_per_positive
        per_positive = batch.positive.shape[1] if negatives is None else 1 + negatives
        return (positives * per_positive).minimum(usable).sum()

    def scores(self, output: HeadOutput) -> Tensor:
        """``(s_h + s_u) * s_sp``, halved so that it stays below 1."""
        s = {name: logits.float().sigmoid() for name, logits in output.logits.items()}
        return ((s["human"] + s["union"]) / 2 if self.score_union else s["human"]) * s["spatial"]
