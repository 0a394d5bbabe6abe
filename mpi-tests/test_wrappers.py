"""The compiler wrappers build for each ABI, and against libraries that were built for a vendor."""

import re
from pathlib import Path

import pytest

from harness import TESTS
from harness.installed import CASES, HELLO, HELLO_FORTRAN, SHARED_LIBRARY, Tutti, expect_hello
from harness.packages import need_debian, peer
from harness.process import Environment, prepare
from harness.toolchain import toolchain

LIBRARIES = TESTS / "libraries"
WRAPPERS = {".c": "mpicc", ".cpp": "mpicxx", ".f90": "mpifort", ".F90": "mpifort"}
older_abis = pytest.mark.parametrize("abi", ["mpich", "openmpi"])


def build(tutti: Tutti, source: Path, *flags: str | Path, env: Environment | None = None) -> Path:
    wrapper, program = tutti.prefix / "bin" / WRAPPERS[source.suffix], tutti.folder / "program"
    tutti.run(wrapper, source, "-o", program, *flags, env=env, timeout=300).check()
    return program


def expect_tutti_alone(tutti: Tutti, program: Path) -> None:
    """With no launcher to redirect it, a program would load whatever it was linked to."""
    expect_hello(tutti.run(program, trace=True), tutti.prefix, ranks=1)
    expect_hello(tutti.mpiexec("-n", 3, program, trace=True), tutti.prefix, ranks=3)


def test_lmpi_is_the_wrappers_own(tutti: Tutti, abi: str) -> None:
    theirs = [f"-L{peer('ompi5')}/lib", "-Wl,--no-as-needed", "-lmpi", "-l", "mpi", "-lmpifort"]
    for source in (HELLO, HELLO_FORTRAN):
        expect_tutti_alone(tutti, build(tutti, source, f"--abi={abi}", *theirs, "-l", "m"))


def test_the_fortran_library_has_the_standards_name(tutti: Tutti) -> None:
    lib = tutti.prefix / "lib"
    flags = [f"-I{tutti.prefix}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lmpifort_abi"]
    tutti.run("gfortran", HELLO_FORTRAN, *flags).check()
    expect_tutti_alone(tutti, tutti.folder / "a.out")
    load = f"import ctypes; ctypes.CDLL('{lib}/libmpifort_abi.so.1').mpi_send_f08ts_"
    tutti.run("python3", "-c", load).check()


def test_the_flag_beats_the_variable_and_a_wrong_abi_is_named(tutti: Tutti) -> None:
    wrapper, env = tutti.prefix / "bin/mpicc", {"TUTTI_ABI": "openmpi"}
    for flags, library in (([], "mpi_openmpi"), (["--abi", "mpich"], "mpi_mpich")):
        assert tutti.run(wrapper, *flags, "--showme:libs", env=env).stdout.split() == [library]
    for outcome, complaint in (
        (tutti.run(wrapper, "--abi=ompi", HELLO), "--abi=ompi names no ABI; choose standard, "),
        (tutti.run(wrapper, HELLO, "--abi"), "--abi= names no ABI"),
        (tutti.run(wrapper, HELLO, env={"TUTTI_ABI": "x"}), "TUTTI_ABI=x names no ABI"),
    ):
        assert outcome.status == 1
        assert complaint in outcome.stderr


@older_abis
@pytest.mark.parametrize("source", ["hdf5.c", "hdf5.f90"])
def test_hdf5(tutti: Tutti, abi: str, source: str) -> None:
    """The flags that pkg-config gives name the vendor's header and library too."""
    need_debian([f"libhdf5-{abi}-dev", "pkg-config", "gfortran"])
    flags = prepare(["pkg-config", "--cflags", "--libs", f"hdf5-{abi}"]).split()
    flags = ["-lhdf5_fortran"] * source.endswith("f90") + flags
    expect_tutti_alone(tutti, build(tutti, LIBRARIES / source, f"--abi={abi}", *flags))


def test_boost_mpi(tutti: Tutti) -> None:
    need_debian(["g++", "libboost-mpi-dev", "libboost-serialization-dev"])
    flags, env = ["-lboost_mpi", "-lboost_serialization"], {"TUTTI_ABI": "openmpi"}
    expect_tutti_alone(tutti, build(tutti, LIBRARIES / "boost.cpp", *flags, env=env))


