"""The prefix that `make` builds, and so each package, runs on glibc 2.28."""

import re
from pathlib import Path

import pytest

from harness import TESTS
from harness.installed import CASES, HELLO, SHARED_LIBRARY, Tutti, expect_pass
from harness.old_glibc import VERSION, old_glibc
from harness.process import Outcome, prepare
from harness.toolchain import NO_MPI

PRELOADED = {"mpich": "libtutti-mpich.so", "openmpi": "libtutti-openmpi.so"}


def there(tutti: Tutti, *command: str | Path | int) -> Outcome:
    return tutti.run(*old_glibc().inside(tutti.prefix, tutti.folder), *command).check()


def build(tutti: Tutti, source: str | Path, abi: str = "standard", *flags: str | Path) -> Path:
    """A vendor's library is out of sight there, so a program that starts has found Tutti's."""
    return tutti.compile(source, abi, *old_glibc().flags, *flags)


def test_no_file_asks_for_a_later_version(prefix: Path) -> None:
    """Names the symbols, for tools/packaging/glibc to deal with."""
    files = [path for path in prefix.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    listing = prepare(["nm", "--dynamic", "--undefined-only", *binaries])
    imports = set(re.findall(r"(\w+)@GLIBC_2\.(\d+)", listing))
    assert "pthread_create" in dict(imports)
    assert {name for name, minor in imports if int(minor) > int(VERSION.split(".")[1])} == set()


def test_the_tools(tutti: Tutti) -> None:
    assert there(tutti, "getconf", "GNU_LIBC_VERSION").stdout == f"glibc {VERSION}\n"
    assert "-lmpi_abi" in there(tutti, tutti.prefix / "bin/mpicc", "-show").stdout
    assert "TUTTI_TRANSPORT" in there(tutti, tutti.prefix / "bin/tutti-info").stdout


def test_a_job(tutti: Tutti, abi: str) -> None:
    assert there(tutti, *tutti.job("-n", 3, build(tutti, HELLO, abi))).stdout == "Tutti sum 6\n"


@pytest.mark.parametrize("abi", PRELOADED)
def test_a_preloaded_library(tutti: Tutti, abi: str) -> None:
    preload = ["--setenv", "LD_PRELOAD", tutti.prefix / "lib/tutti" / PRELOADED[abi]]
    assert there(tutti, *preload, build(tutti, HELLO, abi)).stdout == "Tutti sum 1\n"


@pytest.mark.parametrize(
    ("case", "ranks"), [("cid_threads", 3), ("io_calls", 3), ("spawn_family", 3)]
)
def test_threads_files_and_spawning(tutti: Tutti, case: str, ranks: int) -> None:
    expect_pass(there(tutti, *tutti.job("-n", ranks, build(tutti, CASES / f"{case}.c"))))


def test_a_program_without_threads_that_loads_mpi_later(tutti: Tutti) -> None:
    """Unlike a later glibc, this one keeps `libpthread` apart, and must load it then."""
    host, source = tutti.folder / "host", TESTS / "fortran/host.c"
    prepare([*NO_MPI.c, *old_glibc().flags, source, "-o", host, "-ldl"])
    text = """#include <mpi.h>
        #include <stdio.h>
        void exercise(void) { printf("%d\\n", MPI_Barrier(MPI_COMM_WORLD)); }"""
    plugin = build(tutti, text, "standard", *SHARED_LIBRARY)
    steps = [word for verb in ("local", "start", "run") for word in (verb, plugin)]
    assert there(tutti, *tutti.job("-n", 2, host, *steps)).stdout == "0\n0\n"


def test_thread_local_data_under_the_auditor(tutti: Tutti) -> None:
    flags = [*old_glibc().flags, *SHARED_LIBRARY, "-ftls-model=initial-exec"]
    text = "__thread char data[70000]; char *first(void) { return data; }"
    library = tutti.compile(text, NO_MPI, *flags, name="libdata.so")
    program = build(tutti, HELLO, "standard", "-Wl,--no-as-needed", library)
    assert there(tutti, *tutti.job("-n", 2, program)).stdout == "Tutti sum 3\n"
