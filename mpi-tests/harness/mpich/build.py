"""Compiles the suite's programs on demand, by the recipes in its `Makefile.am` files."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePath

from ..cache import cached_folder, exclusive
from ..process import Command, CommandFailed, prepare
from ..runner import scratch_folder
from ..toolchain import CHOSEN_FORTRAN, Toolchain

GFORTRAN_FLAGS = ["-fallow-argument-mismatch", "-fcray-pointer"]
FORTRAN_FLAGS = ["-w", *GFORTRAN_FLAGS * ("flang" not in CHOSEN_FORTRAN)]
FORTRAN_HELPERS = {"f77": "mtest_f77.f", "f90": "mtest_f90.f90", "f08": "mtest_f08.f90"}
# MPI-4.1 took up these extensions of MPICH's under new names.
RENAMED = [f"-DMPIX_Delete_error_{x}=MPI_Remove_error_{x}" for x in ("class", "code", "string")]
# MPICH 5 no longer declares ROMIO's old names.
RENAMED += ["-DMPIO_Request=MPI_Request", "-DMPIO_Wait=MPI_Wait"]
SUFFIXES = (".c", ".f", ".f90")


@dataclass(frozen=True)
class Builder:
    root: Path
    toolchain: Toolchain

    @property
    def output(self) -> Path:
        return self.root.parent / self.toolchain.name

    def programs(self, directory: PurePath, name: str) -> list[Path]:
        """The program `name`, and those beside it that it spawns."""
        names = {name}
        if directory.name == "spawn":
            text = "".join(source.read_text() for source in self.sources(directory, name))
            quoted = re.findall(r'"(?:\./)?(\w+)"', text)
            names.update(word for word in quoted if self.default_sources(directory, word))
        return [self.program(directory, name) for name in names]

    def program(self, directory: PurePath, name: str) -> Path:
        program = self.output / directory / name
        with exclusive(program):
            if not program.exists():
                self.link(directory, name, program)
        return program

    def link(self, directory: PurePath, name: str, program: Path) -> None:
        sources = self.sources(directory, name)
        flags = [word for word in self.variable(directory, f"{name}_CPPFLAGS") if word[:2] == "-D"]
        flags.append(f"-I{self.root / directory}")
        is_threaded = "threads" in directory.parts
        if is_threaded:
            flags.append("-DMTEST_USE_THREAD")
        is_c = all(source.suffix == ".c" for source in sources)
        helpers = [self.c_helpers(is_threaded)]
        if not FORTRAN_HELPERS.keys() & directory.parts:
            helpers.append(self.archive("pool", sorted(self.root.glob("dtpools/src/*.c")), ["-O1"]))
        if not is_c:
            helpers.insert(0, self.fortran_helpers(directory))
            flags += [f"-I{helpers[0].parent}", f"-I{self.root / directory.parent}/attr"]
        linker = self.toolchain.c if is_c else self.toolchain.fortran
        unfinished = program.with_name(f".{name}.new")
        with scratch_folder() as folder:
            objects = [self.compile(source, folder, flags) for source in sources]
            prepare([*linker, *objects, *helpers, "-pthread", "-lm", "-o", unfinished])
        unfinished.rename(program)

    def compile(self, source: Path, folder: Path, flags: Command) -> Path:
        if source.suffix == ".c":
            includes = [f"-I{self.root}/include", f"-I{self.root}/dtpools/include"]
            compiler = [*self.toolchain.c, "-w", "-DHAVE_CONFIG_H", *RENAMED, *includes]
        else:
            compiler = [*self.toolchain.fortran, *FORTRAN_FLAGS]
        prepare([*compiler, *flags, "-c", source, "-o", f"{source.name}.o"], cwd=folder)
        return folder / f"{source.name}.o"

    def c_helpers(self, is_threaded: bool) -> Path:
        kind = "thread" if is_threaded else "single"
        names = ["mtest", "mtest_common", f"mtest_{kind}", "dtypes"]
        sources = [self.root / f"util/{name}.c" for name in names]
        return self.archive(kind, sources, ["-O1"])

    def fortran_helpers(self, directory: PurePath) -> Path:
        (language,) = FORTRAN_HELPERS.keys() & directory.parts
        return self.archive(language, [self.root / "util" / FORTRAN_HELPERS[language]], [])

    def archive(self, name: str, sources: list[Path], flags: Command) -> Path:
        def fill(folder: Path) -> None:
            objects = [self.compile(source, folder, flags) for source in sources]
            prepare(["ar", "rcs", "helpers.a", *objects], cwd=folder)

        return cached_folder(self.output / f"helpers-{name}", fill) / "helpers.a"

    def makefile(self, directory: PurePath) -> str:
        return (self.root / directory / "Makefile.am").read_text().replace("\\\n", " ")

    def variable(self, directory: PurePath, name: str) -> list[str]:
        found = re.search(rf"^{re.escape(name)}\s*=(.*)", self.makefile(directory), re.MULTILINE)
        return found[1].split() if found else []

    def default_sources(self, directory: PurePath, name: str) -> list[Path]:
        candidates = (self.root / directory / f"{name}{suffix}" for suffix in SUFFIXES)
        return list(filter(Path.exists, candidates))

    def sources(self, directory: PurePath, name: str) -> list[Path]:
        listed = [file for file in self.variable(directory, f"{name}_SOURCES") if file[-2:] != ".h"]
        found = [self.locate(directory, file) for file in listed]
        if not (found := found or self.default_sources(directory, name)):
            raise CommandFailed(f"the suite has no source for {directory}/{name}")
        return found

    def locate(self, directory: PurePath, file: str) -> Path:
        """Newer Fortran directories have rules that copy C files from the older ones."""
        copied = re.search(rf"cp \$\(srcdir\)/(\S+) {re.escape(file)}", self.makefile(directory))
        return self.root / directory / (copied[1] if copied else file)
