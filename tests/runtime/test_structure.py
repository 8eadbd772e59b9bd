"""The signal handler reaches only what is safe there, and no layer uses one above it."""

import re
import shutil

import pytest

from check_layers import layer_faults
from harness.apps import ROOT
from runtime_graph import read_graph

RUNTIME = ROOT / "runtime"
# None of these locks, allocates or keeps state.
SAFE_IN_LIBC = {
    *("memchr", "memcmp", "memcpy", "memmove", "memset", "__errno_location"),
    *("strchr", "strcmp", "strcspn", "strlen", "strnlen", "strspn", "strstr"),
    *("_r_debug", "_dl_debug_addr"),  # variables: the loaders' lists of binaries
}
# The compiler's own helpers for atomic operations, on aarch64.
COMPILER_HELPER = re.compile(r"__aarch64_(cas|swp|ld)")
# The handler's calls through pointers, and why the audit misses nothing behind each.
THROUGH_POINTERS = {
    "pf_auxv": "getauxval, which reads an array",
    "pf_cpu": "sched_getcpu, which reads a register or the vDSO",
    "pf_clock": "the vDSO, or clock_by_syscall, whose address it holds",
    "pf_run_program_handler": "the program's own handler",
    "pf_maps_read_from": "a visitor whose address its caller takes",
    "read_line": "the same",
    "block_at": "a member of pf_own_address_space",
    "pf_fde_find": "the same",
    "pf_image_fingerprint": "the same",
    "pf_image_read": "the same",
    "read_notes": "the same",
    "pf_module_is_loaded": "the same",
    "pf_rule_derive": "the same",
    "leave_jit": "Java's step, whose address pf_java_follow takes",
    "leave_stub": "find_stub_origin, which is a root",
    "pf_sampler_signal": "each source's on_sample, which are roots",
}
HOOK = re.compile(r"\.(?:on_sample|find_stub_origin) = (\w+)")
MARK = re.compile(r"(runs?|safe) in a signal handler", re.IGNORECASE)


def reach_of_handler(runtime, graph):
    """Each node, with the chain of calls that leads to it."""
    hooks = [name for path in runtime.rglob("*.c") for name in HOOK.findall(path.read_text())]
    chains = {
        node: node.name for name in ("pf_handle_signal", *hooks) for node in graph.named(name)
    }
    queue = list(chains)
    for node in queue:
        for used in node.uses - chains.keys():
            chains[used] = f"{chains[node]} > {used.name}"
            queue.append(used)
    return chains


def is_marked(path):
    first_comment = re.match(r"/\*.*?\*/", path.read_text(), re.DOTALL)
    return first_comment and MARK.search(re.sub(r"\s+(\*\s+)?", " ", first_comment[0]))


def audit(runtime, graph):
    faults = set()
    for node, chain in reach_of_handler(runtime, graph).items():
        unsafe = {name for name in node.imports - SAFE_IN_LIBC if not COMPILER_HELPER.match(name)}
        faults |= {f"{chain} calls {name}" for name in unsafe}
        if node.calls_through_pointer and node.name not in THROUGH_POINTERS:
            faults.add(f"{chain} calls through a pointer that the audit cannot follow")
        if node.is_function and not is_marked(runtime / node.file):
            faults.add(
                f"the first comment of {node.file} must say that it runs in a signal handler"
            )
    return sorted(faults)


def test_the_handler_reaches_only_what_is_marked_and_safe():
    graph = read_graph(RUNTIME)
    assert audit(RUNTIME, graph) == []
    reached = {node.name for node in reach_of_handler(RUNTIME, graph)}
    assert {*THROUGH_POINTERS, "pf_cfi_run", "pf_ring_next", "clock_by_syscall"} <= reached


def plant(path, function, code):
    text, count = re.subn(
        rf"(\b{function}\([^;{{]*\) {{\n)", rf"\1{code}\n", path.read_text(), count=1
    )
    assert count == 1
    path.write_text(text)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A copy of the runtime with one fault of each kind."""
    runtime = shutil.copytree(RUNTIME, tmp_path_factory.mktemp("planted") / "runtime")
    formats = 'int snprintf(char *, size_t, const char *, ...); char t[9]; snprintf(t, 9, "%p", t);'
    plant(runtime / "spool/stacks.c", "child_of", formats)
    plant(
        runtime / "sources/heap/ranges.c",
        "pf_ranges_find",
        "void *malloc(size_t); (void)!malloc(1);",
    )
    plant(runtime / "unwind/cursor.c", "pf_skip", "((void (*)(void))bytes)();")
    plant(runtime / "sampling/sampler.c", "claim_sample", "void unmarked(void); unmarked();")
    (runtime / "base/unmarked.c").write_text("void unmarked(void) {}")
    plant(
        runtime / "spool/file.c",
        "place_in",
        "void pf_heap_stop(void); if (!folder) pf_heap_stop();",
    )
    (runtime / "base/upward.h").write_text('#include "sampling/sampler.h"')
    (runtime / "sources/heap/circle.h").write_text('#include "sources/probes/probes.h"')
    return runtime, read_graph(runtime)


def test_the_audit_finds_each_planted_fault(planted):
    faults = audit(*planted)
    assert sorted(fault.rpartition(" > ")[2] for fault in faults) == [
        "child_of calls snprintf",
        "pf_ranges_find calls malloc",
        "pf_skip calls through a pointer that the audit cannot follow",
        "the first comment of base/unmarked.c must say that it runs in a signal handler",
    ]


def test_the_layer_check_finds_each_planted_fault(planted):
    assert layer_faults(*planted) == [
        "base/upward.h: it includes sampling/sampler.h, which is in the higher layer sampling/.",
        "spool/file.c: place_in uses pf_heap_stop, which is in the higher layer sources/.",
        "these sources use each other: sources/heap, sources/probes.",
    ]
