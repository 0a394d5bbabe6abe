"""The paths for three or more ranks with a core each, which a small machine would never take.

The ranks are told of more processors than there are. MPICH's launcher starts them, because ours
counts the processors itself.
"""

from collections.abc import Callable
from pathlib import Path

import pytest

from harness.installed import CASES, PROGRAMS, SHARED_LIBRARY, Tutti
from harness.packages import need_debian
from harness.toolchain import NO_MPI

Launch = Callable[..., str]

SEND_WAITS = PROGRAMS / "send_waits.c"


def has_quota() -> bool:
    limits = [Path("/sys/fs/cgroup", name) for name in ("cpu.max", "cpu/cpu.cfs_quota_us")]
    return any(limit.exists() and limit.read_text()[0].isdigit() for limit in limits)


@pytest.fixture
def launch(tutti: Tutti) -> Launch:
    if has_quota():
        pytest.skip("under a CPU quota, ranks count as sharing cores")
    need_debian(["mpich"])
    mock = tutti.compile(PROGRAMS / "many_cores.c", NO_MPI, *SHARED_LIBRARY)
    launcher = ["mpiexec.mpich", "-genv", "LD_PRELOAD", mock]

    def run(source: Path, ranks: int, **settings: object) -> str:
        settings = {"TUTTI_SLOTS_AFTER": 0, **settings}
        flags = [word for name, value in settings.items() for word in ("-genv", name, str(value))]
        job = [*launcher, *flags, "-n", ranks, tutti.compile(source)]
        return tutti.run(*job, timeout=120).check().stdout

    return run


def test_the_ranks_believe_in_their_cores(launch: Launch) -> None:
    assert launch(SEND_WAITS, 14) == "own\n"


@pytest.mark.parametrize(
    ("case", "ranks"),
    [
        *[("coll_slots", ranks) for ranks in (3, 7, 14, 33)],
        ("coll_long", 4),
        *[("coll_recovery", ranks) for ranks in (4, 14)],
        ("coll_same_bits", 14),
        ("coll_streams", 3),
        ("rma_batches", 3),
        ("fp_flags", 3),
        ("coll_noncommutative", 5),
        ("allreduce_same_bits", 6),
        ("p2p_two_way", 5),
        ("p2p_traffic", 5),
    ],
)
def test_case(launch: Launch, case: str, ranks: int) -> None:
    assert launch(CASES / f"{case}.c", ranks).startswith("PASS")


@pytest.mark.parametrize("case", ["coll_slots", "coll_recovery", "coll_same_bits", "coll_forms"])
def test_case_on_two_sockets(launch: Launch, case: str) -> None:
    assert launch(CASES / f"{case}.c", 14, BOUND=1).startswith("PASS")


@pytest.mark.parametrize("slots_after", [0, 1000])
def test_a_reduction_follows_the_machine(launch: Launch, slots_after: int) -> None:
    """Each socket has a cache of four ranks. The first has one of three too, the second of two."""
    program = PROGRAMS / "bracketing.c"
    assert launch(program, 13, TUTTI_SLOTS_AFTER=slots_after) == "4" * 10 + "333"
    assert launch(program, 13, TUTTI_SLOTS_AFTER=slots_after, BOUND=1) == "4" * 9 + "3433"
