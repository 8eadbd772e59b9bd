"""How long a page takes to open, by its own clock."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright


def load_times(path: Path, rounds: int) -> list[tuple[float, float]]:
    """The seconds until it can be used, and until its charts are drawn. Each has a new tab."""
    times = []
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[offline]
        )
        for _ in range(rounds):
            page = browser.new_page(offline=True)
            page.goto(path.as_uri())
            page.wait_for_selector("body[data-drawn]")
            marks = page.evaluate("({...document.body.dataset})")
            times.append((int(marks["usable"]) / 1e3, int(marks["drawn"]) / 1e3))
            page.close()
    return times
