"""Grad-CAM of the union branch (the ADG paper's Figures 5 to 7), and of a crop's caption."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from mmhoi.perception.encoders import CropEncoder
from mmhoi.perception.recording import recorded
from mmhoi.structures.batch import HOIBatch

OPACITY = 0.55
DEPTH = 0.6  # Later layers gather what they know in blank patches, such as the sky's.


def grad_cams(
    network: Any, images: Sequence[Tensor], batch: HOIBatch, verb: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Explain the union branch's logit of ``verb``, for a batch of one pair.

    Returns:
        For ``union`` (the RoI blocks' output) and ``backbone``: an (h, w) map from 0 to 1, and
        the box that it covers in the model's input.
    """
    with torch.no_grad():
        maps = network.backbone(images)
    maps.features.requires_grad_()
    union = network.head.union
    with torch.enable_grad(), recorded(union.blocks) as blocks, recorded(union) as branch:
        logit = network.head(maps, batch).logits["union"][0, verb]
    activations = blocks.output, maps.features
    heats = map(_weighted_map, activations, torch.autograd.grad(logit, activations))
    height, width = maps.features.shape[2:]
    regions = branch.inputs[1][0].cpu().numpy(), maps.stride * np.array([0, 0, width, height])
    return dict(zip(("union", "backbone"), zip(heats, regions, strict=True), strict=True))


def caption_cam(
    encoder: CropEncoder, picture: np.ndarray, region: np.ndarray, direction: Tensor
) -> np.ndarray:
    """Return an (h, w) map from 0 to 1: what each patch adds to a crop's match with a vector."""
    siglip = encoder.siglip
    pixels = siglip.pixels(picture, region[None]).requires_grad_()
    layers = list(siglip.image_tower.get_submodule("encoder.layers").children())
    with torch.enable_grad(), recorded(layers[int(DEPTH * len(layers))]) as layer:
        match = siglip.embed_pixels(pixels, encoder.device)[0] @ direction
    patches = layer.inputs[0]
    (gradient,) = torch.autograd.grad(match, patches)
    adds = (gradient * (patches - patches.mean(dim=1, keepdim=True))).sum(dim=2).relu()
    heat = adds.detach().float().cpu().numpy().reshape(isqrt(adds.numel()), -1)
    heat = cv2.GaussianBlur(heat, (0, 0), 0.8)
    return heat / max(heat.max(), 1e-12)


def overlay(image: np.ndarray, heat: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Blend a map from 0 to 1 over the box ``region`` of a BGR picture."""
    x1, y1, x2, y2 = np.rint(region).astype(int)
    blended = image.copy()
    area = blended[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]
    heat = cv2.resize(heat, (max(x2 - x1, 1), max(y2 - y1, 1)))[: area.shape[0], : area.shape[1]]
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)
    area[:] = cv2.addWeighted(area, 1 - OPACITY, colours, OPACITY, 0)
    return blended


def _weighted_map(activation: Tensor, gradient: Tensor) -> np.ndarray:
    heat = (gradient.mean(dim=(2, 3), keepdim=True) * activation).sum(dim=1)[0].relu()
    return (heat / heat.max().clamp(min=1e-12)).detach().float().cpu().numpy()
