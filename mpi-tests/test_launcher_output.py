"""What ranks have printed, and what they have left running, when their job ends."""

import os
import random
import select
import signal
import sys

import pytest

from harness.background import PATIENCE_SECONDS, ending, launched
from harness.installed import PROGRAMS, Tutti
from harness.packages import need_debian
from harness.process import prepare

LINES = [str(line) for line in range(5000)]
FAR = ["-launcher", "fork", "-hosts", "a:2"]
here_and_far = pytest.mark.parametrize("hosts", [[], FAR], ids=["here", "far"])

FORTRAN = """
program last_words
  use mpi
  integer :: e, rank, line
  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  if (rank == 0) print '(i0)', (line, line = 0, 4999)
  call MPI_Barrier(MPI_COMM_WORLD, e)
  if (rank == 1) call MPI_Abort(MPI_COMM_WORLD, 3, e)
  call MPI_Barrier(MPI_COMM_WORLD, e)
end
"""
CXX = """
#include <iostream>
#include <mpi.h>
int main() {
    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int line = 0; rank == 0 && line < 5000; line++) std::cout << line << '\\n';
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_Barrier(MPI_COMM_WORLD);
}
"""
# Both Python's buffer and C's are in use before the library is loaded.
PYTHON = """
import ctypes, os
c = ctypes.CDLL(None)
print(0, flush=True), c.printf(b"1\\n"), c.fflush(None), print(2)
ctypes.CDLL("libmpi_abi.so.1").MPI_Init(None, None)
c.putchar(ord("3")), c.putchar(10)
for line in range(4, 5000): print(line)
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("end", ["abort", "exit", "kill", "early"])
@here_and_far
def test_lines_outlive_the_job(tutti: Tutti, end: str, hosts: list[str]) -> None:
    program = tutti.compile(PROGRAMS / "last_words.c")
    outcome = tutti.mpiexec(*hosts, "-n", 1 if end == "early" else 2, program, end)
    assert outcome.status != 0 and outcome.stdout.splitlines() == LINES


def test_lines_outlive_the_job_on_every_abi(tutti: Tutti, abi: str) -> None:
    program = tutti.compile(PROGRAMS / "last_words.c", abi)
    assert tutti.mpiexec("-n", 2, program, "kill").stdout.splitlines() == LINES


def test_fortrans_lines_outlive_the_job(tutti: Tutti) -> None:
    outcome = tutti.mpiexec("-n", 2, tutti.compile(FORTRAN, suffix=".f90"))
    assert outcome.status == 3 and outcome.stdout.splitlines() == LINES


def test_the_lines_of_cxx_outlive_the_job(tutti: Tutti) -> None:
    need_debian(["g++"])
    (tutti.folder / "words.cc").write_text(CXX)
    prepare([tutti.prefix / "bin/mpicxx", "words.cc", "-o", "words"], cwd=tutti.folder)
    outcome = tutti.mpiexec("-n", 2, "./words")
    assert outcome.status == 3 and outcome.stdout.splitlines() == LINES


def test_pythons_lines_outlive_the_job(tutti: Tutti) -> None:
    outcome = tutti.mpiexec(sys.executable, "-ESc", PYTHON)
    assert outcome.status == 128 + signal.SIGKILL and outcome.stdout.splitlines() == LINES


@here_and_far
def test_binary_output_is_unchanged(tutti: Tutti, hosts: list[str]) -> None:
    program = tutti.compile("""
        #include "check.h"
        int main(void) {
            start();
            for (int byte; (byte = getchar()) != EOF;) putchar(byte);
            return isatty(1) | MPI_Finalize();
        }
    """)
    data = random.Random(1).randbytes(3_000_000)
    into_file = ["sh", "-c", '"$@" >copy', "-"]
    tutti.mpiexec(*hosts, "-n", 1, program, under=into_file, stdin=data).check()
    is_same = (tutti.folder / "copy").read_bytes() == data
    assert is_same


def test_a_chosen_buffer_is_kept(tutti: Tutti) -> None:
    program = tutti.compile("""
        #include "check.h"
        #include <stdio_ext.h>
        int main(int argc, char **argv) {
            if (argc > 1) setvbuf(stdout, NULL, _IOFBF, 0);
            start();
            puts("one"), fprintf(stderr, "%zu\\n", __fpending(stdout));
            return MPI_Finalize();
        }
    """)
    assert tutti.mpiexec(program).check().stderr == "0\n"
    assert tutti.mpiexec(program, "own").check().stderr == "4\n"
    assert tutti.mpiexec("stdbuf", "-o64K", program).check().stderr == "4\n"
    assert tutti.run(program).check().stderr == "4\n", "with no launcher"


@here_and_far
@pytest.mark.parametrize("redirection", [">/dev/null 2>&1", ""], ids=["quiet", "printing"])
def test_a_background_command_outlives_a_good_job(
    tutti: Tutti, hosts: list[str], redirection: str
) -> None:
    for name in ("go", "done"):
        os.mkfifo(tutti.folder / name)
    go, done = (os.open(tutti.folder / name, os.O_RDWR) for name in ("go", "done"))
    command = f"(read -r _ <go; seq 100000 && echo yes >done) {redirection} &"
    try:
        tutti.mpiexec(*hosts, "-n", 1, "sh", "-c", command).check()
        os.write(go, b"\n")
        assert select.select([done], [], [], PATIENCE_SECONDS)[0], "the command has died"
    finally:
        os.close(go)
        os.close(done)


def test_a_slow_reader_gets_all_that_a_background_command_prints(tutti: Tutti) -> None:
    script = '"$0" sh -c "head -c 5000000 /dev/zero &" | (sleep 3; wc -c)'
    assert tutti.run("sh", "-c", script, tutti.prefix / "bin/mpiexec").check().stdout == "5000000\n"


def test_a_background_command_that_prints_for_ever_does_not_keep_the_job(tutti: Tutti) -> None:
    script = '"$0" sh -c \'yes & echo $! >pid\' >/dev/null && kill "$(cat pid)"'
    tutti.run("sh", "-c", script, tutti.prefix / "bin/mpiexec").check()


def wait_until_gone(tutti: Tutti, pid: int) -> None:
    tutti.run("sh", "-c", f"while [ -e /proc/{pid} ]; do sleep 0.01; done").check()


@here_and_far
@pytest.mark.parametrize("end", ["status", "crash", "interrupt", "kill"])
def test_a_background_command_ends_with_a_bad_job(tutti: Tutti, hosts: list[str], end: str) -> None:
    """The rank that started it has ended well by then."""
    first = "sleep 100 >/dev/null 2>&1 & echo pid 0 $$; echo pid 1 $!"
    second = "trap 'exit 3' USR1; trap 'exit 0' TERM; echo pid 2 $$; sleep 100 >&- 2>&- & wait"
    with launched(tutti, *hosts, "sh", "-c", first, ":", "sh", "-c", second) as job:
        starter, command, other = job.pids(3)
        wait_until_gone(tutti, starter)
        with ending([command]):
            target = other if end in ("status", "crash") else job.process.pid
            named = {"status": signal.SIGUSR1, "interrupt": signal.SIGTERM}
            os.kill(target, named.get(end, signal.SIGKILL))
        job.finish()
