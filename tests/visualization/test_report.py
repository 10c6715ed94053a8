import re

import pytest

from mmhoi.cli import main
from mmhoi.formats import write_annotations
from tests.annotation_makers import (
    FAR,
    LEFT,
    PREDICTIONS_FILE,
    RIGHT,
    TRUTH_FILE,
    make_images,
    make_predictions,
    make_truth,
    write_predictions,
)
from tests.browser import in_browser

CLICKS = """
const table = document.getElementById("classes"), box = document.getElementById("filter");
const verbs = () => [...table.tBodies[0].rows].filter(row => !row.hidden)
  .map(row => row.cells[0].textContent).join();
for (const _ of [1, 2]) { table.querySelectorAll("th button")[2].click(); seen.push(verbs()); }
box.value = "STOP_sign"; box.dispatchEvent(new Event("input")); seen.push(verbs());
"""
MARKUP = "</script><img src=x>"


@pytest.fixture
def page(tmp_path):
    def copy(source, name):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source.read_text().replace("horse", "<b>x</b>"))
        return str(tmp_path / name)

    files = [copy(PREDICTIONS_FILE, f"{folder}/found.jsonl") for folder in ("one", "t&o")]
    out = tmp_path / "report.html"
    assert main(["report", copy(TRUTH_FILE, "truth.json"), *files, "--out", str(out)]) == 0
    return out


def test_the_page_is_self_contained_and_names_stay_text(page):
    text = page.read_text(encoding="utf-8")
    assert "<b>" not in text and "&lt;b&gt;x&lt;/b&gt;" in text
    assert "one/found.jsonl" in text and "t&amp;o/found.jsonl" in text
    assert text.count(">83.33<") == 2
    assert not re.search(r"src=|href=|url\(|@import", text)


def test_a_browser_sorts_by_number_and_filters(page):
    assert in_browser(page, CLICKS) == ["hold,smile,ride", "ride,smile,hold", "hold"]


def test_a_browser_shows_each_kind_of_mistake_and_where_two_models_differ(mmhoi, tmp_path):
    ride, pet = ("ride", MARKUP, LEFT, RIGHT), ("pet", MARKUP, LEFT, RIGHT)
    truth = {"a #1.jpg": [ride], "b.jpg": [pet], "c.jpg": [ride], "absent.jpg": [pet]}
    write_annotations(make_truth(truth), tmp_path / "truth.json")
    one = {
        "a #1.jpg": [(*ride, 0.9), (*ride, 0.8)],
        "b.jpg": [(*ride, 0.7), ("pet", MARKUP, LEFT, FAR, 0.6)],
        "c.jpg": [(*ride, 0.5)],
    }
    write_predictions(tmp_path / "one", make_predictions(one))
    write_predictions(tmp_path / "two", make_predictions({"b.jpg": [(*pet, 0.4)]}))
    make_images(tmp_path / "photos", *list(truth)[:3], size=(100, 100))
    mmhoi("report", "truth.json", "one", "two", "--images", "photos")
    script = """
    seen.push(await loaded());
    for (const view of [0, 1, 4]) seen.push(choose("view", view));
    document.querySelector("#classes tbody tr").click(); seen.push(cards());
    """
    loaded, *views = in_browser(tmp_path / "report.html", script)
    wrong, missed, differ, chosen = ([c.replace(MARKUP, "X") for c in view] for view in views)
    assert loaded == [100] * 3
    assert wrong == [
        "ride X: duplicate | predicted: ride X 0.8 | true: ride X | a #1.jpg",
        "ride X: wrong verb | predicted: ride X 0.7 | true: pet X | b.jpg",
        "pet X: wrong box | predicted: pet X 0.6 | true: pet X | b.jpg",
    ]
    assert missed == [
        "pet X: wrong verb | predicted: ride X 0.7 | true: pet X | b.jpg",
        "ride X: low score | predicted: ride X 0.5 | true: ride X | c.jpg",
    ]
    assert differ == [
        "ride X: found only by one | one: ride X 0.9 | two: nothing | true: ride X | a #1.jpg",
        "pet X: found only by two | one: ride X 0.7 | two: pet X 0.4 | true: pet X | b.jpg",
    ]
    assert chosen == differ[:1]


def test_a_folder_without_the_images_is_named(mmhoi):
    message = mmhoi("report", TRUTH_FILE, PREDICTIONS_FILE, "--images", ".", status=1)
    assert "holds no picture" in message
