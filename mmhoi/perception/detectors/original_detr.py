"""DETR as its authors' code runs it, which UPT's and PViC's released weights depend on."""

from collections.abc import Sequence

import numpy as np
import torch
from mmdet.structures import DetDataSample
from torch import Tensor
from torchvision.ops import box_convert, nms

from mmhoi.config_files import detector_config
from mmhoi.perception.detectors.base import Grid, query_map
from mmhoi.perception.detectors.mmdetection import COCO_SCALE, MMDetDetector
from mmhoi.perception.interfaces import BoxMap, Detections
from mmhoi.perception.resizing import resized_as_detr
from mmhoi.registry import MODELS, Config
from mmhoi.structures.coco import COCO_OBJECTS
from mmhoi.structures.groups import map_by_key
from mmhoi.structures.instances import Instances

DETR_CONFIG = "mmdet::detr/detr_r50_8xb2-150e_coco.py"


@MODELS.register_module()
class OriginalDETR(MMDetDetector):
    """MMDetection's DETR, between the original's preprocessing and its decoding of boxes.

    Args:
        scale: The long and the short side to which images are fitted.
        nms_iou: Of the non-maximum suppression within each class, which sees unclipped boxes.
        clip_boxes: Clip the boxes that are left to the image.
        model: The config of an MMDetection DETR; by default the one with ResNet-50.
    """

    applies_colour_profiles = False

    def __init__(
        self,
        classes: Sequence[str] = COCO_OBJECTS,
        scale: Sequence[int] | None = None,
        nms_iou: float = 0.5,
        clip_boxes: bool = False,
        model: Config | None = None,
    ) -> None:
        super().__init__(model or detector_config(DETR_CONFIG), classes)
        self.config = {
            "type": "OriginalDETR",
            "nms_iou": nms_iou,
            "clip_boxes": clip_boxes,
            "model": model and self.config,
        }
        self.scale = sorted(scale or COCO_SCALE, reverse=True)
        self.nms_iou = nms_iou
        self.clip_boxes = clip_boxes

    def forward(self, images: Sequence[np.ndarray]) -> list[Detections]:
        return self._detect_in(images, [resized_as_detr(image, self.scale) for image in images])

    @torch.no_grad()
    def for_training(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Keep the size that augmentation chose, and leave dropout on, as UPT and PViC do."""
        self.model.encoder.train()
        self.model.decoder.train()
        try:
            return self._detect_in(images, images)
        finally:
            self.model.eval()

    def run(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (B, Q, D) queries and the backbone's last map, for (B, H, W, 3) BGR bytes."""
        settings = self.model.data_preprocessor
        pixels = (images.flip(3).permute(0, 3, 1, 2).float() - settings.mean) / settings.std
        levels = self.model.backbone(pixels)
        unpadded = DetDataSample(metainfo={"batch_input_shape": (1, 1), "img_shape": (1, 1)})
        states = self.model.forward_transformer(self.model.neck(levels), [unpadded])
        return states["hidden_states"][-1], levels[-1]

    def decode(self, queries: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Return one image's ``boxes`` from 0 to 1, ``labels`` and ``scores``, best first.

        With them come the (Q, 4) centres and sizes of all queries' boxes.
        """
        logits, relative = (one.float() for one in self.model.bbox_head(queries))
        scores, labels = logits.softmax(dim=1)[:, :-1].max(dim=1)
        boxes = box_convert(relative, "cxcywh", "xyxy")
        # IoU does not depend on the image's size. No box is 2 wide, so this parts the classes.
        kept = nms(boxes + 2 * labels[:, None], scores, self.nms_iou)
        boxes = boxes.clamp(0, 1) if self.clip_boxes else boxes
        return {"boxes": boxes[kept], "labels": labels[kept], "scores": scores[kept]}, relative

    def _detect_in(
        self, images: Sequence[np.ndarray], inputs: Sequence[np.ndarray]
    ) -> list[Detections]:
        def run(same_shape: list[np.ndarray]) -> list[tuple[Tensor, Tensor]]:
            pixels = self.to_device(np.stack(same_shape))
            return list(zip(*self.run(pixels), strict=True))

        # Padding shifts boxes and features, so only images of one shape share a pass.
        outputs = map_by_key(run, inputs, key=lambda image: image.shape)
        detections = []
        for image, resized, (queries, grid) in zip(images, inputs, outputs, strict=True):
            size = image.shape[1::-1]
            found, relative = self.decode(queries)
            boxes, labels, scores = (one.cpu().numpy() for one in found.values())
            maps: dict[str, BoxMap] = {
                "box": query_map(queries, relative, size),
                "grid": Grid(grid, size, resized.shape[1::-1]),
            }
            instances = Instances.from_boxes(boxes * (size * 2), labels, scores)
            detections.append(Detections(instances, maps))
        return detections
