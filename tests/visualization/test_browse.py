from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mmhoi.formats import write_annotations
from mmhoi.visualization.pages import side_for
from tests.annotation_makers import FAR, LEFT, RIGHT, make_images, make_truth
from tests.browser import (
    MARKUP,
    PHONE,
    cards,
    fits_the_screen,
    loaded_widths,
    tab_to,
    wait_for,
    width_of,
)

KNIFE = (60, 60, 61, 61)


@pytest.fixture
def image_dir(tmp_path):
    images = {
        "<b>é #1.png": [("ride", MARKUP, LEFT, RIGHT), ("hold", "cup", LEFT, FAR, True)],
        "b.tif": [("hold", MARKUP, LEFT, RIGHT), ("wave", None, LEFT, None)],
        "c.jpg": [("cut_with", "knife", LEFT, KNIFE)],
        **{f"{n}.jpg": [] for n in range(97)},
    }
    write_annotations(make_truth(images), tmp_path / "own.json")
    return make_images(tmp_path / "photos", *list(images)[:3], size=(100, 100))


@pytest.fixture
def url(mmhoi, tmp_path, image_dir):
    mmhoi("browse", "own.json", "--out", "seen")
    return (tmp_path / "seen" / "index.html").as_uri()


def test_it_draws_filters_and_keeps_names_as_text(visit, url):
    page = visit(url)
    assert len(cards(page)) == 24 and page.locator("b > *, img[src=x]").count() == 0
    wait_for(page, lambda: loaded_widths(page) == [100] * 3)
    image = page.locator("img").first.bounding_box()
    box = page.locator(".card").first.locator(".pair:not(.faint) .object").last.bounding_box()
    middle = (box["x"] + box["width"] / 2 - image["x"]) / image["width"]
    assert middle == pytest.approx(0.25, abs=0.002)

    page.select_option("#verb", "hold")
    assert len(cards(page)) == 2
    page.select_option("#object", MARKUP)
    assert cards(page) == ["person: hold X | person: wave | b.tif"]
    assert page.locator("#verb option").all_inner_texts() == ["all", "hold (1)", "ride (1)"]
    assert page.inner_text("#count") == "1 of 100 images"
    page.check("#idle")
    page.locator(".card").last.scroll_into_view_if_needed()
    wait_for(page, lambda: len(cards(page)) == 48)
    assert page.inner_text("#count") == "97 of 100 images"


def test_the_state_is_in_the_address(visit, url):
    page = visit(url)
    page.select_option("#verb", "hold")
    page.locator("#file").press_sequentially("é #")
    filtered = cards(page)
    page.locator(".enlarge").click()
    assert len(filtered) == 1
    for again in (visit(page.url), page):
        again.reload()
        assert again.inner_text("dialog[open] .file") == "<b>é #1.png"
        again.keyboard.press("Escape")
        again.wait_for_selector("dialog", state="hidden")
        assert cards(again) == filtered and again.input_value("#file") == "é #"
    page.go_back()
    assert (page.input_value("#verb"), page.input_value("#file")) == ("hold", "")
    assert len(cards(page)) == 2
    page.go_back()
    assert page.input_value("#verb") == "" and len(cards(page)) == 24
    assert visit(f"{url}#verb=fly&open=%22").inner_text(".empty") == "No image fits these filters."


def drag(page, *fingers):
    """Move fingers across the screen; each is the x of its places in turn."""
    touch = page.context.new_cdp_session(page)
    for step, xs in enumerate(zip(*fingers, strict=True)):
        points = [dict(id=n, x=x, y=300) for n, x in enumerate(xs)]
        kind = "touchMove" if step else "touchStart"
        touch.send("Input.dispatchTouchEvent", dict(type=kind, touchPoints=points))
    touch.send("Input.dispatchTouchEvent", dict(type="touchEnd", touchPoints=[]))


