"""DETR and Faster R-CNN as functions of tensors alone, which MMDetection's `predict` is not.

They run the detector's own modules. All boxes here are in the pixels of the resized image.
"""

import math

import torch
import torch.nn.functional as F
from mmcv.transforms import Resize
from mmdet.models import DETR, FasterRCNN, RPNHead, SingleRoIExtractor, StandardRoIHead
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from torch import Tensor
from torchvision.ops import box_convert, box_iou, nms, roi_align

from mmhoi.errors import InputError
from mmhoi.export.tracing import Tensors
from mmhoi.inference.manifest import DetectorSettings
from mmhoi.models.backbone import normalised
from mmhoi.perception.detectors import BoxDetector, MMDetDetector, OriginalDETR
from mmhoi.perception.detectors.building import PinnedDetector
from mmhoi.perception.recording import recorded

LARGEST_GROWTH = math.log(1000 / 16)  # Of a box's side, as a logarithm.


class TraceableDetector:
    """What they share.

    Attributes:
        map_axes: The axes of a map whose lengths depend on the image.
    """

    map_axes: tuple[int, ...]

    def __init__(self, detector: MMDetDetector, name: str) -> None:
        self.model = detector.model
        self.settings = self._settings(detector, name)

    def _settings(self, detector: MMDetDetector, name: str) -> DetectorSettings:
        resize = _resize_of(detector)
        return DetectorSettings(name, tuple(detector.classes), resize.scale, resize.keep_ratio)

    def detect(self, image: Tensor) -> tuple[Tensors, Tensors]:
        """Return ``boxes``, ``labels`` and ``scores``, and the maps, of (H, W, 3) BGR bytes."""
        raise NotImplementedError

    def features(self, boxes: Tensor, maps: Tensors) -> Tensor:
        """Return the (N, D) ``box`` map at (N, 4) boxes."""
        raise NotImplementedError

    def _levels(self, image: Tensor) -> tuple[Tensor, ...]:
        settings = self.model.data_preprocessor
        pixels = normalised(image.permute(2, 0, 1), settings)[None]
        if (step := settings.pad_size_divisor) > 1:
            below, right = ((step - side % step) % step for side in image.shape[:2])
            pixels = F.pad(pixels, (0, right, 0, below), value=settings.pad_value)
        return self.model.extract_feat(pixels)


class TraceableDetr(TraceableDetector):
    """Its maps are the decoder's queries, and the box that each predicts."""

    map_axes = ()

    def detect(self, image: Tensor) -> tuple[Tensors, Tensors]:
        unpadded = DetDataSample(metainfo={"batch_input_shape": (1, 1), "img_shape": (1, 1)})
        states = self.model.forward_transformer(self._levels(image), [unpadded])
        queries = states["hidden_states"][-1, 0]
        head = self.model.bbox_head
        logits, relative = head(queries)
        boxes = box_convert(relative, "cxcywh", "xyxy").clamp(0, 1) * _corner(image)
        scores, labels = logits.softmax(dim=1)[:, :-1].max(dim=1)
        scores, best = scores.topk(head.test_cfg.get("max_per_img", self.model.num_queries))
        found = {"boxes": boxes[best], "labels": labels[best], "scores": scores}
        return found, {"queries": queries, "query_boxes": boxes}

    def features(self, boxes: Tensor, maps: Tensors) -> Tensor:
        return maps["queries"][box_iou(boxes, maps["query_boxes"]).argmax(dim=1)]


class TraceableOriginalDetr(TraceableDetr):
    """`OriginalDETR` is a function of tensors already."""

    def __init__(self, detector: OriginalDETR, name: str) -> None:
        self.detector = detector
        super().__init__(detector, name)

    def _settings(self, detector: MMDetDetector, name: str) -> DetectorSettings:
        long, short = self.detector.scale
        return DetectorSettings(name, tuple(detector.classes), (long, short), True, True)

    def detect(self, image: Tensor) -> tuple[Tensors, Tensors]:
        queries = self.detector.run(image[None])[0][0]
        found, relative = self.detector.decode(queries)
        corner = _corner(image)
        boxes = box_convert(relative, "cxcywh", "xyxy").clamp(0, 1) * corner
        found["boxes"] = found["boxes"] * corner
        return found, {"queries": queries, "query_boxes": boxes}


