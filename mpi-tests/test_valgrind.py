"""Valgrind has nothing to say of a correct program."""

from harness.installed import PROGRAMS, Tutti
from harness.packages import need_debian


def test_memcheck_is_silent(tutti: Tutti) -> None:
    need_debian(["valgrind"])
    program = tutti.compile(PROGRAMS / "fresh_memory.c", "standard", "-g", "-O0")
    outcome = tutti.mpiexec("-n", 2, "valgrind", "-q", "--error-exitcode=9", program, timeout=300)
    assert outcome.check().stderr == ""


def test_the_users_options_come_last(tutti: Tutti) -> None:
    outcome = tutti.mpiexec("-n", 1, "printenv", "VALGRIND_OPTS", env={"VALGRIND_OPTS": "-v"})
    assert outcome.check().stdout == "--run-libc-freeres=no -v\n"
