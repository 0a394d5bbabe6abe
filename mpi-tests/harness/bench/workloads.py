"""What is timed: the probe, benchmarks written by others, and applications."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from .. import TESTS
from ..apps import INPUTS, Report, check_hpcc_output, osu_program, write_hpcc_input
from ..packages import need_debian, peer
from ..process import Command
from .libraries import TUTTI, Library
from .table import Sample

Timings = Iterator[tuple[str, Sample]]
PATIENCE_SECONDS = 60
LONG_PATIENCE_SECONDS = 600
RESOLUTION = 0.01
"""Intel's and OSU's benchmarks print microseconds to two places, so a time can read 0."""


class Workload(Protocol):
    def time(self, library: Library, folder: Path) -> Timings: ...


def on(library: Library, *command: str | Path | int) -> Command:
    """Puts a program of MPICH's ABI on `library`. Tutti's launcher does that by itself."""
    if library.name == TUTTI:
        return command
    return ["env", f"LD_PRELOAD={peer(library.toolchain.name)}/lib/libmpi.so.12", *command]


@dataclass(frozen=True)
class Probe:
    """One group of bench/probe.c, which each library compiles for itself."""

    group: str
    ranks: int
    over_tcp: bool = False

    def time(self, library: Library, folder: Path) -> Timings:
        program = folder / library.name
        if not program.exists():
            library.toolchain.compile(TESTS / "bench/probe.c", program, ["-O2"])
        command: Command = [program, self.group]
        if not (
            outcome := library.run(self.ranks, command, folder, PATIENCE_SECONDS, self.over_tcp)
        ):
            return
        if self.group == "start":
            yield f"launch_to_exit n={self.ranks}", Sample(outcome.seconds * 1e6)
        for case, micros, hop in re.findall(r"^(\w\S*) ([\d.]+) ([\d.]+)$", outcome.stdout, re.M):
            yield f"{case} n={self.ranks}", Sample(float(micros), float(hop))


@dataclass(frozen=True)
class Imb:
    """Intel's IMB-MPI1: the same binary on every library."""

    ranks: int

    def time(self, library: Library, folder: Path) -> Timings:
        command = on(library, peer("impi") / "bin/IMB-MPI1", "-npmin", self.ranks)
        if not (outcome := library.run(self.ranks, command, folder, LONG_PATIENCE_SECONDS)):
            return
        for section in outcome.stdout.split("# Benchmarking ")[1:]:
            name = section.split()[0]
            columns: list[str] = []
            for words in map(str.split, section.splitlines()):
                if "#repetitions" in words:
                    columns = words
                elif columns and words and words[0].isdigit():
                    row = dict(zip(columns, words, strict=True))
                    micros = float(row.get("t_max[usec]") or row["t[usec]"])
                    yield f"{name} {row.get('#bytes', '')}", Sample(max(micros, RESOLUTION))


@dataclass(frozen=True)
class Osu:
    """One of OSU's benchmarks as built for MVAPICH: the same binary on every library."""

    program: str
    ranks: int

    def time(self, library: Library, folder: Path) -> Timings:
        command = on(library, osu_program(self.program))
        if not (outcome := library.run(self.ranks, command, folder, LONG_PATIENCE_SECONDS)):
            return
        name = self.program.partition("osu_")[2]
        for size, figure in re.findall(r"^(\d*) +([\d.]+) *$", outcome.stdout, re.M):
            value = max(float(figure), RESOLUTION)
            # Bytes over megabytes per second is microseconds per message.
            yield f"{name} {size}", Sample(int(size) / value if name.endswith("bw") else value)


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