class TraceableFasterRcnn(TraceableDetector):
    """Its maps are the levels that the RoIs are read from."""

    map_axes = (2, 3)

    def detect(self, image: Tensor) -> tuple[Tensors, Tensors]:
        levels, corner = self._levels(image), _corner(image)
        count = self.model.roi_head.bbox_roi_extractor.num_inputs
        maps = {f"level_{index}": level for index, level in enumerate(levels[:count])}
        proposals = self._propose(levels, corner)
        head, settings = self.model.roi_head.bbox_head, self.model.roi_head.test_cfg
        logits, deltas = head(self._pool(proposals, maps))
        scores = logits.softmax(dim=1)[:, :-1]
        rows, labels = (scores > settings.score_thr).nonzero().unbind(dim=1)
        scores = scores[rows, labels]
        if head.reg_class_agnostic:
            deltas = deltas[rows]
        else:
            deltas = deltas.reshape(-1, 4)[rows * head.num_classes + labels]
        boxes = _decoded(head.bbox_coder, proposals[rows], deltas, corner)
        kept = _suppress(boxes, scores, labels, corner, settings)
        return {"boxes": boxes[kept], "labels": labels[kept], "scores": scores[kept]}, maps

    def features(self, boxes: Tensor, maps: Tensors) -> Tensor:
        head = self.model.roi_head.bbox_head
        with recorded(head.fc_cls) as classifier:
            head(self._pool(boxes, maps))
        return classifier.inputs[0]

    def _propose(self, levels: tuple[Tensor, ...], corner: Tensor) -> Tensor:
        """Return the RPN's (R, 4) boxes."""
        rpn, settings = self.model.rpn_head, self.model.test_cfg.rpn
        grids = rpn.prior_generator.grid_priors([one.shape[2:] for one in levels], device="cpu")
        found = []
        for level, (logits, deltas, anchors) in enumerate(zip(*rpn(levels), grids, strict=True)):
            scores = logits.permute(0, 2, 3, 1).flatten().sigmoid()
            scores, best = scores.topk(torch.as_tensor(len(scores)).clamp(max=settings.nms_pre))
            deltas = deltas.permute(0, 2, 3, 1).reshape(-1, 4)
            boxes = _decoded(rpn.bbox_coder, anchors[best], deltas[best], corner)
            found.append((boxes, scores, torch.full_like(best, level)))
        boxes, scores, groups = map(torch.cat, zip(*found, strict=True))
        sides = boxes[:, 2:] - boxes[:, :2]
        large = (sides.amin(dim=1) > settings.get("min_bbox_size", -1)).nonzero()[:, 0]
        return boxes[large[_suppress(boxes[large], scores[large], groups[large], corner, settings)]]

    def _pool(self, boxes: Tensor, maps: Tensors) -> Tensor:
        """Return each box's RoI, from the level that suits its size."""
        extractor = self.model.roi_head.bbox_roi_extractor
        rois = torch.cat([torch.zeros_like(boxes[:, :1]), boxes], dim=1)
        level_of = extractor.map_roi_levels(rois, extractor.num_inputs)
        rows, pooled = [], []
        for level, layer in enumerate(extractor.roi_layers):
            rows.append((level_of == level).nonzero()[:, 0])
            settings = layer.output_size, layer.spatial_scale, layer.sampling_ratio, layer.aligned
            pooled.append(roi_align(maps[f"level_{level}"], rois[rows[-1]], *settings))
        return torch.cat(pooled)[torch.cat(rows).argsort()]


def traceable(detector: BoxDetector) -> TraceableDetector:
    """Return the form of a detector that can be exported, or refuse it by name."""
    own = detector.loaded if isinstance(detector, PinnedDetector) else detector
    if isinstance(own, OriginalDETR):
        return TraceableOriginalDetr(own, detector.name)
    if isinstance(own, MMDetDetector):
        if type(own.model) is DETR and _is_stock_detr(own.model):
            return TraceableDetr(own, detector.name)
        if type(own.model) is FasterRCNN and _is_stock_faster_rcnn(own.model):
            return TraceableFasterRcnn(own, detector.name)
    raise InputError(
        f"cannot export the detector {detector.architecture}. MMDetection's DETR and FasterRCNN "
        "export, with their stock heads"
    )


def _is_stock_detr(model: DETR) -> bool:
    unpadded = model.data_preprocessor.pad_size_divisor == 1
    return unpadded and not model.bbox_head.loss_cls.use_sigmoid


def _is_stock_faster_rcnn(model: FasterRCNN) -> bool:
    roi_head, stages = model.roi_head, (model.test_cfg.rpn, model.test_cfg.rcnn)
    kinds = type(model.rpn_head), type(roi_head), type(roi_head.bbox_roi_extractor)
    return (
        kinds == (RPNHead, StandardRoIHead, SingleRoIExtractor)
        and not roi_head.with_shared_head
        and all(
            type(layer).__name__ == "RoIAlign" for layer in roi_head.bbox_roi_extractor.roi_layers
        )
        and all(stage.nms.get("type", "nms") == "nms" for stage in stages)
    )


def _resize_of(detector: MMDetDetector) -> Resize:
    """Return the one step of a detector's pipeline between loading and packing."""
    load, *steps, _ = detector.pipeline.transforms
    resize = steps[0] if len(steps) == 1 and isinstance(steps[0], Resize) else None
    how = resize and resize.scale and (resize.interpolation, resize.backend, load.to_float32)
    if how == ("bilinear", "cv2", False):
        return resize
    names = ", ".join(type(step).__name__ for step in steps)
    raise InputError(
        f"cannot export {detector.architecture}'s test pipeline ({names}): only one bilinear "
        "Resize of 8-bit pixels exports"
    )


def _corner(image: Tensor) -> Tensor:
    """Return the width and height, twice."""
    height, width = map(torch.as_tensor, image.shape[:2])
    return torch.stack([width, height, width, height]).float()


def _decoded(coder: DeltaXYWHBBoxCoder, boxes: Tensor, deltas: Tensor, corner: Tensor) -> Tensor:
    """MMDetection's `delta2bbox`, which a trace with no boxes would skip."""
    deltas = deltas * torch.tensor(coder.stds) + torch.tensor(coder.means)
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    centres = centres + sides * deltas[:, :2]
    halves = sides * deltas[:, 2:].clamp(-LARGEST_GROWTH, LARGEST_GROWTH).exp() / 2
    return torch.cat([centres - halves, centres + halves], dim=1).clamp(min=0).minimum(corner)


def _suppress(
    boxes: Tensor, scores: Tensor, groups: Tensor, corner: Tensor, settings: ConfigDict
) -> Tensor:
    """Return the rows that NMS within each group keeps, best first."""
    apart = boxes + groups[:, None] * (corner.max() + 1)
    return nms(apart, scores, settings.nms.iou_threshold)[: settings.max_per_img]
