"""gdb as a parallel debugger that holds mpiexec, and gdb as one rank."""

import contextlib
import os
import pty
import re
import select
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.background import PATIENCE_SECONDS, launched
from harness.installed import PROGRAMS, Tutti
from harness.packages import need_debian

GDB = ["gdb", "-q", "-nx", "-iex", "set debuginfod enabled off", "--readnever"]
# The table is read by its types, which --readnever would hide.
TOOL = [*GDB[:-1], "-batch", "-iex", "set language c", "-x", "commands"]
LAUNCH = """
    starti
    set var MPIR_being_debugged = 1
    break MPIR_Breakpoint
    continue
"""
SHOW_TABLE = r"""
    set $rank = 0
    while $rank < MPIR_proctable_size
        set $row = MPIR_proctable[$rank++]
        printf "row %s %s %d\n", $row.host_name, $row.executable_name, $row.pid
    end
    printf "state %d\n", MPIR_debug_state
"""


@pytest.fixture(autouse=True, scope="module")
def packages() -> None:
    need_debian(["gdb", "libfabric1"])


@pytest.fixture
def fates(tutti: Tutti) -> Path:
    return tutti.compile(PROGRAMS / "fates.c")


def as_tool(tutti: Tutti, commands: str, *arguments: str | Path | int) -> str:
    (tutti.folder / "commands").write_text(commands)
    return tutti.run(*TOOL, *arguments).check().output


def rows_in(text: str) -> list[tuple[str, Path, int]]:
    rows = re.findall(r"^row (\S+) (\S+) (\d+)$", text, re.M)
    return [(host, Path(file), int(pid)) for host, file, pid in rows]


def test_ranks_wait_in_init_until_the_debugger_goes_on(tutti: Tutti, fates: Path) -> None:
    """The second is behind a program that replaces itself, and the third behind one that forks."""
    job = tutti.job(
        *("-launcher", "fork", "-H", "me@a", fates, "none"),
        *(":", "-H", "localhost", "env", fates, "none"),
        *(":", "-H", "b", "sh", "-c", f"{fates} none; true"),
    )
    # Ranks that were not held would have ended by the time that the debugger looks at them.
    look = 'shell sleep 1\neval "shell readlink /proc/%d/exe", MPIR_proctable[1].pid\n'
    text = as_tool(tutti, f"{LAUNCH}{SHOW_TABLE}{look}continue", "--args", *job)
    pids = [int(pid) for _, pid in sorted(re.findall(r"^pid (\d) (\d+)$", text, re.M))]
    hosts = ["a", os.uname().nodename, "b"]
    assert rows_in(text) == [(host, fates, pid) for host, pid in zip(hosts, pids, strict=True)]
    assert f"state 1\n{fates}\n" in text and "exited normally" in text, text


def test_the_debugger_hears_of_an_abort(tutti: Tutti, fates: Path) -> None:
    show = 'continue\nprintf "state %d: %s\\n", MPIR_debug_state, MPIR_debug_abort_string\ncontinue'
    text = as_tool(tutti, LAUNCH + show, "--args", *tutti.job("-n", 2, fates, "abort", 7))
    assert re.search(r"state 2: tutti: rank 1 .*MPI_Abort(.*\n)+.*exited with code 07", text), text


def test_a_deadlock_is_left_to_the_debugger(tutti: Tutti) -> None:
    stalls = tutti.compile(PROGRAMS / "stalls.c", "standard", "-g", "-O0")
    job = tutti.job("--timeout", 6, "-n", 2, stalls, "ring")
    text = as_tool(tutti, f"{LAUNCH}delete\ncontinue", "--args", *job)
    assert re.findall("^mpiexec: (\\w+):", text, re.M) == ["deadlock", "timeout"], text


def test_a_running_job_has_its_table(tutti: Tutti, fates: Path) -> None:
    with launched(tutti, "-n", 3, fates, "linger") as job:
        pids = job.pids(3)
        text = as_tool(tutti, SHOW_TABLE, "-p", job.process.pid)
        assert rows_in(text) == [(os.uname().nodename, fates, pid) for pid in pids]
        assert job.process.poll() is None


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.unread = descriptor, ""

    def expect(self, pattern: str) -> "re.Match[str]":
        while not (found := re.search(pattern, self.unread, re.S)):
            assert select.select([self.descriptor], [], [], PATIENCE_SECONDS)[0], self.unread
            try:
                self.unread += os.read(self.descriptor, 4096).decode()
            except OSError:
                pytest.fail(f"the job has ended without {pattern}: {self.unread}")
        self.unread = self.unread[found.end() :]
        return found

    def type(self, text: str) -> None:
        os.write(self.descriptor, text.encode())


@contextlib.contextmanager
def at_terminal(job: list[str]) -> Iterator[Terminal]:
    """A shell stays to print the status."""
    pid, descriptor = pty.fork()
    if pid == 0:
        os.execlp("sh", "sh", "-c", 'trap : INT; "$@"; echo "status $?"', "-", *job)
    try:
        yield Terminal(descriptor)
    finally:
        os.killpg(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(descriptor)


@pytest.mark.parametrize("flags", ["", "-launcher fork -hosts a,b --stdin 1"])
def test_ctrl_c_stops_only_the_rank_in_gdb(tutti: Tutti, fates: Path, flags: str) -> None:
    plain, debugged = ["-n", 1, fates, "linger"], ["-n", 1, *GDB, "--args", fates, "linger"]
    programs = [*plain, ":", *debugged] if flags else [*debugged, ":", *plain]
    with at_terminal(tutti.job(*flags.split(), *programs)) as terminal:
        terminal.type("run\n")
        pids = [int(terminal.expect(r"pid \d (\d+)\s")[1]) for _ in range(2)]
        # A second one would end a job by force.
        for _ in range(2):
            terminal.type("\x03")
            terminal.expect(r"received signal SIGINT.*\(gdb\) ")
            terminal.type("info program\n")
            terminal.expect(r"stopped with signal SIGINT.*\(gdb\) ")
            terminal.type("continue\n")
            terminal.expect("Continuing")
        assert all(Path(f"/proc/{pid}/exe").exists() for pid in pids)
        terminal.type("\x03")
        terminal.expect(r"received signal SIGINT.*\(gdb\) ")
        terminal.type("quit\n")
        terminal.expect(r"without calling MPI_Finalize.*status 1\s")


def test_ctrl_c_ends_a_job_whose_debugger_reads_no_input(tutti: Tutti, fates: Path) -> None:
    debugged = [*GDB, "-batch", "-ex", "run", "--args", fates, "linger"]
    with at_terminal(tutti.job("-n", 1, fates, "linger", ":", "-n", 1, *debugged)) as terminal:
        terminal.expect("pid 0 ")
        terminal.type("\x03")
        terminal.expect(f"status {128 + signal.SIGINT}")


def test_ctrl_c_ends_a_job_whose_first_host_has_not_called(tutti: Tutti) -> None:
    (login := tutti.folder / "login").write_text("#!/bin/sh\nsleep 100\n")
    login.chmod(0o755)
    programs = ["-H", "a", "true", ":", "-H", "localhost", "sh", "-c", "echo here; exec sleep 100"]
    with at_terminal(tutti.job("-launcher-exec", login, *programs)) as terminal:
        terminal.expect("here")
        terminal.type("\x03")
        terminal.expect("status [1-9]")
