"""Real programs, as their distributors built them, with checked answers."""

import argparse
import math
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import TESTS, runner
from .machine import MACHINE
from .mpi4py import wheel_python
from .packages import need_debian, peer, python_with
from .process import CommandFailed, Environment
from .runner import PASSED, Launcher, Result, Test, scratch_folder

INPUTS = TESTS / "apps"
TIME_LIMIT = 180
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
DEBIAN_PYTHON = "/usr/bin/python3"


@dataclass(frozen=True)
class Report:
    """What a program printed."""

    text: str

    def fail(self, complaint: str) -> CommandFailed:
        return CommandFailed("\n".join([complaint, *self.text.splitlines()[-20:]]))

    def number(self, pattern: str) -> float:
        """The number that the group in `pattern` first matches."""
        if not (found := re.search(pattern, self.text, re.MULTILINE)):
            raise self.fail(f"nothing matches {pattern}")
        return float(found[1])

    def expect(self, pattern: str, wanted: float, tolerance: float = 0) -> None:
        if not abs((got := self.number(pattern)) - wanted) <= tolerance:
            raise self.fail(f"{pattern} gave {got}, not {wanted} +- {tolerance}")

    def expect_count(self, pattern: str, wanted: int) -> None:
        if (got := len(re.findall(pattern, self.text, re.MULTILINE))) != wanted:
            raise self.fail(f"{pattern} occurs {got} times, not {wanted}")


@dataclass(frozen=True)
class Job:
    launcher: Launcher
    folder: Path

    def run(self, *command: str | Path, ranks: int = 2, env: Environment | None = None) -> Report:
        variables = {**ONE_THREAD, **(env or {})}
        outcome = self.launcher.run(["-n", ranks, *command], self.folder, TIME_LIMIT, variables)
        return Report(outcome.check().output)


def osu_program(name: str) -> Path:
    return peer("mvapich") / "libexec/osu-micro-benchmarks/mpi" / name


def write_hpcc_input(folder: Path, ranks: int, order: int, block: int) -> None:
    """One HPL problem on the squarest process grid; the other parts take their sizes from it."""
    rows = max(rows for rows in range(1, math.isqrt(ranks) + 1) if ranks % rows == 0)
    problem = f"title title out 8 1 {order} 1 {block} 0 1 {rows} {ranks // rows} 16.0"
    tuning = "1 1 1 2 1 2 1 2 1 0 1 0 2 32 0 0 1 8 separator 0 100 0 10"
    (folder / "hpccinf.txt").write_text("\n".join(f"{problem} {tuning}".split()) + "\n")


def check_hpcc_output(folder: Path, ranks: int) -> None:
    report = Report((folder / "hpccoutf.txt").read_text())
    report.expect(r"^Success=(\d)", 1)
    report.expect(r"^CommWorldProcs=(\d+)", ranks)
    report.expect(r"^MPIRandomAccess_Errors=(\d+)", 0)
    report.expect(r"^PTRANS_residual=(\S+)", 0)
    report.expect(r"^MPIFFT_maxErr=(\S+)", 0, 1e-12)
    report.expect_count("FAILED", 0)


def hpcc(job: Job) -> None:
    """C, Open MPI."""
    write_hpcc_input(job.folder, ranks=2, order=200, block=20)
    job.run(MACHINE.program("hpcc", "hpcc"))
    check_hpcc_output(job.folder, ranks=2)


def lammps(job: Job) -> None:
    """C++, Open MPI."""
    need_debian(["lammps"])
    report = job.run("lmp", "-in", INPUTS / "lammps.in", "-log", "none")
    report.expect(r"on (\d+) procs", 2)
    report.expect(r"^RESULT (\S+)", -5.4048868891, 1e-7)


def netpipe(variant: str, job: Job) -> None:
    """C, in its integrity mode."""
    program = MACHINE.program(f"netpipe-{variant}", f"NP{variant}")
    report = job.run(program, "-i", "-n", "5", "-u", "1048576", "-o", "np.out")
    report.expect_count("(?i)failed", 0)
    report.expect_count("Integrity check passed", 36)


def osu(job: Job) -> None:
    """C, MVAPICH: MPICH's ABI under another name, with DT_RPATH."""
    collectives = [f"collective/osu_{name}" for name in ("allreduce", "alltoallv", "ibcast")]
    for name in ["pt2pt/osu_latency", *collectives]:
        report = job.run(osu_program(name), "-c", "-m", "4:65536", "-i", "2", "-x", "1")
        report.expect_count("Fail", 0)
        report.expect_count("Pass$", 15)


