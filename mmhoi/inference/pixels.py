"""How a result finds its image again, without keeping it in memory."""

import weakref
from collections import deque
from pathlib import Path

import numpy as np
from PIL import Image

from mmhoi.io.frames import read_still
from mmhoi.io.sources import Source

# A program that collects a camera's results must not collect its frames too.
_newest: deque[np.ndarray | None] = deque(maxlen=2)


class ImageReference:
    """Gives an image that is among the newest, that the caller has, or that can be read again."""

    def __init__(self, image: np.ndarray | None = None, source: Source | None = None) -> None:
        content = source and not source.is_video and source.content
        self.file = content if isinstance(content, Path | bytes) else None
        held = [one for one in (image, content) if isinstance(one, np.ndarray | Image.Image)]
        self.references = [weakref.ref(one) for one in held]
        _newest.append(image)

    def __call__(self) -> np.ndarray | None:
        """Return the (H, W, 3) BGR image, or None if it is gone."""
        for content in (*(reference() for reference in self.references), self.file):
            if content is not None:
                return read_still(Source("the result's image", content))
        return None

    def __getstate__(self) -> dict[str, object]:
        return {"file": self.file, "references": []}
