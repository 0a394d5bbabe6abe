"""Constants, layouts and exported names agree with the headers and libraries of the other MPIs."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT
from harness.installed import CASES, PROGRAMS, Tutti
from harness.machine import MACHINE
from harness.packages import need_debian, peer
from harness.process import prepare
from harness.toolchain import NO_MPI, Toolchain, debian_headers

COLUMNS = {"standard": 0, "mpich": 1, "openmpi": 2}
LIBRARIES = {
    "standard": "lib/libmpi_abi.so.1",
    "mpich": "lib/tutti/libmpi.so.12",
    "openmpi": "lib/tutti/libmpi.so.40",
}
WITH_REMOVED = "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0"
# Tutti implements MPI-5.0 behind every ABI.
VERSIONS = {"MPI_VERSION", "MPI_SUBVERSION"}
# Where Intel MPI departs from MPICH, Tutti follows MPICH.
INTELS_OWN = {"MPI_BSEND_OVERHEAD", "MPIX_BFLOAT16"}
EXTENSION = r"P?MPIX_\w+|p?mpixr?_\w+"


@dataclass(frozen=True)
class Vendor:
    abi: str
    header: Path
    libraries: list[Path]


def vendor(name: str) -> Vendor:
    if name == "standard":
        return Vendor(
            name, peer("mpich5") / "include/mpi_abi.h", [peer("mpich5") / "lib/libmpi_abi.so"]
        )
    if name in ("mpich5", "ompi5", "impi"):
        libraries = [path for path in peer(name).glob("lib/libmpi*.so") if "abi" not in path.name]
        return Vendor(
            "openmpi" if name == "ompi5" else "mpich", peer(name) / "include/mpi.h", libraries
        )
    header = debian_headers(name) / "mpi.h"
    stems = r"libmpich(fort)?" if name == "mpich" else r"libmpi(_mpifh|_use\w+)?"
    files = MACHINE.libraries.glob("libmpi*.so.??")
    return Vendor(name, header, [path for path in files if re.match(rf"{stems}\.so", path.name)])


def table(file: str, row: str) -> dict[str, list[str]]:
    rows = re.findall(rf"^ +(MPIX?_\w+) = {row};", (ROOT / "src/abi" / file).read_text(), re.M)
    return {name: values for name, *values in rows}


CONSTANTS = table("constants.rs", r"(\S+), (\S+), (\S+)")
HANDLES = table("handles.rs", r"(\w+), (\w+), (\w+) (\w+)")


def preprocessed(header: Path, *flags: str) -> str:
    return prepare([MACHINE.tool("gcc"), "-E", "-P", *flags, f"-I{header.parent}", header])


def values_in(tutti: Tutti, header: Path, expressions: list[str]) -> dict[str, int]:
    """Compiles and runs a program that prints each expression."""
    prints = "".join(f'printf("%ld\\n", (long)({each}));\n' for each in expressions)
    text = f'#include "{header}"\n#include <stddef.h>\n#include <stdio.h>\nint main() {{{prints}}}'
    program = tutti.compile(text, NO_MPI, "-w", WITH_REMOVED, f"-I{header.parent}")
    printed = tutti.run(program).check().stdout.split()
    return dict(zip(expressions, map(int, printed), strict=True))


def symbols(*libraries: Path) -> dict[str, int]:
    """Exported names, with the sizes of the variables among them."""
    rows = [
        line.split() for line in prepare(["nm", "-DP", "--defined-only", *libraries]).splitlines()
    ]
    return {row[0]: int(row[3], 16) * (row[1] in "BDR") for row in rows if len(row) == 4}


@pytest.mark.parametrize("name", ["standard", "mpich5", "mpich", "impi", "ompi5", "openmpi"])
def test_constants_and_handles(tutti: Tutti, name: str) -> None:
    theirs = vendor(name)
    column = COLUMNS[theirs.abi]
    declared = set(re.findall(r"\w+", preprocessed(theirs.header, "-dD", WITH_REMOVED))) - VERSIONS
    declared -= INTELS_OWN if name == "impi" else set()
    ours = CONSTANTS if theirs.abi == "openmpi" else {**CONSTANTS, **HANDLES}
    expected = {each: int(row[column], 0) % 2**32 for each, row in ours.items() if each in declared}
    found = {
        each: value % 2**32
        for each, value in values_in(tutti, theirs.header, list(expected)).items()
    }
    # A vendor gives the null handle for a datatype that it was built without.
    absent = {each for each in HANDLES if found.get(each) == found.get("MPI_DATATYPE_NULL")}
    assert len(expected) > 150
    assert {
        each: found[each]
        for each in expected
        if each not in absent and found[each] != expected[each]
    } == {}


@pytest.mark.parametrize("name", ["ompi5", "openmpi"])
def test_open_mpis_objects_and_their_fortran_values(name: str) -> None:
    header = vendor(name).header
    objects = re.findall(
        r"#define (MPI_\w+) OMPI_PREDEFINED_GLOBAL\( ?\w+, (\w+)\)", preprocessed(header, "-dM")
    )
    numbers = re.findall(
        r"parameter \((\w+)=(\d+)\)", (header.parent / "mpif-handles.h").read_text()
    )
    for column, theirs in ((2, objects), (3, numbers)):
        shared = {each: value for each, value in theirs if each in HANDLES}
        assert len(shared) > 80
        assert shared == {each: HANDLES[each][column] for each in shared}


def test_header_declares_all_of_the_standard_abi(tutti: Tutti) -> None:
    theirs, ours = vendor("standard").header, tutti.prefix / "include/mpi.h"
    macros = re.findall(r"#define (MPI_\w+) \S", preprocessed(theirs, "-dM"))
    enumerators = re.findall(r"(MPI_\w+) =", preprocessed(theirs))
    types = re.findall(r"(MPI_\w+);", preprocessed(theirs))
    sizes = [f"sizeof({each})" for each in types if not re.search("_fn$|SOURCE|TAG|ERROR", each)]
    fields = [f"offsetof(MPI_Status, MPI_{each})" for each in ("SOURCE", "TAG", "ERROR")]
    expressions = [*macros, *enumerators, *dict.fromkeys(sizes), *fields]
    assert values_in(tutti, ours, expressions) == values_in(tutti, theirs, expressions)

    # C refuses a second declaration that differs from the first.
    repeated = re.findall(r"^(?:typedef \w+ \(MPI_|\w+ P?MPI_\w+\().*;$", theirs.read_text(), re.M)
    assert len(repeated) > 2 * 660
    text = "#include <mpi.h>\n" + "\n".join(repeated) + "\nint main(void) { return 0; }\n"
    tutti.compile(text, "standard", "-Wall", "-Wno-array-parameter", "-Werror")


@pytest.mark.parametrize("name", ["standard", "mpich5", "mpich", "ompi5", "openmpi"])
def test_exports(prefix: Path, name: str) -> None:
    """All that C and Fortran programs can import, but for the vendors' internals."""
    theirs = vendor(name)
    ours = symbols(prefix / LIBRARIES[theirs.abi])
    public = re.compile(
        r"P?MPI_(T_|[A-Z])[a-z]\w*(?<!_f)(?<!_f08)|p?mpi_\w+_|pmpir_\w+_|MPIR_F08_MPI_\w+|MPIR_Dup_fn|OMPI_C_\w+"
        r"|mpipriv._|mpifcmb._|MPI_(UNWEIGHTED|WEIGHTS_EMPTY|F08_STATUS\w+)"
        r"|__mpi_(f08_)?(callbacks|constants|link_constants|sizeofs|types)_MOD_\w+"
        rf"|{EXTENSION}|OMPI_[A-Z][a-z]\w*|mpirinitf_"
    )
    private = re.compile(
        r".*(iso_c_binding|_f90__?$|ineighbor.*init).*"
        r"|__mpi_f08_types_MOD_\w+(_c2f|_f2c|status_(c2f08|f082c|\w+_assign_\w+))"
    )
    handles = {256, 512, 1024, 1536, 2048}
    wanted = {
        each: size
        for each, size in symbols(*theirs.libraries).items()
        if (public.fullmatch(each) and not private.fullmatch(each))
        or (re.match("ompi_(mpi|request|message)_", each) and size in handles)
    }
    assert len(wanted) > 1000
    missing = [each for each, size in wanted.items() if ours.get(each) != size]
    assert not missing, " ".join(missing)


