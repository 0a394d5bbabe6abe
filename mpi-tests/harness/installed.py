"""Tutti as a user meets it: compile a program, then launch it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from .apps import INPUTS
from .cases import CASES
from .process import Environment, Outcome, run
from .toolchain import FORTRAN_SUFFIXES, toolchain

HELLO = INPUTS / "hello.c"
HELLO_FORTRAN = INPUTS / "hello.f90"


def expect_hello(outcome: Outcome, prefix: Path, ranks: int) -> None:
    """Checks a traced run of one of the two programs above."""
    assert outcome.check().stdout == f"Tutti sum {ranks * (ranks + 1) // 2}\n", outcome.output
    assert (fault := outcome.library_fault(prefix)) is None, fault


@dataclass(frozen=True)
class Tutti:
    prefix: Path
    folder: Path
    """Where programs are built and commands run."""

    def compile(
        self, source: str | Path, abi: str = "standard", *flags: str, suffix: str = ".c"
    ) -> Path:
        """Builds a file, or the text of one that would end in `suffix`. It may include check.h."""
        if isinstance(source, str):
            text = source
            source = self.folder / f"program{hashlib.sha256(text.encode()).hexdigest()[:8]}{suffix}"
            source.write_text(text)
        compilers = toolchain(abi, self.prefix, source.suffix in FORTRAN_SUFFIXES)
        program = self.folder / f"{source.stem}-{abi}"
        return compilers.compile(source, program, [f"-I{CASES}", *flags])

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

    def mpiexec(
        self,
        *arguments: str | Path | int,
        timeout: float = 60,
        env: Environment | None = None,
        stdin: bytes = b"",
        trace: bool = False,
    ) -> Outcome:
        launcher = self.prefix / "bin/mpiexec"
        return self.run(launcher, *arguments, timeout=timeout, env=env, stdin=stdin, trace=trace)
