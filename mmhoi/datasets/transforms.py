"""The steps of a data pipeline.

They pass a dict with ``img`` (BGR, once loaded), ``img_shape``, ``instances``, their current
``bboxes``, the ``pairs``, and in a dataset their ``positive`` and ``ignored`` labels. MMDetection's
colour transforms, which touch only ``img``, fit in between.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import InstanceData
from PIL import Image, ImageEnhance

from mmhoi.datasets.image_steps import HideObjects, ResizeLongSide, ResizeShortSide, Results
from mmhoi.errors import InputError
from mmhoi.io.images import check_size, read_image
from mmhoi.limits import MAX_INSTANCES
from mmhoi.registry import TRANSFORMS
from mmhoi.structures.boxes import box_iou
from mmhoi.structures.data_sample import HOIDataSample
from mmhoi.structures.instances import Instances
from mmhoi.structures.vocabulary import NO_OBJECT

# Of `AddBystanders`.
MAX_COPY_IOU = 0.5  # A copy with this IoU with a box of its class would count as that box.
OFFSET_SCALE = (1, 0.5)  # In x and y: people stand beside each other more often than above.
LOG_SCALE = (-0.3, 0.5)  # Mean and deviation: most bystanders are farther from the camera.
LOG_STRETCH = 0.2
# Of `PartialSubject`.
PART_SIZE = (0.3, 0.8)  # The sides of a part of a body, as a share of the whole box's.
MAX_HANDHELD = 0.25  # The area of an object that a hand can take, as a share of its subject's.
ARM_LOG_SIZE = (0.5, 0.5)  # Mean and deviation of an arm's sides, over its object's mean side.
HAND_END = 0.3  # The hand lies within this share of the arm's box from one of its corners.
CLOSE_UP = (1.2, 4)  # The side of an image that shows an arm, over that of the arm and its object.

TRANSFORMS.register_module(module=ResizeLongSide)
TRANSFORMS.register_module(module=ResizeShortSide)
TRANSFORMS.register_module(module=HideObjects)


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Read the image, unless it is there already."""

    def transform(self, results: Results) -> Results:
        if "img" not in results:
            apply_profile = results.get("apply_profile", True)
            image = read_image(results["img_path"], results["apply_exif"], apply_profile)
            check_size(image.shape[:2], results["img_shape"], results["img_path"])
            results.update(img=image, img_shape=image.shape[:2])
        return results


@TRANSFORMS.register_module()
class LoadDetectorImage(BaseTransform):
    """Read the image in an MMDetection pipeline, exactly as inference will."""

    def transform(self, results: Results) -> Results:
        # MMDetection's `inference_detector` gives only the path.
        shape = results.get("height", 0), results.get("width", 0)
        results = LoadImage().transform({"apply_exif": True, **results, "img_shape": shape})
        return {**results, "ori_shape": results["img_shape"]}


@TRANSFORMS.register_module()
@dataclass
class RandomMirror(BaseTransform):
    """Flip the boxes, and the image if there is one, from left to right.

    Cached crops move with their boxes: an embedding stands for a caption, which a mirror does not
    change. Other cached features cannot be flipped, and are refused.
    """

    prob: float = 0.5

    def transform(self, results: Results) -> Results:
        instances = results["instances"]
        if self.prob and "region" not in instances.features:
            _refuse_features(self, instances)
        if np.random.rand() < self.prob:
            results["bboxes"] = _mirrored(results["bboxes"], results["img_shape"][1])
            if "region" in instances.features:
                width = (results.get("ori_shape") or results["img_shape"])[1]
                regions = {"region": _mirrored(instances.features["region"], width)}
                results["instances"] = replace(
                    instances, features={**instances.features, **regions}
                )
            if "img" in results:
                results["img"] = results["img"][:, ::-1]
        return results


