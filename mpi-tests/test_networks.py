"""Which network a job takes, resets of its connections, and other jobs that vanish."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.installed import CASES, HELLO, PROGRAMS, Tutti, expect_pass, on_testbed
from harness.packages import need_debian, peer

THREE = ["-hosts", "h1,h2,h3"]
# A second interface on each host. Only where `joined` is called does it lead anywhere.
SECOND = """ip link add second up type bridge
joined() { for n in "$@"; do ip link set "x$n" master second; done; }
for n in 1 2 3; do
    ip -n h$n link add other0 up type veth peer name x$n netns h0
    ip link set x$n up
    ip -n h$n address add 10.1.0.$n/24 dev other0
done
"""
# Tutti takes the default route's interface among equals.
PREFERRED = "for n in 1 2 3; do ip -n h$n route add default dev other0; done\n"


@pytest.mark.parametrize(
    ("setup", "flags", "interface"),
    [
        ("joined 1 2 3", [], "other0"),
        ("joined 1 2", [], "eth0"),
        ("", [], "eth0"),
        ("joined 1 2; ip -n h3 link delete other0", [], "eth0"),
        ("joined 1 2 3", ["-iface", "eth0"], "eth0"),
    ],
)
def test_hosts_take_a_network_that_joins_all(
    tutti: Tutti, setup: str, flags: list[str], interface: str
) -> None:
    info = [tutti.prefix / "bin/tutti-info", "--hosts", "h1,h2,h3", *flags]
    shown = tutti.run(*on_testbed(SECOND + PREFERRED + setup), *info).check().stdout
    assert re.findall(r"^(h\d) +tcp\S* +(\w+)", shown, re.MULTILINE) == [
        (f"h{n}", interface) for n in (1, 2, 3)
    ]
    pairs = re.findall(r"^(h\d) +(h\d) +([\d.]+) +([\d.]+)$", shown, re.MULTILINE)
    assert [pair[:2] for pair in pairs] == [("h1", "h2"), ("h1", "h3"), ("h2", "h3")]
    assert all(float(figure) > 0 for pair in pairs for figure in pair[2:])


def test_a_job_keeps_to_its_range_of_ports(tutti: Tutti) -> None:
    need_debian(["nftables"])
    wall = """for host in h0 h1 h2 h3; do ip netns exec $host nft 'add table inet wall
        add chain inet wall in { type filter hook input priority 0; }
        add rule inet wall in tcp flags == syn tcp dport != 20000-20019 reject with tcp reset'
    done"""
    job = [*THREE, "-n", 18, tutti.compile(HELLO)]
    env = {"TUTTI_LAUNCH_FAN_OUT": "1", "MPIEXEC_PORT_RANGE": "20000:20019"}
    assert tutti.mpiexec(*job, under=on_testbed(wall), env=env).check().output == "Tutti sum 171\n"
    assert "cannot call back" in tutti.mpiexec(*job, under=on_testbed(wall)).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-iface ib9", "-iface .* is ib9, but this host has only eth0"),
        ("--port-range 9:1", "two ports"),
    ],
)
def test_a_wrong_interface_or_range_is_named(tutti: Tutti, flags: str, message: str) -> None:
    outcome = tutti.mpiexec(*flags.split(), *THREE, "true", under=on_testbed())
    assert outcome.status != 0 and re.search(message, outcome.stderr), outcome.stderr


def resets(seed: int) -> str:
    """Kills the connections of a random host to another, at seeded instants, and lists them."""
    return f"""bash -c 'RANDOM={seed}; while sleep 0.$((RANDOM % 4))$((RANDOM % 10)); do
        ip netns exec h$((RANDOM % 3 + 1)) ss -HK -t dst 10.77.0.$((RANDOM % 3 + 2))
    done' >killed &"""


@pytest.mark.parametrize("libfabric", [1, 2])
def test_the_soak_survives_resets(tutti: Tutti, libfabric: int) -> None:
    env = {"TUTTI_LIBFABRIC": f"{peer('mpich5')}/lib/libfabric.so.1"} if libfabric == 2 else {}
    job = [*THREE, "-n", 4, tutti.compile(CASES / "soak.c"), libfabric, 6]
    expect_pass(tutti.mpiexec(*job, under=on_testbed(resets(libfabric)), env=env, timeout=400))
    assert "ESTAB" in (tutti.folder / "killed").read_text()


def test_a_receive_from_a_job_that_has_died_fails(tutti: Tutti) -> None:
    start = " ".join(tutti.job("-n", 1, tutti.compile(PROGRAMS / "client.c")))

    def play(way: str) -> str:
        (folder := tutti.folder / way).mkdir()
        script = f"""ssh h2 'cd {folder}; {start} client {way}' >/dev/null 2>&1 &
            ssh h1 'cd {folder}; {start} server {way}'"""
        return tutti.run(*on_testbed(), "sh", "-c", script, timeout=120).check().stdout

    with ThreadPoolExecutor() as pool:
        heard = list(pool.map(play, ["named", "wild", "silent", "patient"]))
    assert heard == [*["failed\n"] * 3, "received\n"]
