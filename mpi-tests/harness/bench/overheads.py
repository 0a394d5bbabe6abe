"""Measures what fault tolerance and profiling cost, and fails if that is over its limit.

agree     a failure-free agree, beside Tutti's allreduce over messages and Open MPI's agree
ft        the p2p and coll groups, with --ft and without
profile   LAMMPS, with --profile and without
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import median

from .. import TESTS
from ..process import CommandFailed
from ..runner import add_prefix_option, scratch_folder
from .compare import GROUPS, Group, measure
from .libraries import CORES, TUTTI, Library, library
from .table import print_rows, score
from .workloads import PATIENCE_SECONDS, Lammps

OVER_MESSAGES = "-genv TUTTI_COLL allreduce=doubling"


def with_flags(base: Library, flags: str) -> Library:
    return replace(base, launcher=[*base.launcher, *flags.split()])


def time_agree(contender: Library, ranks: int, folder: Path) -> dict[str, float]:
    program = folder / contender.name
    if not program.exists():
        contender.toolchain.compile(TESTS / "bench/agree.c", program, ["-O2"])
    if not (outcome := contender.run(ranks, [program], folder, PATIENCE_SECONDS)):
        raise CommandFailed(f"{contender.name} gave no figure")
    return {name: float(micros) for name, micros in map(str.split, outcome.stdout.splitlines())}


def agree(prefix: Path, rounds: int) -> bool:
    tutti = with_flags(library(TUTTI, prefix), f"--ft {OVER_MESSAGES}")
    peer = with_flags(library("openmpi5", prefix), "--with-ft ulfm")
    holds = True
    print(f"\n{'ranks':>5}{'agree (us)':>14}{'allreduce':>14}{'Open MPI agree':>18}")
    for ranks in (CORES, 4 * CORES):
        with scratch_folder() as folder:
            runs = [
                [time_agree(one, ranks, folder) for one in (tutti, peer)] for _ in range(rounds)
            ]
        ours, allreduce, theirs = (
            median(run[who][name] for run in runs)
            for who, name in ((0, "agree"), (0, "allreduce"), (1, "agree"))
        )
        print(f"{ranks:5}{ours:14.3f}{allreduce:14.3f}{theirs:18.3f}")
        holds &= ours <= 2 * allreduce and ours < theirs
    return holds


def slowdown(name: str, group: Group, flag: str, prefix: Path, rounds: int) -> float:
    """The geometric mean of the extra time that `flag` costs."""
    plain = library(TUTTI, prefix)
    rows = measure(group, [replace(plain, name="plain"), with_flags(plain, flag)], rounds)
    print_rows(f"{name}, tutti with {flag}", ["plain", TUTTI], rows)
    if not (result := score(rows)):
        raise CommandFailed(f"{name} was not measured")
    extra = 1 / result.mean - 1
    print(f"{flag} changes the time of {name} by {extra:+.1%}")
    return extra


def ft(prefix: Path, rounds: int) -> bool:
    return max(slowdown(n, GROUPS[n], "--ft", prefix, rounds) for n in ("p2p", "coll")) < 0.03


def profile(prefix: Path, rounds: int) -> bool:
    lammps = Group("", [Lammps(CORES, 6, 5000), Lammps(CORES, 20, 200)])
    return slowdown("lammps", lammps, "--profile", prefix, rounds) < 0.02


PARTS = {"agree": agree, "ft": ft, "profile": profile}


def add_options(parser: argparse.ArgumentParser) -> None:
    add_prefix_option(parser)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--rounds", type=int, default=5)


def main(options: argparse.Namespace) -> int:
    if unknown := set(options.parts) - set(PARTS):
        raise CommandFailed(f"no part is called {unknown.pop()}")
    over = [name for name in options.parts if not PARTS[name](options.prefix, options.rounds)]
    print(f"\nover the limit: {', '.join(over)}" if over else "\nall within their limits")
    return int(bool(over))