def test_a_tap_right_after_a_swipe_counts(visit, url):
    page = visit(f"{url}#open=1", PHONE)
    closer = page.get_by_label("Close", exact=True).bounding_box()
    drag(page, range(350, 50, -50))
    page.touchscreen.tap(closer["x"] + 10, closer["y"] + 10)
    page.wait_for_selector("dialog", state="hidden")


def test_it_works_on_a_phone(visit, url):
    page = visit(url, PHONE)
    assert fits_the_screen(page)
    card = page.locator(".card").nth(1)
    card.locator(".label").last.tap()
    assert card.locator(".tag").all_text_contents() == ["wave"]
    assert card.locator(".dimmed").count() == 1
    card.locator(".enlarge").tap()
    large = page.locator("dialog img")
    wait_for(page, lambda: width_of(large) == 390 > width_of(card.locator("img")))

    drag(page, (300, 200, 100))
    wait_for(page, lambda: page.inner_text("dialog .file") == "c.jpg")
    drag(page, (150, 120, 100), (250, 280, 300))
    wait_for(page, lambda: width_of(large) == pytest.approx(780, abs=2))
    page.get_by_label("Close", exact=True).tap()
    page.wait_for_selector("dialog", state="hidden")


def test_the_keyboard_alone_is_enough(visit, url):
    page = visit(url)
    first, second = page.locator(".enlarge").all()[:2]
    tab_to(page, first)
    assert first.evaluate("node => getComputedStyle(node, '::after').borderTopWidth") == "4px"
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    assert page.locator(".tag").all_text_contents() == [f"ride {MARKUP}"]
    for key in ("Shift+Tab", "Enter", "ArrowRight", "ArrowRight", "ArrowLeft", "h"):
        page.keyboard.press(key)
    assert page.inner_text("dialog output") == "2 of 100" and page.is_hidden("dialog .overlay")
    page.keyboard.press("Escape")
    wait_for(page, lambda: second.evaluate("node => node === document.activeElement"))


def test_a_knife_of_one_pixel_can_be_checked(visit, url):
    page = visit(f"{url}#open=3")
    knife, arrow = (page.locator(f"dialog .{part}").last for part in ("object", "arrow"))
    ring, line = knife.bounding_box(), arrow.bounding_box()
    assert line["x"] + line["width"] < ring["x"] + ring["width"] / 2 - 10
    page.get_by_label("Look closer").click()
    stage, box = page.locator(".stage").bounding_box(), knife.bounding_box()
    assert width_of(page.locator("dialog img")) > 2500
    assert box["x"] + box["width"] / 2 == pytest.approx(stage["width"] / 2, abs=1)
    page.get_by_label("Previous").click()
    assert page.inner_text("dialog .file") == "b.tif"


def test_a_copy_keeps_enough_pixels_for_its_smallest_box(mmhoi, tmp_path):
    sides = [side_for(np.array([[0, 0, side, 1]]), 4000) for side in (100, 60, 8)]
    assert sides == [1280, 2560, 5120] and side_for(np.empty((0, 4)), 4000) == 1280
    truth = make_truth({"a.jpg": [("cut", "knife", LEFT, KNIFE)]})
    write_annotations(replace(truth, sizes=0 * truth.sizes), tmp_path / "own.json")
    make_images(tmp_path / "photos", "a.jpg", size=(2000, 100))
    mmhoi("browse", "own.json", "--out", "seen")
    with Image.open(next(tmp_path.glob("seen/*/*.jpg"))) as copy:
        assert copy.width == 2000


def test_a_second_run_replaces_only_its_own_files(mmhoi, tmp_path, image_dir):
    mmhoi("browse", "own.json", "--out", "seen", "--images", image_dir)
    copies = make_images(tmp_path / "seen" / "index_files", "mine.jpg")
    (image_dir / "b.tif").write_text("broken")
    mmhoi("browse", "own.json", "--out", "seen", "--images", image_dir)
    assert len(list(copies.glob("*.jpg"))) == 3 and (copies / "mine.jpg").exists()
    (tmp_path / "index.html").write_text("my site")
    assert "not overwritten" in mmhoi("browse", "own.json", "--out", ".", status=1)
