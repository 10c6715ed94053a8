import re

import pytest

from mmhoi.cli import main
from mmhoi.formats import write_annotations
from tests.annotation_makers import (
    LEFT,
    PREDICTIONS_FILE,
    RIGHT,
    TRUTH_FILE,
    make_images,
    make_predictions,
    make_truth,
    write_predictions,
)
from tests.browser import MARKUP, PHONE, cards, fits_the_screen, loaded_widths, tab_to, wait_for


@pytest.fixture
def file(tmp_path):
    def copy(source, name):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source.read_text().replace("horse", "<b>x</b>"))
        return str(tmp_path / name)

    files = [copy(PREDICTIONS_FILE, f"{folder}/found.jsonl") for folder in ("one", "t&o")]
    out = tmp_path / "report.html"
    assert main(["report", copy(TRUTH_FILE, "truth.json"), *files, "--out", str(out)]) == 0
    return out


def test_the_page_is_self_contained_and_names_stay_text(file):
    text = file.read_text(encoding="utf-8")
    assert "<b>x" not in text and "&lt;b&gt;x&lt;/b&gt;" in text
    assert "one/found.jsonl" in text and "t&amp;o/found.jsonl" in text
    assert text.count(">83.33<") == 2
    assert not re.search(r"src=|href=|url\(|@import|https:", text)


@pytest.fixture
def report(mmhoi, tmp_path):
    """Writes the report of some models, and gives its URL. An image named absent is so."""

    def write(truth, **models):
        write_annotations(make_truth(truth), tmp_path / "truth.json")
        for name, found in models.items():
            write_predictions(tmp_path / name, make_predictions(found))
        make_images(tmp_path / "photos", *(truth.keys() - {"absent.jpg"}), size=(100, 100))
        mmhoi("report", "truth.json", *models, "--images", "photos")
        return (tmp_path / "report.html").as_uri()

    return write


RIDE, PET, FEED = ((verb, MARKUP, LEFT, RIGHT) for verb in ("ride", "pet", "feed"))
EXACT = "overlap: subject 1.00, object 1.00"


@pytest.fixture
def two_models(report):
    truth = {"a #1.jpg": [RIDE, FEED], "b.jpg": [PET], "c.jpg": [RIDE], "absent.jpg": [PET]}
    one = {
        "a #1.jpg": [(*RIDE, 0.9), (*RIDE, 0.8)],
        "b.jpg": [(*RIDE, 0.7), ("pet", MARKUP, LEFT, (26, 0, 36, 10), 0.6)],
        "c.jpg": [(*RIDE, 0.5)],
    }
    two = {"b.jpg": [(*PET, 0.4), (*RIDE, 0.99), (*RIDE, 0.98)], "a #1.jpg": [(*RIDE, 0.95)]}
    return report(truth, one=one, two=two)


def test_it_shows_each_kind_of_mistake(visit, two_models):
    page = visit(f"{two_models}#model=one&list=false+positives")
    wait_for(page, lambda: loaded_widths(page) == [100] * 3)
    assert cards(page) == [
        f"ride X: duplicate | one: ride X | rank 2, within the top 2 | {EXACT} | 0.8 "
        "| true: ride X | a #1.jpg",
        f"ride X: wrong verb | one: ride X | rank 3, outside the top 2 | {EXACT} | 0.7 "
        "| true: pet X | b.jpg",
        "pet X: wrong box | one: pet X | rank 1, within the top 2 "
        "| overlap: subject 1.00, object 0.25 | 0.6 | true: pet X | b.jpg",
    ]
    page.select_option("#list", "misses")
    assert cards(page, ".card b") == [
        "feed X: missing verb",
        "pet X: wrong verb",
        "ride X: low score",
    ]


def test_a_difference_gives_the_ranks_and_each_model_has_one_colour(visit, two_models):
    page = visit(f"{two_models}#list=differences")
    assert cards(page)[0] == (
        f"ride X: found only by one | one: ride X | found: rank 1, within the top 2 | {EXACT} | 0.9"
        f" | two: ride X | low score: rank 3, outside the top 2 | {EXACT} | 0.95"
        " | true: ride X | a #1.jpg"
    )

    def colours(selector):
        script = "all => all.map(one => one.style.getPropertyValue('--colour'))"
        return page.locator(selector).evaluate_all(script)

    first, second = colours("#classes .badge")
    assert colours(".card:first-child li")[:2] == [first, second] and first != second
    page.select_option("#list", "misses")
    page.select_option("#model", "two")
    assert set(colours(".card li:first-child")) == {second}


