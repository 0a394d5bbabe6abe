"""Many hosts: the trees of logins and of addresses, and what the launcher's head has to do."""

import re

import pytest

from harness.installed import HELLO, PROGRAMS, Tutti, on_testbed
from harness.toolchain import NO_MPI

ON_LOOPBACK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
COSTS = {"TUTTI_LAUNCH_COSTS": "on"}


def forked(hosts: int) -> list[str]:
    return ["-launcher", "fork", "-hosts-group", f"n[1-{hosts}]"]


def messages(report: str) -> tuple[int, int]:
    [(received, sent)] = re.findall(r"(\d+) messages received, (\d+) sent", report)
    return int(received), int(sent)


@pytest.mark.parametrize(("hosts", "ranks_per_host"), [(2000, 1), (40, 32)])
def test_the_heads_messages_grow_with_hosts_alone(tutti: Tutti, hosts: int, ranks_per_host: int):
    job = [*forked(hosts), "-ppn", ranks_per_host, tutti.compile(PROGRAMS / "exchange.c", NO_MPI)]
    outcome = tutti.mpiexec(*job, under=ON_LOOPBACK, env=COSTS, timeout=400).check()
    assert outcome.stdout == f"{hosts * ranks_per_host} ranks\n"
    assert sum(messages(outcome.stderr)) < 30 * hosts


@pytest.mark.parametrize(
    ("rule", "logins"),
    [
        ("true", ["h0 h1", "h1 h2", "h2 h3"]),
        ('[ "$(hostname)" = h0 ]', ["h0 h1", "h0 h2", "h0 h3"]),
    ],
)
def test_agents_log_in_for_the_head_where_they_may(
    tutti: Tutti, rule: str, logins: list[str]
) -> None:
    ssh = tutti.folder / "login"
    ssh.write_text(
        f'#!/bin/sh\n{rule} || exit 255\necho "$(hostname) $1" >>"$0.log"\nexec ssh "$@"\n'
    )
    ssh.chmod(0o755)
    job = ["-launcher-exec", ssh, "-hosts", "h1,h2,h3", tutti.compile(HELLO)]
    outcome = tutti.mpiexec(*job, under=on_testbed(), env={"TUTTI_LAUNCH_FAN_OUT": "1"})
    assert outcome.check().output == "Tutti sum 6\n"
    assert sorted(ssh.with_suffix(".log").read_text().splitlines()) == logins


def test_the_loss_of_an_agent_spares_those_that_it_started(tutti: Tutti) -> None:
    job = ["--ft", "-hosts", "h2,h1,h3", tutti.compile(PROGRAMS / "fates.c")]
    kill = "kill -9 $(ip netns pids h1)"
    env = {"TUTTI_LAUNCH_FAN_OUT": "1"}
    outcome = tutti.mpiexec(*job, "child", kill, under=on_testbed(), env=env).check()
    assert sorted(re.findall(r"rank \d noticed", outcome.stdout)) == [
        "rank 0 noticed",
        "rank 2 noticed",
    ]
