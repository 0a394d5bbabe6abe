"""mpi4py's test suite, a job for each of its modules.

The suite turns a missing call into a skip, so a skip fails the run unless
mpi-tests/mpi4py-skips.txt allows it. mpi4py-exceptions.txt lists the tests that must fail.
"""

import argparse
import json
import tarfile
from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from . import TESTS, runner
from .cache import CACHE, cached_folder
from .packages import fill_environment, python_with
from .process import Command, CommandFailed, Environment, prepare
from .runner import PASSED, Exemption, Launcher, Result, Test, failed, scratch_folder
from .toolchain import ABIS, toolchain

VERSION = "4.1.2"
HELPERS = ["numpy==2.4.6", "cffi==2.0.0", "setuptools==80.9.0"]
DRIVER = TESTS / "apps/mpi4py_driver.py"
TIME_LIMIT = 600


def wheel_python() -> Path:
    return python_with(f"mpi4py-{VERSION}/wheel", [f"mpi4py=={VERSION}", *HELPERS])


def source() -> Path:
    """The unpacked source distribution, which holds the tests."""

    def unpack(folder: Path) -> None:
        download: Command = [wheel_python(), "-m", "pip", "download", "-q", "--no-deps"]
        prepare([*download, "--no-binary", "mpi4py", f"mpi4py=={VERSION}"], cwd=folder)
        with tarfile.open(folder / f"mpi4py-{VERSION}.tar.gz") as archive:
            archive.extractall(folder)

    return cached_folder(CACHE / f"mpi4py-{VERSION}/source", unpack) / f"mpi4py-{VERSION}"


def compiled_python(prefix: Path) -> Path:
    """The wheel has no extension for the standard ABI, so Tutti's mpicc builds one."""

    def build(folder: Path) -> None:
        fill_environment(folder, HELPERS)
        archive = source().with_name(f"mpi4py-{VERSION}.tar.gz")
        env: Environment = {"MPI4PY_BUILD_MPICC": prefix / "bin/mpicc", "CFLAGS": "-O0 -g0"}
        prepare([folder / "bin/pip", "install", "-q", "--no-cache-dir", archive], env=env)

    name = toolchain("standard", prefix).name
    return cached_folder(CACHE / f"mpi4py-{VERSION}/{name}", build) / "bin/python"


@dataclass(frozen=True)
class Suite:
    launcher: Launcher
    allowed_skips: list[Exemption]
    exceptions: list[Exemption]
    totals: Counter[str] = field(default_factory=Counter)

    def run(self, abi: str, ranks: int, module: Path) -> Result:
        is_standard = abi == "standard"
        python = compiled_python(self.launcher.prefix) if is_standard else wheel_python()
        # Spawned workers import the module too.
        env = {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(module.parent)}
        env |= {} if is_standard else {"MPI4PY_MPIABI": abi}
        with scratch_folder() as folder:
            command: Command = ["-n", ranks, python, DRIVER, module, *self.failing(abi, module)]
            outcome = self.launcher.run(command, folder, TIME_LIMIT, env)
            reports = [json.loads(path.read_text()) for path in sorted(folder.glob("rank-*.json"))]
        if outcome.status != 0 or len(reports) != ranks:
            return failed(f"{outcome.ending}\n{outcome.tail(30)}")
        self.totals.update(ran=reports[0]["ran"], skipped=len(reports[0]["skips"]))
        skips = {skip for report in reports for skip in report["skips"]}
        if unexpected := [skip for skip in sorted(skips) if not self.allows(abi, skip)]:
            return failed("\n".join([f"{len(unexpected)} skips not allowed:", *unexpected[:20]]))
        return PASSED

    def failing(self, abi: str, module: Path) -> list[str]:
        names = (one.pattern.partition(".") for one in self.exceptions if abi in one.abis)
        return [test for owner, _, test in names if owner == module.stem]

    def allows(self, abi: str, skip: str) -> bool:
        return any(
            abi in allowed.abis and fnmatchcase(skip, allowed.pattern)
            for allowed in self.allowed_skips
        )


def add_options(parser: argparse.ArgumentParser) -> None:
    runner.add_options(parser)
    runner.add_abi_option(parser, ABIS)
    parser.add_argument("--ranks", default="1 2 5", metavar="'1 2 5'", help="the rank counts")
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'cco_*' or spawn")


def main(options: argparse.Namespace) -> int:
    modules = []
    for pattern in options.patterns:
        if not (found := sorted(source().glob(f"test/test_{pattern}.py"))):
            raise CommandFailed(f"no module matches {pattern}")
        modules += found
    skips, exceptions = (
        runner.read_exemptions(TESTS / f"mpi4py-{name}.txt") for name in ("skips", "exceptions")
    )
    suite = Suite(Launcher.of(options), skips, exceptions)
    tests = [
        Test(f"[{abi}] -n {ranks} {module.stem}", partial(suite.run, abi, int(ranks), module))
        for abi in options.abi
        for ranks in options.ranks.split()
        for module in modules
    ]
    status = runner.run_tests(tests, options)
    print(f"These jobs ran {suite.totals['ran']} tests and skipped {suite.totals['skipped']}.")
    return status
