"""Builds and launches test programs, for `run cases` and for the pytest files alike."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import TESTS
from .cache import cached_folder
from .packages import need_debian
from .process import Command, CommandFailed, Environment, Outcome, run
from .toolchain import FORTRAN_SUFFIXES, Toolchain, toolchain

CASES = TESTS / "cases"
"""Programs that check themselves, and whose first comments say how to run them."""
PROGRAMS = TESTS / "programs"
"""Programs for which a pytest file sets the scene, or reads the output."""
HELLO = PROGRAMS / "hello.c"
HELLO_FORTRAN = PROGRAMS / "hello.f90"
SHARED_LIBRARY = ["-shared", "-fPIC"]


def expect_hello(outcome: Outcome, prefix: Path, ranks: int) -> None:
    """Checks a traced run of one of the two programs above."""
    assert outcome.check().stdout == f"Tutti sum {ranks * (ranks + 1) // 2}\n", outcome.output
    assert (fault := outcome.library_fault(prefix)) is None, fault


def expect_pass(outcome: Outcome) -> None:
    """Checks a run of a program that checks itself. Fortran may start its line with a blank."""
    if not re.search(r"^ ?PASS\b", outcome.check().stdout, re.MULTILINE):
        raise CommandFailed(f"no PASS line\n{outcome.tail()}")


@cache
def on_testbed(setup: str = "") -> Command:
    """The words that run a command on the test bed's first host, after the shell's `setup`."""
    need_debian(["iproute2", "libfabric1"])
    shell = ("sh", "-ec", f'{setup}\nexec "$@"', "-") if setup else ()
    return (TESTS / "testbed", *shell)


@dataclass(frozen=True)
class Tutti:
    prefix: Path
    folder: Path
    """Where programs are put and commands run."""
    builds: Path | None = None
    """A folder on the same file system, through which the tests of one run share programs."""

    def compile(
        self,
        source: str | Path,
        abi: str | Toolchain = "standard",
        *flags: str | Path,
        suffix: str = ".c",
        name: str = "",
    ) -> Path:
        """Builds a file, or the text of one that would end in `suffix`. It may include check.h.

        The same source is built once with the same flags, so a file that they name must not change.
        """
        if isinstance(source, str):
            text, file = source, Path(f"program{digest(source)[:8]}{suffix}")
        else:
            text, file = source.read_text(), source
        compilers = abi if isinstance(abi, Toolchain) else self.toolchain_for(file, abi)

        def build(folder: Path) -> None:
            if isinstance(source, str):
                (folder / file).write_text(text)
            compilers.compile(file, folder / "built", [f"-I{CASES}", *flags])

        key = digest(repr((file, text, compilers, flags)))
        built = cached_folder((self.builds or self.folder) / key, build) / "built"
        program = self.folder / (name or f"{file.stem}-{key[:8]}")
        program.unlink(missing_ok=True)
        # Unlike a symbolic link, this gives each test's processes a path of their own in /proc.
        program.hardlink_to(built)
        return program

    def toolchain_for(self, source: Path, abi: str) -> Toolchain:
        return toolchain(abi, self.prefix, source.suffix in FORTRAN_SUFFIXES)

    def run(
        self,
        *command: str | Path | int,
        timeout: float = 60,
        env: Environment | None = None,
        stdin: bytes = b"",
        trace: bool = False,
    ) -> Outcome:
        """Runs any command. Reaching the time limit fails the test."""
        outcome = run(command, timeout=timeout, cwd=self.folder, env=env, stdin=stdin, trace=trace)
        return outcome.check() if outcome.timed_out else outcome

    def job(self, *arguments: str | Path | int) -> list[str]:
        """The words that start mpiexec, for a script or a job in the background."""
        return [str(word) for word in (self.prefix / "bin/mpiexec", *arguments)]

    def mpiexec(
        self,
        *arguments: str | Path | int,
        under: Command = (),
        timeout: float = 60,
        env: Environment | None = None,
        stdin: bytes = b"",
        trace: bool = False,
    ) -> Outcome:
        """`under` is a command that runs mpiexec, such as strace or `on_testbed()`."""
        command = [*under, *self.job(*arguments)]
        return self.run(*command, timeout=timeout, env=env, stdin=stdin, trace=trace)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
