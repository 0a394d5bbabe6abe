"""Reads the suite's `testlist` files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from .. import TESTS

DIRECTORIES = """
    attr coll comm datatype errhan errors f77 f90 f08 ft group info init io mpi_t part pt2pt rma
    romio spawn threads topo
"""
DEFAULT_SECONDS = 180

# The switches that configure sets in the lists. Others name a directory or turn a line on.
SWITCHES = {
    "ALLOCMEMF": "allocmemf 1",
    "ALLOCMEMFC": "allocmemf90 1",
    # MPI-3.0 removed the C++ interface; `faults` is for MPICH's own MPIEXEC_ALLOW_FAULT.
    "cxxdir": "#",
    "faultsdir": "#",
}


@dataclass(frozen=True)
class Line:
    directory: PurePath
    program: str
    ranks: int
    arguments: tuple[str, ...]
    launch_flags: tuple[str, ...]
    environment: dict[str, str]
    seconds: float
    gigabytes: float
    result_test: str
    is_pool: bool
    """Whether it draws random datatypes from the datatype pool."""

    @property
    def path(self) -> str:
        return f"{self.directory}/{self.program}"

    @property
    def name(self) -> str:
        settings = [f"{name}={value}" for name, value in self.environment.items()]
        return " ".join([self.path, str(self.ranks), *self.arguments, *settings])

    @property
    def is_fortran(self) -> bool:
        return any(part in ("f77", "f90", "f08") for part in self.directory.parts)

    @property
    def is_heavy(self) -> bool:
        return self.gigabytes > 0 or self.seconds > DEFAULT_SECONDS

    def matches(self, pattern: str) -> bool:
        """A pattern is a glob for a directory, a program's path, or the start of a line's name."""
        pattern = pattern.rstrip("/")
        return any(fnmatchcase(self.name, pattern + end) for end in ("", "/*", " *"))


def parse_line(directory: PurePath, words: list[str], is_pool: bool) -> Line:
    """Ignores `strict` and `xfail`: lines that MPICH may skip or expects to fail must pass too."""
    program, ranks, *settings = words
    options = defaultdict(list)
    for setting in settings:
        key, _, value = setting.partition("=")
        options[key].append(value)
    return Line(
        directory=directory,
        program=program,
        ranks=int(ranks),
        arguments=tuple(options["arg"]),
        launch_flags=tuple(options["mpiexecarg"]),
        environment=dict(setting.split("=", 1) for setting in options["env"]),
        seconds=max(map(float, options["timeLimit"]), default=DEFAULT_SECONDS),
        gigabytes=max(map(float, options["mem"]), default=0),
        result_test="".join(options["resultTest"]),
        is_pool=is_pool,
    )


def switched(text: str, large: bool) -> str:
    switches = SWITCHES | {"largetest": "" if large else "#"}

    def value(found: re.Match[str]) -> str:
        name = found[1]
        return switches.get(name, name.removesuffix("dir") if name.endswith("dir") else "")

    return re.sub(r"@(\w+)@", value, text)


def lines_under(root: Path, directory: PurePath, large: bool) -> Iterator[Line]:
    lists = [root / directory / f"testlist{end}" for end in ("", ".in", ".dtp")]
    if directory.name == "romio":
        lists = [TESTS / "romio-testlist.txt"]
    for file in filter(Path.exists, lists):
        for text in switched(file.read_text(), large).splitlines():
            match text.partition("#")[0].split():
                case []:
                    pass
                case [name] if (root / directory / name).is_dir():
                    yield from lines_under(root, directory / name, large)
                case [program]:
                    yield parse_line(directory, [program, "2"], is_pool=False)
                case words:
                    yield parse_line(directory, words, is_pool=file.suffix == ".dtp")


def all_lines(root: Path, large: bool) -> list[Line]:
    directories = map(PurePath, DIRECTORIES.split())
    return [line for directory in directories for line in lines_under(root, directory, large)]
