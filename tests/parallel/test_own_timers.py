"""GROMACS and LAMMPS time themselves. In each parallel mode, the profile agrees within 3 points."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.apps import need
from harness.mpi import mpirun
from harness.steal import timed
from harness.user import needs_event, needs_two_cpus

pytestmark = [pytest.mark.undisturbed, needs_two_cpus, needs_event("task-clock")]

MELT = Path("/usr/share/lammps/examples/melt/in.melt")
# With a core for each rank, a rank that waits spins, as on a cluster.
SPINNING = {"OMPI_MCA_mpi_yield_when_idle": 0}
WATER = """#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
SOL {}
"""
SETTINGS = "nsteps=700\ndt=0.001\ncoulombtype=PME\nrcoulomb=1\nrvdw=1\ngen-vel=yes\n"


@pytest.fixture(scope="module")
def water(tmp_path_factory):
    folder, gmx = tmp_path_factory.mktemp("water"), need("gmx")

    def run(*arguments):
        subprocess.run([gmx, "-quiet", *arguments], cwd=folder, check=True, capture_output=True)

    run("solvate", "-cs", "spc216.gro", "-box", "3.5", "-o", "conf.gro")
    (folder / "topol.top").write_text(WATER.format((folder / "conf.gro").read_text().count("OW")))
    (folder / "grompp.mdp").write_text(SETTINGS)
    run("grompp", "-maxwarn", "5")
    return folder / "topol.tpr"


def shares(user, whole, parts, threads="true"):
    """In percent of the time under the functions that `whole` matches."""
    under = "len(list_filter(frames, lambda f: regexp_matches(f, '{}'))) > 0".format
    sums = ", ".join(
        f"100 * coalesce(sum(cpu_s) filter ({part}), 0) / sum(cpu_s)"
        for part in (under(part) if part else "category in ('mpi', 'spin')" for part in parts)
    )
    return user.row(f"select {sums} from stacks where {under(whole)} and {threads}")


@pytest.mark.parametrize(
    "mode", ["thread-MPI", "thread-MPI, PME rank", "MPI", "MPI, PME rank", "OpenMP"]
)
def test_gromacs(user, water, mode):
    options = ["-npme", int("PME" in mode), "-ntomp", 1]
    if mode.startswith("MPI"):
        command = *mpirun("openmpi", 2), need("gmx_mpi"), "mdrun", *options
    elif mode == "OpenMP":
        command = "gmx", "mdrun", "-ntmpi", 1, "-ntomp", 2
    else:
        command = "gmx", "mdrun", "-ntmpi", 2, *options
    user.profile(*command, "-s", water, "-notunepme", "-pin", "off", env=SPINNING)
    table = (user.folder / "md.log").read_text().rpartition("R E A L   C Y C L E")[2]
    rows = {
        name: float(share) for name, share in re.findall(r"(?m)^ (\D.*?) [ *] .* (\S+\d)$", table)
    }
    threads = "thread = 0" if mode == "OpenMP" else "true"
    mesh, waiting = shares(user, "do_md|gmx_pmeonly", ["gmx_pme_do", None], threads)
    assert mesh == timed(rows["PME mesh"], abs=3)
    if mode != "OpenMP":  # its table has no row for threads that wait
        waits = r"[Ww]ait|[Cc]omm\.|Send|redist"
        assert waiting == timed(sum(rows[n] for n in rows if re.search(waits, n)), abs=3)


@pytest.mark.parametrize("grid", [None, "even", "uneven"])
def test_lammps(user, grid):
    if not MELT.exists():
        pytest.skip("lammps-examples is not installed")
    split = "processors 2 1 1\n" if grid else ""
    balance = "balance 1.0 x 0.25\n" if grid == "uneven" else ""
    script = re.sub(r"(?m)^run\s+\d+", f"{balance}run 1500", MELT.read_text())
    (user.folder / "in.melt").write_text(split + script)
    launch = mpirun("openmpi", 2) if grid else ()
    output = user.profile(*launch, need("lmp"), "-in", "in.melt", env=SPINNING).stdout
    rows = dict(re.findall(r"(?m)^(Pair|Neigh|Comm) .*\|\s*([\d.]+)$", output))
    ours = shares(
        user, "Verlet::run", ["::PairLJCut::compute", "::Neighbor::build", "::CommBrick::"]
    )
    assert list(ours) == [timed(float(rows[name]), abs=3) for name in ("Pair", "Neigh", "Comm")]
