"""What every suite's runner has in common: options, launching, and the count of results."""

import argparse
import shlex
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from . import ROOT
from .installed import Tutti
from .process import Command, CommandFailed, Environment, Outcome
from .toolchain import ABIS


class Verdict(Enum):
    PASSED = "passed"
    FAILED = "failed"
    EXCEPTED = "excepted"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    detail: str = ""


PASSED = Result(Verdict.PASSED)


@dataclass(frozen=True)
class Test:
    name: str
    run: Callable[[], Result]
    runs_alone: bool = False


def failed(detail: str) -> Result:
    return Result(Verdict.FAILED, detail)


@dataclass(frozen=True)
class Exemption:
    pattern: str
    abis: Sequence[str]
    reason: str


def read_exemptions(path: Path) -> list[Exemption]:
    """Reads a file of lines `pattern | ABIs, or all | reason`."""
    exemptions = []
    for text in path.read_text().splitlines():
        if text and not text.startswith("#"):
            fields = [field.strip() for field in text.split("|", 2)]
            if len(fields) < 3 or not all(fields):
                raise CommandFailed(f"{path}: no ABIs or no reason in: {text}")
            pattern, abis, reason = fields
            exemptions.append(Exemption(pattern, ABIS if abis == "all" else abis.split(), reason))
    return exemptions


def add_prefix_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prefix",
        type=lambda text: Path(text).resolve(),
        default=ROOT / "dist",
        help="where Tutti is installed (default: dist)",
    )


def add_options(parser: argparse.ArgumentParser) -> None:
    add_prefix_option(parser)
    add = parser.add_argument
    add("--launch", type=shlex.split, default=[], metavar="FLAGS", help="more flags for mpiexec")
    add("--timeout", type=float, metavar="SECONDS", help="the longest that any job may take")
    add("-j", "--jobs", type=int, default=1, help="how many tests run at once")
    add("-v", "--verbose", action="store_true", help="name every test, with its time")


def add_abi_option(parser: argparse.ArgumentParser, default: Sequence[str]) -> None:
    def abi_list(text: str) -> Sequence[str]:
        names = ABIS if text == "all" else text.split(",")
        if unknown := set(names) - set(ABIS):
            raise argparse.ArgumentTypeError(f"no ABI is called {unknown.pop()}")
        return names

    choices = f"all, or some of {','.join(ABIS)} (default: {','.join(default)})"
    parser.add_argument("--abi", type=abi_list, default=default, help=choices)


@dataclass(frozen=True)
class Launcher:
    """Tutti's mpiexec, with the flags and the cap on time that the command line gave."""

    prefix: Path
    flags: Sequence[str] = ()
    cap: float | None = None

    @classmethod
    def of(cls, options: argparse.Namespace) -> "Launcher":
        return cls(options.prefix, options.launch, options.timeout)

    def run(
        self, arguments: Command, cwd: Path, timeout: float, env: Environment | None = None
    ) -> Outcome:
        """Runs a job, and raises CommandFailed if it hung or did not run on Tutti alone."""
        timeout = min(timeout, self.cap or timeout)
        tutti = Tutti(self.prefix, cwd)
        outcome = tutti.mpiexec(*self.flags, *arguments, env=env, timeout=timeout, trace=True)
        if fault := outcome.library_fault(self.prefix):
            raise CommandFailed(f"{fault}; {outcome.ending}\n{outcome.tail()}")
        return outcome


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tutti-test-") as name:
        yield Path(name)


def attempt(action: Callable[[], Result]) -> Result:
    try:
        return action()
    except CommandFailed as failure:
        return failed(str(failure))


def run_tests(tests: Sequence[Test], options: argparse.Namespace) -> int:
    """Runs `tests`, prints the failures and the totals, and returns the exit status."""

    def run_one(test: Test) -> Verdict:
        began = time.perf_counter()
        result = attempt(test.run)
        if options.verbose or result.verdict in (Verdict.FAILED, Verdict.SKIPPED):
            title = f"{result.verdict.name} {test.name} ({time.perf_counter() - began:.1f} s)"
            print("\n    ".join([title, *result.detail.splitlines()]), flush=True)
        return result.verdict

    pool = ThreadPoolExecutor(options.jobs)
    try:
        verdicts = list(pool.map(run_one, [test for test in tests if not test.runs_alone]))
    finally:
        pool.shutdown(cancel_futures=True)
    verdicts += [run_one(test) for test in tests if test.runs_alone]
    counts = Counter(verdicts)
    for verdict in (Verdict.EXCEPTED, Verdict.SKIPPED):
        if counts[verdict]:
            print(f"{counts[verdict]} {verdict.value}")
    print(f"{counts[Verdict.PASSED]} passed, {counts[Verdict.FAILED]} failed")
    return int(not tests or counts[Verdict.FAILED] > 0)
