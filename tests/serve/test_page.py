"""The page for photographs, in Chromium."""

from base64 import b64encode
from io import BytesIO

from PIL import Image

from mmhoi.serve.settings import Access
from tests.browser import MARKUP, PHONE, fits_the_screen, loaded_widths, tab_to, wait_for, width_of
from tests.servers import photo, serving

DROP = """async ([name, content]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(content), one => one.charCodeAt())], name));
  document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


def drop(page, name, content):
    page.wait_for_selector("#detect")
    page.evaluate(DROP, [name, b64encode(content).decode()])


def answers(page):
    page.wait_for_selector("#stage[aria-busy=false]")
    return sorted(page.locator("#answers .label").all_text_contents())


def expected(client, phrases, **threshold):
    line = client.detect(photo(), phrases, **threshold).json()
    return sorted(f"{one['phrase']}{one['score']:.2f}" for one in line["interactions"])


def test_a_dropped_photograph_gets_the_answers_of_detect_at_any_threshold(visit, client):
    phrases = ["sitting | standing", f"waving {MARKUP}"]
    page = visit(client.url)
    drop(page, f"{MARKUP}.png", photo())
    for phrase in phrases:
        page.fill("#phrase", phrase)
        page.press("#phrase", "Enter")
    usual = answers(page)
    assert usual and usual == expected(client, phrases)

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    tab_to(page, page.locator("#threshold"))
    page.keyboard.press("Home")
    assert usual != answers(page) == expected(client, phrases, threshold=0.01)
    assert page.locator("#stage .pair").count() == len(answers(page))
    assert "-F threshold=0.01" in page.text_content("#curl")
    page.keyboard.press("End")
    assert answers(page) == [] and "Nothing reaches" in page.inner_text("#status")
    page.go_back()
    assert answers(page) == usual and not requests and not page.locator("img[src=x]").count()

    page.go_forward()
    again = visit(page.url)
    again.wait_for_selector("#detect")
    assert again.locator("#phrases button").all_inner_texts() == phrases
    assert again.input_value("#threshold") == "1"


def test_on_a_phone_with_a_format_that_no_browser_shows(visit, client):
    tiff = BytesIO()
    Image.open(BytesIO(photo(200, 100))).save(tiff, "TIFF")
    page = visit(f"{client.url}/#find=sitting+|+standing", PHONE)
    with page.expect_file_chooser() as chooser:
        page.tap("#drop")
    files = {"a.tif": tiff.getvalue(), "b.png": photo()}
    chooser.value.set_files([dict(name=k, mimeType="image/x", buffer=v) for k, v in files.items()])
    assert answers(page) and fits_the_screen(page)
    wait_for(page, lambda: loaded_widths(page, "#detect img") == [200, 200, 120])
    page.locator("#answers .label").first.tap()
    assert page.locator("#stage .tag").count() == 1
    page.tap("#stage .enlarge", position=dict(x=360, y=175))
    wait_for(page, lambda: width_of(page.locator("dialog img")) == 390)
    page.get_by_label("Next").tap()
    page.wait_for_selector("dialog:has-text('b.png') .label")


def test_a_refusal_is_shown_and_can_be_undone(visit, client):
    page = visit(f"{client.url}/#find=the")
    drop(page, "notes.txt", b"text")
    assert "notes.txt: not a readable picture" in page.wait_for_selector("#problem").inner_text()
    drop(page, "a.png", photo())
    assert "says nothing" in page.wait_for_selector("#status.failed").inner_text()
    page.get_by_label("Remove the").click()
    page.wait_for_selector("#code")


def test_it_asks_for_the_token(visit, predictor):
    with serving(predictor, Access(token="s3cret")) as client:
        page = visit(client.url)
        for token, shown in (("wrong", "#problem"), ("s3cret", "#detect")):
            page.fill("#token", token)
            page.press("#token", "Enter")
            page.wait_for_selector(shown)
        drop(page, "a.png", photo())
        page.wait_for_selector("#code")
        assert "s3cret" not in page.url + page.content()


def test_the_api_is_described_with_no_other_host(visit, client):
    text = visit(f"{client.url}/docs").inner_text("main")
    assert all(word in text for word in ("POST /detect", "threshold", "32 megabytes", "503"))
    detect = client.request("GET", "/openapi.json").json()["paths"]["/detect"]["post"]
    assert "multipart/form-data" in detect["requestBody"]["content"]
