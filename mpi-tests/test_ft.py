"""Fault tolerance, where a test needs more than one job or looks at a job from outside."""

import random
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, TESTS
from harness.installed import CASES, PROGRAMS, Tutti, on_testbed
from harness.packages import need_debian
from harness.process import Command

ACROSS_HOSTS = "-hosts h1,h2,h3"


def test_storms(tutti: Tutti) -> None:
    storms: Command = [
        TESTS / "run",
        "storms",
        "--prefix",
        tutti.prefix,
        "--first",
        "100",
        "--seeds",
        "8",
    ]
    tutti.run(*storms, timeout=300).check()


def test_storms_across_hosts(tutti: Tutti) -> None:
    storms: Command = [TESTS / "run", "storms", "--prefix", tutti.prefix, "--seeds", "1"]
    tutti.run(*on_testbed(), *storms, f"--launch={ACROSS_HOSTS}", timeout=300).check()


def test_survivors_get_out_of_finalize(tutti: Tutti) -> None:
    program, ranks = tutti.compile(PROGRAMS / "finalize.c"), 7
    for seed in range(20):
        victims = random.Random(seed).randrange(1, 2**ranks - 1)
        survivors = 2**ranks - 1 - victims
        # A victim may die after it has finalized, so the exit status says nothing.
        lines = tutti.mpiexec("--ft", "-n", ranks, program, seed, victims).stdout.splitlines()
        assert lines == lines[:1] * survivors.bit_count() and lines, (seed, victims)
        assert int(re.findall(r"\d+", lines[0])[0]) & survivors == survivors


@pytest.mark.parametrize(("victim", "step"), [(0, 0), (2, 250), (3, 999)])
def test_the_solver_replaces_a_dead_rank(tutti: Tutti, victim: int, step: int) -> None:
    solver = tutti.compile(ROOT / "examples/resilient_solver.c")
    undisturbed = tutti.mpiexec("-n", 4, solver).check().stdout
    lines = tutti.mpiexec("--ft", "-n", 4, solver, victim, step).check().stdout.splitlines()
    assert lines == [
        f"replaced 1 of 4 ranks, and went back to step {step - step % 100}",
        undisturbed.strip(),
    ]


@pytest.mark.parametrize("transport", ["auto", "fabric"])
@pytest.mark.parametrize(
    ("victims", "accepting", "connecting"),
    [
        (0b001, "2 here, 2 there, votes 6", ["2 here, 2 there, votes 3"] * 2),
        (0b111, "2 here, 0 there, votes 0", []),
    ],
)
def test_connected_jobs_survive_a_death(
    tutti: Tutti, transport: str, victims: int, accepting: str, connecting: list[str]
) -> None:
    need_debian(["libfabric1"])
    program, env = tutti.compile(PROGRAMS / "connected.c"), {"TUTTI_TRANSPORT": transport}
    with ThreadPoolExecutor() as pool:
        server = pool.submit(tutti.mpiexec, "--ft", "-n", 2, program, "accept", "port", env=env)
        client = tutti.mpiexec("--ft", "-n", 3, program, "connect", "port", victims, env=env)
    assert server.result().check().stdout.splitlines() == [accepting] * 2
    assert client.stdout.splitlines() == connecting


def test_the_death_of_a_whole_job_on_another_host_is_noticed(tutti: Tutti) -> None:
    program = tutti.compile(PROGRAMS / "connected.c")
    mpiexec = shlex.join(tutti.job("--ft"))
    client = f"{mpiexec} -hosts h2 -n 3 {program} connect port 7"
    server = f"{mpiexec} -hosts h1 -n 2 {program} accept port 0 2"
    outcome = tutti.run(*on_testbed(), "bash", "-c", f"{client} & {server}")
    assert outcome.check().stdout.splitlines() == ["2 here, 0 there, votes 0"] * 2


def test_a_host_that_is_cut_off_is_left_behind(tutti: Tutti) -> None:
    job: Command = ["--ft", *ACROSS_HOSTS.split(), "-ppn", 2, "-n", 6]
    program: Command = [tutti.compile(PROGRAMS / "cut_off.c"), "ip link set eth0 down"]
    outcome = tutti.mpiexec(*job, *program, under=on_testbed(), env={"TUTTI_HOST_TIMEOUT": "4"})
    assert outcome.check().stdout.startswith("PASS 4 ranks left")


def test_a_stopped_rank_outlasts_the_host_timeout(tutti: Tutti) -> None:
    job: Command = ["--ft", *ACROSS_HOSTS.split(), "-n", "3"]
    program = tutti.compile(CASES / "ft_stopped.c")
    outcome = tutti.mpiexec(
        *job, program, 6000, under=on_testbed(), env={"TUTTI_HOST_TIMEOUT": "3"}
    )
    assert outcome.check().stdout == "PASS ft_stopped\n"


def test_without_the_flag_a_death_ends_the_job(tutti: Tutti) -> None:
    outcome = tutti.mpiexec("-n", 4, tutti.compile(CASES / "ft_shrink.c"), 1)
    assert outcome.status != 0 and "rank 1" in outcome.stderr and "PASS" not in outcome.stdout
