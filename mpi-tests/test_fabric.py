"""The libfabric transport: its providers on one host, and jobs on the hosts of the test bed."""

import re
from pathlib import Path

import pytest

from harness import TESTS
from harness.installed import CASES, HELLO, PROGRAMS, Tutti, on_testbed
from harness.packages import need_debian, peer
from harness.process import Outcome

SUITE_SECONDS = 300
FABRIC = ["-genv", "TUTTI_TRANSPORT", "fabric"]
THREE_HOSTS = ["-hosts", "h1:2,h2:2,h3:2"]
SHORT_CASES = ["bcast_ragged", "cid_inter", "coll_noncommutative"]

BARRIER = PROGRAMS / "barrier.c"
INTERRUPTED = PROGRAMS / "interrupted.c"


@pytest.fixture(autouse=True, scope="module")
def packages() -> None:
    need_debian(["libfabric1", "iproute2", "nftables"])


def suite(tutti: Tutti, name: str, launch: list[str], *more: str | int) -> list[str | Path | int]:
    flags = f"--launch={' '.join(launch)}"
    return [TESTS / "run", name, "--prefix", tutti.prefix, flags, *more]


def run_on_testbed(tutti: Tutti, *command: str | Path | int) -> Outcome:
    return tutti.run(*on_testbed(), *command, timeout=SUITE_SECONDS)


def mpiexec_on_testbed(tutti: Tutti, setup: str, *arguments: str | Path | int) -> Outcome:
    return tutti.mpiexec(*arguments, under=on_testbed(setup), timeout=SUITE_SECONDS)


@pytest.mark.parametrize("provider", ["udp", "shm", "tcp of libfabric 2"])
def test_provider(tutti: Tutti, provider: str) -> None:
    launch = [*FABRIC, "-genv", "FI_PROVIDER", provider.split()[0]]
    if "libfabric 2" in provider:
        launch += ["-genv", "TUTTI_LIBFABRIC", str(peer("mpich5") / "lib/libfabric.so.1")]
    cases = ["--abi", "mpich", "--ranks", "3", "fabric_traffic", "bcast_ragged"]
    tutti.run(*suite(tutti, "cases", launch, *cases), timeout=SUITE_SECONDS).check()


def test_some_of_mpichs_suite(tutti: Tutti) -> None:
    lines = ["pt2pt/cancelrecv", "pt2pt/mprobe", "pt2pt/large_tag", "coll/alltoallw1", "comm/ic1"]
    tutti.run(*suite(tutti, "mpich", FABRIC, *lines), timeout=SUITE_SECONDS).check()


def test_cases_on_three_hosts(tutti: Tutti) -> None:
    cases = ["--abi", "mpich", "--ranks", "6", *SHORT_CASES]
    run_on_testbed(tutti, *suite(tutti, "cases", THREE_HOSTS, *cases)).check()


@pytest.mark.parametrize(
    "forced",
    [
        ",",
        "bcast=pipelined,reduce=pipelined,allreduce=pipelined,reduce_scatter=hierarchical",
        "gather=leaders,scatter=leaders,alltoall=leaders,allgather=hierarchical",
    ],
)
def test_every_collective_on_uneven_hosts(tutti: Tutti, forced: str) -> None:
    flags = [
        "-hosts",
        "h1:4,h2:1,h3:3",
        "-genv",
        "TUTTI_SLOTS_AFTER",
        20,
        "-genv",
        "TUTTI_COLL",
        forced,
    ]
    program = tutti.compile(CASES / "coll_forms.c")
    assert "PASS" in mpiexec_on_testbed(tutti, "", *flags, "-n", 8, program).check().stdout


def test_locking_all_ranks_of_three_hosts(tutti: Tutti) -> None:
    program = tutti.compile(CASES / "rma_lock_all.c")
    assert "PASS" in mpiexec_on_testbed(tutti, "", *THREE_HOSTS, "-n", 8, program).check().stdout


def test_reordering_cuts_fewer_edges_and_a_lock_of_all_asks_each_host_once(tutti: Tutti) -> None:
    job = ["-hosts", "h1:8,h2:4,h3:4", "-n", 16, tutti.compile(PROGRAMS / "reordered.c")]
    lines = mpiexec_on_testbed(tutti, "", *job).check().stdout.splitlines()
    assert lines == [*["edges 8 6"] * 4, "packets 2", "PASS reordered"]


