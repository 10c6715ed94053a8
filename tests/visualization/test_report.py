import os
import re
import shutil
import subprocess

import pytest

from mmhoi.cli import main
from tests.annotation_makers import PREDICTIONS_FILE, TRUTH_FILE

CLICKS = """<script>
const table = document.getElementById("classes"), box = document.getElementById("filter");
const verbs = () => [...table.tBodies[0].rows].filter(row => !row.hidden)
  .map(row => row.cells[0].textContent).join();
const seen = [];
for (const _ of [1, 2]) { table.querySelectorAll("th button")[2].click(); seen.push(verbs()); }
box.value = "STOP_sign"; box.dispatchEvent(new Event("input")); seen.push(verbs());
document.title = seen.join(" ");
</script>"""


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


def test_a_browser_sorts_by_number_and_filters(page, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    page.write_text(page.read_text(encoding="utf-8") + CLICKS, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", "--dump-dom"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "<title>hold,smile,ride ride,smile,hold hold</title>" in shown
