"""What the HTML pages share: their templates, and the folder of images beside each."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import cv2
import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from tqdm import tqdm

from mmhoi.errors import InputError
from mmhoi.files import PathLike, file_stamp, remove_leftovers
from mmhoi.io.images import check_size, image_size, read_image
from mmhoi.io.outputs import is_output, output_path, remove_output
from mmhoi.notices import notify
from mmhoi.structures.annotations import Annotations

WEB = Path(__file__).with_name("web")
# A copy's long side is the first of these at which its smallest box can still be made out.
SIDES = (1280, 2560, 5120)
LEAST_BOX_SIDE = 32


class PageImage(NamedTuple):
    """What a page needs of an image: the size in which its boxes are given, and its URL."""

    name: str
    width: float
    height: float
    url: str | None


def render(template: str, values: Mapping[str, object], *folders: Path) -> str:
    """Return a page that loads nothing from elsewhere, with every name in it escaped.

    Args:
        folders: Further ones with templates, styles and scripts.
    """
    loader = FileSystemLoader([WEB, *folders])
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

    def inline(*names: str) -> Markup:
        tag = "style" if names[0].endswith(".css") else "script"
        sources = (loader.get_source(environment, name)[0] for name in names)
        return Markup("".join(f"<{tag}>\n{source}</{tag}>" for source in sources))

    environment.globals["inline"] = inline
    environment.filters["commas"] = "{:,}".format
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(values)


def side_for(boxes: np.ndarray, long_side: float) -> int:
    """Return the long side for a copy of an image with these (N, 4) boxes."""
    smallest = (boxes[:, 2:] - boxes[:, :2]).max(axis=1).min(initial=long_side)
    return next((one for one in SIDES if smallest * one >= LEAST_BOX_SIDE * long_side), SIDES[-1])


def as_jpeg(pixels: np.ndarray, side: int) -> bytes:
    """Return a BGR image as a file for a browser, with a long side of ``side`` at most."""
    return cv2.imencode(".jpg", shrunk(pixels, side), [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()


def shrunk(pixels: np.ndarray, side: int) -> np.ndarray:
    """Return an image with a long side of ``side`` at most."""
    scale = side / max(pixels.shape[:2])
    if scale >= 1:
        return pixels
    size = [max(round(length * scale), 1) for length in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


class Page:
    """An HTML file, and the small copies of its images in ``NAME_files``."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.folder = self.path.with_name(f"{self.path.stem}_files")
        self._used: set[Path] = set()
        remove_leftovers(self.folder)

    def add_pixels(self, pixels: np.ndarray, side: int = SIDES[0]) -> str:
        """Keep a copy of a BGR image, and return its relative URL."""
        return self._add(repr(pixels.shape).encode() + pixels.tobytes(), lambda: pixels, side)

    def add_images(
        self,
        truth: Annotations,
        images: Sequence[int],
        paths: Sequence[Path | None],
        other_boxes: Mapping[int, list[list[float]]] | None = None,
    ) -> list[PageImage]:
        """Copy these images' files. One that is missing or broken is shown blank.

        Args:
            other_boxes: Those that will be drawn on each image, besides the truth's.
        """

        def add(image: int) -> PageImage:
            others = np.reshape(other_boxes[image] if other_boxes else [], (-1, 4))
            true = truth.boxes[slice(*truth.box_starts[image : image + 2])]
            return self._add_image(truth, image, paths[image], np.concatenate([true, others]))

        with ThreadPoolExecutor() as pool:
            added = pool.map(add, images)
            return list(tqdm(added, "Copying pictures", len(images), leave=False, disable=None))

    def write(self, template: str, **values: object) -> None:
        """Write the page, and remove the copies that it no longer shows."""
        text = render(template, values)
        with output_path(self.path, "page") as temporary:
            temporary.write_text(text, encoding="utf-8", errors="replace")
        for path in filter(is_output, set(self.folder.glob("*.jpg")) - self._used):
            remove_output(path, "drawing")

    def _add_image(
        self, truth: Annotations, image: int, path: Path | None, boxes: np.ndarray
    ) -> PageImage:
        name = str(truth.file_names[image])
        width, height = truth.sizes[image].tolist()
        if path is not None:
            try:
                size = image_size(path, truth.apply_exif)
                check_size(size, (height, width), path)
                key = os.fsencode(f"{file_stamp(path)}:{truth.apply_exif}")
                side = side_for(boxes, max(size))
                url = self._add(key, lambda: read_image(path, truth.apply_exif), side)
                return PageImage(name, size[1], size[0], url)
            except InputError as error:
                notify(f"Shown without its picture: {error}")
        if not (width and height):
            width, height = (1.05 * boxes[:, 2:].max(axis=0, initial=100)).round().tolist()
        return PageImage(name, width, height, None)

    def _add(self, key: bytes, read: Callable[[], np.ndarray], side: int) -> str:
        """A copy is named after its source, so a second run makes only those that changed."""
        path = self.folder / f"{hashlib.sha256(key).hexdigest()[:20]}-{side}.jpg"
        if path not in self._used:
            self._used.add(path)
            if not path.exists():
                content = as_jpeg(read(), side)
                with output_path(path, "drawing") as temporary:
                    temporary.write_bytes(content)
        return quote(os.fsencode(f"{self.folder.name}/{path.name}"))
