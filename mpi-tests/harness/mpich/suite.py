"""MPICH's test suite, with its datatype-pool lines and ROMIO's C tests.

Programs are compiled when first run, and kept in the cache. mpi-tests/mpich-exceptions.txt lists
the lines that must fail, and why.
"""

import argparse
import os
import re
import zlib
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .. import TESTS, runner
from ..cache import CACHE, exclusive
from ..process import CommandFailed, Outcome
from ..runner import (
    PASSED,
    Exemption,
    Launcher,
    Result,
    Test,
    Verdict,
    attempt,
    failed,
    scratch_folder,
)
from ..toolchain import toolchain
from .build import Builder
from .source import suite_root
from .testlist import Line, all_lines

EXCEPTIONS = TESTS / "mpich-exceptions.txt"
EXCEPTION_SECONDS = 20
"""Some exceptions hang, and the run should not wait out their limits."""
LARGE_GIGABYTES = 2
LONG_WITHOUT_A_LIMIT = {"coll/nonblocking3"}
"""Programs that take minutes on many ranks, though their lines ask for no extra time."""
NO_ERRORS = re.compile(r"\s*No [Ee]rrors\s*")
HARMLESS = re.compile(r"\s*Test Passed\s*|.*FORTRAN STOP.*")


def adapted(line: Line) -> Line:
    """Adds what the line expects of MPICH's launcher and settings, in Tutti's words."""
    flags, environment = line.launch_flags, dict(line.environment)
    if "spawn" in line.directory.parts:
        # These programs pass without spawning unless the universe has room.
        flags = (*flags, "-usize", "64")
    if "MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT" in environment:
        environment["TUTTI_CONNECT_TIMEOUT"] = "5"
    if line.path == "init/timeout":
        # `runtests` sets this for every line. Elsewhere it would make a hang look like an exit.
        environment["MPIEXEC_TIMEOUT"] = "1"
    return replace(line, launch_flags=flags, environment=environment)


def runs_alone(line: Line) -> bool:
    """Whether it fills the cores for so long that beside another it would outlast its limit."""
    is_long = line.is_heavy or line.path in LONG_WITHOUT_A_LIMIT
    return is_long and line.ranks > 4 * len(os.sched_getaffinity(0))


def fault_of(line: Line, outcome: Outcome) -> str | None:
    """Judges a run as the suite's `runtests` does, by the line's `resultTest`."""
    wants_failure = line.result_test in ("TestStatus", "TestStatusNoErrors", "TestErrFatal")
    if wants_failure != (outcome.status != 0):
        return f"{outcome.ending}{', but it must be nonzero' if wants_failure else ''}"
    if line.result_test in ("TestStatus", "TestErrFatal"):
        return None
    printed = [text for text in outcome.output.splitlines() if not HARMLESS.fullmatch(text)]
    if not all(map(NO_ERRORS.fullmatch, printed)):
        return "unexpected output"
    return None if printed else 'no "No Errors"'


