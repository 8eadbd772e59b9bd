"""The preloaded libraries change what no name of the program's means."""

import re
import subprocess
import sys

import pytest

from harness.apps import compile_app, need
from perflow.resources import OBSERVER_NAME, library_names, packaged, runtime_library

# What ISO C reserves, beside names that start with an underscore, of all that is imported.
RESERVED = re.compile(r"_|str[a-z]|mem[a-z]|(v?snprintf|abort|atexit|ftell|stdin|stdout|environ)$")


def symbols(library, option):
    listing = subprocess.check_output([need("nm"), "-D", option, library], text=True)
    return [line.split()[-1] for line in listing.splitlines() if " A " not in line]


def names(library, option):
    return {symbol.partition("@")[0] for symbol in symbols(library, option)}


def libc():
    return subprocess.check_output(["gcc", "-print-file-name=libc.so.6"], text=True).strip()


def test_the_runtime_needs_only_an_old_libc():
    dynamic = subprocess.check_output([need("readelf"), "-d", runtime_library()], text=True)
    assert set(re.findall(r"NEEDED.*\[(.+?)[.-]", dynamic)) <= {"libc", "ld"}
    imported = " ".join(symbols(runtime_library(), "--undefined-only"))
    assert max(int(minor) for minor in re.findall(r"@GLIBC_2\.(\d+)", imported)) <= 17
    assert not re.search(r"_chk\b|malloc|__tls_get_addr", imported)


def test_so_does_the_observer():
    observer = packaged(f"lib/{OBSERVER_NAME}")
    dynamic = subprocess.check_output([need("readelf"), "-d", observer], text=True)
    assert set(re.findall(r"NEEDED.*\[(.+?)[.-]", dynamic)) <= {"libc", "libdl", "ld"}
    imported = " ".join(symbols(observer, "--undefined-only"))
    assert max(int(minor) for minor in re.findall(r"@GLIBC_2\.(\d+)", imported)) <= 17


@pytest.mark.parametrize("library", library_names())
def test_no_library_imports_a_name_that_a_program_may_use(library):
    imported = names(packaged(f"lib/{library}"), "--undefined-only")
    assert {name for name in imported if not (RESERVED.match(name) or "perflow" in name)} == set()


def test_the_runtime_exports_only_what_it_wraps():
    exported = symbols(runtime_library(), "--defined-only")
    own = {s for s in exported if not re.match("P?MPI_|GOMP_|pf_wrapped_", s) and "@" not in s}
    assert own - names(libc(), "--defined-only") == {
        *("ompt_start_tool", "perflow_io_hooks", "perflow_heap_hooks")
    }


def test_each_versioned_wrapper_has_the_version_that_programs_ask_libc_for():
    ours = {s for s in symbols(runtime_library(), "--defined-only") if "@GLIBC" in s}
    wrapped = {symbol.partition("@")[0] for symbol in ours}
    asked = {s.replace("@@", "@") for s in symbols(libc(), "--defined-only") if "@@" in s}
    assert {"poll", "nanosleep", "read"} <= wrapped
    assert {symbol for symbol in asked if symbol.partition("@")[0] in wrapped} <= ours


# Functions of POSIX and Linux, which are the program's to use for anything in ISO C.
OWN_NAMES = (
    *("syscall", "read", "write", "open", "close", "poll", "select", "pause", "send", "sleep"),
    *("getpid", "mmap", "stat", "link", "kill", "sysconf", "uname", "ioctl", "dlsym", "connect"),
)
VARIABLES = "".join(f"long {name} = {number};\n" for number, name in enumerate(OWN_NAMES))
SUM = f"long total(void) {{ {'++; '.join(OWN_NAMES)}++; return {' + '.join(OWN_NAMES)}; }}\n"
MAIN = """#include <stdio.h>
long total(void);
int main(void) {
    for (volatile long i = 0; i < 100000000; i++) {}
    printf("%ld\\n", total());
}"""


@pytest.mark.parametrize(
    ("place", "spec"), [("program", ""), ("program", "io,heap"), ("library", "")]
)
def test_variables_that_are_named_like_libc_s_functions(user, place, spec):
    own, main = user.folder / "own.c", user.folder / "main.c"
    own.write_text(VARIABLES + SUM)
    main.write_text(MAIN)
    if place == "library":
        own = compile_app(own, user.folder / "libown.so", "-std=c11", "-shared", "-fPIC")
    program = compile_app(main, user.folder / "own", "-std=c11", "-rdynamic", own)
    assert user.assert_unchanged(program, spec=spec).stdout == "210\n"
    assert "main" in user.self_seconds()


PROBE = """import ctypes
print([name for name in ("MPI_Init", "PMPI_Send", "GOMP_parallel", "_Znwm")
       if hasattr(ctypes.CDLL(None), name)])"""


@pytest.mark.parametrize("spec", ["", "heap"])
def test_a_script_finds_no_function_that_only_perflow_has(user, spec):
    assert user.assert_unchanged(sys.executable, "-I", "-c", PROBE, spec=spec).stdout == "[]\n"


@pytest.mark.parametrize("spec", ["heap", "mem"])
def test_a_module_keeps_its_own_operator_new(user, apps, spec):
    module = apps.build("libown_operators.so", "own_operators.cpp", "-shared", "-fPIC")
    result = user.assert_unchanged(apps.guests, "loads_a_stub", module, spec=spec)
    assert result.stdout == "11 alive\n0\n"


LEAKY = """#include <stdlib.h>
const char *__asan_default_options(void) { return "detect_leaks=0:exitcode=7"; }
int main(int argc, char **argv) {
    for (volatile long i = 0; i < 100000000; i++) {}
    return ((volatile char *)malloc(1))[argc - 1] * 0;
}"""


@pytest.mark.parametrize("spec", ["", "io"])
def test_address_sanitizer_keeps_the_program_s_own_options(user, spec):
    (user.folder / "leaky.c").write_text(LEAKY)
    program = compile_app(user.folder / "leaky.c", user.folder / "leaky", "-fsanitize=address")
    user.assert_unchanged(program, spec=spec)
    assert "main" in user.self_seconds()
    assert "heap-buffer-overflow" in user.profile(program, "overflow", spec=spec, code=7).stderr
