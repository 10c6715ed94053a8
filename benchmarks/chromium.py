"""The installed Chromium, headless, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from mmhoi.errors import InputError


@contextmanager
def chromium() -> Iterator[Browser]:
    """Yield the browser. Playwright downloads none of its own."""
    program = shutil.which("chromium")
    if not program:
        raise InputError("this needs chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        ) as browser,
    ):
        yield browser
