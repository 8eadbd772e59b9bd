"""Each page in a real browser, against SQL."""

import base64
import gzip
import json
import re

import pytest
from pytest import approx

import perflow
from harness.apps import line_of
from harness.browser import chromium, frames, opened, rows, traces
from harness.nodefiles import make_slowdown
from perflow.analysis import cube
from perflow.analysis.scope import Scope
from perflow.tables.verdicts import PART_COLUMNS
from perflow.text import seconds

HOTTEST = "kernel_aaaa"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def page_of(user, *arguments):
    user.perflow(*arguments, "--html", "page.html")
    return user.folder / "page.html"


def all_text(path):
    text = path.read_text()
    packed = re.search(r'id="data"[^>]*>([^<]*)', text)[1]
    return text.partition('id="data"')[0] + gzip.decompress(base64.b64decode(packed)).decode()


def check_numbers(page, ring):
    parts = [float(row[1]) for row in rows(page, "parts")]
    columns = ", ".join(column for column in PART_COLUMNS if column != "gpu_s")  # it had none
    assert parts == approx(ring.row(f"select {columns} from verdicts"))
    known = {
        row[:2]: row[2:]
        for row in ring.sql("select function, module, self_s, total_s from functions")
    }
    table = rows(page, "functions")
    assert len(table) > 50
    for self_s, _, total_s, _, function, module in table:
        if (function, module) in known:  # not a C++ name, which is shortened
            assert (float(self_s), float(total_s)) == approx(known[function, module])
    page.select_option("#metric", label="Wall time")
    wall_s = ring.value("select sum(wall_s) from wall_stacks")
    assert frames(page)["all"] == approx(wall_s, abs=0.001)
    page.select_option("#metric", label="CPU time")
    assert frames(page)["all"] == approx(ring.value("select cpu_s from runs"))

    heat = traces(page, "heat")[0]
    width_s = ring.value("select max(width_s) from timeline")
    query = "select sum(cpu_s) from timeline where category = 'compute' and rank = ?"
    assert [sum(row) * width_s for row in heat["z"]] == approx(
        [ring.value(query, r) for r in (0, 1)]
    )
    assert traces(page, "matrix")[0]["z"] == [[None, 100], [100, None]]  # 25 times 4 KiB
    assert {bars["name"]: sum(bars["y"]) for bars in traces(page, "sizes")} == {
        "Point-to-point": 50,
        "Collective": 50,
    }
    most = ring.value("select max(most_resident_bytes) / 2**20 from memory where rank >= 0")
    assert max(traces(page, "memory")[0]["y"]) == approx(most)


def check_flame_graph(page, ring):
    own_s = ring.self_seconds()[HOTTEST]
    page.fill("#search", HOTTEST.upper())
    share = 100 * own_s / ring.value("select cpu_s from runs")
    assert page.inner_text("#matched") == f"{share:.1f} % matches: {seconds(own_s)}"
    page.fill("#search", "")

    page.click("#flame [data-name=main]")
    assert page.locator("#flame [data-name=main]").evaluate("e => e.style.width") == "100%"
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    level = int(page.get_attribute("#flame [data-name=main]", "aria-level"))
    assert len(frames(page, level + 1)) == 1
    page.keyboard.press("Escape")
    assert len(frames(page, level + 1)) > 10

    page.check("#invert")
    assert frames(page, 2)[HOTTEST] == approx(own_s)
    page.uncheck("#invert")
    page.select_option("#rank", label="rank 1")
    assert frames(page)["all"] == approx(ring.value("select cpu_s from ranks where rank = 1"))
    for metric, query in {
        "page-faults": """select sum(value) from stack_events
            where rank = 1 and event = 'page-faults'""",
        "Waiting that it caused": """select sum(wall_s) from wait_causes
            where culprit = 1 and path_id >= 0""",
    }.items():
        if expected := ring.value(query):
            page.select_option("#metric", label=metric)
            assert frames(page)["all"] == approx(expected, abs=1e-4)
    page.select_option("#metric", label="CPU time")


