"""`mmhoi serve --index`, over HTTP and in Chromium."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from benchmarks.client import form_body
from mmhoi.apis import Archive, index
from mmhoi.io.video_reader import VideoReader
from mmhoi.serve.clips import clip_around
from mmhoi.serve.settings import Access
from mmhoi.serve.teaching import Teaching
from tests.browser import DESKTOP, PHONE, cards, fits_the_screen, loaded_widths, wait_for
from tests.index_makers import BLUE, RED, save, save_colour_model, scene
from tests.servers import serving
from tests.video_makers import write_video

PHRASE = "<b>waving"


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    """Five red people and five blue ones; and two videos, in which one appears after 4 s."""
    folder = tmp_path_factory.mktemp("indexed")
    model = save_colour_model(folder / "model.pth")
    for number in range(5):
        for name, colour in (("red", RED), ("blue", BLUE)):
            image = scene(np.add(colour, (0, 8 * number, 0)), gear=False)
            save(image, folder / "photos" / f"{name} <i>{number}.png")
    (folder / "videos").mkdir()
    for name, codec, colour in (("a #1.mp4", "h264", RED), ("b.avi", "mjpeg", BLUE)):
        frames = [scene()] * 40 + [scene(colour, gear=False)] * 20
        write_video(folder / "videos" / name, frames, codec=codec)
    for name in ("photos", "videos"):
        index(folder / name, folder / f"{name}.index", model=model)
    return folder


@pytest.fixture
def start(indexed, tmp_path, mmhoi):
    """Starts a service on this test's own copy of an index."""
    for name in ("photos.index", "videos.index"):
        shutil.copytree(indexed / name, name)
    shutil.copy(indexed / "model.pth", tmp_path)

    @contextmanager
    def start(name="photos", access=None):
        archive = Archive(f"{name}.index", "model.pth")
        with serving(archive.predictor, access, Teaching(archive)) as client:
            yield client

    return start


def post(client, path, **fields):
    return client.request("POST", path, form_body(fields.items()))


def test_a_search_gives_the_lines_of_the_command(start, mmhoi, indexed):
    example = indexed / "photos" / "red <i>0.png"
    options = "--model", "model.pth", "--threshold", 0, "--top", 3, "--like", example
    mmhoi("search", "photos.index", "waving", "--out", "found", *options)
    with start() as client:
        fields = dict(find="waving", threshold=0, top=3, like=example.read_bytes())
        hits = post(client, "/search", **fields).json()["hits"]
    for hit in hits:
        assert hit["interactions"][0].pop("key").startswith(hit.pop("id"))
    assert hits == list(map(json.loads, Path("found/predictions.jsonl").read_text().splitlines()))


def test_bad_input_is_refused(start, indexed):
    with start() as client:
        hit = post(client, "/search", find="waving", threshold=0).json()["hits"][0]
        key = hit["interactions"][0]["key"]
        replies = {
            "name a phrase": post(client, "/search", top=1),
            "top": post(client, "/search", find="waving", top=1001),
            "like": post(client, "/search", like=indexed / "photos" / "red <i>0.png"),
            "not the key": post(
                client, "/marks", phrase="a", key=f"{hit['id']}_9_-1", mark="right"
            ),
            "no image with": post(client, "/marks", phrase="a", key="1_0_-1", mark="right"),
            "choices": post(client, "/marks", phrase="a | b", key=key, mark="right"),
            "too few": post(client, "/lessons", phrase="waving"),
            "nothing has been": client.request("GET", "/model"),
            "id 99999999999999999999": client.request("GET", f"/hits/{'9' * 20}/image"),
            "Not Found": client.request("GET", "/hits/..%2F..%2Fmodel.pth/image"),
            "no video": client.request("GET", f"/hits/{hit['id']}/video"),
        }
    for message, reply in replies.items():
        assert reply.status in (404, 422) and message in reply.json()["detail"]


def test_a_moved_file_and_marks_that_cannot_be_stored_are_named(start, visit):
    save(scene(RED), "own/a.png")
    index("own", "own.index", model="model.pth")
    with start("own") as client:
        (hit,) = post(client, "/search", find="waving", threshold=0).json()["hits"]
        Path("own/a.png").unlink()
        reply = client.request("GET", f"/hits/{hit['id']}/image")
        assert reply.status == 404 and "a.png: has moved" in reply.json()["detail"]
        page = visit(f"{client.url}/#tab=archive&q=waving")
        page.wait_for_selector(".card")
        Path("own.index/marks.db").mkdir()
        page.get_by_label("Right").click()
        assert "cannot hold the marks" in page.wait_for_selector("#problem").inner_text()
        assert not page.locator("[aria-pressed=true]").count()


def test_an_export_cannot_search(mmhoi):
    assert "not an export" in mmhoi("serve", "--port", 0, "--index", "a", "--model", ".", status=1)


