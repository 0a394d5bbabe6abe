"""Installs what the tests need from outside: Debian's packages and the other MPI libraries."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from .cache import CACHE, USER_CACHE, cached_folder, exclusive
from .process import CommandFailed, prepare, run

PEERS = Path(os.environ.get("MPI_PEERS") or USER_CACHE / "mpi-peers")
CONDA_PEERS = {"mpich5": "mpich=5.0.2", "ompi5": "openmpi=5.0.11", "mvapich": "mvapich=4.1"}
INTEL_PACKAGES = ["impi-rt==2021.18.1", "impi-devel==2021.18.1"]
CONDA = ["micromamba", "create", "-q", "-y", "-c", "conda-forge"]
RUST_FOR_ARM = "1.94.0"
APT = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=600"]


def is_installed(package: str) -> bool:
    return run(["dpkg-query", "-Wf", "${db:Status-Status}", package]).stdout == "installed"


def need_debian(packages: Iterable[str]) -> None:
    """Installs those of `packages` that are missing, which only root can do."""
    missing = [package for package in packages if not is_installed(package)]
    if not missing:
        return
    if os.geteuid() != 0:
        raise CommandFailed(f"first run: sudo apt-get install {' '.join(missing)}")
    with exclusive(CACHE / "apt"):
        # One unreachable source fails the update; the install tells whether that matters.
        run([*APT, "update"], timeout=600)
        prepare(
            [*APT, "install", "-y", "--no-install-recommends", *missing],
            env={"DEBIAN_FRONTEND": "noninteractive"},
        )


def unpack_debian(packages: Iterable[str], folder: Path) -> None:
    """Puts the files of `packages` under `folder`, and installs nothing."""
    with exclusive(CACHE / "apt"):
        if os.geteuid() == 0:
            run([*APT, "update"], timeout=600)
        prepare([*APT, "download", *packages], cwd=folder)
    unpack_downloads(folder)


def unpack_downloads(folder: Path) -> None:
    for package in sorted(folder.glob("*.deb")):
        prepare(["dpkg", "-x", package, folder])
        package.unlink()


def peer(name: str) -> Path:
    """The prefix of `mpich5`, `ompi5`, `mvapich` (with OSU's benchmarks) or Intel's `impi`."""
    prefix = PEERS / name
    with exclusive(prefix):
        if name == "impi" and not (prefix / "bin/IMB-MPI1").exists():
            fill_environment(prefix, INTEL_PACKAGES)
        elif name != "impi" and not (prefix / "include/mpi.h").exists():
            prepare([*CONDA, "-p", prefix, CONDA_PEERS[name]])
    return prefix


def rust_for_arm() -> Path:
    """The prefix of a Rust that has the standard library for aarch64, and links with our gcc."""
    libraries = [f"rust-std-{name}-unknown-linux-gnu" for name in ("x86_64", "aarch64")]
    wanted = [f"{name}={RUST_FOR_ARM}" for name in ("rust", *libraries)]

    def fill(folder: Path) -> None:
        prepare([*CONDA, "--no-deps", "-p", folder / "prefix", *wanted])

    return cached_folder(CACHE / f"rust-{RUST_FOR_ARM}", fill) / "prefix"


def fill_environment(folder: Path, requirements: list[str]) -> None:
    prepare([sys.executable, "-m", "venv", folder])
    prepare([folder / "bin/pip", "install", "-q", "--only-binary", ":all:", *requirements])


def python_with(name: str, requirements: list[str]) -> Path:
    """The interpreter of a cached virtual environment that holds the wheels of `requirements`."""
    folder = cached_folder(CACHE / name, lambda folder: fill_environment(folder, requirements))
    return folder / "bin/python"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="+", help="Debian's packages, peers (mpich5), or rust-arm")


def main(options: argparse.Namespace) -> int:
    prefixes: dict[str, Callable[[], Path]] = {"rust-arm": rust_for_arm}
    prefixes |= {name: partial(peer, name) for name in (*CONDA_PEERS, "impi")}
    need_debian(name for name in options.names if name not in prefixes)
    for name in options.names:
        if name in prefixes:
            print(prefixes[name]())
    return 0
