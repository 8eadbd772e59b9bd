"""A run's page under a user's hands: typing, dragging, searching, and small windows."""

import shutil
import sys

import pytest

from harness.browser import chromium, opened
from harness.user import User

FIELDS = "first-rank", "last-rank", "first-time", "last-time"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def path(tmp_path_factory, ring_store):
    user = User(tmp_path_factory.mktemp("handled"))
    shutil.copytree(ring_store, user.store)
    user.perflow("report", "--html", "page.html")
    return user.folder / "page.html"


@pytest.fixture
def page(browser, path):
    with opened(browser, path, viewport={"width": 1280, "height": 720}) as found:
        yield found


def bounds(page):
    return [float(page.input_value(f"#{field}")) for field in FIELDS]


def type_pair(page, field, first, last):
    page.click(f"#{field}", click_count=3)
    for text in (first, last):
        page.keyboard.type(str(text))
        page.keyboard.press("Tab")


def test_bounds_that_are_typed_past_the_old_ones_stay_as_typed(page):
    type_pair(page, "first-rank", 0, 0)
    type_pair(page, "first-rank", 1, 1)
    assert bounds(page)[:2] == [1, 1]
    step_s = page.evaluate("document.getElementById('heat').data[0].x[1]")
    for first, last in ((0, 1), (4, 7)):
        type_pair(page, "first-time", *(round(n * step_s, 6) for n in (first, last)))
        assert bounds(page)[2:] == pytest.approx([first * step_s, last * step_s])


def test_a_level_drag_takes_one_rank_and_its_result_is_in_view(page):
    page.evaluate("document.getElementById('timeline').scrollIntoView({block: 'center'})")
    assert page.is_disabled("#unselect")
    assert page.locator("#unselect").evaluate("e => +getComputedStyle(e).opacity") < 0.6
    box = page.locator("#heat .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 0.5 * box["width"], y := box["y"] + 0.75 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], y, steps=4)
    page.mouse.up()
    page.wait_for_selector("#timeline .selected:has-text(' from ')")
    assert bounds(page)[:2] == [1, 1]
    assert page.locator("#heat .nsewdrag").bounding_box() == box
    assert page.locator("#timeline .selected").bounding_box()["y"] < 700
    assert "do not follow the selection" in page.inner_text("#hottest")


def faint(page):
    return page.eval_on_selector_all(
        "#flame div", "all => all.filter(e => getComputedStyle(e).opacity < 0.5).length"
    )


def test_a_search_leads_to_a_match_that_is_too_small_to_see(page):
    names = page.eval_on_selector_all("#functions .name", "all => all.map(e => e.dataset.text)")
    rare = next(name for name in reversed(names) if name.startswith("kernel_"))
    page.fill("#search", rare)
    assert page.inner_text("#matched").endswith(" s")
    assert 0 < faint(page) < page.locator("#flame div").count()
    page.keyboard.press("Enter")
    assert page.locator("#flame .match").first.evaluate("e => e.style.width") == "100%"
    assert faint(page) == 0
    page.fill("#search", "no such function")
    assert (page.inner_text("#matched"), faint(page)) == ("Nothing matches", 0)
    page.click("h1")
    page.keyboard.press("Escape")
    assert page.is_disabled("#unzoom")


def test_what_a_match_calls_is_not_dimmed(page):
    page.fill("#search", "main")
    page.click("#flame [data-name=main]")
    assert page.locator("#flame div").count() > 20
    assert faint(page) == 0


def test_sorting_goes_to_the_top_and_the_theme_outlives_a_reload(page):
    scroller = page.locator(".scroll:has(#functions)")
    scroller.evaluate("e => e.scrollTop = 500")
    page.locator("#functions th button", has_text="Total").click()
    assert scroller.evaluate("e => e.scrollTop") == 0
    page.click("#theme")
    page.reload()
    page.wait_for_selector("body[data-drawn]")
    assert page.get_attribute("#theme", "aria-pressed") == "true"
    assert "`" not in page.inner_text("main")
    assert "2 cores in use" in page.inner_text(".tiles")


@pytest.mark.parametrize("width", [800, 400])
def test_a_narrow_window_cuts_nothing_off(browser, path, width):
    with opened(browser, path, viewport={"width": width, "height": 700}) as page:
        edges = page.eval_on_selector_all(
            "nav > *", "all => all.map(e => e.getBoundingClientRect().right)"
        )
        assert max(edges) <= width == page.evaluate("document.documentElement.scrollWidth")
        assert page.locator("#functions .name").first.bounding_box()["width"] >= 200


def test_a_finding_leads_to_its_evidence(browser, user):
    script = "import time\ndef await_data(): time.sleep(1.5)\nawait_data()"
    (user.folder / "fetch.py").write_text(script)
    user.profile(sys.executable, "fetch.py")
    user.perflow("report", "--html", "page.html")
    with opened(browser, user.folder / "page.html") as page:
        page.locator(".finding", has_text="await_data").first.locator("a").click()
        assert page.url.endswith("#calls")
        assert page.locator("#metric option:checked").inner_text() == "Wall time"
        assert float(page.get_attribute("#flame .match", "data-value")) > 0.7
