"""Deadlock reports, and each case in which there must be none.

Every scene takes seconds of sleep, so they all play at once.
"""

import os
import re
import signal
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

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
CIRCLE = "\n  a circle: rank 0 waits for rank 1, which waits for rank 0\n"
IDLE = "rank 2 is not blocked in MPI.*\n"


def frames(*functions: str) -> str:
    """The rest of a stack, to its very end."""
    lines = (rf" {{6}}from {function} \(stalls.c:\d+\).*\n" for function in functions)
    return "".join(lines) + "(?! {6})"


# The arguments of mpiexec, with the program left out before the last, and what the report says.
DEADLOCKS = {
    "-n 3 ring": [*RING, "rank 0 waits for rank 1, which waits for rank 2, which waits for rank 0"],
    "-n 3 two_ways": [
        "ranks 0,2 are blocked in MPI_Recv.*\n" + frames("ring", "descend", "two_ways", "main"),
        r"from descend \(stalls.c:\d+\), 41 times",
        "rank 1 is blocked in MPI_Recv.*\n" + frames("ring", "inlined", "two_ways", "main"),
    ],
    "-n 2 two_threads": [
        "rank 0 is blocked in MPI_Barrier in 1 of 2 waiting threads, called from two_threads.*\n"
        + frames("main")
        + "    and blocked in MPI_Recv in 1 of 2 .*\n"
        + frames("ring", "ring_thread"),
    ],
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
    "-n 3 either_sender",
    "-n 3 unawaited_receive",
    "-n 3 late_readers",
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
        "MPI_Test.*\n" + frames("main"),
        "receiving with tag 33 on MPI_COMM_WORLD: rank 0 from rank 1",
        "rank 0 has an unmatched message from rank 1 with tag 44",
        "rank 1 is polling with MPI_Iprobe",
        "receiving with tag 22 on MPI_COMM_WORLD: rank 1 from rank 0",
        "rank 1 has an unmatched message from rank 0 with tag 44",
    ],
    "--timeout 5 -x TUTTI_DEADLOCK=off -n 3 ring": RING,
    "--timeout 2 -n 2 -x SERVICE={folder}/lonely server": ["rank 0 .*MPI_Comm_accept.*may go on"],
    "--timeout 9 --ft -n 3 circle": [
        CIRCLE,
        IDLE + "(.*libc.*\n|.*sleep.*\n)+" + frames("idle", "circle", "main"),
    ],
    f"--timeout 10 -x TUTTI_DEADLOCK=off {TWO_HOSTS} -n 3 circle": [
        frames("idle", "circle", "main")
    ],
    "--timeout 8 -n 2 polling_a_window": [frames("polling_a_window", "main")],
}
# Ranks 0 and 1 are stuck while rank 2 runs.
CIRCLES = {
    "-n 3 circle": ["rank 0 is blocked in MPI_Wait", "rank 1 is blocked in MPI_Ssend"],
    f"{TWO_HOSTS} -n 3 circle": ["rank 0 is blocked in MPI_Wait"],
    "-n 3 circle_with_barrier": ["rank 0 is blocked in MPI_Barrier"],
    f"{TWO_HOSTS} -n 3 circle_with_barrier": ["rank 0 is blocked in MPI_Barrier"],
}
PLUGIN = """
#include <semaphore.h>
__attribute__((constructor)) static void wait_for_ever(void) {
    sem_t never;
    sem_init(&never, 0, 0);
    sem_wait(&never);
}
"""
Scenes = dict[str, "Future[Any]"]


@pytest.fixture(scope="module")
def scenes(module_tutti: Tutti) -> Iterator[Scenes]:
    need_debian(["libfabric1"])
    tutti = module_tutti
    tutti.compile(PLUGIN, "standard", *SHARED_LIBRARY, name="plugin.so")
    stalls = tutti.compile(PROGRAMS / "stalls.c", "standard", "-g", "-O0")

    def play(line: str) -> Outcome:
        *flags, scene = line.format(folder=tutti.folder).split()
        return tutti.mpiexec(*flags, stalls, scene)

    def watch(line: str) -> str:
        """The report of a job that goes on."""
        *flags, scene = line.split()
        with launched(tutti, *flags, stalls, scene) as job:
            text = ""
            while not re.search(IDLE, text):
                text += job.line()
            job.process.terminate()
            assert job.finish()[0] == 128 + signal.SIGTERM
        return text

    os.mkfifo(tutti.folder / "fifo")
    lines = [*DEADLOCKS, *SILENT, *TIMEOUTS]
    with ThreadPoolExecutor(len(lines) + len(CIRCLES) + 1) as pool:
        pool.submit(tutti.run, "sh", "-c", "sleep 4; exec 3<>fifo; sleep 1")
        watched = {line: pool.submit(watch, line) for line in CIRCLES}
        yield watched | {line: pool.submit(play, line) for line in lines}


def expect_report(outcome: Outcome, status: int, heading: str, patterns: list[str]) -> None:
    assert outcome.status == status, outcome.output
    assert outcome.stderr.startswith(f"mpiexec: {heading}: ")
    assert [p for p in patterns if not re.search(p, outcome.stderr)] == [], outcome.stderr
    assert "woken" not in outcome.stdout, "asking for a stack has cut a sleep short"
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


@pytest.mark.parametrize("line", CIRCLES)
def test_a_circle_is_named_while_others_run(scenes: Scenes, line: str) -> None:
    text = scenes[line].result()
    heading = "mpiexec: deadlock: some ranks wait for each other, while the job goes on"
    assert [p for p in [heading + CIRCLE, *CIRCLES[line]] if not re.search(p, text)] == [], text


def test_sigquit_shows_polling_ranks(tutti: Tutti) -> None:
    stalls = tutti.compile(PROGRAMS / "stalls.c", "standard", "-g", "-O0")
    with launched(tutti, "-n", 2, stalls, "polling_in_vain") as job:
        assert sorted([job.line(), job.line()]) == ["rank 0 started\n", "rank 1 started\n"]
        job.process.send_signal(signal.SIGQUIT)
        text = ""
        while "rank 1 is" not in text:
            text += job.line()
    assert re.search("rank 0 is polling with MPI_Test.*\n" + frames("main"), text), text
    assert "receiving with tag 33" in text and "rank 1 is polling with MPI_Iprobe" in text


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
