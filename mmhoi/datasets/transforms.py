"""The steps of a data pipeline.

They pass a dict with ``img`` (BGR, once loaded), ``img_shape``, ``instances``, their current
``bboxes``, the ``pairs``, and in a dataset their ``positive`` and ``ignored`` labels. MMDetection's
colour transforms, which touch only ``img``, fit in between.
"""

from dataclasses import dataclass

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import InstanceData

from mmhoi.datasets.image_steps import HideObjects, ResizeLongSide, Results
from mmhoi.errors import InputError
from mmhoi.io.images import check_size, read_image
from mmhoi.limits import MAX_INSTANCES
from mmhoi.registry import TRANSFORMS
from mmhoi.structures.data_sample import HOIDataSample

TRANSFORMS.register_module(module=ResizeLongSide)
TRANSFORMS.register_module(module=HideObjects)


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Read the picture, unless it is there already."""

    def transform(self, results: Results) -> Results:
        if "img" not in results:
            image = read_image(results["img_path"], results["apply_exif"])
            check_size(image.shape[:2], results["img_shape"], results["img_path"])
            results.update(img=image, img_shape=image.shape[:2])
        return results


@TRANSFORMS.register_module()
class LoadDetectorImage(BaseTransform):
    """Read the picture in an MMDetection pipeline, exactly as inference will."""

    def transform(self, results: Results) -> Results:
        results["img_shape"] = results["height"], results["width"]
        results = LoadImage().transform(results)
        return {**results, "ori_shape": results["img_shape"]}


@TRANSFORMS.register_module()
@dataclass
class RandomMirror(BaseTransform):
    """Flip the boxes, and the picture if there is one, from left to right."""

    prob: float = 0.5

    def transform(self, results: Results) -> Results:
        if np.random.rand() < self.prob:
            width = results["img_shape"][1]
            results["bboxes"] = results["bboxes"][:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0) * 2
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
class SamplePairs(BaseTransform):
    """Keep at most ``count`` pairs. Those that interact come first, up to ``positive_share``."""

    count: int = 16
    positive_share: float = 0.75

    def transform(self, results: Results) -> Results:
        if len(results["pairs"]) > self.count:
            order = np.random.permutation(len(results["pairs"]))
            interacts = results["positive"][order].any(axis=1)
            surplus = interacts.cumsum() > self.positive_share * self.count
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


def _with_pairs(results: Results, kept: np.ndarray) -> Results:
    return results | {key: results[key][kept] for key in ("pairs", "positive", "ignored")}


@TRANSFORMS.register_module()
class PackHOIInputs(BaseTransform):
    """Make the `HOIDataSample`, and a (3, H, W) tensor of the picture if there is one."""

    def transform(self, results: Results) -> Results:
        found, name = results["instances"], results["file_name"]
        if len(found.boxes) > MAX_INSTANCES:
            raise InputError(f"{name}: {len(found.boxes)} boxes; the limit is {MAX_INSTANCES}")
        if len(found.boxes) and not all(results["img_shape"]):
            raise InputError(f"{name}: its annotation has no size; add LoadImage to the pipeline")
        meta = ("img_id", "file_name", "img_path", "apply_exif", "img_shape")
        own = {"ori_boxes": found.boxes, "features": found.features, "tracks": found.tracks}
        sample = HOIDataSample(
            metainfo=own | {key: results[key] for key in meta if key in results},
            instances=InstanceData(
                bboxes=results["bboxes"], labels=found.labels, scores=found.scores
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
