"""A dataset's picture, before it is read."""

from typing import NamedTuple

import numpy as np

from mmhoi.pictures.io import check_size, picture_fault, read_image


class PictureFile(NamedTuple):
    """A path, and what the annotations say of the picture there.

    Attributes:
        shape: The height and width that its boxes refer to; zeros if unknown.
    """

    path: str
    shape: tuple[int, ...]
    apply_exif: bool

    def read(self) -> np.ndarray:
        """Return the (H, W, 3) BGR pixels, which must have the annotated size."""
        pixels = read_image(self.path, self.apply_exif)
        check_size(pixels.shape[:2], self.shape, self.path)
        return pixels

    def fault(self) -> str | None:
        """Return what a look at the file's header finds wrong."""
        return picture_fault(self.path, self.shape, self.apply_exif)