def test_lammps_on_three_hosts_gives_the_energy_of_one(tutti: Tutti) -> None:
    need_debian(["lammps"])
    job: list[str | Path] = ["-n", "6", "lmp", "-in", TESTS / "apps/lammps.in", "-log", "none"]
    energies = []
    for hosts in ([], THREE_HOSTS):
        report = mpiexec_on_testbed(tutti, "", *hosts, *job).check().stdout
        assert "on 6 procs" in report
        energies += [float(found) for found in re.findall(r"^RESULT (\S+)", report, re.MULTILINE)]
    assert energies[1] == pytest.approx(energies[0], abs=1e-9)


def test_a_private_bridge_with_the_default_route_is_passed_over(tutti: Tutti) -> None:
    setup = """for host in h1 h2; do
        ip -n $host link add docker0 type veth peer name container
        ip -n $host address add 172.17.0.1/16 dev docker0
        ip -n $host link set container up
        ip -n $host link set docker0 up
        ip -n $host route add default via 172.17.0.2
    done"""
    program = tutti.compile(BARRIER, "mpich")
    mpiexec_on_testbed(tutti, setup, "-hosts", "h1,h2", "-n", 2, program).check()


def test_a_firewall_between_two_hosts_gives_one_message(tutti: Tutti) -> None:
    setup = """ip netns exec h2 nft 'add table ip wall
        add chain ip wall in { type filter hook input priority 0; }
        add rule ip wall in ip saddr 10.77.0.2 reject with tcp reset'"""
    program = tutti.compile(BARRIER, "mpich")
    outcome = mpiexec_on_testbed(tutti, setup, "-hosts", "h1,h2", "-n", 2, program)
    assert outcome.status != 0
    assert re.fullmatch(r".*cannot reach rank \d: no connection to 10\.77\.0\..*\n", outcome.stderr)


@pytest.mark.parametrize("fault", ["kill -9 $PPID", "ip link set eth0 down"])
def test_a_fault_in_the_middle_of_a_transfer_fails_only_that(tutti: Tutti, fault: str) -> None:
    flags = ["--ft", "-genv", "TUTTI_HOST_TIMEOUT", "3", "-hosts", "h1,h2,h3", "-n", "3"]
    outcome = mpiexec_on_testbed(tutti, "", *flags, tutti.compile(INTERRUPTED, "mpich"), fault)
    assert "PASS interrupted" in outcome.check().stdout


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TUTTI_LIBFABRIC", "/absent/libfabric.so"),
        ("FI_PROVIDER", "absent"),
        ("TUTTI_FABRIC_INTERFACE", "absent0"),
    ],
)
def test_a_wrong_setting_gives_one_message(tutti: Tutti, name: str, value: str) -> None:
    program = tutti.compile(BARRIER, "mpich")
    outcome = tutti.mpiexec(*FABRIC, "-genv", name, value, "-n", 2, program)
    assert outcome.status != 0
    assert outcome.stderr.count("\n") == 1 and name in outcome.stderr and value in outcome.stderr


def test_a_provider_that_can_lose_data_is_used_only_by_name(tutti: Tutti) -> None:
    sound = "^tcp,net,sockets,psm3"
    program = tutti.compile(BARRIER, "mpich")
    outcome = tutti.mpiexec(*FABRIC, "-genv", "FI_PROVIDER", sound, "-n", 2, program)
    assert outcome.status != 0 and "which can lose data" in outcome.stderr


@pytest.mark.parametrize("client", ["the system's", "the launcher's"])
def test_open_mpis_launcher_starts_a_job_on_three_hosts(tutti: Tutti, client: str) -> None:
    need_debian(["libpmix2"])
    launcher = peer("ompi5")
    flags = ["--allow-run-as-root", "--map-by", "node:oversubscribe", "--bind-to", "none"]
    flags += ["--prtemca", "plm_ssh_no_tree_spawn", "1", "--host", "h1:2,h2:2,h3:2", "-n", "6"]
    if client == "the launcher's":
        flags += ["-x", f"LD_PRELOAD={launcher}/lib/libpmix.so.2"]
    outcome = run_on_testbed(tutti, launcher / "bin/mpiexec", *flags, tutti.compile(HELLO))
    assert "Tutti sum 21\n" in outcome.check().stdout


def test_one_host_needs_no_libfabric(tutti: Tutti) -> None:
    program = tutti.compile(BARRIER, "mpich")
    tutti.mpiexec("-genv", "TUTTI_LIBFABRIC", "/absent/libfabric.so", "-n", 2, program).check()
