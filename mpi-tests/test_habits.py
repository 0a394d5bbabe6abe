"""What a program's own library forgives is forgiven under that ABI, and reported by --check."""

import pytest

from harness.installed import PROGRAMS

PROGRAM = PROGRAMS / "habits.c"
BOTH = ["scatter_into_more_room", "gather_into_more_room", "allgather_into_more_room"]
# Refused on some ranks only, these would leave the others waiting.
ROOTED = ["allgather_from_first_block", "gather_from_own_block", "scatter_to_own_block"]
ONLY_OPENMPI = [
    "allreduce_one_variable",
    "scan_one_variable",
    "reduce_scatter_one_array",
    "reduce_local_one_variable",
    "allgather_from_own_block",
    "alltoall_one_array",
    "sum_of_bytes",
    "logical_or_of_bytes",
    "bcast_into_more_room",
    "bsend_without_buffer",
    "free_mem_of_malloc",
    "free_locked_window",
    "put_without_epoch",
]
ONLY_MPICH = ["alltoall_into_more_room", "bcast_of_no_type", "negative_colour"]
FORGIVEN = {"mpich": BOTH + ONLY_MPICH, "openmpi": BOTH + ROOTED + ONLY_OPENMPI}


def verdicts(tutti, abi, habits, *flags):
    outcome = tutti.mpiexec(*flags, "-n", 4, tutti.compile(PROGRAM, abi, "-w"), *habits).check()
    return dict(line.split() for line in outcome.stdout.splitlines())


@pytest.mark.parametrize("abi", FORGIVEN)
def test_habits_get_right_answers(tutti, abi):
    assert verdicts(tutti, abi, FORGIVEN[abi]) == dict.fromkeys(FORGIVEN[abi], "right")


def test_the_standard_abi_forgives_none(tutti):
    habits = BOTH + ONLY_MPICH + ONLY_OPENMPI
    assert verdicts(tutti, "standard", habits) == dict.fromkeys(habits, "refused")


@pytest.mark.parametrize("abi", FORGIVEN)
def test_check_reports_each(tutti, abi):
    program = tutti.compile(PROGRAM, abi, "-w")
    for habit in FORGIVEN[abi]:
        outcome = tutti.mpiexec("--check", "-n", 3, program, habit)
        assert "check:" in outcome.stderr, habit
