import pytest

from harness.mpi import build, mpirun

COUNTS = "reads, bytes_read, writes, bytes_written, opens, closes, seeks, stats, syncs"


def test_calls_and_bytes_of_each_file(user, apps):
    user.profile(apps.files, "counted", spec="io")
    rows = user.sql(
        f"select replace(path, ?, ''), interface, {COUNTS} from files", f"{user.folder}/"
    )
    assert {row[0]: row[1:] for row in rows} == {
        "posix.dat": ("posix", 1, 110_000, 11, 110_000, 1, 1, 1, 2, 1),
        "first.dat": ("posix", 0, 0, 1, 3, 1, 0, 0, 0, 0),
        "second.dat": ("posix", 0, 0, 1, 5, 1, 0, 0, 0, 0),
        "absent": ("posix", 0, 0, 0, 0, 1, 0, 0, 0, 0),
        "text, 'quoted'.dat": ("stdio", 3, 132, 5, 132, 1, 1, 1, 0, 0),
    }
    query = (
        "select up_to_bytes, reads, writes from io_sizes where path like '%posix.dat' order by 1"
    )
    assert user.sql(query) == [(1024, 0, 10), (262_144, 1, 1)]
    assert "posix.dat" in user.perflow("report").stdout


def test_nothing_is_counted_without_io(user, apps):
    user.profile(apps.files, "counted")
    assert user.value("select count(*) from io") == 0


def test_totals_stay_exact_past_the_room_for_names(user, apps):
    user.profile(apps.files, "many", 40_000, spec="io")
    names, writes, size = user.row("select count(*), sum(writes), sum(bytes_written) from io")
    assert names < 40_000
    assert (writes, size) == (40_000, 280_000)


def test_the_programs_of_a_script_are_each_counted(user):
    script = "dd if=/dev/zero of=a bs=4096 count=5 status=none; dd if=a of=b bs=8192 status=none"
    user.profile("sh", "-c", script, spec="io")
    query = "select path[-1], reads, bytes_read, writes, bytes_written from io where writes > 0"
    assert sorted(user.sql(query)) == [("a", 4, 20480, 5, 20480), ("b", 0, 0, 3, 20480)]


def test_mpi_io_reaches_its_file_and_the_files_of_mpi_itself_are_left_out(user, apps):
    user.profile(*mpirun("openmpi", 4), build(apps, "openmpi", "collective.c"), spec="io")
    query = (
        "select path, sum(bytes_written) from io where rank is not null and writes > 0 group by 1"
    )
    written = {path: size for path, size in user.sql(query) if "expected." not in path}
    # It may write a stretch twice. Its 80 non-blocking bytes go by aio_write, which is not wrapped.
    assert 320 <= written.pop(f"{user.folder}/data") <= 800
    assert all("data" in path for path in written)  # a shared file pointer is kept in a file


@pytest.mark.parametrize("how", ["scanf", "ungetc", "copy"])
def test_standard_input_is_counted_however_it_is_read(user, apps, how):
    (user.folder / "deck").write_text("12345 " * 1000 + "end")
    user.profile("sh", "-c", f"exec {apps.hidden_calls} {how} <deck", spec="io")
    assert user.value("select sum(bytes_read) from io where path like '%/deck'") == 6003


def test_bytes_that_no_wrapper_saw_are_shown_as_such(user, apps):
    user.profile("sh", "-c", f"{apps.hidden_calls} bare; sleep 0.2", spec="io")
    assert "16.0 MiB written that are in no file" in " ".join(user.perflow("report").stdout.split())
