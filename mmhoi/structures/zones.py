"""Named parts of the image, which tell where a subject is."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from mmhoi.errors import InputError
from mmhoi.limits import MAX_COORDINATE

MAX_CORNERS = 500


class Zones:
    """Polygons in pixels. A box is in a zone if the middle of its lower edge is.

    >>> Zones({"door": [(0, 0), (100, 0), (100, 200), (0, 200)]})

    Args:
        polygons: By name, (N, 2) corners or a `supervision.PolygonZone`.
    """

    def __init__(self, polygons: Mapping[str, ArrayLike]) -> None:
        if not isinstance(polygons, Mapping):
            raise InputError('zones are a mapping such as {"door": [(0, 0), (90, 0), (90, 200)]}')
        self.polygons = {name: _corners(name, polygon) for name, polygon in polygons.items()}
        self.names = list(self.polygons)
        self._zones: list = []

    def __len__(self) -> int:
        return len(self.names)

    def misfit(self, image: np.ndarray, name: str) -> InputError | None:
        """Return the error for an image that some zone does not fit into."""
        height, width = image.shape[:2]
        for zone, corners in self.polygons.items():
            for x, y in corners[(corners > (width, height)).any(axis=1)]:
                return InputError(
                    f"{name}: is {width}x{height}, so the corner {x},{y} of the zone {zone!r} lies "
                    "outside it"
                )
        return None

    def containing(self, boxes: np.ndarray) -> list[tuple[str, ...]]:
        """Return the names of the zones that each of (N, 4) boxes is in."""
        if not self.names or not len(boxes):
            return [()] * len(boxes)
        import supervision  # It takes a second.

        # Each holds a mask of its polygon, so they wait until that is known to fit an image.
        self._zones = self._zones or list(map(supervision.PolygonZone, self.polygons.values()))
        feet = np.column_stack([boxes[:, ::2].mean(axis=1), (boxes[:, 3] - 1).clip(0)]) // 1
        detections = supervision.Detections(np.tile(feet, 2))
        inside = np.transpose([zone.trigger(detections) for zone in self._zones])
        return [tuple(self.names[index] for index in np.flatnonzero(row)) for row in inside]


def parse_zones(texts: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the polygons of texts such as ``door=0,0,100,0,100,200``."""
    polygons = {}
    for text in texts:
        name, _, numbers = (part.strip() for part in text.rpartition("="))
        try:
            corners = np.array([float(number) for number in numbers.split(",")]).reshape(-1, 2)
        except ValueError:
            corners = None
        if corners is None or not name:
            raise InputError(f"the zone {text!r} is not NAME=X,Y,X,Y,X,Y..., with pairs of numbers")
        if name in polygons:
            raise InputError(f"two zones are named {name!r}")
        polygons[name] = corners
    return polygons


def _corners(name: str, polygon: ArrayLike) -> np.ndarray:
    """Return a polygon's (N, 2) corners in whole pixels, if it is well-formed."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise InputError(f"a zone's name is a line of text, not {name!r}")
    try:
        corners = np.array(getattr(polygon, "polygon", polygon), np.float64)
    except (TypeError, ValueError):
        corners = np.zeros(0)
    if corners.shape[1:] != (2,) or not 3 <= len(corners) <= MAX_CORNERS:
        raise InputError(
            f"the zone {name!r} needs from 3 to {MAX_CORNERS} corners, each an x and y"
        )
    if not ((corners >= 0) & (corners <= MAX_COORDINATE)).all():
        raise InputError(f"the zone {name!r} has a corner that is outside the image, or no number")
    if corners.max() <= 1:
        raise InputError(f"the zone {name!r} is in pixels, not in shares of the image's size")
    corners = corners.round().astype(np.int64)
    sides = list(zip(corners @ (1, 1j), np.roll(corners, -1, axis=0) @ (1, 1j), strict=True))
    if any(
        _straddles(*one, *other) and _straddles(*other, *one)
        for one, other in combinations(sides, 2)
    ):
        raise InputError(f"the sides of the zone {name!r} cross; list its corners going round it")
    if not sum((start.conjugate() * end).imag for start, end in sides):
        raise InputError(f"the zone {name!r} has no area")
    return corners


def _straddles(start: complex, end: complex, first: complex, second: complex) -> bool:
    """Tell whether two points lie on different sides of the line through ``start`` and ``end``."""
    across = (end - start).conjugate()
    return ((first - start) * across).imag * ((second - start) * across).imag < 0
