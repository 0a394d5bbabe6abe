"""Programs load under the auditor with as much static thread-local data as they do without it."""

import sys
from pathlib import Path

import pytest

from harness.installed import HELLO, SHARED_LIBRARY, Tutti, expect_hello
from harness.machine import MACHINE
from harness.packages import need_debian
from harness.toolchain import NO_MPI, toolchain

JEMALLOC = "libjemalloc.so.2"
RPATH = "-Wl,--disable-new-dtags"
# The most that glibc allows under an auditor.
ALIGNMENT = 32 if MACHINE.is_arm else 64


def library(tutti: Tutti, name: str, size: int, model: str = "initial-exec") -> Path:
    """It checks its data as it loads."""
    source = f"""
        #include <stdlib.h>
        __thread char {name}[{size}] __attribute__((aligned({ALIGNMENT}))) = {{[{size} - 1] = 7}};
        __attribute__((constructor)) static void check(void) {{
            if ({name}[{size} - 1] != 7) abort();
        }}
    """
    flags = [*SHARED_LIBRARY, f"-ftls-model={model}"]
    return tutti.compile(source, NO_MPI, *flags, name=f"lib{name}.so")


@pytest.mark.parametrize("sizes", [[600], [1100], [1900], [500] * 5, [3000, 70_000, 20_000_000]])
def test_linked_libraries(tutti: Tutti, sizes: list[int]) -> None:
    files = [str(library(tutti, f"data{n}", size)) for n, size in enumerate(sizes)]
    program = tutti.compile(HELLO, "mpich", RPATH, "-Wl,--no-as-needed", *files)
    expect_hello(tutti.mpiexec("-n", 2, program, trace=True), tutti.prefix, ranks=2)


def test_data_that_only_the_program_takes_for_static(tutti: Tutti) -> None:
    source = """
        #include <stdio.h>
        extern __thread char shared[9000];
        int main(int argc, char **argv) { printf("%d %d [%s]\\n", shared[8999], argc, argv[1]); }
    """
    file = library(tutti, "shared", 9000, "global-dynamic")
    program = tutti.compile(source, "standard", str(file))
    loader = "/lib64/ld-linux-x86-64.so.2"
    for start in ([], [loader, "--inhibit-cache"]):
        assert tutti.mpiexec(*start, program, "", "b").check().stdout == "7 3 []\n"


@pytest.mark.parametrize("sanitizer", ["thread", "leak"])
def test_sanitizers(tutti: Tutti, abi: str, sanitizer: str) -> None:
    program = tutti.compile(HELLO, abi, RPATH, f"-fsanitize={sanitizer}")
    expect_hello(tutti.mpiexec("-n", 2, program, trace=True), tutti.prefix, ranks=2)


def test_a_preloaded_allocator_with_mpi_loaded_later(tutti: Tutti) -> None:
    need_debian(["libjemalloc2"])
    script = "import ctypes; m = ctypes.CDLL('libmpi.so.40'); m.MPI_Init(0, 0); m.MPI_Finalize()"
    job = ["-n", "2", "-genv", "LD_PRELOAD", JEMALLOC, sys.executable, "-c", script]
    assert tutti.mpiexec(*job, trace=True).check().library_fault(tutti.prefix) is None


def test_a_preloaded_tutti_that_starts_the_program_over(tutti: Tutti) -> None:
    """Debian's MPICH has a name of its own, which only the auditor can redirect."""
    need_debian(["libjemalloc2"])
    program = tutti.compile(HELLO, toolchain("mpich", tutti.prefix, fortran=True))
    env = {"LD_PRELOAD": f"{JEMALLOC} {tutti.prefix}/lib/tutti/libtutti-mpich.so"}
    outcome = tutti.run(program, env=env, trace=True)
    expect_hello(outcome, tutti.prefix, ranks=1)


@pytest.mark.parametrize("own", ["", "glibc.malloc.check=0:glibc.rtld.optional_static_tls=900"])
def test_the_program_sees_only_the_users_tunables(tutti: Tutti, own: str) -> None:
    files = f"{library(tutti, 'first', 5000)} {library(tutti, 'second', 50_000)}"
    flags = ["-genv", "LD_PRELOAD", files, "-genv", "GLIBC_TUNABLES", own]
    assert tutti.mpiexec(*flags, "printenv", "GLIBC_TUNABLES").check().stdout == f"{own}\n"


def test_an_ordinary_program_starts_once(tutti: Tutti) -> None:
    need_debian(["strace", "g++"])
    program = tutti.compile(HELLO, "standard", "-Wl,--no-as-needed", "-lstdc++", "-lgomp")
    trace = ["strace", "-fo", "calls", "-e", "trace=execve"]
    tutti.mpiexec(program, under=trace).check()
    assert (tutti.folder / "calls").read_text().count(f'execve("{program}"') == 1
