"""Files on NFS, and on unknown file systems, for which a disguised NFS stands in."""

import re
import shlex
from dataclasses import dataclass

import pytest

from harness.installed import PROGRAMS, SHARED_LIBRARY, Tutti
from harness.nfs import run_in_guest
from harness.toolchain import NO_MPI

V4 = ("v4-0", "v4-1", "v4-0")
NOLOCK = ("nolock-0", "nolock-1")


@dataclass(frozen=True)
class Site:
    mounts: tuple[str, ...]
    """For each rank, its folder among those that hosts/nfs-guest lists."""
    expected: str = "all"
    unknown_without: str | None = None
    """See programs/nfs_disguise.c."""


SITES = {
    "nfs4": Site(V4),
    "nfs3_with_local_locks": Site(NOLOCK, "no-atomic"),
    "nfs4_and_its_server": Site(("server", "v4-1")),
    "unknown": Site(V4[:2], unknown_without="fallocate"),
    "unknown_without_locks": Site(V4[:2], "no-atomic", "locks"),
    "unknown_without_direct_io": Site(V4, unknown_without="direct fallocate"),
    "unknown_with_aligned_direct_io": Site(V4[:2], unknown_without="unaligned"),
    "unknown_without_either": Site(V4[:2], "no-writes", "direct locks"),
    "unknown_with_local_locks_only": Site(NOLOCK, "no-writes", "unaligned"),
}


@pytest.fixture(scope="module")
def console(module_tutti: Tutti) -> str:
    """One guest runs a job for each site, and puts the site's name before each line."""
    tutti = module_tutti
    program = tutti.compile(PROGRAMS / "nfs_clients.c")
    disguise = tutti.compile(PROGRAMS / "nfs_disguise.c", NO_MPI, *SHARED_LIBRARY)
    lines = []
    for name, site in SITES.items():
        served = f"/run/nfs/server/{name}"
        job = ["timeout", "120", *tutti.job()]
        if site.unknown_without is not None:
            job += ["-genv", "LD_PRELOAD", str(disguise), "-genv", "DISGUISE", site.unknown_without]
        for mount in site.mounts:
            job += ["-n", "1", "-wdir", f"/run/nfs/{mount}/{name}"]
            job += [str(program), served, site.expected, ":"]
        lines += [f"{shlex.join(job[:-1])} 2>&1 | sed 's/^/{name}: /'"]
    folders = f"cd /run/nfs/server && mkdir {' '.join(SITES)}"
    return run_in_guest("\n".join([folders, *lines]), tutti.folder)


@pytest.mark.parametrize("site", SITES)
def test_no_byte_is_lost_or_stale(console: str, site: str) -> None:
    lines = re.findall(rf"^{site}: (.*)", console, re.MULTILINE)
    assert lines == ["PASS nfs_clients"], "\n".join(lines) or console[-1000:]
