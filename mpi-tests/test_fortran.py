"""Fortran's sentinels and clock hold however the code was compiled and loaded."""

from pathlib import Path

import pytest

from harness import TESTS
from harness.installed import SHARED_LIBRARY, Tutti
from harness.packages import need_debian, peer
from harness.process import prepare
from harness.toolchain import NO_MPI, toolchain

SOURCES = TESTS / "fortran"
BINDINGS = ["HEADER", "MODULE", "F08"]
SPELLINGS = ["-ff2c", "-fsecond-underscore", "-fno-underscoring"]


def build(tutti: Tutti, abi: str, binding: str, *flags: str) -> Path:
    """Builds sentinels.F90. Debian's MPICH and Open MPI have no MPI_BUFFER_AUTOMATIC."""
    automatic = ["-DAUTOMATIC"] * (abi == "standard")
    lenient = ["-fallow-argument-mismatch"] * (abi != "standard")
    program = tutti.folder / f"built{len(list(tutti.folder.iterdir()))}"
    return toolchain(abi, tutti.prefix, fortran=True).compile(
        SOURCES / "sentinels.F90", program, ["-w", f"-D{binding}", *automatic, *lenient, *flags]
    )


def build_c(tutti: Tutti, abi: str, file: str, *flags: str, name: str) -> Path:
    """Against the same release of a vendor as the Fortran that it meets."""
    compilers = toolchain(abi, tutti.prefix, fortran=True)
    return tutti.compile(SOURCES / file, compilers, *flags, name=name)


def variants(abi: str) -> list[list[str]]:
    """A vendor's mpi_f08 does not link under other spellings."""
    spelled = BINDINGS if abi == "standard" else BINDINGS[:2]
    plain = [[binding, *flag] for binding in BINDINGS for flag in ([], ["-fdefault-real-8"])]
    return plain + [[binding, flag] for binding in spelled for flag in SPELLINGS]


def expect_recognised(tutti: Tutti, abi: str, times: int, *command: str | Path) -> None:
    build_c(tutti, abi, "child.c", name="child")
    outcome = tutti.mpiexec("-n", 2, *command, timeout=180).check()
    assert outcome.stdout.split() == ["recognised"] * 2 * times, outcome.output


def expect_steps(tutti: Tutti, abi: str, *steps: tuple[str, Path]) -> None:
    host = tutti.compile(SOURCES / "host.c", NO_MPI, "-ldl")
    runs = sum(verb == "run" for verb, _ in steps)
    expect_recognised(tutti, abi, runs, host, *(word for step in steps for word in step))


def c_plugin(tutti: Tutti, abi: str) -> Path:
    return build_c(tutti, abi, "child.c", *SHARED_LIBRARY, name="starter.so")


def test_programs(tutti: Tutti, abi: str) -> None:
    # An executable that is not stripped names the blocks that no library asks it to export.
    stripped = ["-s"] * (abi == "standard")
    for variant in variants(abi):
        expect_recognised(tutti, abi, 1, build(tutti, abi, *variant, "-DMAIN", *stripped))


def test_many_plugins(tutti: Tutti, abi: str) -> None:
    """Each is loaded after the calls of the one before."""
    starter = c_plugin(tutti, abi)
    plugins = [build(tutti, abi, *variant, *SHARED_LIBRARY, "-s") for variant in variants(abi)]
    for first, scope in ((starter, "local"), (plugins[0], "local"), (starter, "global")):
        steps = [(verb, plugin) for plugin in plugins for verb in (scope, "run")]
        expect_steps(tutti, abi, ("local", first), ("start", first), *steps, ("run", plugins[0]))


def test_plugins_that_keep_their_blocks_to_themselves(tutti: Tutti, abi: str) -> None:
    script = tutti.folder / "exports"
    script.write_text("{ global: exercise; local: *; };")
    first = build(tutti, abi, "HEADER", *SHARED_LIBRARY)
    steps = [("global", first), ("start", first)]
    for scope, flag in (
        ("global", f"-Wl,--version-script={script}"),
        ("global", "-Wl,-Bsymbolic,-s"),
        ("deep", "-Wl,--hash-style=sysv,-s"),
    ):
        plugin = build(tutti, abi, "MODULE", *SHARED_LIBRARY, flag)
        steps += [(scope, plugin), ("run", plugin)]
    expect_steps(tutti, abi, *steps)


def test_a_plugin_in_the_place_of_another(tutti: Tutti, abi: str) -> None:
    """The second takes the addresses of the first, with its blocks in another order."""
    starter = c_plugin(tutti, abi)
    padding = tutti.folder / "padding.c"
    padding.write_text("char padding[64];")
    plugins = [build(tutti, abi, "HEADER", *SHARED_LIBRARY, *more) for more in ([], [str(padding)])]
    steps = [(verb, plugin) for plugin in plugins * 2 for verb in ("local", "run", "close")]
    expect_steps(tutti, abi, ("local", starter), ("start", starter), *steps)


