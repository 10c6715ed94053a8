"""The page of a search's hits."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from mmhoi.errors import InputError
from mmhoi.index.hits import Hit
from mmhoi.notices import notify
from mmhoi.structures.vocabulary import Vocabulary
from mmhoi.visualization.browse import Scene, write_browser
from mmhoi.visualization.pages import Page, PageImage


def write_hits_page(path: Path, title: str, about: str, hits: Sequence[Hit]) -> None:
    """Write a page that shows the hits in order, each with the boxes of its answers."""
    page = Page(path)
    with ThreadPoolExecutor() as pool:
        scenes = list(pool.map(partial(_scene, page), hits))
    vocabulary = hits[0].vocabulary if hits else Vocabulary((), (), (), ())
    write_browser(page, title, about, vocabulary, scenes)


def _scene(page: Page, hit: Hit) -> Scene:
    found = hit.prediction
    try:
        pixels = hit.pixels()
    except InputError as error:
        notify(f"Shown without its picture: {error}")
        pixels = None
    image = PageImage(
        found.file_name,
        hit.size[0],
        hit.size[1],
        None if pixels is None else page.add_pixels(pixels),
    )
    rows = np.column_stack([found.subjects, found.objects, found.verbs, np.zeros_like(found.verbs)])
    moment = "" if hit.time is None else f"At {hit.time:.1f} s: "
    note = f"{moment}{hit.interactions[0].phrase} {hit.score:.2f}"
    return Scene(image, found.boxes, found.labels, rows, note)