def test_exports_of_intels_extensions(prefix: Path) -> None:
    wanted = {each for each in symbols(*vendor("impi").libraries) if re.fullmatch(EXTENSION, each)}
    assert len(wanted) > 100
    assert wanted - symbols(prefix / LIBRARIES["mpich"]).keys() == set()


def test_the_coverage_page_names_every_extension(prefix: Path, abi: str) -> None:
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/coverage.md").read_text()))
    in_c = re.compile(r"MPIX_\w*[a-z]\w*(?<!_f)(?<!_f08)")
    exported = set(filter(in_c.fullmatch, symbols(prefix / LIBRARIES[abi])))
    assert len(exported) > 15
    assert exported - listed == set()


def test_mpichs_extensions_in_fortran(tutti: Tutti) -> None:
    """Debian's gfortran cannot read its modules, so this takes mpif.h."""
    need_debian(["gfortran"])
    vendors, program = peer("mpich5"), tutti.folder / "extensions"
    flags = [f"-I{vendors}/include", f"-L{vendors}/lib"]
    source = ROOT / "mpi-tests/fortran/extensions.f90"
    libraries = ["-Wl,-z,now,--allow-shlib-undefined", "-lmpifort", "-lmpi"]
    prepare(["gfortran", *flags, source, "-o", program, *libraries])
    assert tutti.mpiexec("-n", 1, program).check().stdout == "01FE\n"


