"""Times Tutti and its peers in alternating rounds, and prints them side by side.

A case's ratio is the fastest peer's time over Tutti's: above 1, Tutti wins. A group's score is the
geometric mean of its ratios.

A virtual machine's cores move: one cache line's hop between them takes 0.045 us one minute and
0.2 us the next. So a case uses only samples with a like hop, and rounds are added until every
library has one. A case still without is marked "~" and uses them all. The groups threads,
progress, crowd, start, solver and apps do not time the hop, and take the median of their rounds.

A cliff is a step to twice the length that more than triples the time, in most rounds.
"""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..process import CommandFailed
from ..runner import add_prefix_option, scratch_folder
from .libraries import CORES, Library, contenders
from .table import Row, Table, print_cliffs, print_rows, score
from .workloads import Hpcc, Imb, Lammps, Osu, Pattern, Petsc, Probe, Workload


class Group(NamedTuple):
    peers: str
    """Those in the running for fastest."""
    workloads: Sequence[Workload]


def osu(folder: str, names: str, ranks: int, flags: str = "") -> list[Workload]:
    return [Osu(f"{folder}/osu_{name}", ranks, flags) for name in names.split()]


IMB = """PingPong PingPing Sendrecv Exchange Allreduce Reduce Reduce_local Reduce_scatter
    Reduce_scatter_block Allgather Allgatherv Gather Gatherv Scatter Scatterv Alltoall Alltoallv
    Bcast Barrier"""
"""What IMB-MPI1 runs by default."""

NONBLOCKING = """ibarrier ibcast ireduce iallreduce iallgather iallgatherv ialltoall ialltoallv
    igather iscatter"""
ONE_SIDED = "put_latency get_latency acc_latency fop_latency"

PATTERN_PEERS = "openmpi5 openmpi5-ucx intel mpich5-ofi"

GROUPS = {
    "p2p": Group("openmpi5 openmpi5-ucx intel", [Probe("p2p", 2)]),
    "halo": Group(PATTERN_PEERS, [Pattern("halo", CORES)]),
    "busy": Group(PATTERN_PEERS, [Pattern("busy", CORES)]),
    "threads": Group(f"{PATTERN_PEERS} mpich5-vci", [Pattern("threads", 1), Pattern("threads", 2)]),
    "progress": Group(f"{PATTERN_PEERS} mpich5-async", [Pattern("progress", 2)]),
    "coll": Group("openmpi5 openmpi5-ucx intel", [Probe("coll", CORES)]),
    "irregular": Group(PATTERN_PEERS, [Pattern("irregular", CORES)]),
    "window": Group(PATTERN_PEERS, [Pattern("window", CORES)]),
    "comm": Group("openmpi5 openmpi5-ucx mpich4", [Probe("comm", CORES)]),
    "io": Group("openmpi5 mpich5", [Probe("io", CORES)]),
    "crowd": Group("openmpi5 intel", [Probe("crowd", 2 * CORES + 1), Probe("crowd", 8 * CORES)]),
    "start": Group("openmpi5 intel mpich4", [Probe("start", CORES), Probe("start", 8 * CORES)]),
    "fabric": Group("openmpi5 intel mpich5", [Probe("p2p", 2, over_tcp=True)]),
    "fabric-rma": Group("openmpi5 intel mpich5", [Pattern("window", 2, over_tcp=True)]),
    "fabric-progress": Group(
        "openmpi5 intel mpich5 mpich5-async", [Pattern("progress", 2, over_tcp=True)]
    ),
    "fabric-coll": Group("openmpi5 intel mpich5", [Pattern("irregular", 2, over_tcp=True)]),
    "imb": Group("intel", [Imb(name, CORES) for name in IMB.split()]),
    "osu": Group(
        "intel",
        osu("pt2pt", "latency bw bibw", 2)
        + osu("collective", "barrier bcast reduce allreduce allgather alltoall", CORES)
        + osu("collective", "gather scatter reduce_scatter", CORES),
    ),
    "osu-v": Group(
        "intel", osu("collective", "allgatherv alltoallv alltoallw gatherv scatterv", CORES)
    ),
    "osu-nonblocking": Group("intel", osu("collective", NONBLOCKING, CORES, "-i 200")),
    "rma": Group(
        "intel mpich5",
        osu("one-sided", ONE_SIDED, 2, "-i 1000")
        + osu("one-sided", ONE_SIDED, 2, "-i 1000 -w create"),
    ),
    "solver": Group("openmpi4", [Petsc(CORES)]),
    "apps": Group(
        "openmpi4",
        [
            workload
            for ranks in (CORES, 4 * CORES)
            for workload in (Lammps(ranks, 6, 5000), Lammps(ranks, 20, 200), Hpcc(ranks))
        ],
    ),
}


def measure(group: Group, libraries: list[Library], rounds: int) -> list[Row]:
    tables = [Table([library.name for library in libraries]) for _ in group.workloads]
    with scratch_folder() as folder:
        for done in range(3 * rounds):
            for workload, table in zip(group.workloads, tables, strict=True):
                for library in libraries if done < rounds or not table.is_comparable() else []:
                    for case, sample in workload.time(library, folder):
                        table.add(case, library.name, sample)
    return [row for table in tables for row in table.rows()]


def write_csv(path: Path, results: dict[str, list[Row]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["group", "case", "library", "microseconds", "hop"])
        for group, rows in results.items():
            for row in rows:
                writer.writerows([group, row.case, *item, row.hop] for item in row.micros.items())


def add_options(parser: argparse.ArgumentParser) -> None:
    add_prefix_option(parser)
    add = parser.add_argument
    add("groups", nargs="*", default=list(GROUPS), help=f"some of {', '.join(GROUPS)}")
    add("--rounds", type=int, default=3)
    add("--at-least", type=float, default=0, metavar="RATIO", help="fail if a group scores less")
    add("--none-below", type=float, default=0, metavar="RATIO", help="fail if a case is below it")
    add("--csv", type=Path, metavar="FILE", help="write the timings there too")


def main(options: argparse.Namespace) -> int:
    if unknown := set(options.groups) - set(GROUPS):
        raise CommandFailed(f"no group is called {unknown.pop()}")
    results = {}
    for name in options.groups:
        libraries = contenders(GROUPS[name].peers, options.prefix)
        results[name] = measure(GROUPS[name], libraries, options.rounds)
        print_rows(name, [library.name for library in libraries], results[name])
    if options.csv:
        write_csv(options.csv, results)
    print()
    falls_short = False
    for name, rows in results.items():
        if result := score(rows):
            print(f"{name} {result.mean:.2f}x (worst {result.worst_case}: {result.worst:.2f}x)")
            print_cliffs(rows)
            falls_short |= result.mean < options.at_least or result.worst < options.none_below
        else:
            print(f"{name} not measured")
            falls_short = True
    return int(falls_short)
