"""How the camera moves, so that its motion is not taken for that of people and objects."""

from typing import NamedTuple

import cv2
import numpy as np

from mmhoi.structures.boxes import box_centres, box_sizes, boxes_touch
from mmhoi.structures.instances import Instances
from mmhoi.video.changes import part_of

MAX_POINTS = 80
MIN_POINTS = 6
# In pixels of the thumbnail.
STILL = 0.3
INLIER_ERROR = 1.0
MIN_SPREAD = 0.25  # Of the diagonal. Points that lie closer together may be on one moving object.
STILL_SHARE = 0.3  # If this share of the points stays in place, so does the camera.
BOX_ERROR = 0.15  # Of an object's size: by how much it may disagree with the others' shift.


class View(NamedTuple):
    """Maps the scene to a frame's pixels. Points are complex: ``pixel = turn * point + shift``."""

    turn: complex = 1
    shift: complex = 0

    def then(self, step: "View") -> "View":
        """Return the view after the image has moved by ``step``."""
        return View(step.turn * self.turn, step.turn * self.shift + step.shift)

    def inverse(self) -> "View":
        """Return the map from the pixels to the scene."""
        return View(1 / self.turn, -self.shift / self.turn)

    def map_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Move and scale (..., 4) boxes. They stay upright."""
        moved = self.turn * (box_centres(boxes) @ (1, 1j)) + self.shift
        centres = np.stack([moved.real, moved.imag], axis=-1)
        halves = abs(self.turn) * (boxes[..., 2:] - boxes[..., :2]) / 2
        return np.concatenate([centres - halves, centres + halves], axis=-1)


class CameraMotion:
    """Follows the background's corners from one keyframe to the next."""

    def __init__(self, subjects: tuple[int, ...]) -> None:
        self.subjects = subjects
        self.gray: np.ndarray | None = None
        self.points: np.ndarray = np.zeros((0, 1, 2), np.float32)
        self.instances: Instances | None = None  # Those of the last keyframe.
        self.has_moved = True

    def step_of_pixels(self, small: np.ndarray, shape: tuple[int, ...]) -> View | None:
        """Return how the background has moved, from a thumbnail; None if that shows too little."""
        gray = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)
        step = self._step(gray, shape[1] / small.shape[1])
        # Against the same image, a slow pan adds up until it shows.
        self.has_moved = step != View()
        if self.has_moved:
            self.gray = gray
        return step

    def step_of_boxes(self, found: Instances) -> View:
        """Return the shift that most of the untouched objects share, if there are several."""
        before = self.instances
        if before is None or before.tracks is None or found.tracks is None:
            return View()
        is_same = (before.tracks[:, None] == found.tracks) & (
            before.labels[:, None] == found.labels
        )
        old, new = np.nonzero(is_same & ~self._may_move(before)[:, None] & ~self._may_move(found))
        if len(new) < 2:
            return View()
        shifts = box_centres(found.boxes[new]) - box_centres(before.boxes[old])
        errors = np.linalg.norm(shifts - np.median(shifts, axis=0), axis=1)
        agrees = errors < BOX_ERROR * box_sizes(found.boxes[new])
        return View(1, complex(*shifts[agrees].mean(axis=0))) if agrees.mean() > 0.5 else View()

    def remember(self, found: Instances, shape: tuple[int, ...]) -> None:
        """End a keyframe, whose boxes tell where the background is."""
        self.instances = found
        if not self.has_moved or self.gray is None:
            return
        background = np.full_like(self.gray, 255)
        for box in found.boxes[self._may_move(found)]:
            part_of(background, box, shape)[:] = 0
        background = cv2.erode(background, np.ones((9, 9), np.uint8))
        points = cv2.goodFeaturesToTrack(self.gray, MAX_POINTS, 0.005, 7, mask=background)
        self.points = self.points[:0] if points is None else points

    def _may_move(self, found: Instances) -> np.ndarray:
        """Tell which boxes are those of subjects, or touch one."""
        subjects = found.boxes[np.isin(found.labels, self.subjects)]
        return np.asarray(boxes_touch(found.boxes, subjects).any(axis=1))

    def _step(self, gray: np.ndarray, scale: float) -> View | None:
        if self.gray is None or len(self.points) < MIN_POINTS:
            return None
        moved, status, _ = cv2.calcOpticalFlowPyrLK(
            self.gray, gray, self.points, self.points.copy()
        )
        old, new = self.points[status == 1], moved[status == 1]
        stays = np.linalg.norm(new - old, axis=1) < STILL
        if stays.sum() >= STILL_SHARE * len(self.points) and _is_spread(old[stays], gray):
            return View()
        if len(old) < MIN_POINTS:
            return None
        matrix, inliers = cv2.estimateAffinePartial2D(old, new, ransacReprojThreshold=INLIER_ERROR)
        fitting = old[inliers[:, 0] == 1]
        if matrix is None or len(fitting) < STILL_SHARE * len(old) or not _is_spread(fitting, gray):
            return None
        return View(complex(*matrix[:, 0]), scale * complex(*matrix[:, 2]))


def _is_spread(points: np.ndarray, image: np.ndarray) -> bool:
    if len(points) < MIN_POINTS:
        return False
    return bool(np.hypot(*np.ptp(points, axis=0)) >= MIN_SPREAD * np.hypot(*image.shape))
