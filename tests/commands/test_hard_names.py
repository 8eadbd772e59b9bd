"""Names that are in another file, in a stub, or easily taken for another build's."""

import functools
import http.server
import lzma
import re
import subprocess
import threading

import pytest

from harness.apps import compile_app, line_of, need
from harness.interpreters import both_ways
from harness.steal import timed
from harness.user import LATEST
from perflow.symbols.elf import Elf
from perflow.symbols.plt import Stubs

INNER_LINE = line_of("kernels.c", "the inner line")


def run(user, *command):
    need(command[0])
    return user.execute(*command).stdout


def library(user, name, *flags):
    output = user.folder / f"lib{name}.so"
    return compile_app("kernels.c", output, "-shared", "-fPIC", f"-DNAME={name}", *flags)


def hottest_stack(user):
    frames = user.value(f"select arg_max(frames, cpu_s) from stacks where {LATEST}")
    return frames[frames.index("main") :]


def assert_has_inlined_frames_and_lines(user):
    assert hottest_stack(user) == ["main", "outer", "inner"]
    assert user.value("select arg_max(line, self_s) from lines") in (INNER_LINE - 1, INNER_LINE)


@pytest.mark.parametrize("version", [4, 5])
def test_split_dwarf(user, version):
    built = compile_app(
        "kernels.c", user.folder / "a.o", "-c", "-gsplit-dwarf", f"-gdwarf-{version}"
    )
    run(user, "gcc", built, "-o", "app")
    user.profile("./app")
    assert_has_inlined_frames_and_lines(user)


@pytest.mark.parametrize("link", ["absolute", "relative"])
def test_dwarf_that_dwz_shares(user, link):
    programs = [compile_app("kernels.c", user.folder / name) for name in ("app", "other")]
    shared = user.folder / "shared.debug"
    run(user, "dwz", "-m", shared, "-M", shared if link == "absolute" else shared.name, *programs)
    user.profile("./app")
    assert_has_inlined_frames_and_lines(user)


def test_names_that_a_stripped_binary_keeps_compressed(user):
    compile_app("kernels.c", user.folder / "app")
    run(user, "objcopy", "--only-keep-debug", "app", "mini")
    (user.folder / "mini.xz").write_bytes(lzma.compress((user.folder / "mini").read_bytes()))
    run(user, "objcopy", "--strip-all", "--add-section=.gnu_debugdata=mini.xz", "app")
    user.profile("./app")
    assert hottest_stack(user) == ["main", "outer"]


def test_only_the_workflow_asks_debuginfod(user):
    compile_app("kernels.c", user.folder / "app")
    build_id = re.search(r"Build ID: (\w+)", run(user, "readelf", "-n", "app"))[1]
    (folder := user.folder / "served/buildid" / build_id).mkdir(parents=True)
    run(user, "objcopy", "--only-keep-debug", "app", folder / "debuginfo")
    run(user, "strip", "app")
    files = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=user.folder / "served"
    )
    with http.server.HTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        user.environment |= {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}/"}
        user.environment |= {"no_proxy": "127.0.0.1"}
        user.profile("./app")
        assert "outer" not in user.perflow("report").stdout
        user.perflow("process", "--again", "all")
        server.shutdown()
    assert_has_inlined_frames_and_lines(user)


@pytest.mark.parametrize("flags", [[], ["-Wl,-z,now"]])
def test_a_stub_is_named_by_its_callee(user, flags):
    linked = "-Wl,--no-as-needed", library(user, "first"), *flags
    app = compile_app("kernels.c", user.folder / "app", *linked)
    user.profile(app, "stub", spec="freq=5000")
    own = {name for (name,) in user.sql("select function from functions where module = 'app'")}
    # Some CPUs are never interrupted in a stub, so each is also looked up where objdump has it.
    listing = subprocess.check_output([need("objdump"), "-d", app], text=True)
    expected = {int(at, 16): name for at, name in re.findall(r"(?m)^(\w+) <(\w+@plt)>:", listing)}
    assert "tiny@plt" in expected.values()
    unnamed = [int(name.partition("+")[2], 16) for name in own if "+0x" in name]
    assert [at for at in unnamed if min(expected) <= at < max(expected) + 8] == []
    with open(app, "rb") as file:
        stubs = Stubs(Elf(file, "app"))
        assert {address: stubs.name_at(address) for address in expected} == expected


def test_two_builds_with_one_build_id_have_their_own_names(user):
    for name in ("older", "newer"):
        flags = f"-Douter={name}", "-Wl,--build-id=0x0123456789abcdef", "-g0"
        user.profile(compile_app("kernels.c", user.folder / "app", *flags))
        assert hottest_stack(user) == ["main", name]


@both_ways
def test_libraries_without_a_build_id_at_one_address(user, spec):
    libraries = [library(user, name, "-Wl,--build-id=none") for name in ("kernel1", "kernel2")]
    user.profile(compile_app("kernels.c", user.folder / "app"), "load", *libraries, spec=spec)
    query = "select function, total_s from functions where function like 'kernel_' order by 1"
    assert user.sql(query) == [(name, timed(0.2, abs=0.1)) for name in ("kernel1", "kernel2")]


@both_ways
def test_code_that_is_moved_into_anonymous_memory(user, spec):
    linked = "-Wl,--no-as-needed", library(user, "first"), "-Wl,-z,separate-code"
    user.profile(compile_app("kernels.c", user.folder / "app", *linked), "move", spec=spec)
    user_s = user.value("select user_s from ranks")
    assert user_s > 1.5
    query = "select total_s from functions where function = 'outer'"
    assert user.value(query) == timed(user_s, rel=0.1)


def test_a_program_that_is_started_through_the_loader(user):
    program = compile_app("kernels.c", user.folder / "app")
    headers = subprocess.check_output(["readelf", "-l", program], text=True)
    loader = re.search(r"interpreter: (\S+)]", headers)[1]
    user.profile(loader, "--library-path", "/nowhere", "./app")
    assert user.row("select app, arguments from runs") == ("app", [])
    assert_has_inlined_frames_and_lines(user)