TYPES = """Aint Offset Count Fint Status Comm Group Datatype Op Request Message Win File Session
    Info Errhandler T_enum T_cvar_handle T_pvar_handle T_pvar_session"""


@pytest.mark.parametrize(("abi", "name"), [("mpich", "mpich5"), ("openmpi", "ompi5")])
def test_the_c_header_agrees_with_the_vendors(tutti: Tutti, abi: str, name: str) -> None:
    """In the names that C++ gives the types, in layouts, and in every macro that both have."""
    need_debian(["g++"])
    folders = [tutti.prefix / "include/tutti" / abi, peer(name) / "include"]
    preprocess = ["gcc", "-E", "-dD", "-P"]
    ours, theirs = (
        set(re.findall(r"\bMPI_[A-Z0-9_]+\b", prepare([*preprocess, f"-I{each}", each / "mpi.h"])))
        for each in folders
    )
    fields = {"MPI_SOURCE", "MPI_TAG", "MPI_ERROR"}
    # A vendor lacks the datatypes that its compilers do, and words the removed calls as errors.
    unlike = r"MPI_((SUB)?VERSION|[LU]B|\w+_INTEGER|2\w*COMPLEX|(LOGICAL|INTEGER|REAL|COMPLEX)\d+)"
    # These hold addresses that change from run to run.
    unlike += r"|MPI_F(08)?_STATUS(ES)?_IGNORE"
    macros = sorted(each for each in ours & theirs - fields if not re.fullmatch(unlike, each))
    assert len(macros) > 250
    values = [f"(long){each}" for each in macros]
    values += [f"offsetof(MPI_Status, {each})" for each in sorted(fields)]
    values += ["sizeof(MPI_Status)", "alignof(MPI_Status)"]
    values += [f"typeid(MPI_{each}).name()" for each in TYPES.split()]
    source = tutti.folder / "print.cpp"
    source.write_text(
        "#include <mpi.h>\n#include <iostream>\n#include <typeinfo>\nint main() {"
        + "".join(f'std::cout << "{each} " << {each} << "\\n";\n' for each in values)
        + "}"
    )
    link = prepare([tutti.prefix / "bin/mpicxx", f"--abi={abi}", "--showme:link"]).split()
    printed = []
    for folder in folders:
        # Without addresses that vary, Open MPI's handles can be compared too.
        flags = ["-w", "-fno-pie", "-no-pie", "-DMPICH_SKIP_MPICXX", f"-I{folder}"]
        tutti.run("g++", *flags, source, *link, timeout=300).check()
        printed.append(tutti.run("./a.out").check().stdout.splitlines())
    assert printed[0] == printed[1]


@pytest.mark.parametrize(("abi", "name"), [("mpich", "mpich5"), ("openmpi", "ompi5")])
def test_mpif_h_agrees_with_the_vendors(tutti: Tutti, abi: str, name: str) -> None:
    def parameters(folder: Path) -> dict[str, str]:
        text = "".join(file.read_text() for file in folder.glob("mpif*.h")).upper()
        return dict(re.findall(r"PARAMETER *\((MPI_\w+) *= *(-?\d+)\)", text))

    ours = parameters(tutti.prefix / "include/tutti" / abi)
    theirs = parameters(peer(name) / "include")
    shared = ours.keys() & theirs.keys() - {"MPI_VERSION", "MPI_SUBVERSION"}
    assert len(shared) > 200
    absent = theirs["MPI_DATATYPE_NULL"]
    assert {each: theirs[each] for each in shared if theirs[each] not in (ours[each], absent)} == {}


@older_abis
@pytest.mark.parametrize(
    ("case", "ranks"), [("fortran_classic", 3), ("fortran_modern", 2), ("fortran_sections", 2)]
)
def test_fortran_cases(tutti: Tutti, abi: str, case: str, ranks: int) -> None:
    program = build(tutti, CASES / f"{case}.f90", f"--abi={abi}")
    assert tutti.mpiexec("-n", ranks, program).check().stdout == f"PASS {case}\n"


