"""Drawing boxes, arrows and text so that they are visible on any photograph."""

from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from mmhoi.visualization.fonts import legible

LONG_SIDE_RANGE = (640, 1920)  # An image is resized so that its long side is in this range.
# Light colours under black text. The first eight are distinct for colour-blind readers too.
COLOURS = (
    *("#FFD43B", "#56B4E9", "#4FD1A5", "#FF9F5A", "#E39BC4", "#C3E66B", "#B4A7F5", "#F1F1F1"),
    *("#FF7B7B", "#7FE7F0", "#D9B38C"),
)
MAX_LINE_LENGTH = 40  # Characters.
_SHIFT = 4  # OpenCV takes points in fixed point, with this many fractional bits.


class Canvas:
    """A copy of a BGR image, resized for drawing.

    Attributes:
        scale: The size of ``image`` over the original's. All methods take pixels of ``image``.
        unit: The factor for line widths and font sizes: 1 in an image of 640 pixels.
    """

    def __init__(self, image: np.ndarray) -> None:
        height, width = image.shape[:2]
        self.scale = float(np.clip(max(height, width), *LONG_SIDE_RANGE)) / max(height, width)
        self.size = max(round(width * self.scale), 1), max(round(height * self.scale), 1)
        self.image = _resized(image, self.size)
        self.unit = max(self.size) / 640

    def box(self, box: np.ndarray, colour: str, dashed: bool = False) -> None:
        """Outline a box."""
        corners = box[[[0, 1], [2, 1], [2, 3], [0, 3]]]
        sides = list(zip(corners, np.roll(corners, -1, axis=0), strict=True))
        if dashed:
            sides = [dash for start, end in sides for dash in self._dashes(start, end)]
        self.lines(np.array(sides), colour, 1.6)

    def arrow(self, start: np.ndarray, end: np.ndarray, colour: str, weight: float = 1) -> None:
        """Draw an arrow, ``weight`` times as thick as usual."""
        # As complex numbers, the arrowhead's barbs are rotations of the reversed direction.
        back = complex(*(start - end))
        back *= (7 + 2 * weight) * self.unit / max(abs(back), 1e-6)
        barbs = [back * np.exp(1j * angle) for angle in (-0.45, 0.45)]
        ends = [start, *(end + np.array([barb.real, barb.imag]) for barb in barbs)]
        self.lines(np.array([(end, other) for other in ends]), colour, 2 * weight)

    def lines(self, segments: np.ndarray, colour: str, width: float) -> None:
        """Draw (K, 2, 2) segments with a dark edge."""
        points = np.rint(segments * 2**_SHIFT).astype(np.int32)
        thickness = max(round(width * self.unit), 1)
        outline = ((30, 30, 30), thickness + 2)
        line = (ImageColor.getrgb(colour)[::-1], thickness)
        for bgr, pixels in (outline, line):
            cv2.polylines(self.image, list(points), False, bgr, pixels, cv2.LINE_AA, _SHIFT)

    def text_patch(self, text: str, colour: str, size: float = 12) -> np.ndarray:
        """Return a patch with the text on it, for `paste`."""
        return _render_text(text, colour, round(size * self.unit))

    def paste(self, patch: np.ndarray, corner: np.ndarray) -> None:
        """Put a patch on the image, as much of it as fits."""
        left, top = np.rint(corner).clip(0).astype(int)
        region = self.image[top : top + patch.shape[0], left : left + patch.shape[1]]
        region[:] = patch[: region.shape[0], : region.shape[1]]

    def _dashes(self, start: np.ndarray, end: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        count = max(round(np.linalg.norm(end - start) / (14 * self.unit)), 1)
        fractions = (np.arange(count + 1)[:, None] + (-0.25, 0.25)).clip(0, count) / count
        return [(first, last) for first, last in start + fractions[..., None] * (end - start)]


def shortened(line: str) -> str:
    """Abbreviate a line that would run across the image."""
    if len(line) <= MAX_LINE_LENGTH:
        return line
    return f"{line[: MAX_LINE_LENGTH - 8]}…{line[-7:]}"


def _resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """OpenCV halves an image several times as fast as it shrinks one by any other factor."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    shrinks = max(size) < max(image.shape[:2])
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


@lru_cache(maxsize=256)
def _render_text(text: str, colour: str, size: int) -> np.ndarray:
    text, font_file = legible("\n".join(map(shortened, text.split("\n"))))
    font = ImageFont.truetype(font_file, size)
    margin = size // 4
    lines = text.split("\n")
    line_height = round(1.25 * size)
    width = round(max(map(font.getlength, lines))) + 2 * margin
    patch = Image.new("RGB", (width, line_height * len(lines) + margin), colour)
    for number, line in enumerate(lines):
        middle = margin / 2 + (number + 0.5) * line_height
        ImageDraw.Draw(patch).text((margin, middle), line, "black", font, anchor="lm")
    return np.asarray(patch)[..., ::-1]
