"""Placing labels near their objects, without covering them, each other or people's faces."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

# A position costs its distance from the target, as a share of the image's long side, plus these
# for what the label would cover.
COST_LABEL = 50
COST_OWN_OBJECT = 5
COST_OBJECT = 0.3
COST_FACE = 0.3
COST_ARROW = 0.05
COST_SUBJECT = 0.03
COST_TOUCHING_OWN_OBJECT = 0.2
MIN_GAIN_TO_MOVE = 0.12  # In a video, a label moves only to a position this much cheaper.
GRID_STEPS = 64  # Positions tried along the long side.


class Place(NamedTuple):
    """A label's centre, and that of the box that it follows."""

    centre: np.ndarray
    anchor: np.ndarray


class LabelPlacer:
    """Places the labels of one image, one after the other.

    Args:
        size: The image's width and height.
        subjects: (S, 4) boxes, whose top quarter counts as the face.
        objects: (O, 4) boxes.
        earlier: The ``places`` of the frame before, which labels keep if they can.
    """

    def __init__(
        self,
        size: tuple[int, int],
        subjects: np.ndarray,
        objects: np.ndarray,
        earlier: dict[Hashable, Place] | None = None,
    ) -> None:
        self.size = np.array(size)
        faces = subjects.copy()
        faces[:, 3] = 0.75 * subjects[:, 1] + 0.25 * subjects[:, 3]
        self.obstacles = np.vstack([subjects, faces, objects])
        counts = (len(subjects), len(faces), len(objects))
        self.costs = np.repeat([COST_SUBJECT, COST_FACE, COST_OBJECT], counts)
        self.earlier = earlier or {}
        self.places: dict[Hashable, Place] = {}

    def avoid(self, boxes: np.ndarray, cost: float = COST_LABEL) -> None:
        """Keep further labels off some (N, 4) boxes."""
        self.obstacles = np.vstack([self.obstacles, boxes])
        self.costs = np.append(self.costs, [cost] * len(boxes))

    def avoid_arrow(self, start: np.ndarray, end: np.ndarray) -> None:
        """Keep further labels off an arrow."""
        points = np.linspace(start, end, 4)
        radius = self.size.max() / 160
        self.avoid(np.hstack([points - radius, points + radius]), COST_ARROW)

    def place(
        self, key: Hashable, extent: np.ndarray, anchor: np.ndarray, target: np.ndarray
    ) -> np.ndarray:
        """Return the box of a label of this width and height.

        Args:
            anchor: The box that it names, and must not cover.
            target: The point on that box's edge which it should be near.
        """
        half = extent / 2
        anchor_centre = (anchor[:2] + anchor[2:]) / 2
        kept_position = []
        previous = self.earlier.get(key)
        if previous is not None:
            # Ignore small movements of the box, so that the label does not jitter.
            slack = self.size.max() / 80
            anchor_centre = previous.anchor.clip(anchor_centre - slack, anchor_centre + slack)
            kept_position = [previous.centre + anchor_centre - previous.anchor]
        step = self.size.max() / GRID_STEPS
        grid = np.meshgrid(*(np.arange(0, side, step) for side in self.size))
        centres = np.vstack([*kept_position, np.stack(grid, axis=-1).reshape(-1, 2)])
        centres = centres.clip(half, np.maximum(self.size - half, half))
        boxes = np.hstack([centres - half, centres + half])

        distances = np.linalg.norm(target.clip(boxes[:, :2], boxes[:, 2:]) - target, axis=1)
        distances += 0.2 * np.linalg.norm(centres - target, axis=1)
        covered = _covered(boxes, np.vstack([self.obstacles, anchor]))
        costs = distances / self.size.max() + covered @ np.append(self.costs, COST_OWN_OBJECT)
        # A new position should leave a small gap to its object.
        touching = _covered(boxes, anchor[None] + np.array([-1, -1, 1, 1]) * step / 3)[:, 0] > 0
        costs[len(kept_position) :] += COST_TOUCHING_OWN_OBJECT * touching[len(kept_position) :]
        costs[: len(kept_position)] -= MIN_GAIN_TO_MOVE
        best = costs.argmin()
        self.places[key] = Place(centres[best], anchor_centre)
        self.avoid(boxes[best, None])
        return boxes[best]


def _covered(labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the (L, N) overlaps, as shares of the smaller box."""
    x1, y1, x2, y2 = labels.astype(np.float32).T[..., None]
    left, top, right, bottom = others.astype(np.float32).T
    width = (np.minimum(x2, right) - np.maximum(x1, left)).clip(0)
    height = (np.minimum(y2, bottom) - np.maximum(y1, top)).clip(0)
    smaller = np.minimum((x2[0] - x1[0]) * (y2[0] - y1[0]), (right - left) * (bottom - top))
    return width * height / smaller.clip(1)
