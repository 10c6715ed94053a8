"""The pages in a real browser, with a real keyboard and fingers."""

import shutil

import pytest

PHONE = dict(viewport=dict(width=390, height=844), has_touch=True, is_mobile=True)
DESKTOP = dict(viewport=dict(width=1440, height=900))
MARKUP = "</script><img src=x>"


@pytest.fixture(scope="module")
def browser():
    """While Playwright runs, no other event loop can in this thread, so it ends with a module."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    from benchmarks.chromium import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a URL in a new window. A page must raise no error, and reach no other host."""
    problems = []
    pages = []

    def check(request):
        if not request.url.removeprefix("blob:").startswith(("file:", "http://127.0.0.1:")):
            problems.append(request.url)

    def open_page(url, screen=DESKTOP):
        page = browser.new_page(**screen)
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", check)
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems, problems


def cards(page, within=".gallery figcaption"):
    """Return the words of each card."""
    texts = page.locator(within).all_inner_texts()
    return [" | ".join(filter(None, text.replace(MARKUP, "X").split("\n"))) for text in texts]


def wait_for(page, condition):
    """The service's pages forbid the `eval` that Playwright's own waiting needs."""
    for _ in range(1500):
        if condition():
            return
        page.wait_for_timeout(20)
    raise TimeoutError


def tab_to(page, target, key="Tab"):
    """Press Tab until the target has the focus."""
    for _ in range(80):
        page.keyboard.press(key)
        if target.evaluate("node => node === document.activeElement"):
            return
    raise AssertionError("the keyboard does not reach it")


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def width_of(locator):
    return locator.bounding_box()["width"]


def loaded_widths(page, images=".gallery img"):
    return page.locator(images).evaluate_all("all => all.map(one => one.naturalWidth)")
