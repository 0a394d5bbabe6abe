"""The compilers that build a program for each of the three ABIs."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .machine import MACHINE
from .packages import need_debian, peer
from .process import Command, prepare

ABIS = ("standard", "mpich", "openmpi")
FORTRAN_SUFFIXES = (".f", ".f90", ".F90")
NEWEST_PEERS = {"mpich": "mpich5", "openmpi": "ompi5"}
SONAMES = {"mpich": "libmpi.so.12", "openmpi": "libmpi.so.40"}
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


NO_MPI = Toolchain("plain", [MACHINE.tool("gcc")])


@cache
def toolchain(abi: str, prefix: Path, fortran: bool = False) -> Toolchain:
    """Tutti's wrappers for the standard ABI; for the older ones, their vendors' own files.

    Fortran takes Debian's builds of the vendors, whose modules its gfortran can read.
    """
    if abi == "standard":
        name = f"tutti-{digest_of(prefix / 'include', fortran)}{CHOSEN_FORTRAN * fortran}"
        return Toolchain(name, [prefix / "bin/mpicc"], [prefix / "bin/mpifort"])
    if MACHINE.is_emulated:
        return unpacked_toolchain(abi) if fortran else borrowed_toolchain(abi, prefix)
    if fortran:
        need_debian(DEBIAN_PACKAGES[abi])
        return Toolchain(f"debian-{abi}", [f"mpicc.{abi}"], [f"mpifort.{abi}"])
    return peer_toolchain(NEWEST_PEERS[abi])


def peer_toolchain(name: str) -> Toolchain:
    prefix = peer(name)
    link = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib,--no-as-needed", "-lmpi"]
    return Toolchain(name, ["gcc", f"-I{prefix}/include", *link])


def debian_headers(abi: str) -> Path:
    """The folder of mpi.h and mpif.h in Debian's build of a vendor, whose libraries come too."""
    MACHINE.need([f"lib{abi}-dev", {"mpich": "libmpich12", "openmpi": "libopenmpi3"}[abi]])
    if abi == "mpich":
        return MACHINE.root / "usr/include" / MACHINE.triplet / "mpich"
    return MACHINE.libraries / "openmpi/include"


def unpacked_toolchain(abi: str) -> Toolchain:
    """Does what the wrappers of Debian's builds would, if they were installed."""
    flags = [f"-I{debian_headers(abi)}", "-Wl,--allow-shlib-undefined,--no-as-needed"]
    if abi == "mpich":
        c, fortran = ["libmpich.so.12"], ["libmpichfort.so.12"]
        options = ["-fallow-argument-mismatch"]
    else:
        c = ["libmpi.so.40"]
        fortran = [f"libmpi_{part}.so.40" for part in ("usempif08", "usempi_ignore_tkr", "mpifh")]
        options = [f"-I{MACHINE.libraries}/fortran/gfortran-mod-15/openmpi"]
    return Toolchain(
        f"debian-{abi}",
        [MACHINE.tool("gcc"), *flags, *(MACHINE.libraries / name for name in c)],
        [MACHINE.tool("gfortran"), *options, *flags, *(MACHINE.libraries / n for n in fortran + c)],
    )


def borrowed_toolchain(abi: str, prefix: Path) -> Toolchain:
    """The cases need the newest peers' headers, whose libraries are not to be had for Arm.

    Tutti's library lends only its name: the program gets no path to it.
    """
    include, library = peer(NEWEST_PEERS[abi]) / "include", prefix / "lib/tutti" / SONAMES[abi]
    command: Command = [MACHINE.tool("gcc"), f"-I{include}", "-Wl,--no-as-needed", library]
    return Toolchain(NEWEST_PEERS[abi], command)


def digest_of(include: Path, fortran: bool) -> str:
    digest = hashlib.sha256()
    for header in sorted(include.rglob("*" if fortran else "*.h")):
        if header.is_file():
            digest.update(header.read_bytes())
    return digest.hexdigest()[:12]
