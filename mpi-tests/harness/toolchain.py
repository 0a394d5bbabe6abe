"""The compilers that build a program for each of the three ABIs."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .packages import need_debian, peer
from .process import Command, prepare

ABIS = ("standard", "mpich", "openmpi")
FORTRAN_SUFFIXES = (".f", ".f90", ".F90")
CHOSEN_FORTRAN = Path(os.environ.get("TUTTI_FC", "")).name
DEBIAN_PACKAGES = {
    "mpich": ["gfortran", "mpich", "libmpich-dev"],
    "openmpi": ["gfortran", "openmpi-bin", "libopenmpi-dev"],
}


@dataclass(frozen=True)
class Toolchain:
    name: str
    """Differs whenever the headers do, so it can name a cache of compiled programs."""
    c: Command
    fortran: Command = ()

    def compile(self, source: Path, program: Path, flags: Command = ()) -> Path:
        """Builds a program from one C or Fortran file."""
        compiler = self.fortran if source.suffix in FORTRAN_SUFFIXES else self.c
        prepare([*compiler, "-pthread", source, "-o", program, *flags, "-lm"], cwd=program.parent)
        return program


NO_MPI = Toolchain("plain", ["cc"])


@cache
def toolchain(abi: str, prefix: Path, fortran: bool = False) -> Toolchain:
    """Tutti's wrappers for the standard ABI; for the older ones, their vendors' own files.

    Fortran takes Debian's builds of the vendors, whose modules its gfortran can read.
    """
    if abi == "standard":
        name = f"tutti-{digest_of(prefix / 'include', fortran)}{CHOSEN_FORTRAN * fortran}"
        return Toolchain(name, [prefix / "bin/mpicc"], [prefix / "bin/mpifort"])
    if fortran:
        need_debian(DEBIAN_PACKAGES[abi])
        return Toolchain(f"debian-{abi}", [f"mpicc.{abi}"], [f"mpifort.{abi}"])
    return peer_toolchain({"mpich": "mpich5", "openmpi": "ompi5"}[abi])


def peer_toolchain(name: str) -> Toolchain:
    prefix = peer(name)
    link = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib,--no-as-needed", "-lmpi"]
    return Toolchain(name, ["gcc", f"-I{prefix}/include", *link])


def digest_of(include: Path, fortran: bool) -> str:
    digest = hashlib.sha256()
    for header in sorted(include.rglob("*" if fortran else "*.h")):
        if header.is_file():
            digest.update(header.read_bytes())
    return digest.hexdigest()[:12]
