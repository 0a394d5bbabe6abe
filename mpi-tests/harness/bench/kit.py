"""Packs Tutti, Open MPI and the comparison into one archive, for a machine with more cores.

It needs only a shell, awk and the basic commands there: it brings its own loader and C library.
"""

import argparse
import re
import shutil
from pathlib import Path

from .. import TESTS
from ..packages import peer
from ..process import CommandFailed, prepare
from ..runner import add_prefix_option, scratch_folder
from .libraries import TUTTI, library

NAME = "tutti-bench-kit"
MOST_BYTES = 50 << 20
OPEN_MPI_FILES = ["share/openmpi", "share/pmix", "share/prte"]


def add_libraries(programs: list[Path], folder: Path) -> None:
    """Copies all that the loader maps for them, itself included."""
    for program in programs:
        for path in map(Path, re.findall(r"(/\S+) \(0x", prepare(["ldd", program]))):
            # Open MPI comes first, and its libraries are the newer ones.
            if not (folder / path.name).exists():
                shutil.copy(path, folder)
                prepare(["strip", "--strip-unneeded", folder / path.name])


def fill(kit: Path, prefix: Path) -> None:
    open_mpi = peer("ompi5")
    for folder in ("bin", "lib"):
        (kit / folder).mkdir(parents=True)
    programs = [open_mpi / "bin/prterun"]
    for name, key in (("openmpi", "openmpi5"), (TUTTI, TUTTI)):
        for source in ("probe", "patterns"):
            programs.append(kit / f"bin/{source}-{name}")
            toolchain = library(key, prefix).toolchain
            toolchain.compile(TESTS / f"bench/{source}.c", programs[-1], ["-O2"])
    add_libraries(programs, kit / "lib")
    for program in (programs[0], prefix / "bin/mpiexec"):
        shutil.copy(program, kit / "bin")
    shutil.copytree(
        prefix / "lib/tutti", kit / "lib/tutti", ignore=shutil.ignore_patterns("libmpi*")
    )
    for folder in OPEN_MPI_FILES:
        shutil.copytree(open_mpi / folder, kit / folder)
    shutil.copy(TESTS / "bench/kit-compare", kit / "compare")
    shutil.copy(TESTS / "bench/table.awk", kit)


def add_options(parser: argparse.ArgumentParser) -> None:
    add_prefix_option(parser)
    parser.add_argument("--to", type=Path, required=True, metavar="FILE", help="a .tar.gz")


def main(options: argparse.Namespace) -> int:
    with scratch_folder() as folder:
        fill(folder / NAME, options.prefix)
        prepare(["tar", "-C", folder, "-czf", options.to.absolute(), NAME])
    if (size := options.to.stat().st_size) > MOST_BYTES:
        raise CommandFailed(f"{options.to} has {size >> 20} MiB, more than {MOST_BYTES >> 20}")
    print(f"{options.to}: {size >> 20} MiB. Unpack it anywhere, and run {NAME}/compare.")
    return 0