def imb(job: Job) -> None:
    """C++, Intel MPI. This build does not verify data, so only completion is checked."""
    short = ["-msglog", "2:4", "-iter", "2", "-time", "1000", "-iter_policy", "off"]
    programs = [peer("impi") / f"bin/IMB-{name}" for name in ("MPI1", "NBC", "RMA")]
    report = Report("".join(job.run(program, *short).text for program in programs))
    report.expect_count("All processes entering MPI_Finalize", 3)
    report.expect_count("^# Benchmarking", 58)
    job.run(programs[0], *short, ranks=5).expect_count("All processes entering MPI_Finalize", 1)


def imb_threads(job: Job) -> None:
    """C++ with OpenMP, Intel MPI, at MPI_THREAD_MULTIPLE."""
    command = [peer("impi") / "bin/IMB-MT", "-thread_level", "multiple", "-count", "1,4096"]
    openmp = python_with("intel-openmp", ["intel-openmp==2025.3.1"]).parent.parent
    env: Environment = {"OMP_NUM_THREADS": "2", "LD_LIBRARY_PATH": openmp / "lib"}
    report = job.run(*map(str, command), "-repeat", "20", env=env)
    report.expect_count("^# Benchmarking", 10)


def scalapack(variant: str, job: Job) -> None:
    """Fortran over C.

    The input leaves out iterative refinement. There ScaLAPACK 2.2.1 branches on an uninitialised
    variable of PDGERFS, and fails one run in four on any MPI.
    """
    MACHINE.need(["scalapack-mpi-test"])
    shutil.copy(INPUTS / "LU.dat", job.folder)
    report = job.run(MACHINE.libraries / f"scalapack/{variant}-tests/xdlu")
    report.expect(r"(\d+) tests completed and passed", 8)
    report.expect(r"(\d+) tests completed and failed", 0)


def nwchem(job: Job) -> None:
    """Fortran and Global Arrays over one-sided calls, MPICH."""
    need_debian(["nwchem-mpich"])
    basis = {"NWCHEM_BASIS_LIBRARY": "/usr/share/nwchem/libraries/"}
    report = job.run("nwchem.mpich", INPUTS / "water.nw", env=basis)
    report.expect(r"nproc += +(\d+)", 2)
    report.expect(r"Total SCF energy = +(\S+)", -75.983827544, 1e-6)


def petsc_environment() -> dict[str, Path]:
    need_debian(["python3-petsc4py-real"])
    home = next(Path("/usr/lib/petscdir").glob("petsc3.*/x86_64-linux-gnu-real"))
    return {"PETSC_DIR": home, "PYTHONPATH": home / "lib/python3/dist-packages"}


def petsc(job: Job) -> None:
    """C under Python, Open MPI with its C++ library."""
    report = job.run(DEBIAN_PYTHON, INPUTS / "petsc_laplacian.py", env=petsc_environment())
    report.expect(r"^RESULT (\S+)", 2 * 40 * 41 * 42 / 12, 1e-5)


def h5py(job: Job) -> None:
    """Parallel HDF5 under Python, Open MPI."""
    need_debian(["python3-h5py-mpi"])
    report = job.run(DEBIAN_PYTHON, INPUTS / "hdf5_columns.py")
    report.expect(r"^RESULT (\S+)", sum(value * value for value in range(200)))


def mpi4py(job: Job) -> None:
    """PyPI's wheel, which picks its ABI at import."""
    job.run(wheel_python(), INPUTS / "mpi4py_mix.py").expect(r"^RESULT (\S+)", 214)


APPS: dict[str, Callable[[Job], None]] = {
    "h5py": h5py,
    "hpcc": hpcc,
    "imb": imb,
    "imb-threads": imb_threads,
    "lammps": lammps,
    "mpi4py": mpi4py,
    "netpipe-mpich": partial(netpipe, "mpich2"),
    "netpipe-openmpi": partial(netpipe, "openmpi"),
    "nwchem": nwchem,
    "osu": osu,
    "petsc": petsc,
    "scalapack-mpich": partial(scalapack, "mpich"),
    "scalapack-openmpi": partial(scalapack, "openmpi"),
}


def try_app(name: str, launcher: Launcher) -> Result:
    with scratch_folder() as folder:
        APPS[name](Job(launcher, folder))
    return PASSED


def add_options(parser: argparse.ArgumentParser) -> None:
    runner.add_options(parser)
    parser.add_argument("names", nargs="*", default=[""], help=f"the start of {', '.join(APPS)}")


def main(options: argparse.Namespace) -> int:
    for start in options.names:
        if not any(name.startswith(start) for name in APPS):
            raise CommandFailed(f"no program is called {start}")
    names = [name for name in APPS if name.startswith(tuple(options.names))]
    tests = [Test(name, partial(try_app, name, Launcher.of(options))) for name in names]
    return runner.run_tests(tests, options)
