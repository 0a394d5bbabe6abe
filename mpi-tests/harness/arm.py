"""Runs a command where programs for aarch64 run too, under qemu, and tests build theirs for it.

    mpi-tests/run arm -- mpi-tests/run cases --prefix target/arm/dist 'p2p_*'

The command gets user and mount namespaces of its own, and only there does the kernel hand such
programs to the emulator. That takes Linux 6.7.
"""

import argparse
import ctypes
import os
from pathlib import Path

from .cache import CACHE, cached_folder
from .machine import ARM, ARM_VARIABLE
from .packages import need_debian, unpack_debian
from .process import CommandFailed, run

COMPILERS = ["gcc-aarch64-linux-gnu", "gfortran-aarch64-linux-gnu", "libc6-dev-arm64-cross"]
LIBRARIES = ["libc6", "libgcc-s1", "libgfortran5", "libfabric1"]
NAMESPACES = ["unshare", "--user", "--map-root-user", "--mount"]
PR_SET_THP_DISABLE = 41
HANDLERS = "/proc/sys/fs/binfmt_misc"
MOUNT = f"mount -t binfmt_misc none {HANDLERS}"
# In the ELF header, e_machine is at byte 18. `P` keeps a program's own argv[0].
HANDLER = r":aarch64:M:18:\xb7\x00::{emulator}:PF"


def emulator() -> Path:
    """A static one ignores the LD_AUDIT and LD_PRELOAD that are meant for the emulated program.

    Installing its package would register it for the whole machine.
    """
    folder = cached_folder(CACHE / "qemu", lambda into: unpack_debian(["qemu-user-static"], into))
    return folder / "usr/bin/qemu-aarch64-static"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--page", type=int, choices=[4, 16, 64], default=4, help="in KiB")
    parser.add_argument("words", nargs="+", metavar="COMMAND")


def main(options: argparse.Namespace) -> int:
    if (trial := run([*NAMESPACES, "sh", "-c", MOUNT])).status != 0:
        raise CommandFailed(f"this needs Linux 6.7, with user namespaces: {trial.tail()}")
    need_debian(COMPILERS)
    ARM.need(LIBRARIES)
    variables = {
        ARM_VARIABLE: "1",
        "QEMU_LD_PREFIX": str(ARM.root),
        "QEMU_PAGESIZE": str(options.page << 10),
        "TUTTI_CC": ARM.tool("gcc"),
        "TUTTI_FC": ARM.tool("gfortran"),
    }
    # Or the emulator's translated code grows by 2 MiB at a time, which cases take for a leak.
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    script = f'{MOUNT}; printf %s "$0" >{HANDLERS}/register; exec "$@"'
    shell = ["sh", "-ec", script, HANDLER.format(emulator=emulator())]
    os.execvpe(NAMESPACES[0], [*NAMESPACES, *shell, *options.words], os.environ | variables)
