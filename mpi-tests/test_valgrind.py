"""Valgrind and the sanitizers have nothing to say of a correct program."""

import pytest

from harness.installed import PROGRAMS, Tutti
from harness.packages import need_debian
from test_manual import file_in


def test_memcheck_is_silent(tutti: Tutti) -> None:
    need_debian(["valgrind"])
    program = tutti.compile(PROGRAMS / "fresh_memory.c", "standard", "-g", "-O0")
    outcome = tutti.mpiexec("-n", 2, "valgrind", "-q", "--error-exitcode=9", program, timeout=300)
    assert outcome.check().stderr == ""


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_sanitizers_are_silent_across_hosts(tutti: Tutti, sanitizers: str) -> None:
    need_debian(["libfabric1"])
    program = tutti.compile(PROGRAMS / "fresh_memory.c", "standard", f"-fsanitize={sanitizers}")
    (suppressions := tutti.folder / "supp").write_text(file_in("debuggers.md", "tutti.supp"))
    env = {"TSAN_OPTIONS": f"suppressions={suppressions}"}
    outcome = tutti.mpiexec("-launcher", "fork", "-hosts", "a,b", program, env=env)
    assert outcome.check().stderr == ""


def test_the_users_options_come_last(tutti: Tutti) -> None:
    outcome = tutti.mpiexec("-n", 1, "printenv", "VALGRIND_OPTS", env={"VALGRIND_OPTS": "-v"})
    assert outcome.check().stdout == "--run-libc-freeres=no -v\n"
