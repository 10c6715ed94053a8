"""What UPT and PViC share: both make a token of each pair, and let an image's tokens attend.

Linear layers run on the rows of all images at once. Attention runs image by image, with no
padding, so no image's scores depend on the others in its batch.
"""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmhoi.errors import InputError
from mmhoi.models.heads.base import HeadOutput, HOIHead
from mmhoi.models.heads.cpu_kernels import Linear, attention
from mmhoi.structures.batch import HOIBatch

ATTENTION_HEADS = 8
SPATIAL_CHANNELS = 36
EPSILON = 1e-10  # Many spatial features are 0, so trained weights depend on its logarithm.


class PairTokenHead(HOIHead):
    """Trains with a focal loss on ``sigmoid(logit) * subject's score * object's score``.

    Args:
        alpha: The weight of a positive label; a negative one has ``1 - alpha``.
        gamma: The focal loss's exponent.
    """

    def __init__(self, alpha: float, gamma: float) -> None:
        super().__init__()
        self.alpha = alpha
        self.gamma = gamma

    def loss(self, output: HeadOutput, batch: HOIBatch) -> dict[str, Tensor]:
        subject, obj = batch.scores[batch.pairs].unbind(dim=1)
        prior = (subject * obj.masked_fill(batch.objectless, 1))[:, None]
        counts = self.label_counts(output, batch)
        losses = {}
        for name, logits in output.logits.items():
            terms = self._focal_loss(logits.float(), prior, batch.positive.float())
            losses[f"loss_{name}"] = (terms * ~batch.ignored).sum() / counts[f"loss_{name}"]
        return {name: loss / len(losses) for name, loss in losses.items()}

    def label_counts(self, output: HeadOutput, batch: HOIBatch) -> dict[str, Tensor]:
        """The sum over all labels is divided by the number of positive ones."""
        count = (batch.positive & ~batch.ignored).sum().clamp(min=1)
        return {f"loss_{name}": count for name in output.logits}

    def scores(self, output: HeadOutput) -> Tensor:
        return output.logits["verb"].float().sigmoid()

    def _focal_loss(self, logits: Tensor, prior: Tensor, labels: Tensor) -> Tensor:
        # The logit of the product, in a form that is finite for any logit and for a prior of 1.
        complement = torch.logaddexp(-logits, (1 - prior).clamp(min=EPSILON).log())
        logits = prior.clamp(min=EPSILON).log() - complement
        weights = (1 - labels - self.alpha).abs()
        weights = weights * ((labels - logits.sigmoid()).abs() + 1e-6) ** self.gamma
        return weights * F.binary_cross_entropy_with_logits(logits, labels, reduction="none")


def channels_of(encoder_channels: Mapping[str, int], name: str) -> int:
    """Return the width of a feature of `GridFeatures`, or say how to get that feature."""
    if name not in encoder_channels:
        encoder = f"dict(type='GridFeatures', mean_only={name == 'grid_mean'})"
        raise InputError(f"this head reads the feature {name}: set model.encoder={encoder}")
    return encoder_channels[name]


class SpatialEncoder(nn.Sequential):
    """Three layers on the `spatial_features` of any pairs of boxes."""

    def __init__(self, channels: int) -> None:
        super().__init__(
            *(Linear(SPATIAL_CHANNELS, 128), nn.ReLU(inplace=True)),
            *(Linear(128, 256), nn.ReLU(inplace=True)),
            *(Linear(256, channels), nn.ReLU(inplace=True)),
        )

    def forward(self, batch: HOIBatch, ends: Tensor) -> Tensor:  # type: ignore[override]
        """Return (E, channels) for (E, 2) instances."""
        # The boxes' shapes are those that the detector saw, whose sides were rounded to pixels.
        sizes = batch.named_features["input_size"][batch.instance_images]
        boxes = batch.boxes * (sizes / batch.sizes[batch.instance_images]).repeat(1, 2)
        first, second = ends.unbind(dim=1)
        return super().forward(spatial_features(boxes[first], boxes[second], sizes[first]))


def spatial_features(first: Tensor, second: Tensor, sizes: Tensor) -> Tensor:
    """Return (E, 36): 18 measures of two (E, 4) boxes in images of (E, 2) sizes, and their logs."""
    centre_1, centre_2 = ((box[:, :2] + box[:, 2:]) / 2 for box in (first, second))
    sides_1, sides_2 = (box[:, 2:] - box[:, :2] for box in (first, second))
    area_1, area_2, image_area = (one[:, :1] * one[:, 1:] for one in (sides_1, sides_2, sizes))
    overlap = first[:, 2:].minimum(second[:, 2:]) - first[:, :2].maximum(second[:, :2])
    shared = overlap[:, :1].clamp(min=0) * overlap[:, 1:].clamp(min=0)
    shift = (centre_2 - centre_1) / (sides_1 + EPSILON)
    measures = [
        *(one / sizes for one in (centre_1, centre_2, sides_1, sides_2)),
        area_1 / image_area,
        area_2 / image_area,
        area_2 / (area_1 + EPSILON),
        *(sides[:, :1] / (sides[:, 1:] + EPSILON) for sides in (sides_1, sides_2)),
        shared / (area_1 + area_2 - shared).clamp(min=EPSILON),
        *(shift[:, :1], -shift[:, :1], shift[:, 1:], -shift[:, 1:]),  # Right, left, down, up.
    ]
    values = torch.cat(measures, dim=1).clamp(min=0)
    return torch.cat([values, (values + EPSILON).log()], dim=1)


class PairLinear(nn.Linear):
    """A linear layer on ``[subject's row, object's row]``, with the products made once per box."""

    def __init__(self, box_channels: int, channels: int) -> None:
        super().__init__(2 * box_channels, channels)

    def forward(self, rows: Tensor, pairs: Tensor) -> Tensor:  # type: ignore[override]
        """Return (P, channels) from (N, box_channels) rows and (P, 2) pairs."""
        of_subject, of_object = self.weight.chunk(2, dim=1)
        subjects = F.linear(rows, of_subject, self.bias).index_select(0, pairs[:, 0])
        return subjects + F.linear(rows, of_object).index_select(0, pairs[:, 1])


def in_heads(rows: Tensor) -> Tensor:
    """Return (R, heads, C / heads) from (R, C)."""
    return rows.reshape(-1, ATTENTION_HEADS, rows.shape[1] // ATTENTION_HEADS)


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, counts: tuple[Tensor, Tensor], dropout: float
) -> Tensor:
    """Return the (Q, heads * D) result of scaled dot-product attention within each image.

    Args:
        queries: (Q, heads, C).
        keys: (K, heads, C).
        values: (K, heads, D).
        counts: Each image's number of queries, and of keys.
    """
    parts = _by_image(queries, counts[0]), _by_image(keys, counts[1]), _by_image(values, counts[1])
    results = [
        attention(query, key, value, dropout) for query, key, value in zip(*parts, strict=True)
    ]
    return torch.cat(results, dim=2)[0].transpose(0, 1).flatten(1)


def _by_image(rows: Tensor, counts: Tensor) -> Sequence[Tensor]:
    """Split (R, heads, C) into each image's (1, heads, r, C). An export has one, of any length."""
    rows = rows.transpose(0, 1)[None]
    return [rows] if len(counts) == 1 else rows.split(counts.tolist(), dim=2)
