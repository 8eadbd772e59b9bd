"""Two machines, on which PerFlow is installed by the commands in docs/administration.md."""

import os
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.apps import ROOT, compile_app, need
from harness.machines import Machine, free_ports
from harness.user import User

HERE = Path(__file__).parent
IMAGE = ROOT / ".cache/machines"


def from_the_manual(where):
    """The commands of the block that starts with this comment."""
    manual = (ROOT / "docs/administration.md").read_text()
    (block,) = re.findall(rf"(?s)```sh\n# {re.escape(where)}\n(.*?)```", manual)
    return block


def make_kit(folder):
    """A disk with the packages, two builds of them, and programs to profile."""
    user = User(folder)
    command = from_the_manual("On the build host, in PerFlow's checkout").splitlines()[-1]
    (folder / "perflow.conf").write_text("slurm_bin = /usr/bin\n")
    # This host has another Slurm than the guests.
    words = *shlex.split(command)[1:], "--slurm-prefix", IMAGE / "slurm", "--config", "perflow.conf"
    user.perflow(*words, timeout=900)
    user.perflow(*words, "--build", 2, "-o", "kit/upgrade", timeout=900)
    (folder / "packages").rename(folder / "kit/packages")
    shutil.copy(HERE / "set-up", folder / "kit")
    for name in ("split", "crowd"):
        compile_app(f"{name}.c", folder / "kit" / name)
    # Builds that the store does not have from another run.
    for name, build_id in (("private", "01"), ("contained", "02")):
        compile_app("split.c", folder / "kit" / name, f"-Wl,--build-id=0x{build_id * 20}")
    disk = folder / "kit.raw"
    subprocess.run([need("mkfs.ext4"), "-qF", "-d", folder / "kit", disk, "2G"], check=True)
    shutil.rmtree(folder / "kit")
    return disk


class Cluster:
    # QEMU 7.2 gets AVX2's gathers wrong, and numpy uses them. DuckDB does not run without AVX2.
    NO_GATHERS = "/opt/perflow/python/lib/python3.13/site-packages/emulated.pth"

    def __init__(self, folder, kit):
        ports = free_ports(2)
        self.head = Machine("head", 1, "max,-vaes", folder, IMAGE, kit, ports)
        self.n1 = Machine("n1", 2, "Westmere", folder, IMAGE, kit, ports[::-1])
        self.machines = self.head, self.n1
        self.manual = from_the_manual

    def boot(self, *machines):
        for machine in machines:
            machine.power_on()
        for machine in machines:
            machine.await_boot()
            machine.run("mount -o ro /dev/vdb /mnt; /mnt/set-up")

    def install(self):
        self.head.run(self.manual("On the file server, with the path that the store has there"))
        with ThreadPoolExecutor() as pool:
            login = pool.submit(self.head.run, self.manual("On each login node"))
            *installing, check = self.manual("On each compute node").splitlines()
            self.n1.run("\n".join(installing))
            login.result()
        self.head.write(
            self.NO_GATHERS, "import os; os.environ['NPY_DISABLE_CPU_FEATURES'] = 'X86_V3'"
        )
        self.head.run(self.manual("On one login node"))
        self.first_check = self.n1.run(f"{check} || echo failed")

    def alice(self, script, **options):
        return self.head.run(f"cd /shared/work; {script}", user="alice", **options)

    def sql(self, query, user="alice"):
        printed = self.head.run(
            f"perflow sql --format csv {shlex.quote(query)} 2>/tmp/{user}.err", user
        )
        return printed.splitlines()[1:]

    def failed_units(self):
        listing = "systemctl list-units --failed --plain --no-legend 'perflow*'"
        return "".join(machine.run(listing) for machine in self.machines)


@pytest.fixture(scope="session")
def machines(tmp_path_factory):
    if os.uname().machine != "x86_64":
        pytest.skip("the guests are x86-64, and their packages are built on this host")
    need("micromamba")
    folder = tmp_path_factory.mktemp("machines")
    cluster = Cluster(folder, make_kit(folder))
    try:
        cluster.boot(*cluster.machines)
        cluster.install()
        yield cluster
    finally:
        for machine in cluster.machines:
            machine.power_off()
