"""The machine that test programs are built for: this one, or an emulated Arm under `run arm`."""

import os
import platform
import struct
from collections.abc import Iterable
from pathlib import Path

from .cache import CACHE, exclusive
from .packages import APT, need_debian, unpack_downloads
from .process import prepare, run

ARM_VARIABLE = "MPI_TESTS_ON_ARM"
LARGEST_PAGE = 64 << 10
PT_LOAD = 1


class Native:
    is_emulated = False
    triplet = f"{platform.machine()}-linux-gnu"
    root = Path("/")
    """Where Debian's files are."""

    @property
    def is_arm(self) -> bool:
        return self.triplet.startswith("aarch64")

    @property
    def libraries(self) -> Path:
        return self.root / "usr/lib" / self.triplet

    def tool(self, name: str) -> str:
        """The command of a compiler, or of one of the binutils."""
        return name

    def need(self, packages: Iterable[str]) -> None:
        need_debian(packages)

    def program(self, package: str, name: str) -> Path:
        self.need([package])
        return self.root / "usr/bin" / name


class EmulatedArm(Native):
    """Debian's arm64 packages are unpacked in a folder, which qemu lays over the root."""

    is_emulated = True
    triplet = "aarch64-linux-gnu"
    root = CACHE / "arm64/root"

    def tool(self, name: str) -> str:
        return f"{self.triplet}-{name}"

    def need(self, packages: Iterable[str]) -> None:
        """A `-dev` package comes alone, since it would bring a compiler."""
        state = self.root.with_name("apt")
        with exclusive(self.root):
            missing = [name for name in packages if not (state / "unpacked" / name).exists()]
            if not missing:
                return
            apt = self.private_apt(state)
            alone = [name for name in missing if name.endswith("-dev")]
            whole = [name for name in missing if name not in alone]
            plan = prepare([*apt, "install", "--simulate", "--no-install-recommends", *whole])
            needed = [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]
            new = [name for name in (*alone, *needed) if not (state / "unpacked" / name).exists()]
            self.root.mkdir(exist_ok=True)
            prepare([*apt, "download", *new], cwd=self.root)
            unpack_downloads(self.root)
            self.link_alternatives()
            self.pad_loader()
            for name in new:
                (state / "unpacked" / name).touch()

    def private_apt(self, state: Path) -> list[str]:
        """It takes this machine's sources, and knows of no installed package."""
        for folder in ("lists/partial", "unpacked"):
            (state / folder).mkdir(parents=True, exist_ok=True)
        settings = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            # Its own user does not exist in the emulator's namespace.
            "APT::Sandbox::User": "root",
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": os.devnull,
            "Dir::Cache": state,
        }
        apt = [*APT, *(f"-o{name}={value}" for name, value in settings.items())]
        # One unreachable source fails the update; the download tells whether that matters.
        run([*apt, "update"], timeout=600)
        return apt

    def link_alternatives(self) -> None:
        """As the scripts of these packages would."""
        for name in ("blas", "lapack"):
            link = self.libraries / f"lib{name}.so.3"
            if (self.libraries / name).exists() and not link.is_symlink():
                link.symlink_to(Path(name, link.name))

    def pad_loader(self) -> None:
        """The loader allocates from the rest of its last page, of which qemu maps only 4 KiB.

        So its last segment is made to end where the largest page does.
        """
        loader = self.root / "lib/ld-linux-aarch64.so.1"
        image = bytearray(loader.read_bytes())
        table, length, count = struct.unpack_from("<32xQ14xHH", image)
        headers = range(table, table + count * length, length)
        last = max(at for at in headers if struct.unpack_from("<I", image, at) == (PT_LOAD,))
        address, size = struct.unpack_from("<16xQ16xQ", image, last)
        if padding := -(address + size) % LARGEST_PAGE:
            struct.pack_into("<Q", image, last + 40, size + padding)
            loader.write_bytes(image)


ARM = EmulatedArm()
MACHINE = ARM if ARM_VARIABLE in os.environ else Native()
