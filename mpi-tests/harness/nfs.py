"""Linux's own NFS server and two clients, in a user-mode guest that has no network outside."""

import shlex
from pathlib import Path

from . import TESTS
from .cache import CACHE, cached_folder
from .packages import need_debian, unpack_debian
from .process import prepare, run

# Installed, the servers among these would start on the host.
PACKAGES = [
    "user-mode-linux",
    "nfs-kernel-server",
    "nfs-common",
    "rpcbind",
    "kmod",
    "libkmod2",
    "libnfsidmap1",
    "libwrap0",
    "libevent-core-2.1-7",
    "libdevmapper1.02.1",
    "libtirpc3",
    "libsqlite3-0",
    "libxml2",
]
TIME_LIMIT = 600


def fill_kit(kit: Path) -> None:
    unpack_debian(PACKAGES, kit)
    for tool in ("modprobe", "depmod"):
        (kit / "sbin" / tool).unlink(missing_ok=True)
        (kit / "sbin" / tool).symlink_to("../bin/kmod")
    (kit / "lib/modules").symlink_to("../usr/lib/uml/modules")
    (version,) = (kit / "lib/modules").iterdir()
    libraries = {"LD_LIBRARY_PATH": kit / "usr/lib/x86_64-linux-gnu"}
    prepare([kit / "sbin/depmod", "-b", kit, version.name], env=libraries)


def run_in_guest(script: str, folder: Path) -> str:
    """The console's text. The script sees the host's files, and the mounts of hosts/nfs-guest."""
    need_debian(["e2fsprogs", "iproute2", "netbase"])
    kit = cached_folder(CACHE / "nfs-kit", fill_kit)
    (folder / "job").write_text(script)
    settings = {
        "init": TESTS / "hosts/nfs-guest",
        "uml_dir": folder,
        "KIT": kit,
        "JOB": folder / "job",
    }
    kernel = [
        str(kit / "usr/bin/linux.uml"),
        *[
            "mem=768M",
            "rootfstype=hostfs",
            "rootflags=/",
            "ro",
            "con=null",
            "con0=null,fd:1",
            "quiet",
        ],
        *(f"{name}={value}" for name, value in settings.items()),
    ]
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
    # The console cannot be a regular file.
    command = [*isolated, "sh", "-c", f"{shlex.join(kernel)} </dev/null 2>&1 | cat"]
    return run(command, timeout=TIME_LIMIT).check().stdout.replace("\r", "")
