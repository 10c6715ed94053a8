"""The maps of an MMDetection detector, read from its single pass over an image."""

from collections.abc import Sequence

import torch
from mmdet.models import DETR, BaseDetector, StandardRoIHead
from mmdet.structures import DetDataSample
from torch import Tensor, nn
from torchvision.ops import roi_align

from mmhoi.perception.detectors.base import query_map
from mmhoi.perception.interfaces import BoxMap
from mmhoi.perception.recording import recorded

PROBE_SIDE = 320  # SSD's last layers fit no smaller image.


class PooledLevels:
    """For any detector: each level of its neck, averaged over the box.

    Attributes:
        source: The module whose output `box_map` takes.
    """

    def __init__(self, detector: BaseDetector) -> None:
        self.detector = detector
        self.source: nn.Module = detector.neck if detector.with_neck else detector.backbone

    @torch.no_grad()
    def channels(self) -> int:
        """Return the width of a feature."""
        return sum(level.shape[1] for level in self.detector.extract_feat(_blank(self.detector)))

    def box_map(self, output: Sequence[Tensor], image: int, sample: DetDataSample) -> BoxMap:
        """Return the map of one image, from what ``source`` gave for its batch."""
        levels = [level[image, None] for level in output]
        return lambda boxes: self._read(levels, _in_input_pixels(boxes, sample), sample)

    def _read(self, levels: list[Tensor], boxes: Tensor, sample: DetDataSample) -> Tensor:
        width = sample.batch_input_shape[1]
        pooled = [roi_align(one, [boxes], 1, one.shape[-1] / width, aligned=True) for one in levels]
        return torch.cat(pooled, dim=1).flatten(1)


class LastFullyConnected(PooledLevels):
    """For Faster R-CNN: fc7, the input of its classifier."""

    def channels(self) -> int:
        return self.detector.roi_head.bbox_head.fc_cls.in_features

    def _read(self, levels: list[Tensor], boxes: Tensor, sample: DetDataSample) -> Tensor:
        rois = torch.cat([torch.zeros_like(boxes[:, :1]), boxes], dim=1)
        with recorded(self.detector.roi_head.bbox_head.fc_cls) as classifier:
            self.detector.roi_head._bbox_forward(levels, rois)
        return classifier.inputs[0]


class DecoderOutput(PooledLevels):
    """For DETR: the last decoder layer's output."""

    def __init__(self, detector: DETR) -> None:
        super().__init__(detector)
        self.source = detector.decoder

    def channels(self) -> int:
        return self.detector.embed_dims

    def box_map(self, output: Sequence[Tensor], image: int, sample: DetDataSample) -> BoxMap:
        queries = output[-1][image]
        _, relative_boxes = self.detector.bbox_head(queries)
        read = query_map(queries, relative_boxes, sample.img_shape[::-1])
        return lambda boxes: read(_in_input_pixels(boxes, sample))


def best_features(detector: BaseDetector) -> PooledLevels:
    """Return the best kind of feature that this detector offers."""
    if type(detector) is DETR:
        return DecoderOutput(detector)
    roi_head = getattr(detector, "roi_head", None)
    if type(roi_head) is StandardRoIHead and hasattr(detector.roi_head.bbox_head, "fc_cls"):
        return LastFullyConnected(detector)
    return PooledLevels(detector)


@torch.no_grad()
def grid_channels(detector: BaseDetector) -> int:
    """Return the width of the backbone's last map."""
    return detector.backbone(_blank(detector))[-1].shape[1]


def _blank(detector: BaseDetector) -> Tensor:
    return next(detector.parameters()).new_zeros(1, 3, PROBE_SIDE, PROBE_SIDE)


def _in_input_pixels(boxes: Tensor, sample: DetDataSample) -> Tensor:
    top, _, left, _ = map(float, sample.get("border", (0, 0, 0, 0)))
    scale = sample.get("scale_factor", (1, 1))
    return boxes * boxes.new_tensor(scale * 2) + boxes.new_tensor((left, top) * 2)
