"""The real `verbs` provider on soft-RoCE, in an emulated guest that has no network outside."""

import re
import shutil
from pathlib import Path

from . import TESTS
from .cache import CACHE, cached_folder
from .packages import need_debian, unpack_debian
from .process import run

MODULES = """virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci netfs fscache
    9pnet 9pnet_virtio 9p configfs ib_core ib_uverbs iw_cm ib_cm rdma_cm rdma_ucm udp_tunnel
    ip6_udp_tunnel crc32_generic rdma_rxe dummy"""


def fill_kit(kit: Path) -> None:
    """Keeps only the kernel, busybox and the modules, numbered in the order of loading."""
    needs = run(["apt-cache", "depends", "linux-image-amd64"]).check().stdout
    whole = kit / "whole"
    whole.mkdir()
    unpack_debian([re.findall(r"Depends: (linux-image\S+)", needs)[0], "busybox-static"], whole)
    shutil.copy(next(whole.glob("boot/vmlinuz*")), kit / "kernel")
    shutil.copy(whole / "bin/busybox", kit)
    (kit / "modules").mkdir()
    for number, name in enumerate(MODULES.split()):
        for module in whole.rglob(f"{name}.ko"):
            shutil.copy(module, kit / f"modules/{number:02}-{name}.ko")
    shutil.rmtree(whole)


def run_in_guest(script: str, folder: Path, shared: list[Path], timeout: float) -> str:
    """The console's text. The script sees /usr and the `shared` folders, and may not write them."""
    need_debian(["qemu-system-x86", "ibverbs-providers", "libfabric1", "iproute2"])
    kit, root = cached_folder(CACHE / "roce-kit", fill_kit), folder / "guest"
    for name in ("bin", "etc", "proc", "sys", "dev", "tmp", "usr"):
        (root / name).mkdir(parents=True)
    for name in ("sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("sh", "bash"):
        (root / "bin" / name).symlink_to(f"/usr/bin/{name}")
    shutil.copy(kit / "busybox", root / "bin")
    shutil.copytree(kit / "modules", root / "modules")
    shutil.copytree("/etc/libibverbs.d", root / "etc/libibverbs.d")
    shutil.copy("/etc/ld.so.cache", root / "etc")
    shutil.copy(TESTS / "hosts/roce-guest", root / "init")
    shares = list(enumerate([Path("/usr"), Path("/etc/alternatives"), *shared]))
    (root / "shares").write_text("".join(f"s{number} {path}\n" for number, path in shares))
    (root / "etc/hosts").write_text("127.0.0.1 localhost guest\n")
    (root / "job").write_text(script)
    run(["sh", "-c", "find . | bin/busybox cpio -o -H newc >../initrd"], cwd=root).check()
    machine = "-cpu Nehalem -smp 2 -m 2000 -nodefaults -nic none -display none -serial stdio"
    command: list[str | Path] = ["unshare", "--net", "qemu-system-x86_64", *machine.split()]
    for number, path in shares:
        options = "security_model=none,readonly=on,multidevs=remap"
        command += ["-virtfs", f"local,path={path},mount_tag=s{number},{options}"]
    command += ["-no-reboot", "-kernel", kit / "kernel", "-initrd", folder / "initrd"]
    command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
    return run(command, timeout=timeout).check().stdout.replace("\r", "")
