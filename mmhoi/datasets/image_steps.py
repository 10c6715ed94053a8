"""The transforms that also run at inference. An export uses them, so they need no PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from mmhoi.errors import InputError
from mmhoi.limits import Side
from mmhoi.perception.resizing import resized_as_detr

Results = dict[str, Any]  # What a pipeline passes from step to step, as in MMCV.


@dataclass
class ResizeLongSide:
    """Scale the image and its boxes so that its long side has ``size`` pixels."""

    size: Side = 640

    def __call__(self, results: Results) -> Results:
        results.setdefault("ori_shape", results["img_shape"])
        old = np.array(results["img_shape"][::-1])
        new = np.maximum(np.rint(old * self.size / old.max()), 1).astype(int)
        # Bilinear sampling alone aliases when it shrinks a large photograph.
        interpolation = cv2.INTER_AREA if old.max() > 2 * self.size else cv2.INTER_LINEAR
        results["img"] = cv2.resize(results["img"], new.tolist(), interpolation=interpolation)
        results["img_shape"] = results["img"].shape[:2]
        results["bboxes"] = results["bboxes"] * np.tile(new / old, 2)
        return results


@dataclass
class ResizeShortSide:
    """Scale the image and its boxes as DETR does, with Pillow's bilinear filter.

    Args:
        size: The short side's length, or several to draw from.
        max_size: The limit of the long side, which comes first.
    """

    size: Side | Sequence[Side] = 800
    max_size: Side | None = None

    def __call__(self, results: Results) -> Results:
        results.setdefault("ori_shape", results["img_shape"])
        short = self.size if isinstance(self.size, int) else int(np.random.choice(self.size))
        long = self.max_size or short * max(results["img_shape"])
        old = np.array(results["img_shape"][::-1])
        results["img"] = resized_as_detr(results["img"], (long, min(short, long)))
        new = np.array(results["img"].shape[1::-1])
        results["img_shape"] = results["img"].shape[:2]
        results["bboxes"] = results["bboxes"] * np.tile(new / old, 2)
        return results


@dataclass
class HideObjects:
    """Paint over every box that is not the subject of a pair: the object-blind control."""

    def __call__(self, results: Results) -> Results:
        if "positive" in results and (features := results["instances"].features):
            raise InputError(
                f"HideObjects cannot hide them from the cached features ({', '.join(features)}). "
                "Take it out of the pipeline"
            )
        image = results["img"].copy()
        for box in np.delete(results["bboxes"], results["pairs"][:, 0], axis=0):
            x1, y1 = np.floor(box[:2]).clip(0).astype(int)
            x2, y2 = np.ceil(box[2:]).astype(int)
            image[y1:y2, x1:x2] = 127
        results["img"] = image
        return results


IMAGE_STEPS = {step.__name__: step for step in (ResizeLongSide, ResizeShortSide, HideObjects)}
