"""sql, list, tag, events, path, run's own errors, and the Python API."""

import csv
import io
import json
import os
import re
import subprocess

import duckdb
import pyarrow.parquet as pq
import pytest
from pytest import approx

import perflow
from harness.apps import ROOT
from harness.user import can_count

# The interface promises at least these.
VIEWS = {
    "jobs": """cluster job_id array_job_id array_task_id restart user_name account state elapsed_s
        core_hours""",
    "runs": """run_id cluster job_id step_id restart user_name account partition job_name app
        command tag started_at elapsed_s nodes nodes_reported ranks cpus_allocated mem_limit_bytes
        time_limit_s state exit_code signal clean_exit sampled_event sample_hz""",
    "hosts": "run_id host cpu_model kernel microcode governor huge_pages peak_memory_bytes",
    "ranks": """run_id rank host cpu_binding threads elapsed_s user_s system_s waiting_for_cpu_s
        mpi_s max_rss_bytes""",
    "processes": """run_id process_id parent_id rank host pid exe elapsed_s user_s system_s
        max_rss_bytes samples lost_samples""",
    "modules": "run_id module path build_id self_s",
    "functions": "run_id function module category self_s total_s",
    "lines": "run_id function file line self_s",
    "stacks": "run_id rank thread frames category samples cpu_s",
    "counters": "run_id rank event value status encoding",
    "mpi": "run_id rank call peer mpi_tag calls bytes wall_s",
    "messages": "run_id sender receiver messages bytes",
    "waits": "run_id rank call kind culprit wall_s",
    "io": "run_id rank path reads writes bytes_read bytes_written wall_s",
    "findings": "run_id kind message cost_s",
}


def columns(user):
    query = """select table_name, list((column_name, data_type)) from duckdb_columns
        where not internal group by 1"""
    return {view: dict(pairs) for view, pairs in user.sql(query)}


def test_the_views_have_their_columns_with_or_without_data(reader, tmp_path_factory):
    found = columns(reader)
    for view, names in VIEWS.items():
        assert set(names.split()) <= set(found[view])
    assert (found["runs"]["started_at"], found["runs"]["step_id"]) == (
        "TIMESTAMP WITH TIME ZONE",
        "VARCHAR",
    )
    assert columns(type(reader)(tmp_path_factory.mktemp("empty"))) == found


def test_the_manual_has_every_view_and_column_and_its_queries_run(reader):
    manual = (ROOT / "docs/schema.md").read_text() + (ROOT / "docs/trace.md").read_text()
    for view, names in columns(reader).items():
        assert f"`{view}`" in manual
        if not view.startswith("path"):
            section = manual.split(f"### `{view}`")[1].split("\n#")[0]
            assert set(names) - {"run_id"} <= set(re.findall(r"\w+", section)), view
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/queries.md").read_text(), re.DOTALL)
    assert queries
    for query in queries:
        reader.sql(query)


def test_every_view_adds_up_to_the_same_seconds(reader):
    total = reader.value("select sum(cpu_s) from runs")
    for column, view in [
        ("self_s", "functions"),
        ("self_s", "lines"),
        ("self_s", "modules"),
        ("cpu_s", "stacks"),
        ("cpu_s", "timeline"),
    ]:
        assert reader.value(f"select sum({column}) from {view}") == approx(total), view


def test_launchers_are_in_no_rank_and_mpi_has_its_category(reader):
    query = """select rank, bool_or(exe like '%split%') from processes join runs using (run_id)
        where ranks = 2 group by rank"""
    assert set(reader.sql(query)) == {(None, False), (0, True), (1, True)}
    assert reader.sql(
        "select distinct category from stacks where list_contains(frames, 'MPI_Init')"
    ) == [("mpi",)]


