"""Call stacks are the program's true ones, in -O2 code without frame pointers."""

import io
import random
import shutil
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from harness.apps import need
from harness.steal import timed


def test_a_stack_of_200_frames_is_whole(user, apps):
    user.profile(apps.frames, "recursion", 200)
    assert user.stacks_of("leaf") == [["main", "recursion", *["descend"] * 200, "leaf"]]
    assert user.sql("select distinct frames[1], status from stacks where frames[-1] = 'leaf'") == [
        ("_start", "complete")
    ]
    total, whole = user.row("select total_s, cpu_s from functions, runs where function = 'descend'")
    assert 0.9 * whole < total <= whole  # recursion counts once


def test_a_deeper_stack_keeps_its_inner_256_frames_and_is_marked(user, apps):
    user.profile(apps.frames, "recursion", 1000)
    assert user.stacks_of("leaf") == [["[truncated]", *["descend"] * 255, "leaf"]]
    assert "too deep" in user.perflow("report").stdout


def test_huge_realigned_and_hand_written_frames(user, apps):
    user.profile(apps.frames, "shapes")
    assert user.stacks_of("leaf") == [
        ["main", "shapes", "odd_register", "huge_frame", "realigned", "leaf"]
    ]


@pytest.mark.parametrize("stack", [[], ["alternate"]])
def test_through_a_signal_frame(user, apps, stack):
    user.profile(apps.frames, "in_handler", *stack)
    (frames,) = user.stacks_of("leaf")
    del frames[3]  # the kernel's or libc's trampoline, under any name
    assert frames == ["main", "in_handler", "interrupted", "on_alarm", "leaf"]


def test_out_of_the_vdso(user, apps):
    user.profile(apps.frames, "read_clock")
    stacks = user.sql("select frames from stacks where modules[-1] = '[vdso]'")
    assert stacks
    assert all("main" in frames for (frames,) in stacks)
    assert user.value("select readable from modules where module = '[vdso]'")
    assert user.complete_share() == timed(1, abs=0.01)


def test_through_libc_to_a_callback(user, apps):
    user.profile(apps.frames, "callback")
    (frames,) = user.stacks_of("leaf")
    assert (frames[:2], frames[-2:]) == (["main", "callback"], ["compare", "leaf"])


def test_through_a_stripped_library_with_no_neighbour_s_name(user, apps):
    library = shutil.copy(apps.library("secret"), user.folder / "libstripped.so.1.2")
    symbols = subprocess.check_output([need("nm"), library], text=True).splitlines()
    (start,) = (int(line.split()[0], 16) for line in symbols if line.endswith(" secret"))
    subprocess.run([need("strip"), library], check=True)
    user.profile(apps.lives, "libraries", library, library)
    name = f"libstripped.so+{start:#x}"
    assert user.self_seconds()[name] == timed(0.4, rel=0.15)
    assert user.stacks_of(name) == [["main", "libraries", "call_library", "entry", name]]
    assert "innocent_neighbour" not in user.self_seconds()


def test_while_exceptions_are_thrown(user, apps):
    program = apps.build("names_cxx", "names.cpp")
    assert user.profile(program, spec="freq=10000").stdout == "done\n"
    assert user.complete_share() > 0.99


def test_frame_pointers(user, apps):
    # gcc gives a leaf function no frame, so its caller may be missed.
    program = apps.build(
        "frames_fp", "frames.c", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"
    )
    user.profile(program, "recursion", 5, spec="unwind=fp")
    assert user.stacks_of("leaf") == [["main", "recursion", *["descend"] * 5, "leaf"]]
    assert user.value("select unwind from runs") == "fp"


@pytest.mark.parametrize("unwind", ["dwarf", "fp"])
@pytest.mark.parametrize("denied", [False, True])
def test_garbage_in_the_frame_pointer_ends_a_walk_and_nothing_else(user, apps, unwind, denied):
    launcher = [apps.deny_perf] if denied else []
    spec = f"freq=10000,unwind={unwind}"
    user.execute(*launcher, "perflow", "run", "-e", spec, "--", apps.frames, "garbage")
    assert user.self_seconds()["lying"] > 0.2
    assert user.value("select sum(cpu_s) from stacks where frames[1] = '[incomplete]'") > 0.15


def test_a_small_coroutine_stack_is_not_overrun(user, apps):
    user.profile(apps.frames, "coroutine")
    assert user.self_seconds()["leaf"] == timed(0.15, rel=0.25)


def test_generated_code_has_its_callers(user, apps):
    user.profile(apps.frames, "generated")
    assert user.stacks_of("[generated code]") == [["main", "generated", "[generated code]"]]


def test_a_full_table_of_paths_keeps_the_leaf_and_the_root(user, apps):
    user.profile(apps.frames, "endless_paths", env={"PERFLOW_SPOOL_KB": 256})
    elided = user.sql(
        "select frames from stacks where status = 'elided' and frames[-1] in ('left', 'right')"
    )
    assert elided
    assert all("endless_paths" in frames and frames[-2] == "[elided]" for (frames,) in elided)
    seconds = user.self_seconds()
    assert seconds["left"] + seconds["right"] == timed(0.5, rel=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_scrambled_unwind_tables_never_crash_the_program(user, apps, seed):
    content = bytearray(apps.frames.read_bytes())
    chance = random.Random(seed)
    for name in (".eh_frame", ".eh_frame_hdr")[: 1 + seed % 2]:
        section = ELFFile(io.BytesIO(content)).get_section_by_name(name)
        for at in chance.sample(range(12, section["sh_size"]), section["sh_size"] // 6):
            content[section["sh_offset"] + at] = chance.randrange(256)
    program = user.folder / "scrambled"
    program.write_bytes(content)
    program.chmod(0o755)
    user.profile(program, "shapes", spec="freq=10000")
    assert user.self_seconds()["leaf"] == timed(0.15, rel=0.25)


@pytest.mark.parametrize("case", ["search", "threads"])
def test_a_late_phase_keeps_its_share_in_a_small_spool(user, apps, case):
    user.profile(apps.phases, case, spec="freq=4000", env={"PERFLOW_SPOOL_KB": 1024})
    query = "select sum(cpu_s) filter (list_contains(frames, 'late')) / sum(cpu_s) from stacks"
    assert user.value(query) == pytest.approx(0.5, abs=0.08)
    assert user.value("select lost_samples from runs") == 0