@TRANSFORMS.register_module()
@dataclass
class JitterBoxes(BaseTransform):
    """Move each side of each box by up to ``amount`` of the box's size."""

    amount: float = 0.05

    def transform(self, results: Results) -> Results:
        boxes = results["bboxes"]
        sizes = (boxes[:, 2:] - boxes[:, :2])[:, [0, 1, 0, 1]]
        moved = boxes + sizes * np.random.uniform(-self.amount, self.amount, boxes.shape)
        results["bboxes"] = moved.clip(0, results["img_shape"][::-1] * 2)
        return results


@TRANSFORMS.register_module()
@dataclass
class JitterColors(BaseTransform):
    """Scale brightness, contrast and saturation by 1 ± ``amount``, in a random order.

    It is torchvision's `ColorJitter`, drawn from the sample's seed so that a run resumes exactly.
    """

    amount: float = 0.4

    def transform(self, results: Results) -> Results:
        image = Image.fromarray(results["img"][..., ::-1])
        enhancers = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
        for index in np.random.permutation(len(enhancers)):
            factor = np.random.uniform(max(1 - self.amount, 0), 1 + self.amount)
            image = enhancers[index](image).enhance(factor)
        results["img"] = np.array(image)[..., ::-1]
        return results


@TRANSFORMS.register_module()
@dataclass
class CropPairs(BaseTransform):
    """Cut out a random window, with sides from ``min_size`` to ``max_size``, as DETR does.

    Boxes are clipped to it. Those outside it are dropped, with their pairs.
    """

    min_size: int = 384
    max_size: int = 600

    def transform(self, results: Results) -> Results:
        _refuse_features(self, results["instances"])
        full = np.array(results["img_shape"][::-1])
        size = np.random.randint(full.clip(max=self.min_size), full.clip(max=self.max_size) + 1)
        left, top = np.random.randint(full - size + 1)
        width, height = size.tolist()
        boxes = (results["bboxes"] - (left, top, left, top)).clip(0, (width, height) * 2)
        is_visible = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        # The extra entries are those of NO_OBJECT.
        results = _with_pairs(results, np.append(is_visible, True)[results["pairs"]].all(axis=1))
        new_index = np.append(is_visible.cumsum() - 1, NO_OBJECT)
        return results | {
            "img": results["img"][top : top + height, left : left + width],
            "img_shape": (height, width),
            "instances": results["instances"].take(np.flatnonzero(is_visible)),
            "bboxes": boxes[is_visible],
            "pairs": new_index[results["pairs"]],
        }


@TRANSFORMS.register_module()
@dataclass
class SamplePairs(BaseTransform):
    """Keep at most ``count`` pairs. Those that interact come first, up to ``positive_share``."""

    count: int = 16
    positive_share: float = 0.75

    def transform(self, results: Results) -> Results:
        if len(results["pairs"]) > self.count:
            order = np.random.permutation(len(results["pairs"]))
            interacts = results["positive"][order].any(axis=1)
            surplus = interacts.cumsum() > self.positive_share * self.count
            # Positives within their share come first, then negatives, then the other positives.
            priority = np.where(interacts, 2 * surplus, 1)
            kept = np.sort(order[np.argsort(priority, kind="stable")[: self.count]])
            return _with_pairs(results, kept)
        return results


@TRANSFORMS.register_module()
@dataclass
class SampleNegatives(BaseTransform):
    """Keep the pairs that interact, and at most ``count`` others.

    For data whose crowds are annotated only in part: with all their pairs as negatives, a
    graph head learns that nobody in a crowd does anything.
    """

    count: int = 1

    def transform(self, results: Results) -> Results:
        kept = results["positive"].any(axis=1)
        kept[np.random.permutation(np.flatnonzero(~kept))[: self.count]] = True
        return _with_pairs(results, kept)


