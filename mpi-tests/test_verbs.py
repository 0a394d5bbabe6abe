"""The real `verbs` provider, on soft-RoCE in an emulator. `suite-cards` raises VERBS_ROUNDS."""

import os
import re

from harness.installed import CASES, PROGRAMS, Tutti
from harness.packages import peer
from harness.roce import run_in_guest

ROUNDS = int(os.environ.get("VERBS_ROUNDS", "1"))


def test_verbs(tutti: Tutti) -> None:
    pinned, soak = (tutti.compile(file) for file in (PROGRAMS / "pinned.c", CASES / "soak.c"))
    libraries = {"1.17": "libfabric.so.1", "2": f"{peer('mpich5')}/lib/libfabric.so.1"}
    jobs = [("1.17", 2, f"{pinned} {scene}") for scene in ("reuse 50", "remap", "window")]
    jobs += [(version, 2, f"{soak} {seed} {ROUNDS}") for seed, version in enumerate(libraries, 1)]
    if ROUNDS > 1:
        jobs += [("2", 2, f"{pinned} {scene}") for scene in ("reuse", "remap", "window")]
        jobs += [(version, 4, f"{soak} 3 {ROUNDS}") for version in libraries]
    start = " ".join(tutti.job("-launcher", "fork", "-hosts", "a,b"))
    lines = [f"{tutti.prefix}/bin/tutti-info | grep 'between hosts'"]
    for version, ranks, job in jobs:
        lines.append(
            f"FI_PROVIDER=verbs TUTTI_LIBFABRIC={libraries[version]} {start} -n {ranks} {job}"
        )
    shared = [tutti.prefix, tutti.folder, peer("mpich5")]
    shown = run_in_guest(" &&\n".join(lines), tutti.folder, shared, 600 + 200 * ROUNDS)
    assert re.search(r"provider verbs;ofi_rxm, interface rxe\d", shown), shown
    assert len(re.findall("^PASS", shown, re.MULTILINE)) == len(jobs) and "tutti:" not in shown, (
        shown
    )
