"""All three Fortran bindings work with flang. FLANG_VERSIONS names those of Debian's to try."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import TESTS
from harness.installed import CASES, HELLO_FORTRAN, SHARED_LIBRARY, Tutti, expect_hello, expect_pass
from harness.packages import need_debian
from harness.process import Outcome
from harness.toolchain import NO_MPI

SOURCES = TESTS / "fortran"
bindings = pytest.mark.parametrize("binding", ["HEADER", "MODULE", "F08"])


@dataclass(frozen=True)
class Flang:
    command: str
    cache: Path

    def wrapper(self, tutti: Tutti, *arguments: str | Path) -> Outcome:
        env = {"TUTTI_FC": self.command, "XDG_CACHE_HOME": self.cache}
        return tutti.run(tutti.prefix / "bin/mpifort", *arguments, env=env, timeout=300)

    def build(self, tutti: Tutti, source: Path, *flags: str, name: str = "program") -> Path:
        self.wrapper(tutti, source, "-o", name, *flags).check()
        return tutti.folder / name


@pytest.fixture(scope="module", params=os.environ.get("FLANG_VERSIONS", "22").split())
def flang(request: pytest.FixtureRequest, module_tutti: Tutti) -> Flang:
    """All versions share one cache."""
    need_debian([f"flang-{request.param}"])
    return Flang(f"flang-new-{request.param}", module_tutti.folder)


@pytest.mark.parametrize(
    ("case", "ranks"), [("classic", 3), ("modern", 2), ("sections", 2), ("request_state", 1)]
)
def test_cases(tutti: Tutti, flang: Flang, case: str, ranks: int) -> None:
    program = flang.build(tutti, CASES / f"fortran_{case}.f90", "-O2")
    expect_pass(tutti.mpiexec("-n", ranks, program))


@bindings
def test_arrays_of_every_shape(tutti: Tutti, flang: Flang, binding: str) -> None:
    program = flang.build(tutti, SOURCES / "shapes.F90", f"-D{binding}")
    expect_pass(tutti.mpiexec("-n", 2, program))


def build_child(tutti: Tutti, abi: str) -> None:
    mpicc = tutti.prefix / "bin/mpicc"
    tutti.run(mpicc, f"--abi={abi}", SOURCES / "child.c", "-o", "child").check()


@bindings
def test_sentinels(tutti: Tutti, flang: Flang, abi: str, binding: str) -> None:
    build_child(tutti, abi)
    flags = [f"--abi={abi}", f"-D{binding}", "-DAUTOMATIC", "-DMAIN"]
    program = flang.build(tutti, SOURCES / "sentinels.F90", *flags)
    assert tutti.mpiexec("-n", 2, program).check().stdout.split() == ["recognised"] * 2


def test_plugins_of_both_compilers_in_one_process(tutti: Tutti, flang: Flang) -> None:
    build_child(tutti, "standard")
    starter = tutti.compile(SOURCES / "child.c", "standard", *SHARED_LIBRARY)
    steps = ["local", starter, "start", starter]
    for binding in ("MODULE", "F08"):
        source, flags = SOURCES / "sentinels.F90", [f"-D{binding}", *SHARED_LIBRARY]
        ours = flang.build(tutti, source, *flags, name=f"{binding}.so")
        for plugin in (ours, tutti.compile(source, "standard", *flags)):
            steps += ["local", plugin, "run", plugin]
    host = tutti.compile(SOURCES / "host.c", NO_MPI, "-ldl")
    assert tutti.mpiexec("-n", 2, host, *steps).check().stdout.split() == ["recognised"] * 8


def test_a_parallel_build_fills_an_empty_cache(tutti: Tutti, flang: Flang) -> None:
    fresh = Flang(flang.command, tutti.folder / "cache")
    with ThreadPoolExecutor() as pool:
        programs = list(pool.map(lambda name: fresh.build(tutti, HELLO_FORTRAN, name=name), "abc"))
    for program in programs:
        expect_hello(tutti.run(program, trace=True), tutti.prefix, ranks=1)
    (modules,) = fresh.cache.glob("tutti/flang/*")

    # A build system takes only the flags, and asks again once the cache is gone.
    shutil.rmtree(fresh.cache)
    compiler, *flags = fresh.wrapper(tutti, "-show").check().stdout.split()
    assert flags[0] == f"-I{modules}"
    tutti.run(compiler, HELLO_FORTRAN, *flags).check()
    expect_hello(tutti.mpiexec("-n", 2, "./a.out", trace=True), tutti.prefix, ranks=2)


def test_a_cache_that_cannot_be_written_is_named(tutti: Tutti, flang: Flang) -> None:
    outcome = Flang(flang.command, HELLO_FORTRAN).wrapper(tutti, HELLO_FORTRAN)
    assert outcome.status == 1
    assert f"cannot keep flang's modules in {HELLO_FORTRAN}" in outcome.stderr
    assert "set XDG_CACHE_HOME" in outcome.stderr


def test_a_descriptor_of_an_unknown_version_is_refused(tutti: Tutti) -> None:
    program = tutti.compile(SOURCES / "later_flang.c")
    tutti.mpiexec("-n", 1, program, 20240719).check()
    outcome = tutti.mpiexec("-n", 1, program, 20990101)
    assert outcome.status != 0
    assert "MPI_Bcast" in outcome.stderr
    assert "unknown version 20990101" in outcome.stderr
