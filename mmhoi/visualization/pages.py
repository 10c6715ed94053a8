"""What the HTML pages share: their templates, and the folder of images beside each."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import cv2
import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image
from tqdm import tqdm

from mmhoi.errors import InputError
from mmhoi.files import PathLike, file_stamp, remove_leftovers
from mmhoi.io.images import check_size, image_size, read_image
from mmhoi.io.outputs import is_output, output_path, remove_output
from mmhoi.notices import notify
from mmhoi.structures.annotations import Annotations

MAX_SIDE = 720  # A copy's long side, at most.


class PageImage(NamedTuple):
    """What a page needs of an image: the size in which its boxes are given, and its URL."""

    name: str
    width: float
    height: float
    url: str | None


class Page:
    """An HTML file, and the small copies of its images in ``NAME_files``."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.folder = self.path.with_name(f"{self.path.stem}_files")
        self._used: set[Path] = set()
        remove_leftovers(self.folder)

    def add_pixels(self, pixels: np.ndarray) -> str:
        """Keep a copy of a BGR image, and return its relative URL."""
        return self._add(repr(pixels.shape).encode() + pixels.tobytes(), lambda: pixels)

    def add_images(
        self, truth: Annotations, images: Sequence[int], paths: Sequence[Path | None]
    ) -> list[PageImage]:
        """Copy these images' files. One that is missing or broken is shown blank."""
        with ThreadPoolExecutor() as pool:
            added = pool.map(lambda image: self._add_image(truth, image, paths[image]), images)
            return list(tqdm(added, "Copying pictures", len(images), leave=False, disable=None))

    def write(self, template: str, **values: object) -> None:
        """Write the page. It loads nothing from elsewhere, and every name in it is escaped."""
        environment = Environment(
            loader=FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["commas"] = "{:,}".format
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        text = environment.get_template(template).render(values)
        with output_path(self.path, "page") as temporary:
            temporary.write_text(text, encoding="utf-8", errors="replace")
        for path in filter(is_output, set(self.folder.glob("*.jpg")) - self._used):
            remove_output(path, "drawing")

    def _add_image(self, truth: Annotations, image: int, path: Path | None) -> PageImage:
        name = str(truth.file_names[image])
        width, height = truth.sizes[image].tolist()
        if path is not None:
            try:
                size = image_size(path, truth.apply_exif)
                check_size(size, (height, width), path)
                key = os.fsencode(f"{file_stamp(path)}:{truth.apply_exif}")
                url = self._add(key, lambda: read_image(path, truth.apply_exif))
                return PageImage(name, size[1], size[0], url)
            except InputError as error:
                notify(f"Shown without its picture: {error}")
        if not (width and height):
            boxes = truth.boxes[slice(*truth.box_starts[image : image + 2])]
            width, height = (1.05 * boxes[:, 2:].max(axis=0, initial=100)).round().tolist()
        return PageImage(name, width, height, None)

    def _add(self, key: bytes, read: Callable[[], np.ndarray]) -> str:
        """A copy is named after its source, so a second run makes only those that changed."""
        path = self.folder / f"{hashlib.sha256(key).hexdigest()[:20]}.jpg"
        if path not in self._used:
            self._used.add(path)
            if not path.exists():
                pixels = _shrunk(read())
                with output_path(path, "drawing") as temporary:
                    Image.fromarray(pixels[:, :, ::-1]).save(temporary, quality=80)
        return quote(os.fsencode(f"{self.folder.name}/{path.name}"))


def _shrunk(pixels: np.ndarray) -> np.ndarray:
    scale = MAX_SIDE / max(pixels.shape[:2])
    if scale >= 1:
        return pixels
    size = [max(round(side * scale), 1) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
