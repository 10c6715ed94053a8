"""An uploaded image: checked by its header at once, and decoded only when its turn comes."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from fastapi import HTTPException, UploadFile

from mmhoi.io.frames import read_still
from mmhoi.io.images import stored_size
from mmhoi.io.sources import Source
from mmhoi.serve.settings import Limits


@dataclass(frozen=True)
class Upload:
    """An image file. Its name is only ever repeated, and never opened."""

    name: str
    content: bytes
    size: tuple[int, int]

    @classmethod
    def of(cls, file: UploadFile, limits: Limits) -> "Upload":
        """Read a form's file, or refuse it."""
        name = file.filename or "image"
        content = file.file.read()
        width, height = stored_size(BytesIO(content), name)
        if width * height > limits.megapixels * 1e6:
            limit = f"{limits.megapixels:g} megapixels"
            raise HTTPException(413, f"{name}: {width}x{height} is past the limit of {limit}")
        return cls(name, content, (width, height))

    def pixels(self, apply_profile: bool = True) -> np.ndarray:
        """Return the (H, W, 3) BGR image that `mmhoi detect` would read from this file."""
        return read_still(Source(self.name, self.content), apply_profile)
