"""An emulated aarch64 machine with a PMU, in which time is counted in instructions."""

import shutil
import subprocess
from collections import defaultdict

import pytest

from harness.apps import ROOT, compile_app, need

KERNEL = ROOT / ".cache/guest/vmlinuz"
COMPILER = "aarch64-linux-gnu-gcc"
MACHINE = "-M virt -cpu cortex-a57,pmu=on -icount shift=0,sleep=off -m 512"


def _library(name):
    return subprocess.check_output([COMPILER, f"-print-file-name={name}"], text=True).strip()


def _build_root(folder, programs, commands):
    """Files get the paths in the guest that they have here, so that importing finds them."""
    root = folder / "root"
    for name in ("proc", "dev", "tmp"):
        (root / name).mkdir(parents=True)
    shared = folder / "files"
    shared.mkdir()
    for name in ("ld-linux-aarch64.so.1", "libc.so.6", "libdl.so.2"):
        shutil.copy(_library(name), shared / name)
    linking = [f"-Wl,--dynamic-linker={shared}/ld-linux-aarch64.so.1", f"-Wl,-rpath={shared}"]
    options = [
        "-DCMAKE_SYSTEM_NAME=Linux",
        f"-DCMAKE_C_COMPILER={COMPILER}",
        "-DCMAKE_C_FLAGS=-Werror",
        f"-DCMAKE_EXE_LINKER_FLAGS={' '.join(linking)}",
    ]
    subprocess.run([need("cmake"), "-S", ROOT, "-B", folder / "build", *options], check=True)
    targets = "perflow_mpi_sampler", "perflow-observer"
    subprocess.run(["cmake", "--build", folder / "build", "-j2", "-t", *targets], check=True)
    shutil.copy(folder / "build/libperflow_mpi_sampler.so", root / "runtime.so")
    shutil.copy(folder / "build/perflow-observer", root / "observer")
    compile_app("guest_init.c", root / "init", "-static", compiler=COMPILER)

    for name, (source, *flags) in programs.items():
        compile_app(source, shared / name, *linking, *flags, compiler=COMPILER)
    shutil.copytree(shared, root / shared.relative_to("/"))
    (root / "commands").write_text("".join(f"{spec} {shared}/{line}\n" for spec, line in commands))
    for path in (root, *root.rglob("*")):
        path.chmod(0o755)
    return root


def run_in_guest(folder, programs, commands):
    """Run each (SPEC, command line) without privileges. Returns a folder of spools for each."""
    need(COMPILER)
    if not KERNEL.exists():
        pytest.skip("there is no guest kernel: scripts/test downloads it")
    root = _build_root(folder, programs, commands)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    with open(folder / "initrd", "wb") as archive:
        cpio = [need("cpio"), "--quiet", "-o", "-H", "newc"]
        subprocess.run(cpio, input=names.encode(), cwd=root, stdout=archive, check=True)
    console = subprocess.run(
        [
            need("qemu-system-aarch64"),
            *MACHINE.split(),
            *("-nographic", "-nic", "none", "-no-reboot"),
            *("-kernel", KERNEL, "-initrd", folder / "initrd"),
            *("-append", "console=ttyAMA0 loglevel=1 panic=-1"),
        ],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
        check=True,
    ).stdout
    lines = [line.split() for line in console.splitlines()]
    statuses = [line[2] for line in lines if line[:1] == ["@status"]]
    assert statuses == ["0"] * len(commands), [line for line in lines if line[:1] != ["@block"]]

    files = defaultdict(lambda: bytearray(1 << 20))
    for _, number, name, offset, data in (line for line in lines if line[:1] == ["@block"]):
        files[number, name][int(offset) : int(offset) + len(data) // 2] = bytes.fromhex(data)
    for (number, name), content in files.items():
        (folder / number).mkdir(exist_ok=True)
        (folder / number / name).write_bytes(content)
    return [folder / str(number) for number in range(len(commands))]
