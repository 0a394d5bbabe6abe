"""Tutti's own C and Fortran programs, in mpi-tests/cases.

A case passes if it exits 0 and prints a line that starts with PASS. Its first comments say how
to run it (Fortran's start with `!`):

    // ranks: 2 5          the rank counts
    // runs: 1 10 | 2 20   sets of arguments (optional)
    // launch: --ft        sets of flags for mpiexec, which may be empty (optional)
    // abis: mpich         the ABIs that it applies to (optional)

Every combination of these is run. Further `runs:` or `launch:` lines add further sets, and a
further `ranks:` line starts a new block, which takes nothing from the one before. So this runs at
length with the defaults, and briefly under each of three settings:

    // ranks: 2 5
    // runs: 1000
    // ranks: 3
    // runs: 10
    // launch: -genv TUTTI_SINGLE_COPY on | -genv TUTTI_SINGLE_COPY off
    // launch: -genv TUTTI_TRANSPORT fabric
"""

import argparse
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from pathlib import Path

from . import TESTS, runner
from .installed import CASES, Tutti, expect_pass
from .machine import MACHINE
from .process import CommandFailed
from .runner import PASSED, Launcher, Result, Test, Verdict, scratch_folder
from .toolchain import ABIS, FORTRAN_SUFFIXES

TIME_LIMIT = 600 if MACHINE.is_emulated else 120
SKIPS = runner.read_exemptions(TESTS / "arm-skips.txt") if MACHINE.is_emulated else []
HEADER_LINE = re.compile(r"^(?://|!) (ranks|runs|launch|abis): (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """Lines of a header, whose every combination is run."""

    ranks: list[str] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    launch: list[str] = field(default_factory=list)
    abis: list[str] = field(default_factory=list)


def blocks_of(source: Path) -> list[Block]:
    blocks = [Block()]
    for key, text in HEADER_LINE.findall(source.read_text()):
        if key == "ranks" and blocks[-1].ranks:
            blocks.append(Block())
        values = text.split("|") if key in ("runs", "launch") else text.split()
        getattr(blocks[-1], key).extend(values)
    if not blocks[-1].ranks:
        raise CommandFailed(f"{source} has no `ranks:` line")
    if unknown := {abi for block in blocks for abi in block.abis} - set(ABIS):
        raise CommandFailed(f"{source}: no ABI is called {unknown.pop()}")
    return blocks


@dataclass(frozen=True)
class Case:
    source: Path
    abi: str
    launcher: Launcher
    build_folder: Path

    def tests(self, ranks: str | None, runs: str | None) -> Iterator[Test]:
        """`ranks` and `runs` replace those lines in every block."""
        for block in blocks_of(self.source):
            if self.abi not in (block.abis or ABIS):
                continue
            for flags, count, arguments in product(
                block.launch or [""],
                ranks.split() if ranks else block.ranks,
                runs.split("|") if runs else block.runs or [""],
            ):
                words = shlex.split(f"{flags} -n {count} ./{self.source.stem} {arguments}")
                yield Test(f"[{self.abi}] {shlex.join(words)}", partial(self.run, words))

    def run(self, words: list[str]) -> Result:
        for skip in SKIPS:
            if self.abi in skip.abis and fnmatchcase(shlex.join(words), skip.pattern):
                return Result(Verdict.SKIPPED, skip.reason)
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
