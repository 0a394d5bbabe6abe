"""The stack of a rank that crashes."""

import re
from pathlib import Path
from signal import SIGABRT, SIGBUS, SIGSEGV

import pytest

from harness.installed import PROGRAMS, Tutti
from harness.packages import need_debian

STACK = r"rank 1 crashed\n(  .*\n)*  \w+ update_halo \(crashes.c:\d+\)\n"


@pytest.fixture
def crashes(tutti: Tutti) -> Path:
    return tutti.compile(PROGRAMS / "crashes.c", "standard", "-g", "-O0")


@pytest.mark.parametrize(
    ("way", "number"), [("null", SIGSEGV), ("abort", SIGABRT), ("raise", SIGBUS), ("heap", SIGABRT)]
)
def test_a_crash_shows_the_stack(tutti: Tutti, crashes: Path, way: str, number: int) -> None:
    outcome = tutti.mpiexec("-n", 2, crashes, way)
    assert outcome.status == 128 + number
    assert re.search(STACK + r"  from main \(crashes.c:\d+\)", outcome.stderr), outcome.stderr


def test_the_stack_comes_from_another_host(tutti: Tutti, crashes: Path) -> None:
    need_debian(["libfabric1"])
    outcome = tutti.mpiexec("-launcher", "fork", "-hosts", "a,b", crashes, "null")
    assert re.search(STACK, outcome.stderr), outcome.stderr


def test_a_corrupt_stack_leaves_the_signal_as_it_is(tutti: Tutti, crashes: Path) -> None:
    assert tutti.mpiexec("-n", 2, crashes, "lost-stack").status == 128 + SIGABRT


@pytest.mark.parametrize(
    ("way", "status"), [("handled-before", 41), ("handled-after", 41), ("child", 7)]
)
def test_no_stack_if_the_signal_does_not_end_the_rank(
    tutti: Tutti, crashes: Path, way: str, status: int
) -> None:
    outcome = tutti.mpiexec("-n", 2, crashes, way)
    assert outcome.status == status
    assert "crashed" not in outcome.stderr
