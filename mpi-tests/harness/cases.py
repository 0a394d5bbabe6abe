"""Tutti's own C and Fortran programs, in mpi-tests/cases.

A case passes if it exits 0 and prints a line that starts with PASS. Its first comments say how
to run it (Fortran's start with `!`):

    // ranks: 2 5          the rank counts
    // runs: 1 10 | 2 20   sets of arguments (optional)
    // launch: --ft        flags for mpiexec; `a | b` runs it under each set (optional)
    // abis: mpich         the ABIs that it applies to (optional)
"""

import argparse
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from . import runner
from .installed import CASES, Tutti, expect_pass
from .process import CommandFailed
from .runner import PASSED, Launcher, Result, Test, scratch_folder
from .toolchain import ABIS, FORTRAN_SUFFIXES

TIME_LIMIT = 120


@dataclass(frozen=True)
class Case:
    source: Path
    abi: str
    launcher: Launcher
    build_folder: Path

    def header(self, key: str) -> str:
        found = re.search(rf"^(?://|!) {key}: (.*)", self.source.read_text(), re.MULTILINE)
        return found[1] if found else ""

    def tests(self, ranks: str | None, runs: str | None) -> Iterator[Test]:
        if self.abi not in (self.header("abis").split() or ABIS):
            return
        if not self.header("ranks"):
            raise CommandFailed(f"{self.source} has no `ranks:` line")
        for flags, count, arguments in product(
            self.header("launch").split("|"),
            (ranks or self.header("ranks")).split(),
            (runs or self.header("runs")).split("|"),
        ):
            words = shlex.split(f"{flags} -n {count} ./{self.source.stem} {arguments}")
            yield Test(f"[{self.abi}] {shlex.join(words)}", partial(self.run, words))

    def run(self, words: list[str]) -> Result:
        with scratch_folder() as folder:
            tutti = Tutti(self.launcher.prefix, folder, self.build_folder)
            tutti.compile(self.source, self.abi, "-O1", name=self.source.stem)
            expect_pass(self.launcher.run(words, folder, TIME_LIMIT))
        return PASSED


def sources(patterns: list[str]) -> Iterator[Path]:
    for pattern in patterns:
        found = [path for end in (".c", *FORTRAN_SUFFIXES) for path in CASES.glob(pattern + end)]
        if not found:
            raise CommandFailed(f"no case matches {pattern}")
        yield from sorted(found)


def add_options(parser: argparse.ArgumentParser) -> None:
    runner.add_options(parser)
    runner.add_abi_option(parser, ABIS)
    parser.add_argument("--ranks", metavar="'2 5'", help="replaces the cases' rank counts")
    parser.add_argument("--runs", metavar="'7 | 8'", help="replaces the cases' sets of arguments")
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'cid_*' or flood")


def main(options: argparse.Namespace) -> int:
    with scratch_folder() as folder:
        cases = [
            Case(source, abi, Launcher.of(options), folder)
            for abi in options.abi
            for source in sources(options.patterns)
        ]
        tests = [test for case in cases for test in case.tests(options.ranks, options.runs)]
        return runner.run_tests(tests, options)