def test_a_plugin_that_is_loaded_before_mpi(tutti: Tutti) -> None:
    early = tutti.folder / "early.so"
    options = [
        "-w",
        "-DHEADER",
        "-fallow-argument-mismatch",
        f"-I{tutti.prefix}/include",
        *SHARED_LIBRARY,
    ]
    prepare(["gfortran", *options, "-Wl,-z,lazy", SOURCES / "sentinels.F90", "-o", early])
    starter = c_plugin(tutti, "standard")
    steps = [("local", early), ("global", starter), ("start", starter), ("run", early)]
    expect_steps(tutti, "standard", *steps)


def test_a_plugin_compiled_against_mpich_5(tutti: Tutti) -> None:
    """Unlike Debian's, it has MPI_BUFFER_AUTOMATIC."""
    need_debian(["gfortran"])
    vendors, plugin = peer("mpich5"), tutti.folder / "plugin.so"
    options = ["-w", "-DHEADER", "-DAUTOMATIC", "-fallow-argument-mismatch", *SHARED_LIBRARY]
    link = [f"-I{vendors}/include", f"-L{vendors}/lib", "-lmpifort", "-lmpi"]
    prepare(["gfortran", *options, SOURCES / "sentinels.F90", "-o", plugin, *link])
    starter = c_plugin(tutti, "mpich")
    steps = [("local", starter), ("start", starter), ("local", plugin), ("run", plugin)]
    expect_steps(tutti, "mpich", *steps)


def test_common_arguments_do_not_ask_the_dynamic_linker(tutti: Tutti, abi: str) -> None:
    counter = tutti.compile(SOURCES / "counter.c", NO_MPI, "-c", name="counter.o")
    program = tutti.compile(SOURCES / "counted.f90", abi, counter, "-ldl")
    first, later = map(int, tutti.mpiexec("-n", 1, program).check().stdout.split())
    assert first > 0
    assert later == 0


STARTS = "include 'mpif.h'\ncall MPI_Init(i)\nprint *, 'started'\ncall MPI_Finalize(i)\nend\n"


@pytest.mark.parametrize("flag", ["-fdefault-integer-8", "-finteger-4-integer-8"])
def test_the_wrapper_refuses_wide_integers(tutti: Tutti, flag: str) -> None:
    (tutti.folder / "main.f90").write_text(STARTS)
    outcome = tutti.run(tutti.prefix / "bin/mpifort", flag, "main.f90")
    assert outcome.status == 1
    assert f"{flag} gives default integers 8 bytes" in outcome.stderr
    undone = ["-fdefault-integer-8", "-fno-default-integer-8"]
    tutti.run(tutti.prefix / "bin/mpifort", *undone, "main.f90").check()


def with_wide_integers(tutti: Tutti, abi: str, text: str) -> Path:
    """Built as a build system does, which takes only the flags from Tutti's wrapper."""
    source, program = tutti.folder / "wide.f90", tutti.folder / "wide"
    source.write_text(text)
    shown = prepare([*toolchain(abi, tutti.prefix, fortran=True).fortran, "-show"]).split()
    prepare([shown[0], "-fdefault-integer-8", source, "-o", program, *shown[1:]])
    return program


def test_init_refuses_wide_integers(tutti: Tutti, abi: str) -> None:
    outcome = tutti.mpiexec("-n", 2, with_wide_integers(tutti, abi, STARTS))
    assert outcome.status != 0
    assert "MPI_Init" in outcome.stderr
    assert "compiled with 8-byte default integers" in outcome.stderr
    assert "started" not in outcome.stdout


def test_a_program_that_converts_its_wide_integers(tutti: Tutti, abi: str) -> None:
    """It starts MPI from C, as NWChem does."""
    text = """include 'mpif.h'
        interface
          subroutine start(argc, argv) bind(c, name='MPI_Init')
            integer(8), value :: argc, argv
          end subroutine
        end interface
        integer(4) :: total = 21, e
        call start(0, 0)
        call MPI_Allreduce(MPI_IN_PLACE, total, 1_4, int(MPI_INTEGER, 4), int(MPI_SUM, 4), &
                           int(MPI_COMM_WORLD, 4), e)
        print '(i0)', total
        call MPI_Finalize(e)
        end"""
    program = with_wide_integers(tutti, abi, text)
    assert tutti.mpiexec("-n", 2, program).check().stdout == "42\n42\n"


@pytest.mark.parametrize(
    ("abi", "seen"), [("mpich", "Init Barrier Barrier Bcast Bcast Finalize"), ("openmpi", "")]
)
def test_a_c_tool_sees_what_it_sees_on_the_vendors_library(
    tutti: Tutti, abi: str, seen: str
) -> None:
    """No more, or a tool that replaces Fortran's names as well would count calls twice."""
    tool = build_c(tutti, abi, "tool.c", *SHARED_LIBRARY, name="tool.so")
    command = ["env", f"LD_PRELOAD={tool}", str(tutti.compile(SOURCES / "profiled.f90", abi))]
    assert tutti.mpiexec("-n", 1, *command).check().stdout.split() == seen.split()
    if abi == "mpich":
        assert tutti.run(*command).check().stdout.split() == seen.split()
