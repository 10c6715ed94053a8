"""Boxes, arrows and text that can be seen on any photograph."""

from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from mmhoi.visualization.fonts import legible

SIDES = (640, 1920)  # The long side of an image is brought into this range.
# Light colours under black text. The first eight are distinct for colour-blind readers too.
COLOURS = (
    *("#FFD43B", "#56B4E9", "#4FD1A5", "#FF9F5A", "#E39BC4", "#C3E66B", "#B4A7F5", "#F1F1F1"),
    *("#FF7B7B", "#7FE7F0", "#D9B38C"),
)
LONGEST_LINE = 40  # Letters.
_SHIFT = 4  # OpenCV takes points with this many bits after the point.


class Canvas:
    """A copy of a BGR image at the size that it is drawn in.

    Attributes:
        scale: What turns the original's pixels into those of ``image``, which all methods take.
        unit: The measure of lines and letters: 1 in an image of 640 pixels.
    """

    def __init__(self, image: np.ndarray) -> None:
        height, width = image.shape[:2]
        self.scale = float(np.clip(max(height, width), *SIDES)) / max(height, width)
        self.size = max(round(width * self.scale), 1), max(round(height * self.scale), 1)
        method = cv2.INTER_AREA if self.scale < 1 else cv2.INTER_CUBIC
        self.image = cv2.resize(image, self.size, interpolation=method)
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
        back = complex(*(start - end))
        back *= (7 + 2 * weight) * self.unit / max(abs(back), 1e-6)
        barbs = [back * np.exp(1j * angle) for angle in (-0.45, 0.45)]
        ends = [start, *(end + np.array([barb.real, barb.imag]) for barb in barbs)]
        self.lines(np.array([(end, other) for other in ends]), colour, 2 * weight)

    def lines(self, segments: np.ndarray, colour: str, width: float) -> None:
        """Draw (K, 2, 2) segments with a dark edge."""
        points = np.rint(segments * 2**_SHIFT).astype(np.int32)
        thickness = max(round(width * self.unit), 1)
        for ink, extra in (((30, 30, 30), 2), (ImageColor.getrgb(colour)[::-1], 0)):
            cv2.polylines(
                self.image, list(points), False, ink, thickness + extra, cv2.LINE_AA, _SHIFT
            )

    def lettering(self, text: str, colour: str, size: float = 12) -> np.ndarray:
        """Return a patch with the text on it, for `paste`."""
        return _lettering(text, colour, round(size * self.unit))

    def paste(self, patch: np.ndarray, corner: np.ndarray) -> None:
        """Put a patch on the image, as much of it as fits."""
        left, top = np.rint(corner).clip(0).astype(int)
        region = self.image[top : top + patch.shape[0], left : left + patch.shape[1]]
        region[:] = patch[: region.shape[0], : region.shape[1]]

    def _dashes(self, start: np.ndarray, end: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        count = max(round(np.linalg.norm(end - start) / (14 * self.unit)), 1)
        shares = (np.arange(count + 1)[:, None] + (-0.25, 0.25)).clip(0, count) / count
        return [(first, last) for first, last in start + shares[..., None] * (end - start)]


def shortened(line: str) -> str:
    """Cut a line that would run across the image."""
    return line if len(line) <= LONGEST_LINE else f"{line[: LONGEST_LINE - 8]}…{line[-7:]}"


@lru_cache(maxsize=256)
def _lettering(text: str, colour: str, size: int) -> np.ndarray:
    text, font_file = legible("\n".join(map(shortened, text.split("\n"))))
    font, margin = ImageFont.truetype(font_file, size), size // 4
    lines, pitch = text.split("\n"), round(1.25 * size)
    width = round(max(map(font.getlength, lines))) + 2 * margin
    patch = Image.new("RGB", (width, pitch * len(lines) + margin), colour)
    for number, line in enumerate(lines):
        middle = margin / 2 + (number + 0.5) * pitch
        ImageDraw.Draw(patch).text((margin, middle), line, "black", font, anchor="lm")
    return np.asarray(patch)[..., ::-1]
