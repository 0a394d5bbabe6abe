"""tutti-info."""

import re
from pathlib import Path

import pytest

from harness.installed import PROGRAMS, SHARED_LIBRARY, Tutti
from harness.packages import need_debian
from harness.process import Environment, Outcome
from harness.toolchain import NO_MPI

ABI_NAMES = {"standard": "MPI-5.0 standard", "mpich": "MPICH", "openmpi": "Open MPI"}


def info(tutti: Tutti, *arguments: str | Path, env: Environment | None = None) -> Outcome:
    return tutti.run(tutti.prefix / "bin/tutti-info", *arguments, env=env)


def build(tutti: Tutti, name: str, text: str, *flags: str | Path) -> Path:
    """Builds a program or, if its name starts with lib, a library."""
    kind = [*SHARED_LIBRARY, f"-Wl,-soname,{name}"] if name.startswith("lib") else []
    return tutti.compile(text, NO_MPI, f"-Wl,-rpath,{tutti.folder}", *kind, *flags, name=name)


def test_overview_shows_the_chosen_fabric_and_current_settings(tutti: Tutti) -> None:
    need_debian(["libfabric1"])
    env = {"FI_PROVIDER": "udp", "TUTTI_TRANSPORT": "fabric", "TUTTI_CHEKC": "on"}
    shown = info(tutti, env=env).check().stdout
    assert re.match(r"Tutti \d+\.\d+\.\d+", shown)
    assert f"{tutti.prefix}/lib/tutti/libmpi.so.12" in shown
    assert re.search(r"on one host +libfabric \S+, provider udp;ofi_rxd, interface lo", shown)
    assert "TUTTI_TRANSPORT=fabric" in shown and "TUTTI_DEADLOCK=on" in shown
    assert "did you mean TUTTI_CHECK?" in shown


def test_overview_works_without_libfabric(tutti: Tutti) -> None:
    shown = info(tutti, env={"TUTTI_LIBFABRIC": "/absent/libfabric.so"}).check().stdout
    assert re.search("on one host +shared memory", shown)
    assert re.search("between hosts +not available: .*/absent/libfabric.so", shown)


def test_names_the_abi_of_a_program(tutti: Tutti, abi: str) -> None:
    shown = info(tutti, tutti.compile(PROGRAMS / "barrier.c", abi)).check().stdout
    assert f"needs the {ABI_NAMES[abi]} ABI" in shown
    # Open MPI's MPI_COMM_WORLD is an imported variable.
    assert f"Tutti has all {4 if abi == 'openmpi' else 3} of its MPI imports" in shown


def test_finds_missing_imports_in_the_program_and_in_its_libraries(tutti: Tutti) -> None:
    exports = "int MPI_Init() { return 0; } int MPIX_Novel() { return 0; } int MPIR_secret;"
    vendor = build(tutti, "libmpi.so.12", exports)
    calls = "int MPI_Init(), MPIX_Novel(); int solve() { return MPI_Init() + MPIX_Novel(); }"
    solver = build(tutti, "libsolver.so", calls, vendor)
    main = "extern int MPIR_secret; int solve(); int main() { return solve() + MPIR_secret; }"
    outcome = info(tutti, build(tutti, "program", main, solver, vendor))
    assert outcome.status == 1
    assert re.findall(r"/([^/]+) imports (\w+), which Tutti lacks", outcome.stdout) == [
        ("program", "MPIR_secret"),
        ("libsolver.so", "MPIX_Novel"),
    ]


@pytest.mark.parametrize(
    ("library", "complaint"),
    [("libmpi.so.20", "Tutti does not replace"), ("libgone.so", "was not found")],
)
def test_names_a_library_that_stands_in_the_way(tutti: Tutti, library: str, complaint: str) -> None:
    needed = build(tutti, library, "int work() { return 0; }")
    program = build(tutti, "program", "int work(); int main() { return work(); }", needed)
    needed.unlink()
    outcome = info(tutti, program)
    assert outcome.status == 1
    assert re.search(f"needs {library}, .*{complaint}", outcome.stdout)


def test_one_file_may_be_needed_under_two_names(tutti: Tutti) -> None:
    """As conda's OpenBLAS is both libblas and liblapack."""
    names = [build(tutti, f"lib{name}.so", "") for name in ("one", "two")]
    program = build(tutti, "program", "int main() {}", "-Wl,--no-as-needed", *names)
    for name in names:
        name.unlink()
        name.symlink_to(build(tutti, "libboth.so", ""))
    assert "linked to no shared MPI library" in info(tutti, program).check().stdout


def test_a_program_without_mpi_is_found_on_the_path(tutti: Tutti) -> None:
    assert "linked to no shared MPI library" in info(tutti, "sleep").check().stdout


def test_bad_input_gets_one_line(tutti: Tutti) -> None:
    (tutti.folder / "script").write_text("#!/bin/sh\nexec ./program\n")
    (tutti.folder / "cut").write_bytes(Path("/bin/sh").read_bytes()[:3000])
    for argument, complaint in [
        ("script", "not an ELF program"),
        ("cut", "not an ELF program"),
        ("./absent", "No such file"),
        (".", "not a regular file"),
        ("--al", "unknown flag"),
    ]:
        outcome = info(tutti, argument)
        assert (outcome.status, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)
        assert argument in outcome.stderr and complaint in outcome.stderr
