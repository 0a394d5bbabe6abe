"""A system that has nothing but glibc 2.28, which is conda-forge's copy of RHEL 8's."""

import platform
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .cache import CACHE, cached_folder
from .packages import need_debian
from .process import Command, prepare

VERSION = "2.28"


@dataclass(frozen=True)
class OldGlibc:
    environment: Path

    @property
    def sysroot(self) -> Path:
        return self.environment / f"{platform.machine()}-conda-linux-gnu/sysroot"

    @property
    def flags(self) -> list[str]:
        """With these, the C compiler builds as it would there."""
        libraries = f"{self.sysroot}/lib64:{self.environment}/lib"
        return [
            f"--sysroot={self.sysroot}",
            f"-B{self.sysroot}/usr/lib64",
            f"-L{self.sysroot}/usr/lib64",
            f"-L{self.environment}/lib",
            f"-Wl,-rpath-link,{libraries}",
        ]

    def inside(self, *folders: Path) -> Command:
        """The words that run a command there. It sees `folders`, and nothing else of ours."""
        words: list[str | Path] = ["bwrap", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for source, place in (
            (Path("/sys"), "/sys"),
            (self.sysroot / "lib64", "/lib64"),
            (self.sysroot / "lib64", "/lib"),
            (self.sysroot / "usr/bin", "/usr/bin"),
            (self.environment / "lib/libgcc_s.so.1", "/usr/lib64/libgcc_s.so.1"),
        ):
            words += ["--ro-bind", source, place]
        return [*words, *(word for folder in folders for word in ("--bind", folder, folder))]


@cache
def old_glibc() -> OldGlibc:
    def install(folder: Path) -> None:
        machine = platform.machine().removeprefix("x86_")
        create = ["micromamba", "create", "-q", "-y", "-c", "conda-forge", "-p", f"{folder}/root"]
        prepare([*create, f"sysroot_linux-{machine}={VERSION}", "libgcc"])

    need_debian(["bubblewrap"])
    return OldGlibc(cached_folder(CACHE / f"glibc-{VERSION}", install) / "root")