@TRANSFORMS.register_module()
@dataclass
class AddBystanders(BaseTransform):
    """Scatter non-interacting copies of subjects and objects, for heads that see no pixels.

    They imitate the boxes that a detector finds, and that annotators of interactions leave out.
    A copy is paired as its original is, and every such pair is a negative.

    Args:
        count: The mean number of copies in an image.
        spread: The usual distance of a copy from its original, in sizes of the pair's subject.
        replace: The share of copies whose original's pairs are dropped. Otherwise a
            non-interacting box would only ever occur beside an interacting one of its class.
    """

    count: float = 2
    spread: float = 0.7
    replace: float = 0.08

    def transform(self, results: Results) -> Results:
        pairs = results["pairs"]
        labels = results["instances"].labels
        _refuse_features(self, results["instances"])
        originals, copies = self._copies(results)
        # Repeat each pair of an original, with the copy on the original's side.
        copy, rows, side = np.nonzero(originals[:, None, None] == pairs)
        added = pairs[rows]
        added[np.arange(len(rows)), side] = len(labels) + copy
        replaced = originals[np.random.rand(len(originals)) < self.replace]
        pairs = np.concatenate([pairs, added])
        kept = ~(pairs[:, :, None] == replaced).any(axis=(1, 2))
        positive = results["positive"]
        ignored = results["ignored"]
        boxes = np.concatenate([results["bboxes"], copies])
        labels = np.concatenate([labels, labels[originals]])
        scores = results["instances"].scores
        return results | {
            "instances": Instances.from_boxes(boxes, labels, np.append(scores, scores[originals])),
            "bboxes": boxes,
            "pairs": pairs[kept],
            "positive": np.concatenate([positive, np.zeros_like(positive[rows])])[kept],
            "ignored": np.concatenate([ignored, ignored[rows]])[kept],
        }

    def _copies(self, results: Results) -> tuple[np.ndarray, np.ndarray]:
        """Return the (K,) instances that are copied, and the (K, 4) boxes of the copies."""
        pairs = results["pairs"]
        boxes = results["bboxes"]
        labels = results["instances"].labels
        interacting = pairs[results["positive"].any(axis=1) & (pairs[:, 1] != NO_OBJECT)]
        count = np.random.poisson(self.count) if len(interacting) else 0
        chosen = interacting[np.random.randint(max(len(interacting), 1), size=count)]
        originals = chosen[np.arange(count), np.random.randint(2, size=count)]

        sizes = boxes[:, 2:] - boxes[:, :2]
        centres = boxes[originals, :2] + sizes[originals] / 2
        subject_sizes = np.sqrt(sizes[chosen[:, 0]].prod(axis=1, keepdims=True))
        centres = centres + self.spread * subject_sizes * np.random.randn(count, 2) * OFFSET_SCALE
        scale = np.random.normal(*LOG_SCALE, (count, 1)) + LOG_STRETCH * np.random.randn(count, 2)
        half = sizes[originals] * np.exp(scale) / 2
        copies = np.concatenate([centres - half, centres + half], axis=1)

        same_class = labels[originals, None] == labels
        is_distinct = ~(same_class & (box_iou(copies, boxes) >= MAX_COPY_IOU)).any(axis=1)
        return originals[is_distinct], copies[is_distinct]


def _mirrored(boxes: np.ndarray, width: int) -> np.ndarray:
    return boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)


def _refuse_features(step: BaseTransform, instances: Instances) -> None:
    if instances.features:
        raise InputError(
            f"{type(step).__name__} changes the boxes, but cannot change their cached features "
            f"({', '.join(instances.features)}). Take it out of the pipeline"
        )


def _with_pairs(results: Results, kept: np.ndarray) -> Results:
    return results | {key: results[key][kept] for key in ("pairs", "positive", "ignored")}


