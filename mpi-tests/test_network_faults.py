"""Outages, firewalls, resets and a lack of descriptors: a job goes on, or the cause is named.

Every scene takes seconds of sleep and has a test bed of its own, so they all play at once.
"""

import os
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import pytest

from harness.installed import PROGRAMS, Tutti, on_testbed
from harness.packages import need_debian, peer
from harness.process import Outcome

DARK_SECONDS = int(os.environ.get("OUTAGE_SECONDS", "10"))
"""Longer than a deadlock takes to be reported, and than one attempt to connect."""


def block(verdict: str) -> str:
    """Applies `verdict` to what h1 and h2 send each other. The launcher is spared."""
    return "; ".join(
        f"ip netns exec {host} nft 'add table ip cut;"
        " add chain ip cut in { type filter hook input priority 0; };"
        f" add rule ip cut in ip saddr {other} {verdict}'"
        for host, other in (("h1", "10.77.0.3"), ("h2", "10.77.0.2"))
    )


def for_a_while(cut: str, mend: str) -> str:
    return f"{cut}; (sleep {DARK_SECONDS}; {mend}) &"


UNBLOCK = "ip netns exec h1 nft delete table ip cut; ip netns exec h2 nft delete table ip cut"
SILENCE = for_a_while(block("drop"), UNBLOCK)
NO_HOST = for_a_while(block("reject with icmp host-unreachable"), UNBLOCK)
NO_LINK = for_a_while("ip link set eth0 down", "ip link set eth0 up")
REFUSAL = "tcp flags != rst reject with tcp reset"
RESET = "ss --kill --tcp dst 10.77.0.3"
# As an orphaned connection of a real host would be after a minute or so.
FORGETFUL = "echo 1 >/proc/sys/net/ipv4/tcp_orphan_retries"


@dataclass(frozen=True)
class Scene:
    arguments: tuple[str, ...]
    complaint: str | None = None
    """What a job that must fail says."""
    setup: str = ""
    has_libfabric_2: bool = False


NO_FILES = r"rank \d on h\d: too many open files: .* hard limit is 200"
SCENES = {
    "silence before connecting": Scene(("first_contact", SILENCE)),
    "no host before connecting": Scene(("first_contact", NO_HOST)),
    "no link before connecting": Scene(("first_contact", NO_LINK)),
    "silence while connected": Scene(("connected", SILENCE)),
    "no link while connected": Scene(("connected", NO_LINK)),
    "silence while closing": Scene(("early_exit", f"{FORGETFUL}; {SILENCE}")),
    "firewall": Scene(
        ("first_contact", block("drop")),
        r"cannot reach rank 1: no connection to 10\.77\.0\.3:\d+ in \d+ s: .* firewall",
        "export TUTTI_HOST_TIMEOUT=19",
    ),
    "reset": Scene(("question", block("drop"), f"{RESET}; {UNBLOCK}")),
    "reset that one side misses": Scene(("late_question", block("drop"), f"{RESET}; {UNBLOCK}")),
    "refusals after a reset": Scene(
        ("question", f"{block(REFUSAL)}; (sleep 1; {UNBLOCK}) &", "true")
    ),
    "output closed before MPI_Init": Scene(("closed_output", "early")),
    "output closed before connecting": Scene(("closed_output", "late")),
    "sender at the soft limit": Scene(("no_descriptor", "0"), None, "ulimit -Sn 200"),
    "receiver at the soft limit": Scene(("no_descriptor", "1"), None, "ulimit -Sn 200"),
    "sender at the hard limit": Scene(("no_descriptor", "0"), NO_FILES, "ulimit -n 200"),
    "receiver at the hard limit": Scene(("no_descriptor", "1"), NO_FILES, "ulimit -n 200"),
    "connected at the hard limit": Scene(("just_enough", "7"), None, "ulimit -n 200"),
}
SCENES |= {
    f"{name}, libfabric 2": replace(scene, has_libfabric_2=True) for name, scene in SCENES.items()
}
Played = dict[str, "Future[Outcome]"]


@pytest.fixture(scope="module")
def played(module_tutti: Tutti) -> Iterator[Played]:
    need_debian(["libfabric1", "iproute2", "nftables"])
    program = module_tutti.compile(PROGRAMS / "mishaps.c")
    libfabric_2 = ["-genv", "TUTTI_LIBFABRIC", str(peer("mpich5") / "lib/libfabric.so.1")]

    def play(scene: Scene) -> Outcome:
        flags = [*(libfabric_2 if scene.has_libfabric_2 else []), "-hosts", "h1,h2", "-n", "2"]
        job = [*flags, program, *scene.arguments]
        under = on_testbed(scene.setup)
        return module_tutti.mpiexec(*job, under=under, timeout=2 * DARK_SECONDS + 120)

    with ThreadPoolExecutor(len(SCENES)) as pool:
        yield {name: pool.submit(play, scene) for name, scene in SCENES.items()}


@pytest.mark.parametrize("name", SCENES)
def test_a_job_goes_on_or_names_the_cause(played: Played, name: str) -> None:
    outcome, complaint = played[name].result(), SCENES[name].complaint
    assert "deadlock" not in outcome.stderr
    if complaint is None:
        outcome.check()
    else:
        assert outcome.status == 1 and re.search(complaint, outcome.stderr), outcome.output