def test_sql_in_each_format(reader):
    query = """select app, ranks, started_at, 'nan'::double as x, [1, 2] as x, '=1+1' as text,
        -1 as n, E'a\\rb' as cr, null as nothing from runs order by started_at limit 1"""
    (row,) = json.loads(reader.perflow("sql", query, "--format", "json").stdout)
    assert re.fullmatch(r"\d{4}-.*T.*[+-]\d\d:\d\d", row.pop("started_at"))
    assert row == {
        "app": "frames",
        "ranks": 1,
        "x": None,
        "x_1": [1, 2],
        "text": "=1+1",
        "n": -1,
        "cr": "a\rb",
        "nothing": None,
    }
    with reader.start("perflow", "sql", query, "--format", "CSV") as process:
        _, row = csv.reader(io.TextIOWrapper(process.stdout.buffer, newline=""))
    assert row[3:] == ["nan", "[1, 2]", "'=1+1", "-1", "a\rb", ""]
    table = reader.perflow("sql", query).stdout.splitlines()
    assert table[1].split()[:2] + table[1].split()[-2:] == ["frames", "1", r"a\rb", "NULL"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_query_as_windows_saves_it(user, encoding):
    (user.folder / "query.sql").write_bytes("-- é\r\n\r\nSELECT 'é' AS a;\r\n".encode(encoding))
    with open(user.folder / "query.sql") as file:
        assert user.perflow("sql", "-", stdin=file).stdout == "a\né\n"


@pytest.mark.parametrize(
    ("query", "code", "said"),
    [
        ("select nope from runs", 1, "DESCRIBE runs"),
        ("selec", 1, "syntax error"),
        (" ", 2, "empty"),
    ],
)
def test_a_wrong_query(user, query, code, said):
    assert said in user.perflow("sql", query, code=code).stderr


def test_a_closed_pipe_is_no_error(user):
    result = user.execute("sh", "-c", "perflow sql 'from range(10000000)' --format csv | head -n 2")
    assert (result.stdout, result.stderr) == ("range\n0\n", "")


def test_list_is_newest_first(reader):
    lines = reader.perflow("list").stdout.splitlines()
    assert [line.split()[1] for line in lines] == ["APP", "split_openmpi", "lives", "frames"]
    assert lines[-1].endswith("Base Line")
    assert len(json.loads(reader.perflow("list", "-n", 2, "--format", "json").stdout)) == 2


def test_tag(reader):
    reader.perflow("tag", "last~1", "it's; new")
    assert reader.perflow("report", "tag:it's; new").stdout.startswith("lives ")
    reader.perflow("tag", "tag:Base Line", "")
    assert reader.sql("select tag from runs order by started_at") == [
        (None,),
        ("it's; new",),
        (None,),
    ]
    assert "256 bytes" in reader.perflow("tag", "last", "x" * 257, code=2).stderr


def test_events_says_what_works_and_why_not(user, apps):
    events = {
        row["event"]: row for row in json.loads(user.perflow("events", "--format", "json").stdout)
    }
    assert "PAPI_L1_DCM" in events["l1dcm"]["aliases"]
    assert [events[name]["available"] for name in ("cycles", "task-clock")] == [
        can_count("cycles"),
        can_count("task-clock"),
    ]
    denied = user.execute(apps.deny_perf, "perflow", "events").stdout
    assert "a CPU-time timer takes the samples" in denied
    assert "perf_event_paranoid" in denied


def test_path(user):
    assert user.perflow("path", "runtime").stdout.endswith("/libperflow_mpi_sampler.so\n")
    assert user.perflow("path", "store").stdout == f"{user.store}\n"
    unset = {"PERFLOW_STORE": "", "XDG_DATA_HOME": "/data"}
    assert user.perflow("path", "store", env=unset).stdout == "/data/perflow\n"


def test_the_site_s_store_is_found_through_slurm_s_own_files(user):
    (user.folder / "slurm.conf").write_text("plugstackconfig=stack.conf # here\n")
    (user.folder / "stack.conf").write_text("include stack.d/*.conf\n")
    (user.folder / "stack.d").mkdir()
    (user.folder / "stack.d/a.conf").write_text(
        f"optional /x/spank_perflow.so config={user.folder}/p.conf\n"
    )
    (user.folder / "p.conf").write_text("store = /shared/perflow\n")
    environment = {
        "PERFLOW_STORE": "",
        "PERFLOW_CONFIG": "",
        "SLURM_CONF": user.folder / "slurm.conf",
    }
    assert user.perflow("path", "store", env=environment).stdout == "/shared/perflow\n"


def test_run_passes_input_and_options_on(user):
    with user.start("perflow", "run", "cat", "-n", stdin=subprocess.PIPE) as process:
        assert process.communicate("line\n")[0].split() == ["1", "line"]


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["-e", "l1dmc", "touch", "ran"], 2, 'Did you mean "l1dcm"?'),
        (["--", "./missing"], 127, "no such program"),
        (["--", "/etc/passwd"], 126, "must be an executable"),
        ([], 2, "Missing argument"),
    ],
)
def test_run_refuses(user, arguments, code, said):
    assert said in user.perflow("run", *arguments, code=code).stderr
    assert not (user.folder / "ran").exists()
    assert user.sql("from runs") == []


