"""The pages in a real browser."""

import shutil

import pytest

from benchmarks.chromium import run_in_page

HELPERS = """
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const cards = () => all(".gallery figcaption").map(caption =>
  all("b, li, div", caption).map(part => part.textContent).filter(Boolean).join(" | "));
const choose = (id, choice) => {
  const select = document.getElementById(id);
  select.selectedIndex = typeof choice === "number" ? choice
    : [...select.options].findIndex(option => option.text.startsWith(choice));
  select.dispatchEvent(new Event("change"));
  return cards();
};
const loaded = () => Promise.all(all(".gallery image").map(image => new Promise(done => {
  const copy = new Image();
  copy.onload = copy.onerror = () => done(copy.naturalWidth);
  copy.src = image.getAttribute("href");
})));
"""


def in_browser(page, script):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    return run_in_page(page, HELPERS + script, "--virtual-time-budget=10000")
