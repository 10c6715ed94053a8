"""How fast the pages of `browse` and `report --images` open and filter, in headless Chromium."""

import argparse
import os
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from PIL import Image

from benchmarks.chromium import chromium
from benchmarks.synthetic_hico import made_up_predictions, made_up_truth
from mmhoi.visualization.browse import annotated_scenes, write_browser
from mmhoi.visualization.pages import Page
from mmhoi.visualization.report import measure, write_report

_FILTER = """() => {
  const select = document.querySelector(".filters select");
  select.selectedIndex = 1;
  select.dispatchEvent(new Event("change"));
}"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=int, default=10_000)


def run(args: argparse.Namespace) -> dict[str, Any]:
    truth = made_up_truth(args.images)
    result: dict[str, Any] = {"images": len(truth), "classes": len(truth.vocabulary.combinations)}
    with TemporaryDirectory() as name, mock.patch.dict(os.environ, MMHOI_CACHE=name):
        # A page loads only the images in view, so a few files can stand for all.
        files = [Path(name, f"{number}.jpg") for number in range(97)]
        for file in files:
            Image.effect_noise(truth.sizes[0].tolist(), 20).save(file)
        paths = [files[image % len(files)] for image in range(len(truth))]
        browser, report = Page(Path(name, "browse.html")), Path(name, "report.html")
        write_browser(browser, "", "", truth.vocabulary, annotated_scenes(browser, truth, paths))
        runs = [
            measure(
                str(seed),
                truth,
                made_up_predictions(truth, 30, seed),
                pictures=paths,
                is_compared=True,
            )
            for seed in range(2)
        ]
        write_report(report, truth, "", "official", runs, paths)
        empty = Path(name, "empty.html")  # What the browser needs for any page.
        empty.write_text("<title></title><p class=filters><select></select>Text</p>")
        for path in (empty, browser.path, report):
            opening, filtering = zip(*(_times(path) for _ in range(3)), strict=True)
            result[f"{path.stem}_open_s"] = median(opening)
            result[f"{path.stem}_filter_s"] = median(filtering)
            result[f"{path.stem}_mb"] = path.stat().st_size / 1e6
    return result


def _times(path: Path) -> tuple[float, float]:
    """Return the CPU seconds of the page's main thread: to open it, and to change a filter."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def seconds_once_drawn() -> float:
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return next(one["value"] for one in metrics if one["name"] == "TaskDuration")

        page.goto(path.as_uri())
        opening = seconds_once_drawn()
        page.evaluate(_FILTER)
        return opening, seconds_once_drawn() - opening
