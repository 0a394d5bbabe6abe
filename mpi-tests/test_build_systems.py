"""Build systems find Tutti when its bin folder leads PATH, and build programs that run on it."""

import os
import shutil

import pytest

from harness import TESTS
from harness.cache import CACHE
from harness.installed import HELLO, HELLO_FORTRAN, Tutti, expect_hello
from harness.packages import need_debian

PROGRAMS = ["build/hello-c", "build/hello-cpp", "build/hello-fortran"]


@pytest.fixture(autouse=True)
def project(tutti: Tutti, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", str(tutti.prefix / "bin"), prepend=os.pathsep)
    shutil.copytree(TESTS / "consumers", tutti.folder, dirs_exist_ok=True)
    shutil.copy(HELLO, tutti.folder)
    shutil.copy(HELLO, tutti.folder / "hello.cpp")
    shutil.copy(HELLO_FORTRAN, tutti.folder)


def try_programs(tutti: Tutti, *programs: str) -> None:
    for program in programs:
        # With no launcher to redirect it, a program that linked another MPI would load it.
        expect_hello(tutti.run(program, trace=True), tutti.prefix, ranks=1)
        expect_hello(tutti.mpiexec("-n", 2, program, trace=True), tutti.prefix, ranks=2)


def test_cmake(tutti: Tutti, abi: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TUTTI_ABI", abi)
    need_debian(["cmake"])
    tutti.run("cmake", "-S", ".", "-B", "build", timeout=300).check()
    tutti.run("cmake", "--build", "build", timeout=300).check()
    try_programs(tutti, *PROGRAMS)
    needed = tutti.run(tutti.prefix / "bin/tutti-info", PROGRAMS[2]).check().stdout
    assert {"standard": "standard ABI", "mpich": "MPICH ABI", "openmpi": "Open MPI ABI"}[
        abi
    ] in needed


def test_meson(tutti: Tutti) -> None:
    need_debian(["meson"])
    tutti.run("meson", "setup", "build", timeout=300).check()
    tutti.run("meson", "compile", "-C", "build", timeout=300).check()
    try_programs(tutti, *PROGRAMS)


def test_pkg_config(tutti: Tutti) -> None:
    need_debian(["pkg-config"])
    command = "cc hello.c $(pkg-config --cflags --libs tutti) -o hello"
    tutti.run("sh", "-c", command, env={"PKG_CONFIG_PATH": tutti.prefix / "lib/pkgconfig"}).check()
    try_programs(tutti, "./hello")


@pytest.mark.parametrize("is_linked", [False, True])
def test_modulefile(tutti: Tutti, is_linked: bool) -> None:
    need_debian(["environment-modules", "pkg-config"])
    modules = tutti.prefix / "share/modulefiles"
    if is_linked:
        (tutti.folder / "site").mkdir()
        (tutti.folder / "site/tutti").symlink_to(next(modules.glob("tutti/*")))
        modules = tutti.folder / "site"
    script = """source /usr/share/modules/init/bash
        module use "$0"
        module load tutti
        command -v mpiexec
        pkg-config --exists tutti
        mpicc hello.c -o hello
        module unload tutti
        echo "$PATH"
    """
    shown = tutti.run("bash", "-ec", script, modules, env={"PATH": "/usr/bin:/bin"}).check()
    assert shown.stdout.splitlines() == [str(tutti.prefix / "bin/mpiexec"), "/usr/bin:/bin"]
    try_programs(tutti, "./hello")


def test_rsmpi(tutti: Tutti) -> None:
    need_debian(["libclang-dev"])
    target = CACHE / "rsmpi"
    cargo = ["--manifest-path", "rsmpi/Cargo.toml", "--target-dir", str(target)]
    # Only the generator of bindings may come from the cache: the bindings hold the prefix.
    tutti.run("cargo", "clean", *cargo, "-p", "mpi-sys", timeout=300).check()
    tutti.run("cargo", "build", *cargo, timeout=1200).check()
    program = str(target / "debug/hello")
    # rsmpi links with no run path.
    outcome = tutti.run(program, env={"LD_LIBRARY_PATH": tutti.prefix / "lib"}, trace=True)
    expect_hello(outcome, tutti.prefix, ranks=1)
    expect_hello(tutti.mpiexec("-n", 2, program, trace=True), tutti.prefix, ranks=2)
