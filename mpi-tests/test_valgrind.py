"""Valgrind and the sanitizers have nothing to say of a correct program."""

import pytest

from harness.installed import CASES, PROGRAMS, Tutti, expect_pass
from harness.packages import need_debian


def test_memcheck_is_silent(tutti: Tutti) -> None:
    need_debian(["valgrind"])
    program = tutti.compile(PROGRAMS / "fresh_memory.c", "standard", "-g", "-O0")
    outcome = tutti.mpiexec("-n", 2, "valgrind", "-q", "--error-exitcode=9", program, timeout=300)
    assert outcome.check().stderr == ""


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_sanitizers_are_silent_across_hosts(tutti: Tutti, sanitizers: str) -> None:
    need_debian(["libfabric1"])
    program = tutti.compile(PROGRAMS / "fresh_memory.c", "standard", f"-fsanitize={sanitizers}")
    outcome = tutti.mpiexec("-launcher", "fork", "-hosts", "a,b", program)
    assert outcome.check().stderr == ""


@pytest.mark.parametrize("hosts", ["a:2", "a,b"])
def test_the_soak_in_two_threads_shows_no_race(tutti: Tutti, hosts: str) -> None:
    need_debian(["libfabric1"])
    soak = tutti.compile(CASES / "soak.c", "standard", "-g", "-O1", "-fsanitize=thread", "-ldl")
    outcome = tutti.mpiexec("-launcher", "fork", "-hosts", hosts, soak, 1, 1, 2)
    expect_pass(outcome)
    assert outcome.stderr == ""


def test_the_users_options_come_last(tutti: Tutti) -> None:
    outcome = tutti.mpiexec("-n", 1, "printenv", "VALGRIND_OPTS", env={"VALGRIND_OPTS": "-v"})
    assert outcome.check().stdout == "--run-libc-freeres=no -v\n"
