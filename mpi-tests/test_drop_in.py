"""Programs built for MPICH and Open MPI reach Tutti, and never map their vendors' libraries."""

from pathlib import Path

import pytest

from harness.installed import HELLO, HELLO_FORTRAN, Tutti, expect_hello
from harness.packages import need_debian, peer

older_abis = pytest.mark.parametrize("flavour", ["mpich", "openmpi"])
languages = pytest.mark.parametrize("source", [HELLO, HELLO_FORTRAN], ids=["c", "fortran"])


def preload(tutti: Tutti, flavour: str) -> dict[str, Path]:
    return {"LD_PRELOAD": tutti.prefix / f"lib/tutti/libtutti-{flavour}.so"}


@older_abis
@languages
def test_preload_with_no_launcher(tutti: Tutti, flavour: str, source: Path) -> None:
    outcome = tutti.run(tutti.compile(source, flavour), env=preload(tutti, flavour), trace=True)
    expect_hello(outcome, tutti.prefix, ranks=1)


@older_abis
@languages
def test_preload_under_mpichs_launcher(tutti: Tutti, flavour: str, source: Path) -> None:
    need_debian(["mpich"])
    program = tutti.compile(source, flavour)
    outcome = tutti.run("mpiexec.mpich", "-n", 2, program, env=preload(tutti, flavour), trace=True)
    expect_hello(outcome, tutti.prefix, ranks=2)


@languages
def test_preload_under_open_mpis_launcher(tutti: Tutti, source: Path) -> None:
    need_debian(["openmpi-bin"])
    setting = f"LD_PRELOAD={preload(tutti, 'openmpi')['LD_PRELOAD']}"
    launcher = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-x", setting]
    outcome = tutti.run(*launcher, "-n", 2, tutti.compile(source, "openmpi"), trace=True)
    expect_hello(outcome, tutti.prefix, ranks=2)


@older_abis
def test_redirection_beats_rpath_behind_a_script(tutti: Tutti, flavour: str) -> None:
    program = tutti.compile(HELLO, flavour, "-Wl,--disable-new-dtags")
    outcome = tutti.mpiexec("-n", 3, "sh", "-c", f"{program}; exit $?", trace=True)
    expect_hello(outcome, tutti.prefix, ranks=3)


@older_abis
def test_program_with_address_sanitizer(tutti: Tutti, flavour: str) -> None:
    program = tutti.compile(HELLO, flavour, "-fsanitize=address")
    expect_hello(tutti.mpiexec("-n", 2, program, trace=True), tutti.prefix, ranks=2)


def test_a_vendors_library_is_noticed(tutti: Tutti) -> None:
    outcome = tutti.run(tutti.compile(HELLO, "mpich"), trace=True).check()
    assert str(peer("mpich5").resolve()) in (outcome.library_fault(tutti.prefix) or "")