def check_selection(page, ring):
    def selected():
        fields = "first-rank", "last-rank", "first-time", "last-time"
        bounds = [float(page.input_value(f"#{field}")) for field in fields]
        query = """select coalesce(sum(cpu_s), 0) from timeline
            where rank between ? and ? and time_s + width_s / 2 between ? and ?"""
        assert frames(page)["all"] == approx(ring.value(query, *bounds))
        return bounds

    page.locator("#heat").scroll_into_view_if_needed()
    box = page.locator("#heat .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 0.1 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 0.4 * box["height"], steps=4)
    page.mouse.up()
    page.wait_for_selector("#frame:has-text('in rank 0 from')")
    elapsed_s = ring.value("select elapsed_s from runs")
    assert selected() == approx([0, 0, 0.5 * elapsed_s, 0.8 * elapsed_s], abs=0.15 * elapsed_s)
    page.fill("#first-time", "0")
    page.keyboard.press("Tab")
    assert selected()[2] == 0
    page.click("#unselect")
    assert frames(page)["all"] == approx(ring.value("select cpu_s from runs"))


def test_the_page_of_a_run(browser, ring):
    app = ring.value("select app from runs")
    with opened(browser, page_of(ring, "report")) as page:
        assert page.inner_text("h1").startswith(f"{app} · run")
        assert page.locator("main img, h1 *").count() == 0
        assert page.locator("h2").first.inner_text().startswith("Where the time went")
        check_numbers(page, ring)
        check_flame_graph(page, ring)
        check_selection(page, ring)

        page.click("#functions summary >> nth=0")
        assert "main" in page.inner_text("#functions .callers >> nth=0")
        assert "wide.c:" in page.inner_text("#functions .lines >> nth=0")
        assert page.locator(".lines code").count() == 0
        page.locator("#functions th button", has_text="Total").press("Enter")
        totals = [float(row[2]) for row in rows(page, "functions")]
        assert totals == sorted(totals, reverse=True)

        paper = "() => document.getElementById('heat').layout.paper_bgcolor"
        assert page.evaluate(paper) == "rgb(255, 255, 255)"
        page.click("#theme")
        assert page.evaluate(paper) == "rgb(26, 32, 41)"


def test_redacting_leaves_no_argument_variable_or_path(ring):
    assert "secret" in all_text(page_of(ring, "report"))
    for command in (["report"], ["history", ring.value("select app from runs")]):
        text = all_text(page_of(ring, *command, "--redact"))
        assert "secret" not in text
        assert str(ring.folder.parent) not in text
    ring.perflow("report", "--html", "page.html", "--redact", "--source", code=2)


def test_source_text_on_request_and_sections_without_data(user, apps):
    user.profile(apps.split, 0.2)
    assert "SPIN(" not in all_text(page_of(user, "report"))
    text = all_text(page_of(user, "report", "--source"))
    assert re.search(rf"split.c:{line_of('split.c', 'the heavy line')}</span> <code>.*heavy", text)
    assert "--perflow=io" in text
    assert "MPI" not in text.partition("<main>")[2].partition("</main>")[0]


def test_a_run_without_samples(browser, user):
    user.profile("true")
    with opened(browser, page_of(user, "report"), color_scheme="dark") as page:
        assert "Data quality" in page.inner_text("main")


def test_coarser_bins_keep_every_second(ring, monkeypatch):
    monkeypatch.setattr(cube, "MOST_CELLS", 1)
    with perflow.connect(ring.store) as connection:
        found = cube.build_cube(connection, Scope(ring.value("select run_id from runs")), [])
    assert (found.bins.rows, found.bins.columns, found.heat_bins.rows) == (1, 1, 2)
    assert found.metrics["cpu"].values.sum() == approx(ring.value("select cpu_s from runs"))


def test_the_pages_of_a_slowdown(browser, user, apps):
    make_slowdown(user, apps)
    times = [s for (s,) in user.sql("select elapsed_s from runs order by started_at")]
    with opened(browser, page_of(user, "diff", "r0004", "r0003")) as page:
        causes = json.loads(user.perflow("diff", "r0004", "r0003", "--format=json").stdout)[
            "causes"
        ]
        assert page.inner_text("h1").startswith("frames · B - A: +")
        a, *changes, b = traces(page, "waterfall")[0]["x"]
        assert (a, b, sum(changes)) == approx((times[2], times[3], times[3] - times[2]))
        assert changes == approx([cause["delta_s"] for cause in causes])
        assert frames(page)["all"] == approx(times[3], rel=0.01)
        grown = frames(page)["leaf"]
        page.select_option("#side", "a")
        assert frames(page)["all"] == approx(times[2], rel=0.01)
        assert frames(page)["leaf"] == approx(grown / 10, rel=0.2)

    with opened(browser, page_of(user, "history", "frames")) as page:
        _, level, points = traces(page, "trend")
        assert points["y"] == approx(times)
        assert sorted({y for y in level["y"] if y}) == approx([times[0], times[3]])
        assert "+900 %" in page.text_content("#trend")
        assert "run r0003" in page.inner_text(".finding h4")

    with opened(browser, page_of(user, "digest")) as page:
        assert page.locator(".tiles b").all_inner_texts()[::3] == ["6", "1"]
        assert "frames has taken 900 % longer" in page.inner_text(".finding")
        assert page.inner_text(".finding code").startswith("perflow history frames")
        assert not re.search(r"`|\b0(\.0+)? core-hours", page.inner_text("main"))
