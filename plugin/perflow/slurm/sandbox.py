"""A private, real Slurm cluster on loopback, with the plugin loaded."""

import logging
import os
import pwd
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from string import Template

from perflow.collect.delivery import deliver_leftovers, make_local_spool
from perflow.errors import PerFlowError, UsageError
from perflow.site.install import install
from perflow.site.plugin import Slurm, find_slurm
from perflow.slurm import descendants
from perflow.store.paths import Store
from perflow.temporary import plain_folder

logger = logging.getLogger(__name__)

_CPUS_PER_NODE = 8
# Slurm wants a device file for each GPU. Where no cgroup confines a job, any will do.
_GPU_FILES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random")
_START_TIMEOUT_S = 60
_STOP_TIMEOUT_S = 30
# The nodes share one machine: shared memory between them crashes Open MPI, and ranks share cores.
_MPI_ENVIRONMENT = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    # Slurm's default barrier lets a rank leave MPI_Init early here, and its message crashes others.
    "SLURM_PMIX_FENCE": "ring",
    "UCX_TLS": "sm,self",
    "HYDRA_IFACE": "lo",
}


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def _daemon_path(slurm: Slurm, name: str) -> str:
    path = shutil.which(
        name, path=f"{slurm.bin.parent}/sbin:{os.environ.get('PATH', '')}:/usr/sbin"
    )
    if not path:
        raise PerFlowError(
            f"the sandbox needs {name}. On Debian, install slurmctld, slurmd, slurm-client, "
            "libslurm-dev, slurm-wlm-basic-plugins and munge."
        )
    return path


def _wait_until(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.03)
    return True


