"""Deadlock reports, and each case in which there must be none.

Every scene takes seconds of sleep, so they all play at once.
"""

import os
import re
import signal
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from harness.background import launched
from harness.installed import PROGRAMS, SHARED_LIBRARY, Tutti
from harness.packages import need_debian
from harness.process import Outcome

TWO_HOSTS = "-launcher fork -hosts a,b"
RING = [
    r"ranks 0-2 are blocked in MPI_Recv on MPI_COMM_WORLD, called from receive_from \(stalls.c:\d+",
    "tag 5 on MPI_COMM_WORLD: rank 0 from rank 1, rank 1 from rank 2, rank 2 from rank 0",
]
# The arguments of mpiexec, with the program left out before the last, and what the report says.
DEADLOCKS = {
    "-n 3 ring": RING,
    f"{TWO_HOSTS} -n 3 ring": RING,
    "--ft -n 3 ring": RING,
    "-n 3 joined_thread": RING,
    "-n 3 idle_pool": RING,
    "-n 3 checkpointing": RING,
    "-n 3 locked_output": ["rank 2 from rank 0"],
    "-n 3 locked_loader": RING,
    "-n 4 wrong_tag": [
        "ranks 0,2-3 are blocked in MPI_Barrier",
        "rank 1 is blocked in MPI_Recv on halo",
        r"rank 1 has an unmatched message from rank 0 with tag 6 on halo \(4 bytes\): only the tag",
    ],
    "-n 2 head_to_head": ["MPI_Ssend", "sending with tag 3 .*: rank 0 to rank 1, rank 1 to rank 0"],
    f"{TWO_HOSTS} head_to_head": ["sending with tag 3"],
    "-n 2 deserted": ["rank 0 is blocked in MPI_Recv", "rank 1 .*MPI_Finalize"],
    f"{TWO_HOSTS} deserted": ["rank 0 is blocked in MPI_Recv", "rank 1 .*MPI_Finalize"],
}
SILENT = [
    "-n 3 computing",
    f"{TWO_HOSTS} -n 3 computing",
    "-n 2 other_thread",
    "-n 2 polling",
    "-n 2 taking_turns",
    "-n 2 file_io",
    "--ft -n 3 timer",
    "--ft -n 3 watchdog",
    "-n 2 alarm_handler",
    "-n 2 timer_handler",
    "-n 2 child_handler",
    "-n 2 outside_signal",
    "-n 2 -x SERVICE={folder}/late server",
    "-x SERVICE={folder}/late late_client",
    "-n 2 -x SERVICE={folder}/slow server",
    "-x SERVICE={folder}/slow slow_client",
]
TIMEOUTS = {
    "--timeout 6 -n 2 polling_in_vain": [
        r"rank 0 is polling with MPI_Test on MPI_COMM_WORLD, called from polling_in_vain \(stalls",
        "receiving with tag 33 on MPI_COMM_WORLD: rank 0 from rank 1",
        "rank 0 has an unmatched message from rank 1 with tag 44",
        "rank 1 is polling with MPI_Iprobe",
        "receiving with tag 22 on MPI_COMM_WORLD: rank 1 from rank 0",
        "rank 1 has an unmatched message from rank 0 with tag 44",
    ],
    "--timeout 5 -x TUTTI_DEADLOCK=off -n 3 ring": RING,
    "--timeout 2 -n 2 -x SERVICE={folder}/lonely server": ["rank 0 .*MPI_Comm_accept.*may go on"],
}
PLUGIN = """
#include <semaphore.h>
__attribute__((constructor)) static void wait_for_ever(void) {
    sem_t never;
    sem_init(&never, 0, 0);
    sem_wait(&never);
}
"""
Scenes = dict[str, "Future[Outcome]"]


@pytest.fixture(scope="module")
def scenes(module_tutti: Tutti) -> Iterator[Scenes]:
    need_debian(["libfabric1"])
    tutti = module_tutti
    tutti.compile(PLUGIN, "standard", *SHARED_LIBRARY, name="plugin.so")
    stalls = tutti.compile(PROGRAMS / "stalls.c", "standard", "-g", "-O0")

    def play(line: str) -> Outcome:
        *flags, scene = line.format(folder=tutti.folder).split()
        return tutti.mpiexec(*flags, stalls, scene)

    os.mkfifo(tutti.folder / "fifo")
    lines = [*DEADLOCKS, *SILENT, *TIMEOUTS]
    with ThreadPoolExecutor(len(lines) + 1) as pool:
        pool.submit(tutti.run, "sh", "-c", "sleep 4; exec 3<>fifo; sleep 1")
        yield {line: pool.submit(play, line) for line in lines}


def expect_report(outcome: Outcome, status: int, heading: str, patterns: list[str]) -> None:
    assert outcome.status == status, outcome.output
    assert outcome.stderr.startswith(f"mpiexec: {heading}: ")
    assert [p for p in patterns if not re.search(p, outcome.stderr)] == [], outcome.stderr
    assert "rank 0 started" in outcome.stdout, "buffered output is lost"


@pytest.mark.parametrize("line", DEADLOCKS)
def test_a_deadlock_is_reported(scenes: Scenes, line: str) -> None:
    expect_report(scenes[line].result(), 1, "deadlock", DEADLOCKS[line])


@pytest.mark.parametrize("line", SILENT)
def test_a_job_that_can_go_on_does(scenes: Scenes, line: str) -> None:
    assert "deadlock" not in scenes[line].result().check().stderr


@pytest.mark.parametrize("line", TIMEOUTS)
def test_a_timeout_shows_the_picture(scenes: Scenes, line: str) -> None:
    expect_report(scenes[line].result(), 124, "timeout", TIMEOUTS[line])


def test_sigquit_shows_the_picture_and_ends_nothing(tutti: Tutti) -> None:
    with launched(tutti, "-n", 3, tutti.compile(PROGRAMS / "fates.c"), "linger") as job:
        pids = job.pids(3)
        job.process.send_signal(signal.SIGQUIT)
        assert job.line() == "mpiexec: the job is still running\n"
        assert job.line().startswith("  ranks 0,2 are blocked in MPI_Recv")
        assert job.line().endswith("ranks 0,2 from rank 1\n")
        assert job.line().startswith("  rank 1 is not blocked in MPI")
        os.kill(pids[1], signal.SIGTERM)
        assert job.finish()[0] == 128 + signal.SIGTERM