def test_of_two_people_with_nearly_one_box_the_other_is_no_wrong_verb(visit, report):
    twin = ("ride", MARKUP, (1, 0, 11, 10), RIGHT)
    url = report({"a.jpg": [RIDE, twin]}, only={"a.jpg": [(*RIDE, 0.9)]})
    assert cards(visit(url)) == [
        "ride X: shared detection | predicted: ride X | rank 1, within the top 2 "
        "| overlap: subject 0.81, object 1.00 | 0.9 | true: ride X | true: ride X | a.jpg"
    ]


def test_a_miss_shows_the_detection_that_came_close(visit, report):
    close = ("ride", MARKUP, LEFT, (24, 0, 34, 10), 0.9)
    page = visit(
        report({"a.jpg": [RIDE], "b.jpg": [RIDE]}, only={"a.jpg": [close]}) + "#list=misses"
    )
    wrong_box, undetected = cards(page)
    assert "ride X: wrong box" in wrong_box and "subject 1.00, object 0.42" in wrong_box
    assert "not detected | predicted: nothing" in undetected


def cell(page, verb, column):
    return page.locator(f"#classes tr[data-class^={verb}] td:nth-child({column}) button")


def test_a_class_leads_to_its_mistakes_of_that_model_whatever_was_chosen(visit, two_models):
    page = visit(f"{two_models}#model=one&list=false+positives&kind=duplicate")
    cell(page, "feed", 1).click()  # It has only misses.
    assert cards(page, ".card b") == ["feed X: missing verb"] * 2
    tab_to(page, cell(page, "ride", 3), "Shift+Tab")
    page.keyboard.press("Enter")
    of_second = cards(page)
    assert len(of_second) == 4 and all("| two: " in card for card in of_second)
    assert 0 <= page.locator("#mistakes-section").bounding_box()["y"] < 100
    cell(page, "pet", 4).click()
    assert cards(page, ".card b") == ["pet X: found only by two"]
    page.go_back()
    assert cards(page) == of_second == cards(visit(page.url))


def test_it_says_which_model_is_better_and_which_classes_are_worst(visit, report):
    truth = {"0.jpg": [FEED], "1.jpg": [PET], "2.jpg": [PET]}
    truth |= {f"r{n}.jpg": [RIDE] for n in range(40)}
    found = [(f"r{n}.jpg", [(*RIDE, 0.5)]) for n in range(40)]
    page = visit(report(truth, weak=dict(found[:8]), same=dict(found[1:9]), strong=dict(found)))
    same, strong = cards(page, ".verdict")
    assert "same is not clearly different from Aweak: +0.00 mAP" in same
    better = re.search(r"strong is better than Aweak: \+24.24 mAP \(95% interval (\S+) to", strong)
    assert 0 < float(better[1]) < 24

    def names():
        return [name[:-2] for name in cards(page, "#classes tbody tr:visible td:first-child")]

    page.click("[data-section=classes]")
    assert names() == ["pet", "feed", "ride"]
    page.click("#classes th:nth-child(2) button")
    page.fill("#filter", "E_")
    page.reload()
    page.click("[data-section=classes]")
    assert names() == ["ride", "pet", "feed"]
    page.fill("#filter", "RID")
    assert names() == ["ride"]


def test_on_a_phone_a_class_and_its_ap_show_together(visit, two_models):
    page = visit(two_models, PHONE)
    last = page.locator("[data-section=mistakes]").bounding_box()
    assert last["x"] + last["width"] <= 390
    page.tap("[data-section=classes]")
    boxes = [cell(page, "ride", column).bounding_box() for column in (1, 2, 3)]
    assert all(0 <= box["x"] < box["x"] + box["width"] <= 390 for box in boxes)
    cell(page, "ride", 3).tap()
    assert page.input_value("#model") == "two" and fits_the_screen(page)


def test_a_folder_without_the_images_is_named(mmhoi):
    message = mmhoi("report", TRUTH_FILE, PREDICTIONS_FILE, "--images", ".", status=1)
    assert "holds no picture" in message
