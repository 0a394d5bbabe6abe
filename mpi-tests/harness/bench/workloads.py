"""What is timed: our own programs, benchmarks written by others, and applications."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from .. import TESTS
from ..apps import (
    DEBIAN_PYTHON,
    INPUTS,
    Report,
    check_hpcc_output,
    osu_program,
    petsc_environment,
    write_hpcc_input,
)
from ..packages import need_debian, peer
from ..process import Command, prepare
from .libraries import TUTTI, Library
from .table import LIKE_HOPS, NO_HOP, Sample

Timings = Iterator[tuple[str, Sample]]
PATIENCE_SECONDS = 60
LONG_PATIENCE_SECONDS = 600
RESOLUTION = 0.01
"""Intel's and OSU's benchmarks print microseconds to two places, so a time can read 0."""


class Workload(Protocol):
    def time(self, library: Library, folder: Path) -> Timings: ...


def run_binary(library: Library, ranks: int, command: Command, folder: Path) -> tuple[str, float]:
    """Runs a benchmark of MPICH's ABI on `library`. Gives its output, and the hop meanwhile.

    The output is empty if the run failed, or if the cores have moved between its start and end.
    """
    preloads = [folder / "hops.so"]
    if not preloads[0].exists():
        flags = ["-O2", "-shared", "-fPIC", f"-I{peer('mpich5')}/include"]
        prepare(["gcc", *flags, TESTS / "bench/hops.c", "-o", preloads[0]], cwd=folder)
    # Tutti's launcher puts the program on its library by itself.
    if library.name != TUTTI:
        preloads.append(peer(library.toolchain.name) / "lib/libmpi.so.12")
    command = ["env", f"LD_PRELOAD={':'.join(map(str, preloads))}", *command]
    if not (outcome := library.run(ranks, command, folder, LONG_PATIENCE_SECONDS)):
        return "", NO_HOP
    [hops] = re.findall(r"^# hops (\S+) (\S+)$", outcome.stdout, re.M)
    shorter, longer = sorted(map(float, hops))
    return outcome.stdout if longer <= LIKE_HOPS * shorter else "", shorter


@dataclass(frozen=True)
class Probe:
    """One group of bench/probe.c, which each library compiles for itself."""

    group: str
    ranks: int
    over_tcp: bool = False
    source: ClassVar[Path] = TESTS / "bench/probe.c"

    def time(self, library: Library, folder: Path) -> Timings:
        program = folder / f"{self.source.stem}-{library.name}"
        if not program.exists():
            library.toolchain.compile(self.source, program, ["-O2"])
        command: Command = [program, self.group]
        if not (
            outcome := library.run(self.ranks, command, folder, PATIENCE_SECONDS, self.over_tcp)
        ):
            return
        if self.group == "start":
            yield f"launch_to_exit n={self.ranks}", Sample(outcome.seconds * 1e6)
        for case, micros, hop in re.findall(r"^(\w\S*) ([\d.]+) ([\d.]+)$", outcome.stdout, re.M):
            yield f"{case} n={self.ranks}", Sample(float(micros), float(hop))


class Pattern(Probe):
    """One group of bench/patterns.c."""

    source = TESTS / "bench/patterns.c"


@dataclass(frozen=True)
class Imb:
    """One benchmark of Intel's IMB-MPI1: the same binary on every library."""

    name: str
    ranks: int

    def time(self, library: Library, folder: Path) -> Timings:
        command: Command = [peer("impi") / "bin/IMB-MPI1", "-npmin", self.ranks, self.name]
        output, hop = run_binary(library, self.ranks, command, folder)
        columns: list[str] = []
        for words in map(str.split, output.splitlines()):
            if "#repetitions" in words:
                columns = words
            elif columns and words and words[0].isdigit():
                row = dict(zip(columns, words, strict=True))
                micros = max(float(row.get("t_max[usec]") or row["t[usec]"]), RESOLUTION)
                yield f"{self.name} {row.get('#bytes', '')}", Sample(micros, hop)


@dataclass(frozen=True)
class Osu:
    """One of OSU's benchmarks as built for MVAPICH: the same binary on every library."""

    program: str
    ranks: int
    flags: str = ""

    def time(self, library: Library, folder: Path) -> Timings:
        command: Command = [osu_program(self.program), *self.flags.split()]
        output, hop = run_binary(library, self.ranks, command, folder)
        name = self.program.partition("osu_")[2]
        # A nonblocking call's third figure is its time with no computing beside it.
        nonblocking, plain = r"^(\d*)(?: +[\d.]+){2} +([\d.]+) +[\d.]+ *$", r"^(\d*) +([\d.]+) *$"
        row = nonblocking if "Pure Comm" in output else plain
        for size, figure in re.findall(row, output, re.M):
            value = max(float(figure), RESOLUTION)
            # Bytes over megabytes per second is microseconds per message.
            micros = int(size) / value if name.endswith("bw") else value
            kind = " created" if "create" in self.flags else ""
            yield f"{name}{kind} {size}", Sample(micros, hop)


@dataclass(frozen=True)
class Petsc:
    """Debian's build, on conjugate gradients. The time is the solves' alone."""

    ranks: int

    def time(self, library: Library, folder: Path) -> Timings:
        settings = [f"{name}={value}" for name, value in petsc_environment().items()]
        command: Command = ["env", *settings, DEBIAN_PYTHON, INPUTS / "petsc_small_grid.py"]
        if outcome := library.run(self.ranks, command, folder, LONG_PATIENCE_SECONDS):
            report = Report(outcome.stdout)
            report.expect(r"^RANKS (\d+)", self.ranks)
            report.expect(r"^RESIDUAL (\S+)", 0, 1e-7)
            yield f"petsc cg n={self.ranks}", Sample(report.number(r"^SECONDS (\S+)") * 1e6)


@dataclass(frozen=True)
class Lammps:
    """Debian's build. The time is the main loop's, so it leaves out the launch."""

    ranks: int
    cells: int
    steps: int

    def time(self, library: Library, folder: Path) -> Timings:
        need_debian(["lammps"])
        sizes: Command = ["-var", "cells", self.cells, "-var", "steps", self.steps]
        command: Command = ["lmp", "-in", INPUTS / "lammps.in", "-log", "none", *sizes]
        if outcome := library.run(self.ranks, command, folder, LONG_PATIENCE_SECONDS):
            report = Report(outcome.stdout)
            report.expect(r"on (\d+) procs", self.ranks)
            seconds = report.number(r"Loop time of (\S+)")
            yield f"lammps {4 * self.cells**3} atoms n={self.ranks}", Sample(seconds * 1e6)


@dataclass(frozen=True)
class Hpcc:
    """Debian's build of HPC Challenge, from launch to exit."""

    ranks: int

    def time(self, library: Library, folder: Path) -> Timings:
        need_debian(["hpcc"])
        write_hpcc_input(folder, self.ranks, order=2000, block=80)
        (folder / "hpccoutf.txt").unlink(missing_ok=True)
        if outcome := library.run(self.ranks, ["hpcc"], folder, LONG_PATIENCE_SECONDS):
            # HPC Challenge lets RandomAccess lose a few updates, and on Open MPI it does.
            if library.name == TUTTI:
                check_hpcc_output(folder, self.ranks)
            else:
                Report((folder / "hpccoutf.txt").read_text()).expect(r"^Success=(\d)", 1)
            yield f"hpcc n={self.ranks}", Sample(outcome.seconds * 1e6)
