"""One feature for each box, read from a detector's single pass over the image."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert, box_iou, roi_align


@contextmanager
def recorded(module: nn.Module) -> Iterator[dict[str, Any]]:
    """Yield a dict that gets the module's latest ``input`` and ``output``."""
    record: dict[str, Any] = {}
    hook = module.register_forward_hook(
        lambda _, inputs, output: record.update(input=inputs, output=output)
    )
    try:
        yield record
    finally:
        hook.remove()


class PooledMaps:
    """For any detector: each of its maps, averaged over the box."""

    def __init__(self, detector: Any) -> None:
        self.detector = detector
        self.source = detector.neck if detector.with_neck else detector.backbone

    def channels(self) -> int:
        """Return the width of a feature."""
        with torch.no_grad():
            blank = next(self.detector.parameters()).new_zeros(1, 3, 128, 128)
            return sum(level.shape[1] for level in self.detector.extract_feat(blank))

    def __call__(self, output: Any, image: int, boxes: Tensor, sample: Any) -> Tensor:
        """Return (N, D) features.

        Args:
            output: What ``source`` gave for the batch.
            image: The index in the batch.
            boxes: (N, 4) in the pixels of the detector's input.
            sample: The image's ``DetDataSample``.
        """
        width = sample.batch_input_shape[1]
        levels = [
            roi_align(level[image, None], [boxes], 1, level.shape[-1] / width, aligned=True)
            for level in output
        ]
        return torch.cat(levels, dim=1).flatten(1)


class LastFullyConnected(PooledMaps):
    """For Faster R-CNN: fc7, the input of its classifier."""

    def channels(self) -> int:
        return self.detector.roi_head.bbox_head.fc_cls.in_features

    def __call__(self, output: Any, image: int, boxes: Tensor, sample: Any) -> Tensor:
        rois = torch.cat([torch.full_like(boxes[:, :1], image), boxes], dim=1)
        with recorded(self.detector.roi_head.bbox_head.fc_cls) as classifier:
            self.detector.roi_head._bbox_forward(output, rois)
        return classifier["input"][0]


class DecoderOutput(PooledMaps):
    """For DETR: the output of the query that predicts the box, or the box most like it."""

    def __init__(self, detector: Any) -> None:
        self.detector = detector
        self.source = detector.decoder

    def channels(self) -> int:
        return self.detector.embed_dims

    def __call__(self, output: Any, image: int, boxes: Tensor, sample: Any) -> Tensor:
        queries = output[-1, image]
        _, relative = self.detector.bbox_head(queries)
        predicted = box_convert(relative, "cxcywh", "xyxy").clamp(0, 1)
        predicted = predicted * predicted.new_tensor(sample.img_shape[::-1] * 2)
        return queries[box_iou(boxes, predicted).argmax(dim=1)]


def box_features_of(detector: Any) -> PooledMaps:
    """Return the best kind of feature that this detector offers."""
    if type(detector).__name__ == "DETR":
        return DecoderOutput(detector)
    roi_head = getattr(detector, "roi_head", None)
    if type(roi_head).__name__ == "StandardRoIHead" and hasattr(roi_head.bbox_head, "fc_cls"):  # type: ignore[union-attr]
        return LastFullyConnected(detector)
    return PooledMaps(detector)
