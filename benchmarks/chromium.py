"""Running a script in a page, in headless Chromium."""

import html
import json
import os
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--dump-dom"),
    "--window-size=1400,1000",
)


def run_in_page(page: Path, script: str, *flags: str) -> list[Any]:
    """Run ``script`` once the page has loaded, and return what it pushed onto ``seen``."""
    probe = page.with_name(f"probe-{page.name}")
    ending = f"""<script>addEventListener("load", async () => {{
      const seen = [];
      try {{ {script} }} catch (error) {{ seen.push(String(error)); }}
      document.title = JSON.stringify(seen);
    }});</script>"""
    probe.write_text(page.read_text("utf-8") + ending, "utf-8")
    flags += ("--no-sandbox",) * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", *_FLAGS, *flags, f"--user-data-dir={profile}"]
        done = subprocess.run(
            [*command, probe.absolute().as_uri()], capture_output=True, timeout=180
        )
    probe.unlink()
    return json.loads(html.unescape(re.findall("<title>(.*?)</title>", done.stdout.decode())[0]))