class Sandbox:
    def __init__(self, folder: Path, slurm: Slurm, nodes: int) -> None:
        self._folder, self._slurm = folder, slurm
        self._nodes = [f"n{number}" for number in range(1, nodes + 1)]
        self._daemons: dict[str, subprocess.Popen[bytes]] = {}
        # Inside a job of a real cluster, its variables would send srun there.
        foreign = (
            "SLURM_",
            "SLURMD_",
            "SBATCH_",
            "SALLOC_",
            "SRUN_",
            "SQUEUE_",
            "SINFO_",
            "SCANCEL_",
        )
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(foreign)}
        self.environment = _MPI_ENVIRONMENT | inherited | {"SLURM_CONF": str(folder / "slurm.conf")}

    def _ask(self, command: str, *arguments: str) -> str:
        try:
            result = subprocess.run(
                [self._slurm.bin / command, *arguments],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=5,
            )
        except subprocess.TimeoutExpired:
            return ""
        return result.stdout + (result.stderr if command == "srun" else "")

    def configure(self, store: Store, name: str, lines: Sequence[str], gpus: int) -> None:
        folder = self._folder
        site = install(folder, self._slurm, store.root, folder / "spool", shared=False)
        self.environment["PERFLOW_CONFIG"] = str(site.config)
        controller_port, *ports = _free_ports(1 + len(self._nodes))
        for node in self._nodes:
            (folder / f"tmp-{node}").mkdir()
            (folder / f"tmp-{node}").chmod(0o1777)
        (folder / "state").mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        # No cgroup is used, but slurmd insists on loading one of these.
        cgroups = "cgroup/v1" if self._slurm.release < "23.11" else "disabled"
        (folder / "cgroup.conf").write_text(f"CgroupPlugin={cgroups}\n")
        # A newer srun launches no heterogeneous step on nodes that have the same host name.
        node_lines = [
            f"NodeName={node} NodeHostname=127.0.0.{number} NodeAddr=127.0.0.1 Port={port} "
            f"CPUs={_CPUS_PER_NODE} RealMemory=8000{f' Gres=gpu:{gpus}' if gpus else ''}"
            for number, (node, port) in enumerate(zip(self._nodes, ports, strict=True), 1)
        ]
        if gpus:
            lines = ["GresTypes=gpu", *lines]
            files = "".join(f"Name=gpu File={path}\n" for path in _GPU_FILES[:gpus])
            (folder / "gres.conf").write_text(files)
        template = Template(Path(__file__).with_name("sandbox.conf").read_text())
        settings = {"folder": folder, "plugstack": site.plugstack, "nodes": "\n".join(node_lines)}
        settings |= {"name": name, "more": "\n".join(lines)}
        settings |= {"controller_port": controller_port, "user": pwd.getpwuid(os.getuid()).pw_name}
        (folder / "slurm.conf").write_text(template.substitute(settings, mpi="none"))
        # Without PMIx, each of Open MPI's ranks would silently run alone.
        if "pmix_v" in self._ask("srun", "--mpi=list"):
            (folder / "slurm.conf").write_text(template.substitute(settings, mpi="pmix"))

    def _launch(self, name: str, program: str, *arguments: str) -> None:
        environment = {"PATH": os.defpath, "SLURM_CONF": self.environment["SLURM_CONF"]}
        environment |= {key: os.environ[key] for key in ("LD_LIBRARY_PATH",) if key in os.environ}
        with open(self._folder / f"{name}.out", "wb") as output:
            self._daemons[name] = subprocess.Popen(
                [_daemon_path(self._slurm, program), *arguments],
                env=environment,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=descendants.die_with_parent,
            )

    def _await(self, name: str, is_ready: Callable[[], bool]) -> None:
        def dead() -> list[str]:
            return [name for name, daemon in self._daemons.items() if daemon.poll() is not None]

        if not _wait_until(lambda: bool(dead()) or is_ready(), _START_TIMEOUT_S) or dead():
            name = (dead() or [name])[0]
            said = (self._folder / f"{name}.out").read_text(errors="replace").splitlines()[-8:]
            raise PerFlowError(
                "\n  ".join([f"the sandbox's {name} did not start. It said:", *said])
            )

    def start(self) -> None:
        files = [
            f"--{name}-file={self._folder}/munge.{name}" for name in ("key", "pid", "log", "seed")
        ]
        munge_socket = self._folder / "munge.socket"
        self._launch(
            "munged", "munged", "--foreground", "--force", f"--socket={munge_socket}", *files
        )
        self._await("munged", munge_socket.exists)
        self._launch("slurmctld", "slurmctld", "-D", "-c", "-i")
        self._await("slurmctld", lambda: "is UP" in self._ask("scontrol", "ping"))
        for node in self._nodes:
            self._launch(node, "slurmd", "-D", "-N", node)
        idle = ["idle"] * len(self._nodes)
        self._await(self._nodes[0], lambda: self._ask("sinfo", "-hN", "-o", "%T").split() == idle)

    def drain(self) -> None:
        """Cancel what still runs, and give its collectors the time to deliver."""

        def jobs(*states: str) -> list[str]:
            return self._ask("squeue", "-h", "-o", "%A", *states).split()

        if not _wait_until(lambda: not jobs("--states=pending,running"), 0.5):
            logger.warning("cancelling the jobs that are left. `sbatch --wait` waits for a job.")
            self._ask("scancel", "--partition=main")
        _wait_until(lambda: not jobs(), _STOP_TIMEOUT_S)

    def rescue_spool(self) -> None:
        """The folder is about to go, so what cannot be delivered moves to where commands look."""
        spool = self._folder / "spool" / str(os.geteuid())
        if deliver_leftovers([spool])[1]:
            for step in spool.iterdir():
                kept = shutil.move(step, make_local_spool())
                logger.warning("it is moved to %s, where `perflow collect` finds it.", kept)


@contextmanager
def sandbox(
    nodes: int, store: Store, cluster_name: str, settings: Sequence[str], gpus: int = 0
) -> Iterator[dict[str, str]]:
    """Yields the environment to use it in. Leaving ends all of this process's descendants."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", cluster_name):
        raise UsageError(f'"{cluster_name}" is no cluster name. Use up to 40 of a-z, 0-9 and _.')
    for line in settings:
        if not re.fullmatch(r"[A-Za-z]\w*=.*", line):
            raise UsageError(f'"{line}" is no line of slurm.conf. Write KEY=VALUE.')
    slurm = find_slurm()
    for daemon in ("munged", "slurmctld", "slurmd"):
        _daemon_path(slurm, daemon)
    descendants.adopt_orphans()
    with plain_folder() as folder:  # for the daemons' sockets, and to be named in slurm.conf
        if os.geteuid() == 0:
            folder.chmod(0o755)  # root's cluster can run any user's jobs
        cluster = Sandbox(folder, slurm, nodes)
        try:
            cluster.configure(store, cluster_name, settings, gpus)
            cluster.start()
            try:
                yield cluster.environment
            finally:
                cluster.drain()
        finally:
            if stuck := descendants.end_all():
                logger.warning("the sandbox's processes %s would not end.", stuck)
            cluster.rescue_spool()
