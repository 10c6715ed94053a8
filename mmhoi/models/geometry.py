"""Features of box pairs. They are computed in float32 whatever the precision of the model."""

import torch
from torch import Tensor

SPATIAL_CHANNELS = 16
LAYOUT_CHANNELS = 32


def box_sizes(boxes: Tensor) -> Tensor:
    """Return the (N, 2) widths and heights, a pixel at least, so that ratios stay finite."""
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=1)


def relative_scale(boxes: Tensor, sizes: Tensor) -> Tensor:
    """VS-GATs' equation 2: (N, 5) from (N, 4) boxes and their images' (N, 2) sizes."""
    area = (box_sizes(boxes) / sizes).prod(dim=1, keepdim=True)
    return torch.cat([boxes / sizes.repeat(1, 2), area], dim=1)


def spatial_features(first: Tensor, second: Tensor, sizes: Tensor) -> Tensor:
    """VS-GATs' (P, 16) spatial vector: equation 2 for each box, then equation 3."""
    corner = (first[:, :2] - second[:, :2]) / box_sizes(second)
    ratio = (box_sizes(first) / box_sizes(second)).log()
    shift = first - second
    centre = (shift[:, :2] + shift[:, 2:]) / 2 / sizes
    scales = relative_scale(first, sizes), relative_scale(second, sizes)
    return torch.cat([*scales, corner, ratio, centre], dim=1)


def layout_features(first: Tensor, second: Tensor, sizes: Tensor) -> Tensor:
    """Return (P, 32) features for models that have only the boxes to go by.

    To the spatial vector, with its long tails drawn in, they add how the boxes overlap, their
    shapes, and where the second one's sides lie on the first.
    """
    one, two = box_sizes(first), box_sizes(second)
    corners = first[:, 2:].minimum(second[:, 2:]) - first[:, :2].maximum(second[:, :2])
    shared = corners.clamp(min=0).prod(dim=1, keepdim=True)
    areas = torch.stack([one.prod(dim=1), two.prod(dim=1)], dim=1)
    union = (areas.sum(dim=1, keepdim=True) - shared).clamp(min=1)
    shapes = torch.stack([one, two, sizes], dim=1).log().diff(dim=2).flatten(1)
    centre = (first[:, :2] + first[:, 2:]) / 2
    sides = 2 * (second - centre.repeat(1, 2)) / one.repeat(1, 2)
    offset = (sides[:, :2] + sides[:, 2:]) / 2
    gap = corners / one.minimum(two)
    unbounded = torch.cat([spatial_features(first, second, sizes), sides, offset.abs(), gap], dim=1)
    extent = (areas / sizes.prod(dim=1, keepdim=True)).log() / 4
    return torch.cat([unbounded.asinh(), shared / areas, shared / union, shapes, extent], dim=1)


def union_boxes(first: Tensor, second: Tensor) -> Tensor:
    """Return the (P, 4) boxes that hold both."""
    return torch.cat([first[:, :2].minimum(second[:, :2]), first[:, 2:].maximum(second[:, 2:])], 1)


def with_margin(boxes: Tensor, margin: float, sizes: Tensor) -> Tensor:
    """Widen (P, 4) boxes by a share of their size on each side, within (P, 2) image sizes."""
    extra = margin * box_sizes(boxes)
    return torch.cat(
        [(boxes[:, :2] - extra).clamp(min=0), (boxes[:, 2:] + extra).minimum(sizes)], 1
    )


def pair_masks(first: Tensor, second: Tensor, side: int) -> Tensor:
    """Draw each pair as a (2, side, side) binary map of its union, centred, aspect kept."""
    union = union_boxes(first, second)
    span = box_sizes(union).amax(dim=1)[:, None, None]
    centre = (union[:, :2] + union[:, 2:])[:, :, None] / 2
    steps = torch.linspace(-0.5, 0.5, side + 1, device=first.device)
    edges = (centre + span * steps)[:, None]  # (P, 1, xy, side + 1)
    boxes = torch.stack([first, second], dim=1)[..., None]  # (P, 2, 4, 1)
    touched = (edges[..., 1:] > boxes[:, :, :2]) & (edges[..., :-1] < boxes[:, :, 2:])
    return (touched[:, :, 1, :, None] & touched[:, :, 0, None, :]).float()
