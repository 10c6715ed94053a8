"""Where labels go: near their objects, and off them, each other and people's faces."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

# What a place costs, beside its distance from the anchor as a share of the image's long side.
ON_LABEL, ON_OWN_OBJECT, ON_OBJECT, ON_FACE, ON_ARROW, ON_SUBJECT = 50, 5, 0.3, 0.3, 0.05, 0.03
AGAINST_OWN_OBJECT = 0.2
WORTH_A_JUMP = 0.12  # In a video, what a label must gain to leave its place.
STEPS = 64  # Places tried along the long side.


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
        self.costs = np.repeat([ON_SUBJECT, ON_FACE, ON_OBJECT], counts)
        self.earlier = earlier or {}
        self.places: dict[Hashable, Place] = {}

    def avoid(self, boxes: np.ndarray, cost: float = ON_LABEL) -> None:
        """Keep further labels off some (N, 4) boxes."""
        self.obstacles = np.vstack([self.obstacles, boxes])
        self.costs = np.append(self.costs, [cost] * len(boxes))

    def avoid_arrow(self, start: np.ndarray, end: np.ndarray) -> None:
        """Keep further labels off an arrow."""
        points, reach = np.linspace(start, end, 4), self.size.max() / 160
        self.avoid(np.hstack([points - reach, points + reach]), ON_ARROW)

    def place(
        self, key: Hashable, extent: np.ndarray, anchor: np.ndarray, target: np.ndarray
    ) -> np.ndarray:
        """Return the box of a label of this width and height.

        Args:
            anchor: The box that it names, and must not cover.
            target: The point on that box's edge which it should be near.
        """
        half, followed = extent / 2, (anchor[:2] + anchor[2:]) / 2
        candidates = []
        if (before := self.earlier.get(key)) is not None:
            # The label is dragged on a slack leash, so that it does not shake with its box.
            slack = self.size.max() / 80
            followed = before.anchor.clip(followed - slack, followed + slack)
            candidates = [before.centre + followed - before.anchor]
        step = self.size.max() / STEPS
        grid = np.meshgrid(*(np.arange(0, side, step) for side in self.size))
        centres = np.vstack([*candidates, np.stack(grid, axis=-1).reshape(-1, 2)])
        centres = centres.clip(half, np.maximum(self.size - half, half))
        boxes = np.hstack([centres - half, centres + half])

        distances = np.linalg.norm(target.clip(boxes[:, :2], boxes[:, 2:]) - target, axis=1)
        distances += 0.2 * np.linalg.norm(centres - target, axis=1)
        covered = _covered(boxes, np.vstack([self.obstacles, anchor]))
        costs = distances / self.size.max() + covered @ np.append(self.costs, ON_OWN_OBJECT)
        # A new place has some air between it and its object.
        near = _covered(boxes, anchor[None] + np.array([-1, -1, 1, 1]) * step / 3)[:, 0] > 0
        costs[len(candidates) :] += AGAINST_OWN_OBJECT * near[len(candidates) :]
        costs[: len(candidates)] -= WORTH_A_JUMP
        best = costs.argmin()
        self.places[key] = Place(centres[best], followed)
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