@TRANSFORMS.register_module()
class PackHOIInputs(BaseTransform):
    """Make the `HOIDataSample`, and a (3, H, W) tensor of the image if there is one."""

    def transform(self, results: Results) -> Results:
        instances = results["instances"]
        name = results["file_name"]
        if len(instances.boxes) > MAX_INSTANCES:
            raise InputError(f"{name}: {len(instances.boxes)} boxes; the limit is {MAX_INSTANCES}")
        if len(instances.boxes) and not all(results["img_shape"]):
            raise InputError(f"{name}: its annotation has no size; add LoadImage to the pipeline")
        meta_keys = ("img_id", "file_name", "img_path", "apply_exif", "img_shape", "live")
        metainfo = {
            "ori_shape": tuple(results.get("ori_shape") or results["img_shape"]),
            "ori_boxes": instances.boxes,
            "features": instances.features,
            "tracks": instances.tracks,
        }
        sample = HOIDataSample(
            metainfo=metainfo | {key: results[key] for key in meta_keys if key in results},
            instances=InstanceData(
                bboxes=results["bboxes"], labels=instances.labels, scores=instances.scores
            ),
            pairs=InstanceData(
                indices=results["pairs"],
                **{key: results[key] for key in ("positive", "ignored") if key in results},
            ),
        )
        if "img" not in results:
            return {"data_samples": sample}
        pixels = torch.from_numpy(np.ascontiguousarray(results["img"])).permute(2, 0, 1)
        return {"inputs": pixels, "data_samples": sample}


@TRANSFORMS.register_module()
@dataclass
class PartialSubject(BaseTransform):
    """Shrink one subject's box to what a closer view would show: an arm, or part of the body.

    The box still touches an object that the subject acts on. Its pairs with objects that it no
    longer touches are dropped. This is for heads without pixels.

    Args:
        prob: The share of images in which a subject shrinks.
        arm_share: The share of those with a hand-held object that become a close-up of an arm.
    """

    prob: float = 0.3
    arm_share: float = 0.75

    def transform(self, results: Results) -> Results:
        _refuse_features(self, results["instances"])
        pairs = results["pairs"]
        acting = pairs[results["positive"].any(axis=1) & (pairs[:, 1] != NO_OBJECT)]
        if not len(acting) or np.random.rand() >= self.prob:
            return results
        subject, obj = acting[np.random.randint(len(acting))]
        boxes = results["bboxes"].copy()
        touched = box_iou(boxes[subject, None], boxes)[0] > 0
        if not touched[obj]:
            return results
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        is_arm = areas[obj] < MAX_HANDHELD * areas[subject] and np.random.rand() < self.arm_share
        if is_arm:
            boxes[subject] = _arm_at(boxes[obj])
        else:
            boxes[subject] = _part_touching(boxes[subject], boxes[obj])
        out_of_reach = touched & (box_iou(boxes[subject, None], boxes)[0] == 0)
        is_own = pairs[:, 0] == subject
        kept = ~(is_own & out_of_reach[pairs[:, 1]])
        if is_arm:
            corners = boxes[[subject, obj]].reshape(4, 2)
            side = int(np.ptp(corners, axis=0).max() * np.random.uniform(*CLOSE_UP)) + 1
            boxes -= np.tile(corners.min(axis=0) + corners.max(axis=0) - side, 2) / 2
            in_view = ((boxes >= 0) & (boxes <= side)).all(axis=1)
            kept &= is_own & in_view[pairs[:, 1]]
            results["img_shape"] = (side, side)
        return _with_pairs(results, kept) | {"bboxes": boxes}


def _arm_at(obj: np.ndarray) -> np.ndarray:
    """Return a random box with one of its corners on an object."""
    size = np.sqrt((obj[2:] - obj[:2]).prod()) * np.random.lognormal(*ARM_LOG_SIZE, 2)
    hand = np.random.uniform(obj[:2], obj[2:])
    inset = np.random.uniform(-HAND_END, HAND_END, 2) % 1
    corner = hand - size * inset
    return np.concatenate([corner, corner + size])


def _part_touching(whole: np.ndarray, obj: np.ndarray) -> np.ndarray:
    """Return a random part of a box that overlaps an object, as the whole box does."""
    contact = np.random.uniform(np.maximum(whole[:2], obj[:2]), np.minimum(whole[2:], obj[2:]))
    size = (whole[2:] - whole[:2]) * np.random.uniform(*PART_SIZE, 2)
    corner = (contact - size * np.random.rand(2)).clip(whole[:2], whole[2:] - size)
    return np.concatenate([corner, corner + size])