@older_abis
@pytest.mark.parametrize("binding", ["HEADER", "MODULE", "F08"])
def test_fortran_sentinels(tutti: Tutti, abi: str, binding: str) -> None:
    build(tutti, TESTS / "fortran/child.c", f"--abi={abi}").rename(tutti.folder / "child")
    flags = [f"--abi={abi}", "-w", f"-D{binding}", "-DAUTOMATIC", "-DMAIN"]
    program = build(tutti, TESTS / "fortran/sentinels.F90", *flags)
    assert tutti.mpiexec("-n", 2, program).check().stdout.split() == ["recognised"] * 2


@older_abis
@pytest.mark.parametrize("access", ["private", "public"])
@pytest.mark.parametrize(("module", "comm"), [("mpi", "integer"), ("mpi_f08", "type(MPI_Comm)")])
def test_a_module_that_was_compiled_with_the_vendors(
    tutti: Tutti, abi: str, access: str, module: str, comm: str
) -> None:
    """One that is public passes on the vendor's declarations, in place of Tutti's."""
    solver, main = tutti.folder / "solver.f90", tutti.folder / "main.f90"
    solver.write_text(f"""module solver
        use {module}
        {access}
        public add
        contains
          subroutine add(n, comm)
            {comm} :: comm
            call MPI_Allreduce(MPI_IN_PLACE, n, 1, MPI_INTEGER, MPI_SUM, comm, i)
          end subroutine
        end module""")
    main.write_text(f"""use solver
        {f"use {module}" if access == "private" else ""}
        call MPI_Init(i)
        n = 21
        call add(n, MPI_COMM_WORLD)
        call MPI_Allreduce(MPI_IN_PLACE, n, 1, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, i)
        print '(i0)', n
        call MPI_Finalize(i)
        end""")
    library = tutti.folder / "libsolver.so"
    toolchain(abi, tutti.prefix, fortran=True).compile(solver, library, SHARED_LIBRARY)
    program = build(tutti, main, f"--abi={abi}", library)
    assert tutti.mpiexec("-n", 2, program).check().stdout == "42\n42\n"


def plugin(tutti: Tutti, abi: str) -> Path:
    text = "#include <mpi.h>\nint work(void) { return MPI_Barrier(MPI_COMM_WORLD); }"
    return tutti.compile(text, abi, *SHARED_LIBRARY)


@pytest.mark.parametrize(
    ("ours", "theirs", "library", "start"),
    [
        ("standard", "mpich", "libmpi.so.12", "MPI_Init(0, 0)"),
        ("mpich", "openmpi", "libmpi.so.40", "MPI_Init_thread(0, 0, MPI_THREAD_SINGLE, &level)"),
        ("openmpi", "standard", "libmpi_abi", "MPI_Session_init(INFO, MPI_ERRORS_ARE_FATAL, &s)"),
    ],
)
def test_two_abis_are_an_error(
    tutti: Tutti, ours: str, theirs: str, library: str, start: str
) -> None:
    source = tutti.folder / "main.c"
    source.write_text(
        f"#include <mpi.h>\nint level, work(void); MPI_Session s; int main() {{ {start}; work(); }}"
    )
    program = build(tutti, source, f"--abi={ours}", "-DINFO=MPI_INFO_NULL", plugin(tutti, theirs))
    for outcome in (tutti.run(program), tutti.mpiexec("-n", 2, program)):
        assert outcome.status != 0
        complaint = f"{start.split('(')[0]}: .*two MPI ABIs are in one process: .*{library}"
        assert re.search(complaint, outcome.stderr), outcome.output


def test_a_second_abi_that_arrives_after_init_is_reported(tutti: Tutti) -> None:
    text = """#include <dlfcn.h>
        #include <mpi.h>
        int main(int argc, char **argv) {
            MPI_Init(0, 0);
            return ((int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "work"))();
        }"""
    program = tutti.compile(text, "standard", "-ldl")
    outcome = tutti.mpiexec("-n", 1, program, plugin(tutti, "openmpi"))
    assert outcome.status != 0
    assert "two MPI ABIs are in one process: Open MPI's ABI, and the standard" in outcome.stderr