def test_the_public_api(reader, monkeypatch):
    assert perflow.__all__ == ["PerFlowError", "connect", "read_trace", "region", "snapshot"]
    monkeypatch.setenv("PERFLOW_STORE", str(reader.store))
    assert perflow.connect().sql("select count(*) from runs").fetchall() == [(3,)]


def test_a_file_with_parameters_that_stay_text(reader, tmp_path):
    path = tmp_path / "query.sql"
    text = (
        "SET threads = 1;\r\nSELECT $Word AS word, count(*) AS n FROM runs WHERE ranks >= $least;"
    )
    path.write_text(text, "utf-8-sig")
    hostile = "'; DROP VIEW runs; --"
    result = reader.perflow(
        "sql", "-f", path, "-p", f"word={hostile}", "-p", "least=2", "--format=json"
    )
    assert json.loads(result.stdout) == [
        {"word": hostile, "n": reader.value("select count(*) from runs where ranks >= 2")}
    ]
    assert "--param least=" in reader.perflow("sql", "-f", path, "-p", "word=", code=2).stderr
    assert "no $typo" in reader.perflow("sql", "select 1", "-p", "typo=1", code=2).stderr


def test_parquet_output_is_whole_or_absent(reader, tmp_path):
    path = tmp_path / "out.parquet"
    reader.perflow("sql", "select run_id, started_at from runs order by 1", "-o", path)
    failing = "select if(i < 300000, i, error('no')) from range(400000) t(i)"
    reader.perflow("sql", failing, "-o", path, code=1)
    assert list(tmp_path.glob("*out.parquet*")) == [path]
    rows = [tuple(row.values()) for row in pq.read_table(path).to_pylist()]
    assert rows == reader.sql("select run_id, started_at from runs order by 1")


def test_the_tables_are_read_without_perflow(reader):
    count = reader.value("select count(*) from runs")
    plain = duckdb.connect().execute(reader.perflow("sql", "--views").stdout)
    assert plain.sql(
        "select count(distinct run_id) from stacks right join runs using (run_id)"
    ).fetchall() == [(count,)]
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/queries.md").read_text(), re.DOTALL
    )
    found = {}
    exec(example.replace("STORE/USER", str(reader.own)), found)
    assert len(found["runs"]) == count


def named(user, name, *pairs):
    result = user.perflow(
        "sql", "--name", name, *(f"--param={pair}" for pair in pairs), "--format=json"
    )
    assert "this covers the" in result.stderr
    return json.loads(result.stdout)


def test_a_query_that_outgrows_memory_spills_only_where_no_one_else_can_read(user):
    spill = "parse_dirpath(current_setting('temp_directory'))"
    query = f"""set memory_limit = '50MB'; set threads = 1;
        create temp table big as select md5(range::varchar) from range(3000000);
        select distinct {spill} as folder, starts_with(path, folder)
        from duckdb_temporary_files()"""
    ((folder, is_in_it),) = csv.reader(
        user.perflow("sql", query, "--format=csv").stdout.splitlines()[1:]
    )
    assert folder.startswith(f"{user.folder}/tmp/perflow-sql-")
    assert is_in_it.lower() == "true"
    assert not list(user.folder.glob("tmp/perflow-sql-*"))
    with perflow.connect(user.store) as connection:
        ((folder,),) = connection.execute(f"select {spill}").fetchall()
    assert os.stat(folder).st_mode & 0o077 == 0


def test_named_queries(reader):
    listed = json.loads(reader.perflow("sql", "--list", "--format=json").stdout)
    manual = (ROOT / "docs/queries.md").read_text()
    assert all(f"`{query['name']}`" in manual for query in listed)
    assert named(reader, "apps", "top=1")[0]["app"].startswith("split")
    assert named(reader, "functions")[0]["function"] == "three_quarters"
    assert named(reader, "functions", "days=0") == named(reader, "slow-nodes") == []
    assert len(named(reader, "wasted")) == reader.value(
        "select count(distinct (app, f.kind)) from findings f join runs using (run_id)"
    )
    libraries = {
        row["module"]: row
        for row in named(reader, "library", "library=lib", "top=999")
        if "openmpi" in row["app"]
    }
    assert (libraries["libc.so"]["runs_used"], libraries["libc.so"]["runs_loaded"]) == (1, 1)
    assert any(row["runs_used"] == 0 < row["runs_loaded"] for row in libraries.values())
    assert 'Did you mean "apps"' in reader.perflow("sql", "--name", "aps", code=2).stderr
