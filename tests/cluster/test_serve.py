"""`perflow serve` for users and for staff, in Chromium and Firefox, against SQL."""

import json
import pwd
import re
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from pytest import approx

from harness.apps import ROOT, compile_app, need
from harness.histories import copy_of, publish, rows_of_only_run
from harness.served import get, in_chromium, in_firefox, serving
from harness.site import Site, ask, stranger
from harness.user import User, needs_root, wait_until
from perflow.text import hours, seconds

HOSTILE = "<img src=x onerror=alert(1)>&amp;'\"#?/"


@pytest.fixture(scope="module", params=[in_chromium, in_firefox])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("browser")) as opened:
        yield opened


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("model"))
    program = compile_app(
        ROOT / "benchmarks/wide.c", user.folder / "wide", compiler="mpicc.openmpi"
    )
    user.profile(need("mpirun.openmpi"), "--bind-to", "none", "-n", 2, program, 5)
    return rows_of_only_run(user.store)


def make_site(public, installed, model):
    """`daemon` has a solver that became slower, and `bin` a job on a slow node."""
    store = Path(tempfile.mkdtemp(dir=public))
    shutil.chown(store, group=Site.STAFF)
    store.chmod(0o3777)
    solver = {"app": "solver", "account": "physics", "cpus_allocated": 64, "step_id": "0"}
    first = [
        copy_of(
            model,
            f"ra{n:014}",
            10 - n,
            **solver,
            job_id=100 + n,
            finding=("imbalance", 50 + n),
            elapsed_s=(1000 if n < 3 else 2000) + n,
        )
        for n in range(6)
    ]
    first.append(copy_of(model, "ra00000000000099", 60, app=HOSTILE, state="FAILED", tag="old one"))
    fold = {"app": "fold", "account": "biology", "cpus_allocated": 8, "elapsed_s": 7200}
    hosts = [("n1", 100), ("n2", 150)]
    second = [copy_of(model, "rb00000000000001", 2, **fold, finding=("sleep", 900), hosts=hosts)]
    users = {}
    for name, copies in (("daemon", first), ("bin", second), (Site.STAFF, [])):
        if copies:
            publish(store, pwd.getpwnam(name), copies)
        users[name] = user = stranger(public, name)
        user.environment |= {"PERFLOW_STORE": str(store), "PATH": f"{installed}/bin:/usr/bin:/bin"}
    return SimpleNamespace(
        store=store, user=users["daemon"], other=users["bin"], staff=users[Site.STAFF]
    )


@pytest.fixture(scope="module")
def served(public, installed, model):
    site = make_site(public, installed, model)
    with serving(site.user) as site.of_user, serving(site.staff) as site.of_staff:
        yield site


def listed(browser):
    return [row[""] for row in browser.rows("#runs")]


@needs_root
def test_a_user_s_list_is_searched_filtered_and_sorted(browser, served):
    browser.goto(served.of_user)
    query = """select run_id, runs.elapsed_s, 1 - unused_cores, parallel_efficiency, message
        from runs join verdicts using (run_id) left join findings using (run_id)
        order by started_at desc"""
    assert [
        (row[""], row["Elapsed"], row["CPU use"], row["Efficiency"], row["First finding"])
        for row in browser.rows("#runs")
    ] == [
        (run, seconds(float(s)), f"{100 * float(use):.0f} %", f"{100 * float(good):.0f} %", message)
        for run, s, use, good, message in ask(served.user, query)
    ]
    assert browser.rows("#runs")[-1]["Program"] == HOSTILE
    assert (browser.text("main img"), browser.text("nav .places")) == (None, "Runs")
    newest_first = listed(browser)

    browser.link("Elapsed")
    browser.link("Elapsed")
    assert listed(browser) == newest_first[::-1]
    browser.type("[name=q]", "SOLVER imbal")
    browser.follow("#filters button")
    assert listed(browser) == newest_first[5::-1]
    bookmark = browser.evaluate("location.href")
    browser.back()
    browser.until("document.querySelector('[name=q]').value === ''")
    assert listed(browser) == newest_first[::-1]
    browser.goto(bookmark)
    assert listed(browser) == newest_first[5::-1]
    browser.goto(served.of_user)
    browser.follow("[name=state]", lambda selector: browser.type(selector, "F"))
    assert listed(browser) == ["ra00000000000099"]


@needs_root
def test_a_click_opens_a_run_two_ticks_their_comparison_and_a_program_its_history(browser, served):
    browser.goto(served.of_user)
    browser.follow("#runs tbody tr:first-child td:last-child")
    browser.drawn()
    assert browser.text("h1") == "solver · job 105.0 · run ra00000000000005"
    query = "select sum(wall_s) from wall_stacks where run_id = 'ra00000000000005'"
    ((wall_s,),) = ask(served.user, query)
    assert float(browser.evaluate("document.querySelector('#flame div').dataset.value")) == approx(
        float(wall_s), abs=0.001
    )
    assert browser.evaluate("document.getElementById('matrix').data[0].type") == "heatmap"

    browser.back()
    browser.click("[value=ra00000000000004]")
    assert browser.evaluate("document.getElementById('compare').disabled")
    browser.click("[value=ra00000000000001]")
    browser.follow("#compare")
    browser.drawn()
    assert browser.text("h1").startswith("solver · B - A: +16 min 43 s")
    a, *_, b = browser.evaluate("document.getElementById('waterfall').data[0].x")
    assert (a, b) == (1001, 2004)

    browser.back()
    browser.link("solver")
    browser.drawn()
    times = browser.evaluate("document.getElementById('trend').data[2].y")
    assert times == [1000, 1001, 1002, 2003, 2004, 2005]
    browser.link("ra00000000000002")
    assert "job 102.0" in browser.text("h1")


