import pytest

from mmhoi.formats import write_annotations
from tests.annotation_makers import FAR, LEFT, RIGHT, make_images, make_truth
from tests.browser import in_browser

MARKUP = "</script><img src=x>"


@pytest.fixture
def image_dir(tmp_path):
    images = {
        "<b>é #1.png": [("ride", MARKUP, LEFT, RIGHT), ("hold", "cup", LEFT, FAR, True)],
        "b.tif": [("hold", MARKUP, LEFT, RIGHT), ("wave", None, LEFT, None)],
        **{f"{n}.jpg": [] for n in range(98)},
    }
    write_annotations(make_truth(images), tmp_path / "own.json")
    return make_images(tmp_path / "photos", *list(images)[:2], size=(100, 100))


def test_a_browser_draws_filters_and_keeps_names_as_text(mmhoi, tmp_path, image_dir):
    mmhoi("browse", "own.json", "--out", "seen")
    script = """
    seen.push(cards().length, await loaded(), all("img, b > *").length);
    seen.push(all(".pair path:not(.shadow)", all(".card")[1]).map(path => path.getAttribute("d")));
    seen.push(choose("verb", "hold").length, choose("object", "</script"));
    seen.push(all("#verb option").map(option => option.text), all("#count")[0].value);
    all(".gallery svg")[0].dispatchEvent(new Event("click"));
    seen.push(all("dialog[open] image").length);
    all("#idle")[0].click(); all(".more")[0].click();
    seen.push(cards().length, all("#count")[0].value);
    """
    seen = in_browser(tmp_path / "seen" / "index.html", script)
    assert seen[:3] == [24, [100, 100], 0]
    assert seen[3][:3] == ["M0 0H10V10H0Z", "M0 0H10V10H0Z", "M20 0H30V10H20Z"]
    assert seen[4:6] == [2, [f"person: hold {MARKUP} | person: wave | b.tif"]]
    assert seen[6:] == [
        ["all", "hold (1)", "ride (1)"],
        "1 of 100 images",
        1,
        48,
        "98 of 100 images",
    ]


def test_a_second_run_replaces_only_its_own_files(mmhoi, tmp_path, image_dir):
    mmhoi("browse", "own.json", "--out", "seen", "--images", image_dir)
    copies = make_images(tmp_path / "seen" / "index_files", "mine.jpg")
    (image_dir / "b.tif").write_text("broken")
    mmhoi("browse", "own.json", "--out", "seen", "--images", image_dir)
    assert len(list(copies.glob("*.jpg"))) == 2 and (copies / "mine.jpg").exists()
    (tmp_path / "index.html").write_text("my site")
    assert "not overwritten" in mmhoi("browse", "own.json", "--out", ".", status=1)