def colours(page):
    page.wait_for_selector("#archive[aria-busy=false]")
    return [name.split()[0] for name in cards(page, ".card .file")]


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["keyboard", "phone"])
def test_marks_teach_the_model_and_outlast_a_restart(start, visit, screen):
    with start() as client:
        page = visit(client.url, screen)
        page.click("#archive-tab")
        page.fill("#query", PHRASE)
        page.press("#query", "Enter")
        page.wait_for_selector(".card")
        before = colours(page)
        wanted = before[-1]
        assert len(before) == 10 and before[:5] != [wanted] * 5 and fits_the_screen(page)
        assert page.is_disabled("#teach")
        if screen is PHONE:
            for card, colour in zip(page.locator(".card").all()[:8], before, strict=False):
                card.get_by_label("Right" if colour == wanted else "Wrong").tap()
        else:
            page.locator(".enlarge").first.press("Enter")
            wait_for(page, lambda: loaded_widths(page, "dialog img") == [96, 96])
            page.keyboard.type("".join("y" if one == wanted else "n" for one in before[:8]))
            page.keyboard.press("Escape")
        page.click("#teach")
        page.wait_for_selector("#lesson")
        assert colours(page)[:5] == [wanted] * 5  # Two of them were never marked.
        assert "100% of cases" in page.inner_text("#advice") and "▲" in cards(page, ".corner")[0]
        with page.expect_download() as download:
            page.click("#download")
        download.value.save_as("taught.pth")
        page.check("#before")
        assert colours(page) == before
        state = page.url.partition("#")[2]

    hits = Archive("photos.index", "taught.pth").search(PHRASE)
    assert [hit.path.name.split()[0] for hit in hits] == [wanted] * 5
    with start() as client:
        page = visit(f"{client.url}/#{state}", screen)
        page.wait_for_selector(".card")
        assert colours(page) == before and page.locator("[aria-pressed=true]").count() == 8
        page.uncheck("#before")
        assert colours(page)[:5] == [wanted] * 5
        page.select_option("#view", "unmarked")
        assert len(colours(page)) == 2
        page.select_option("#view", "marked")
        assert colours(page) == before[7::-1]
        page.locator("[aria-pressed=true]").first.click()
        page.click("#forget")
        page.wait_for_selector("#lesson", state="hidden")
        assert colours(page) == before and page.locator("[aria-pressed=true]").count() == 7
        assert not page.locator(".card i, b b").count()


def test_detect_uses_a_lesson_only_when_asked(start, indexed):
    image = (indexed / "photos" / "red <i>0.png").read_bytes()
    with start() as client:
        before = client.detect(image, ["waving"], threshold=0).json()
        for hit in post(client, "/search", find="waving", threshold=0).json()["hits"]:
            mark = "right" if "red" in hit["file_name"] else "wrong"
            post(client, "/marks", phrase="Waving ", key=hit["interactions"][0]["key"], mark=mark)
        assert post(client, "/lessons", phrase="waving").json()["auc"] == 100
        assert client.detect(image, ["waving"], threshold=0).json() == before
        assert client.detect(image, ["waving"], threshold=0, taught=True).json() != before


def moment(page, name):
    """Open a video's hit, and return the time that its player then stands at."""
    page.locator(".card", has_text=f"{name} at 0:04.0").locator(".enlarge").click()
    page.keyboard.press("v")
    script = "all => all.some(video => video.readyState > 1 && video.currentTime)"
    wait_for(page, lambda: page.locator("video").evaluate_all(script))
    time = page.locator("video").evaluate("video => video.currentTime")
    page.get_by_label("Close", exact=True).click()
    page.wait_for_selector("video", state="detached")
    return time


def test_a_hit_leads_to_its_moment_in_any_video_and_behind_a_token(start, visit, monkeypatch):
    monkeypatch.setattr("mmhoi.serve.index_routes.VIDEO_BYTES_AT_ONCE", 2000)
    with start("videos", Access(token="s3cret")) as client:
        page = visit(f"{client.url}/#tab=archive&q=waving")
        page.fill("#token", "s3cret")
        page.press("#token", "Enter")
        wait_for(page, lambda: loaded_widths(page) == [96, 96])
        assert moment(page, "a #1.mp4") == 4
        assert moment(page, "b.avi") == 3  # No browser plays that, so it gets a clip.

        (cookie,) = page.context.cookies()
        headers = {"Cookie": f"{cookie['name']}={cookie['value']}"}
        image = "/" + page.locator(".card img").first.get_attribute("src")
        assert client.request("GET", image).status == 401
        assert client.request("GET", image, headers=headers).status == 200
        assert client.request("GET", "/model", headers=headers).status == 401
        video = image.replace("/image", "/video")
        part = client.request("GET", video, headers={**headers, "Range": "bytes=9-"})
        assert (part.status, len(part.content)) == (206, 2000)


def test_the_page_of_the_search_command_has_the_same_viewer(start, mmhoi, visit):
    options = "--model", "model.pth", "--threshold", 0, "--out", "found"
    mmhoi("search", "videos.index", PHRASE, "jumping", *options)
    page = visit(Path("found/index.html").absolute().as_uri())
    page.select_option("#phrase", PHRASE)
    wait_for(page, lambda: loaded_widths(page) == [96, 96])
    assert all(card.startswith(PHRASE) for card in cards(page))
    assert moment(page, "a #1.mp4") == 4


@pytest.mark.parametrize("suffix", ["mkv", "ts", "264"])
@pytest.mark.parametrize("time", [1, 6.4])
def test_a_clip_holds_the_moment_at_the_time_that_it_states(tmp_path, suffix, time):
    def bar_places(file):
        return {round(one.time, 1): one.image[0, :, 0].argmax() for one in VideoReader(file, "")}

    frames = np.zeros((80, 16, 80, 3), np.uint8)
    frames[range(80), :, range(80)] = 255
    file = write_video(tmp_path / f"a.{suffix}", frames, format="h264" if suffix == "264" else None)
    content, hit_time = clip_around(file, "a", time)
    (tmp_path / "clip.mp4").write_bytes(content)
    assert hit_time == pytest.approx(min(time, 3))
    assert bar_places(tmp_path / "clip.mp4")[round(hit_time, 1)] == bar_places(file)[time]
