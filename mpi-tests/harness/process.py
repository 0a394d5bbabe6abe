"""Runs commands under a time limit, and finds out which MPI libraries they loaded."""

import contextlib
import os
import pwd
import re
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Command = Sequence[str | Path | int]
Environment = Mapping[str, str | Path]

GRACE_SECONDS = 3
OFF_THE_NETWORK = {"TUTTI_NETWORK_PORTS": "off"}
"""The test bed, whose network is private, takes this back."""
INITIALISED = re.compile(r"calling init: (/.*)")
VENDOR_LIBRARY = re.compile(r"libmpi(ch)?(fort|cxx|_\w+)?\.so.*")
TUTTI_LIBRARY = re.compile(r"lib(mpi|tutti)(?!.*audit).*")


class CommandFailed(Exception):
    """A command that had to succeed did not; the message holds its output."""


@dataclass(frozen=True)
class Outcome:
    command: str
    status: int
    stdout: str
    stderr: str
    seconds: float
    timed_out: bool
    libraries: frozenset[Path]
    """What the command's processes loaded, if it was traced."""

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def ending(self) -> str:
        return f"no end within {self.seconds:.0f} s" if self.timed_out else f"exit {self.status}"

    def tail(self, lines: int = 15) -> str:
        return "\n".join(line[:300] for line in self.output.splitlines()[-lines:])

    def check(self) -> "Outcome":
        if self.status != 0 or self.timed_out:
            raise CommandFailed(f"{self.ending} from {self.command}\n{self.tail(25)}")
        return self

    def library_fault(self, prefix: Path) -> str | None:
        """Without this check, a program that quietly ran on its vendor's library would pass."""
        ours = {path for path in self.libraries if path.is_relative_to(prefix.resolve())}
        for path in sorted(self.libraries - ours):
            if VENDOR_LIBRARY.fullmatch(path.name):
                return f"loaded {path}"
        if not any(TUTTI_LIBRARY.fullmatch(path.name) for path in ours):
            return f"loaded no MPI library from {prefix}"
        return None


def run(
    command: Command,
    *,
    timeout: float = 60,
    cwd: Path | None = None,
    env: Environment | None = None,
    stdin: bytes = b"",
    trace: bool = False,
    user: str | None = None,
) -> Outcome:
    """Runs `command` in a session of its own, with `env` added to the environment.

    Output goes to files, so that a stray process that keeps it open cannot stall the caller.
    """
    words = [str(word) for word in command]
    variables = {
        **OFF_THE_NETWORK,
        **os.environ,
        **{name: str(value) for name, value in (env or {}).items()},
    }
    with tempfile.TemporaryDirectory(prefix="tutti-run-") as name, contextlib.ExitStack() as files:
        folder = Path(name)
        if trace:
            # The command may run as another user.
            folder.chmod(0o1777)
            variables |= {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(folder / "ld")}
        (folder / "in").write_bytes(stdin)
        source, out, err = (
            files.enter_context((folder / file).open(mode))
            for file, mode in (("in", "rb"), ("out", "ab+"), ("err", "ab+"))
        )
        began = time.perf_counter()
        child = subprocess.Popen(
            words,
            cwd=cwd,
            env=variables,
            stdin=source,
            stdout=out,
            stderr=err,
            start_new_session=True,
            user=user,
            group=pwd.getpwnam(user).pw_gid if user else None,
            extra_groups=[] if user else None,
        )
        timed_out = not wait_or_end(child, timeout)
        return Outcome(
            command=shlex.join(words),
            status=child.returncode,
            seconds=time.perf_counter() - began,
            stdout=text_of(out),
            stderr=text_of(err),
            timed_out=timed_out,
            libraries=traced_libraries(folder),
        )


def wait_or_end(child: "subprocess.Popen[bytes]", timeout: float) -> bool:
    """Returns whether `child` ended by itself. On return, or on an interrupt, it has ended."""
    try:
        return ends_within(child, timeout)
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if child.returncode is None:
                os.killpg(child.pid, number)
                ends_within(child, GRACE_SECONDS)
        child.wait()


def ends_within(child: "subprocess.Popen[bytes]", seconds: float) -> bool:
    """Sleeps on a pidfd: Popen.wait polls, which would blur short timings."""
    descriptor = os.pidfd_open(child.pid)
    try:
        select.select([descriptor], [], [], seconds)
    finally:
        os.close(descriptor)
    return child.poll() is not None


def text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def traced_libraries(folder: Path) -> frozenset[Path]:
    names: set[str] = set()
    for log in folder.glob("ld.*"):
        names.update(INITIALISED.findall(log.read_text(errors="replace")))
    return frozenset(Path(name).resolve() for name in names)


def prepare(command: Command, *, cwd: Path | None = None, env: Environment | None = None) -> str:
    """Runs a download, an installer or a compiler, which must succeed, and returns its output."""
    return run(command, timeout=1800, cwd=cwd, env=env).check().stdout