@needs_root
def test_staff_see_the_site_and_each_view_leads_down_to_runs(browser, served):
    def view(name, *columns):
        browser.goto(f"{served.of_staff}site")
        if name != "Applications":
            browser.link(name, ".tabs")
        return [tuple(row[column] for column in columns) for row in browser.rows("#rows")]

    def named(name):
        return json.loads(served.staff.perflow("sql", "--name", name, "--format=json").stdout)

    browser.goto(served.of_staff)
    assert listed(browser) == []
    browser.link("Site")
    assert view("Applications", "Program", "Core-hours", "Runs") == [
        (row["app"], hours(row["core_hours"]), str(row["runs"])) for row in named("apps")
    ]
    browser.link("fold")
    assert [(row["User"], row[""]) for row in browser.rows("#runs")] == [
        ("bin", "rb00000000000001")
    ]
    browser.follow("#runs tbody a")
    assert "rb00000000000001" in browser.text("h1")

    hottest = named("functions")[0]
    expected = hottest["function"], hours(hottest["cpu_hours"]), "7", "2"
    assert view("Functions", "Function", "CPU-hours", "Runs", "Users")[0] == expected
    browser.link(hottest["function"])
    assert [(row["User"], row["Runs"]) for row in browser.rows("#rows")] == [
        ("daemon", "6"),
        ("bin", "1"),
    ]
    browser.link("90 days")
    browser.link(HOSTILE)
    assert listed(browser) == ["ra00000000000099"]

    query = "select sum(self_s) / 3600 from modules where module = 'wide' and run_id not like '%99'"
    assert ("wide", hours(float(ask(served.staff, query)[0][0]))) in view(
        "Libraries", "Module", "CPU-hours"
    )

    query = """select user_name, account,
        sum(unused_cores * runs.elapsed_s * cpus_allocated) / 3600,
        sum(cost_s * cpus_allocated) / 3600 from runs join verdicts using (run_id)
        join findings using (run_id) group by 1, 2 order by 1 desc"""
    waste = [(*row[:2], *(hours(float(n)) for n in row[2:])) for row in ask(served.staff, query)]
    columns = "Idle", "First findings"
    assert set(view("Waste by user", "User", *columns)) == {(w[0], *w[2:]) for w in waste}
    assert set(view("Waste by account", "Account", *columns)) == {w[1:] for w in waste}
    browser.link("physics")
    assert len(listed(browser)) == 6
    assert view("Findings", "Finding", "Core-hours") == [("imbalance", "5.6"), ("sleep", "2")]
    assert view("Idle GPUs") == []
    assert view("Slow nodes", "Node", "Times as long") == [("n2", "1.50")]
    browser.link("n2")
    assert listed(browser) == ["rb00000000000001"]
    (slower,) = named("regressions")
    assert view("Regressions", "Program", "Before", "Now", "Runs since") == [
        ("solver", seconds(slower["before_s"]), seconds(slower["now_s"]), "3")
    ]
    browser.link("compare")
    assert browser.text("h1").startswith("solver · B - A: +")


@needs_root
def test_another_user_gets_nothing(served):
    with serving(served.other) as address:
        views = "run?id=ra00000000000001", "diff?run=ra00000000000001&run=rb00000000000001"
        for view in (*views, "history?app=solver&user=daemon", "site"):
            status, page, _ = get(address + view)
            assert (status, "physics" in page, "<table" in page) == (404, False, False), view
        for view in ("?user=daemon", "?user=*", "?user=*&q=a"):
            assert not re.search("solver|physics|ra000", get(address + view)[1])


@needs_root
def test_it_follows_deletion_and_permissions_and_changes_nothing(public, installed, model):
    site = make_site(public, installed, model)

    def files():
        return {path: path.read_bytes() for path in site.store.rglob("*") if path.is_file()}

    with serving(site.staff) as address:

        def sees(word):
            views = "?user=*", "site?view=findings", "site?view=code&module=wide"
            (answer,) = {f">{word}<" in get(address + view)[1] for view in views}
            return answer

        before = files()
        assert (sees("fold"), sees("solver")) == (True, True)
        assert get(f"{address}run?id=ra00000000000001")[0] == 200
        assert files() == before
        site.other.perflow("delete", "--yes", "rb00000000000001")
        assert (sees("fold"), sees("solver")) == (False, True)
        (site.store / "daemon").chmod(0o700)
        assert not sees("solver")
        assert get(f"{address}run?id=ra00000000000001")[0] == 404


def test_a_running_job_shows_live(browser, cluster, apps):
    job = str(cluster.submit(f"srun --perflow {apps.split} 1000", "--job-name=<b>long"))
    wait_until(lambda: "quarter" in cluster.perflow("live", job, code=None).stdout)
    with serving(cluster) as address:
        browser.goto(address)
        browser.until("document.querySelector('#running table')")
        assert [(row["Job"], row["Name"]) for row in browser.rows("#running")] == [(job, "<b>long")]
        browser.link(job)
        assert re.match(rf"split · job {job}\.\d+ · 1 rank", browser.text("#running h2"))
        assert "quarter" in browser.text("#running")
        cluster.execute("scancel", job)
        browser.until("!document.querySelector('#running table')")
