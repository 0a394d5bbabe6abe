"""What depends on the instruction set. `make test-arm` runs these for aarch64 too."""

import os
import re
from pathlib import Path

import pytest

from harness import ROOT
from harness.installed import CASES, HELLO, Tutti, expect_hello
from harness.machine import MACHINE
from harness.process import prepare
from harness.toolchain import NO_MPI, debian_headers, toolchain
from test_abi import LIBRARIES, symbols, values_in

older_abis = pytest.mark.parametrize("flavour", ["mpich", "openmpi"])


def test_only_one_folder_knows_instruction_sets():
    specific = re.compile(r"target_arch|target_feature|_feature_detected|arch::(x86|aarch)|\basm!")
    found = {path for path in (ROOT / "src").rglob("*.rs") if specific.search(path.read_text())}
    assert {path.parent for path in found} == {ROOT / "src/os/arch"}


def test_every_file_loads_with_the_largest_page(prefix: Path):
    files = [*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so*")]
    headers = prepare([MACHINE.tool("readelf"), "-hlW", *files])
    machines = re.findall(r"Machine: +(.*)", headers)
    assert machines == ["AArch64" if MACHINE.is_arm else "Advanced Micro Devices X86-64"] * len(
        files
    )
    alignments = [int(each, 16) for each in re.findall(r"^ +LOAD .* (\w+)$", headers, re.M)]
    assert min(alignments) >= (64 << 10 if MACHINE.is_arm else 4 << 10)


def test_every_alias_jumps_to_its_call(tutti: Tutti, abi: str):
    source = r"""
        #include <dlfcn.h>
        #include <stdio.h>
        #include <string.h>
        static unsigned char *target(unsigned char *at) {
            int word;
        #ifdef __aarch64__
            memcpy(&word, at, 4);
            return word >> 26 == 5 ? at + ((int)((unsigned)word << 6) >> 4) : NULL;
        #else
            memcpy(&word, at + 1, 4);
            return *at == 0xe9 ? at + 5 + word : NULL;
        #endif
        }
        int main(int argc, char **argv) {
            void *library = dlopen(argv[1], RTLD_NOW);
            for (int i = 2; i < argc; i++)
                if (target(dlsym(library, argv[i] + 1)) == dlsym(library, argv[i])) puts(argv[i]);
        }
    """
    library = tutti.prefix / LIBRARIES[abi]
    declared = re.findall(r"\bPMPI_\w+(?=\()", (tutti.prefix / "include/tutti/calls.h").read_text())
    calls = sorted(set(declared) & symbols(library).keys())
    assert len(calls) > 660
    assert tutti.run(tutti.compile(source, NO_MPI), library, *calls).check().stdout.split() == calls


@older_abis
def test_layouts_are_the_vendors(tutti: Tutti, flavour: str):
    types = "Aint Offset Count Fint Status Comm Datatype Errhandler File Group Info Message Op"
    expressions = [
        f"{operator}(MPI_{name})"
        for name in [*types.split(), "Request", "Win"]
        for operator in ("sizeof", "_Alignof")
    ]
    expressions += [f"offsetof(MPI_Status, MPI_{field})" for field in ("SOURCE", "TAG", "ERROR")]
    ours = tutti.prefix / f"include/tutti/{flavour}/mpi.h"
    theirs = debian_headers(flavour) / "mpi.h"
    assert values_in(tutti, ours, expressions) == values_in(tutti, theirs, expressions)


@older_abis
def test_fortran_constants_are_the_vendors(prefix: Path, flavour: str):
    def constants(folder: Path) -> dict[str, int]:
        text = "".join(path.read_text() for path in folder.glob("mpif*.h")).upper()
        rows = re.findall(r"PARAMETER *\((MPI_\w+) *= *(-?\d+)\)", text)
        return {name: int(value) for name, value in rows if not name.endswith("VERSION")}

    ours, theirs = constants(prefix / "include/tutti" / flavour), constants(debian_headers(flavour))
    # A vendor gives the null handle for a datatype that it was built without.
    shared = [name for name in ours if theirs.get(name) not in (None, ours["MPI_DATATYPE_NULL"])]
    assert len(shared) > 150
    assert {name: ours[name] for name in shared} == {name: theirs[name] for name in shared}


@older_abis
def test_types_of_a_program_built_with_debians_headers(tutti: Tutti, flavour: str):
    compilers = toolchain(flavour, tutti.prefix, fortran=True)
    program = tutti.compile(CASES / "machine_types.c", compilers)
    outcome = tutti.mpiexec("-n", 3, program, trace=True).check()
    page = os.environ["QEMU_PAGESIZE"] if MACHINE.is_emulated else os.sysconf("SC_PAGE_SIZE")
    assert outcome.stdout == f"PASS machine_types with pages of {page}\n"
    assert outcome.library_fault(tutti.prefix) is None


def test_the_preloaded_library_starts_a_program_over(tutti: Tutti):
    """Debian's MPICH has a name of its own. The relative path takes the last system call."""
    program = tutti.compile(HELLO, toolchain("mpich", tutti.prefix, fortran=True))
    library = os.path.relpath(tutti.prefix / "lib/tutti/libtutti-mpich.so", tutti.folder)
    outcome = tutti.run(program, env={"LD_PRELOAD": library}, trace=True)
    expect_hello(outcome, tutti.prefix, ranks=1)


def test_reductions_use_vectors(prefix: Path):
    """This takes an optimised build."""
    library = prefix / LIBRARIES["standard"]
    if MACHINE.is_arm:
        loop, wanted = "kernels4long", [r"fadd\tv\d+\.2d", r"fmul\tv\d+\.4s", r"umax\tv\d+\.16b"]
    else:
        loop, wanted = "vectorised4avx2", ["vaddpd .*ymm", "vmulps .*ymm", "vpmaxub .*ymm"]
    code = prepare([MACHINE.tool("objdump"), "-d", "--no-show-raw-insn", library])
    loops = "".join(part for part in code.split("\n\n") if loop in part.partition("\n")[0])
    assert [each for each in wanted if not re.search(each, loops)] == []