def test_program_with_open_mpis_cxx_header(tutti: Tutti) -> None:
    need_debian(["g++", "openmpi-bin", "libopenmpi-dev"])
    compilers = Toolchain("debian-openmpi", ["mpicxx.openmpi"])
    program = tutti.compile(PROGRAMS / "abi_bindings.cc", compilers)
    outcome = tutti.mpiexec("-n", 3, program, trace=True).check()
    assert outcome.stdout == "6\n" * 3
    assert outcome.library_fault(tutti.prefix) is None


def test_a_tool_can_replace_a_call(tutti: Tutti, abi: str) -> None:
    source = """#include "check.h"
        int MPI_Comm_size(MPI_Comm comm, int *n) {
            int code = PMPI_Comm_size(comm, n);
            *n += 40;
            return code;
        }
        int main(void) { start(); printf("%d\\n", size); return MPI_Finalize(); }"""
    assert tutti.mpiexec("-n", 2, tutti.compile(source, abi)).check().stdout == "42\n42\n"


def test_a_fatal_error_names_rank_call_and_value(tutti: Tutti, abi: str) -> None:
    source = """#include <mpi.h>
        int main(void) { MPI_Init(0, 0); return MPI_Comm_delete_attr(MPI_COMM_WORLD, 0x1234); }"""
    outcome = tutti.mpiexec("-n", 1, tutti.compile(source, abi))
    assert outcome.status != 0
    line = r"tutti: rank 0 on \S+: MPI_Comm_delete_attr: invalid attribute key: 0x1234 .*\n"
    assert re.fullmatch(line, outcome.stderr), outcome.stderr


def test_wrappers_show_their_commands(tutti: Tutti) -> None:
    need_debian(["gfortran"])
    include, lib = f"-I{tutti.prefix}/include", f"{tutti.prefix}/lib"
    link = f"-L{lib} -Wl,-rpath,{lib} -lmpi_abi"

    def shown(wrapper: str, *arguments: str) -> str:
        return tutti.run(tutti.prefix / "bin" / wrapper, *arguments).check().stdout.strip()

    assert shown("mpicc", "-show") == f"cc {include} {link}"
    assert shown("mpicxx", "-c", "a b.cc", "--showme") == f"c++ {include} -c 'a b.cc'"
    assert shown("mpifort", "-fc=flang", "-link_info") == f"flang {include} {link}"
    assert shown("mpifort", "--showme:compile") == f"{include} -fallow-argument-mismatch"
    assert shown("mpicc", "--showme:link") == link
    missing = tutti.run(tutti.prefix / "bin/mpicc", "x.c", env={"TUTTI_CC": "absent-cc"})
    assert missing.status == 1
    assert "cannot run absent-cc" in missing.stderr


@pytest.mark.parametrize(("case", "ranks"), [("fortran_classic", 3), ("fortran_modern", 2)])
def test_fortran_compiled_against_open_mpi_5(tutti: Tutti, case: str, ranks: int) -> None:
    """The cases themselves take Debian's Open MPI 4, whose modules have other symbols."""
    need_debian(["gfortran"])
    vendors, program = peer("ompi5"), tutti.folder / case
    source = CASES / f"{case}.f90"
    link = [f"-L{vendors}/lib", f"-Wl,-rpath,{vendors}/lib,--allow-shlib-undefined"]
    libraries = ["-lmpi_usempif08", "-lmpi_usempi_ignore_tkr", "-lmpi_mpifh", "-lmpi"]
    command = ["gfortran", f"-I{vendors}/include", *link]
    prepare([*command, source, "-o", program, *libraries], cwd=tutti.folder)
    outcome = tutti.mpiexec("-n", ranks, program, trace=True).check()
    assert outcome.stdout == f"PASS {case}\n"
    assert outcome.library_fault(tutti.prefix) is None
