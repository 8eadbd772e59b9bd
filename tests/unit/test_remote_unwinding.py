"""The unwinder walks another process's stack, given only a way to read its memory."""

from harness.apps import ROOT, need
from perflow.model.spool_layout import CONSTANTS


def test_a_child_s_stack(user, apps):
    sources = (
        *ROOT.glob("runtime/unwind/*.c"),
        ROOT / "runtime/base/libc.c",
        ROOT / "runtime/base/objects.c",
        ROOT / "runtime/base/memory.c",
    )
    program = apps.build("remote_unwind", "remote_unwind.c", f"-I{ROOT}/runtime", *sources)
    first, second = user.execute(program).stdout.splitlines()
    status, *addresses = first.split()
    names = user.execute(need("addr2line"), "-f", "-e", program, *addresses).stdout.split("\n")[
        :-1:2
    ]
    assert names == ["innermost", *["descend"] * 5, "main", "_start"]
    assert (int(status), second) == (CONSTANTS["STACK_COMPLETE"], first)
