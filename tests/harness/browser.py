"""A page in headless Chromium, which has no network."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from harness.apps import need


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        unresolved = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=[unresolved])
        yield browser
        browser.close()


@contextmanager
def opened(browser, path, **options):
    """It fails the test if the page logs anything, throws, or asks for anything but itself."""
    faults, requests = [], []
    page = browser.new_page(offline=True, **{"viewport": {"width": 1280, "height": 900}} | options)
    page.set_default_timeout(90_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    try:
        page.goto(path.as_uri())
        if page.locator("script").count():
            page.wait_for_selector("body[data-drawn]")
        yield page
    finally:
        page.close()
        assert faults == []
    assert {url for url in requests if not url.startswith(("blob:", "data:"))} == {path.as_uri()}


def traces(page, chart):
    return page.evaluate("id => document.getElementById(id).data", chart)


def frames(page, level=None):
    """The flame graph's drawn frames, or those of one level, with their widths' values."""
    chosen = "#flame div" + (f"[aria-level='{level}']" if level else "")
    pairs = page.eval_on_selector_all(
        chosen, "all => all.map(e => [e.dataset.name, +e.dataset.value])"
    )
    return dict(reversed(pairs))


def rows(page, table):
    read = """all => all.map(row =>
        [...row.cells].map(cell => cell.dataset.value ?? cell.dataset.text ?? cell.innerText))"""
    return page.eval_on_selector_all(f"#{table} tbody tr", read)
