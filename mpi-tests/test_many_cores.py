"""The paths for three or more ranks with a core each, which a small machine would never take.

The ranks are told of more processors than there are. MPICH's launcher starts them, because ours
counts the processors itself.
"""

from collections.abc import Callable
from pathlib import Path

import pytest

from harness import TESTS
from harness.cases import CASES
from harness.installed import Tutti
from harness.packages import need_debian

Launch = Callable[[str | Path, int], str]

# Where ranks share cores, a send of this length completes before its receive is posted.
SEND_WAITS = r"""
#include "check.h"
int main(void) {
    static char data[32 << 10];
    int done = 0;
    MPI_Request send = MPI_REQUEST_NULL;
    start();
    if (rank == 0) MPI_Isend(data, sizeof data, MPI_CHAR, 1, 0, WORLD, &send);
    MPI_Barrier(WORLD);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    if (rank == 1) MPI_Recv(data, sizeof data, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    if (rank == 0) puts(done ? "shared" : "own");
    return MPI_Finalize();
}
"""


def has_quota() -> bool:
    limits = [Path("/sys/fs/cgroup", name) for name in ("cpu.max", "cpu/cpu.cfs_quota_us")]
    return any(limit.exists() and limit.read_text()[0].isdigit() for limit in limits)


@pytest.fixture
def launch(tutti: Tutti) -> Launch:
    if has_quota():
        pytest.skip("under a CPU quota, ranks count as sharing cores")
    need_debian(["mpich"])
    mock = tutti.folder / "many_cores.so"
    tutti.run("cc", "-shared", "-fPIC", TESTS / "programs/many_cores.c", "-o", mock).check()

    def run(source: str | Path, ranks: int) -> str:
        flags = [
            "-genv",
            "LD_PRELOAD",
            str(mock),
            "-genv",
            "TUTTI_SLOTS_AFTER",
            "0",
            "-n",
            str(ranks),
        ]
        return tutti.run("mpiexec.mpich", *flags, tutti.compile(source), timeout=120).check().stdout

    return run


def test_the_ranks_believe_in_their_cores(launch: Launch) -> None:
    assert launch(SEND_WAITS, 14) == "own\n"


@pytest.mark.parametrize(
    ("case", "ranks"),
    [
        *[("coll_slots", ranks) for ranks in (3, 7, 14, 33)],
        ("coll_race", 4),
        *[("coll_recovery", ranks) for ranks in (4, 14)],
        ("coll_same_bits", 14),
        ("fp_flags", 3),
        ("coll_noncommutative", 5),
        ("allreduce_same_bits", 6),
        ("p2p_two_way", 5),
        ("p2p_traffic", 5),
    ],
)
def test_case(launch: Launch, case: str, ranks: int) -> None:
    assert launch(CASES / f"{case}.c", ranks).startswith("PASS")
