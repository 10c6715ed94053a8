"""The page of a search's hits."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from mmhoi.errors import InputError
from mmhoi.index.hits import Hit
from mmhoi.notices import notify
from mmhoi.visualization.pages import Page, side_for


def write_hits_page(path: Path, title: str, about: str, hits: Sequence[Hit]) -> None:
    """Write a page that shows the hits in order, each with the boxes of its answers."""
    page = Page(path)
    with ThreadPoolExecutor() as pool:
        lines = list(pool.map(partial(_line, page), hits))
    page.write("search.html", title=title, about=about, data=lines)


def _line(page: Page, hit: Hit) -> dict[str, object]:
    """Return a hit's line, with the URLs of its image and of any video in place of its path."""
    line = hit.to_dict() | {"path": None}
    try:
        if (pixels := hit.pixels()) is not None:
            line["image"] = page.add_pixels(pixels, side_for(hit.prediction.boxes, max(hit.size)))
    except InputError as error:
        notify(f"Shown without its picture: {error}")
    if hit.time is not None and hit.is_in_place:
        with suppress(ValueError):  # On Windows, no path leads to another drive.
            video = Path(os.path.relpath(hit.path, page.path.parent))
            line["video"] = quote(os.fsencode(video.as_posix()))
    return line