@dataclass(frozen=True)
class Suite:
    root: Path
    abi: str
    launcher: Launcher
    exemptions: list[Exemption]
    gigabytes: float
    build_only: bool

    def run(self, line: Line) -> Result:
        if line.gigabytes > self.gigabytes:
            return Result(Verdict.SKIPPED, f"needs {line.gigabytes} GB")
        for exemption in self.exemptions:
            if self.abi in exemption.abis and line.matches(exemption.pattern):
                return self.run_excepted(line, exemption)
        return self.execute(line)

    def run_excepted(self, line: Line, exemption: Exemption) -> Result:
        hurried = replace(line, seconds=min(line.seconds, EXCEPTION_SECONDS))
        if not self.build_only and attempt(partial(self.execute, hurried)) == PASSED:
            return failed(f"it passes, so remove `{exemption.pattern}` from {EXCEPTIONS.name}")
        return Result(Verdict.EXCEPTED, exemption.reason)

    def execute(self, line: Line) -> Result:
        builder = Builder(self.root, toolchain(self.abi, self.launcher.prefix, line.is_fortran))
        try:
            programs = builder.programs(line.directory, line.program)
        except CommandFailed:
            if self.abi != "openmpi":
                raise
            # Tutti has no part in this build. The suite uses calls that Open MPI lacks.
            return Result(Verdict.SKIPPED, "does not build against Open MPI")
        if self.build_only:
            return PASSED
        line = adapted(line)
        # Large lines take turns, so that runs in parallel do not exhaust the memory.
        is_large = line.gigabytes >= LARGE_GIGABYTES
        with scratch_folder() as folder, exclusive(CACHE / "memory") if is_large else nullcontext():
            for program in programs:
                (folder / program.name).symlink_to(program)
            arguments = [word.replace("$srcdir", str(self.root)) for word in line.arguments]
            words = [*line.launch_flags, "-n", str(line.ranks), f"./{line.program}", *arguments]
            outcome = self.launcher.run(words, folder, line.seconds, line.environment)
        fault = fault_of(line, outcome)
        return failed(f"{fault}: {programs[0].parent}\n{outcome.tail(8)}") if fault else PASSED


def select(lines: list[Line], options: argparse.Namespace) -> list[Line]:
    for pattern in options.patterns:
        if not any(line.matches(pattern) for line in lines):
            raise CommandFailed(f"no line matches {pattern}")
    chosen = [
        line
        for line in lines
        if any(map(line.matches, options.patterns))
        and not any(map(line.matches, options.without))
        and options.pool != ("none" if line.is_pool else "only")
        and not (options.quick and line.is_heavy)
    ]
    return sample(chosen, options.sample) if options.sample else chosen


def sample(lines: list[Line], count: int) -> list[Line]:
    """The same `count` lines of each directory on every run."""
    directories = defaultdict(list)
    for line in sorted(lines, key=lambda line: zlib.crc32(line.name.encode())):
        directories[line.directory].append(line.name)
    names = {name for directory in directories.values() for name in directory[:count]}
    return [line for line in lines if line.name in names]


def add_options(parser: argparse.ArgumentParser) -> None:
    runner.add_options(parser)
    runner.add_abi_option(parser, ["mpich"])
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    add = parser.add_argument
    add("patterns", nargs="*", default=["*"], help="such as pt2pt, errors/io or 'coll/bcast*'")
    add("--without", action="append", default=[], metavar="PATTERN", help="leave these lines out")
    add("--sample", type=int, metavar="N", help="run a fixed N lines of each directory")
    add("--pool", choices=["also", "only", "none"], default="also", help="datatype-pool lines")
    add("--quick", action="store_true", help="leave out lines marked as needing memory or time")
    add("--large", action="store_true", help="add the lines that MPICH calls large")
    add("--memory", type=float, default=0.9 * memory, metavar="GB", help="skip lines needing more")
    add("--build-only", action="store_true", help="compile the programs and run nothing")
    add("--list", action="store_true", help="print the lines and run nothing")


def main(options: argparse.Namespace) -> int:
    root = suite_root()
    lines = all_lines(root, options.large)
    chosen = select(lines, options)
    if options.list:
        print(*(line.name for line in chosen), sep="\n")
        return 0
    exemptions = runner.read_exemptions(EXCEPTIONS)
    for exemption in exemptions:
        if not any(line.matches(exemption.pattern) for line in lines):
            raise CommandFailed(f"{EXCEPTIONS}: no line matches {exemption.pattern}")
    tests = []
    for abi in options.abi:
        suite = Suite(
            root, abi, Launcher.of(options), exemptions, options.memory, options.build_only
        )
        for line in chosen:
            tests.append(Test(f"[{abi}] {line.name}", partial(suite.run, line), runs_alone(line)))
    return runner.run_tests(tests, options)
