"""Jobs that meet by spawn, ports, join or the name service, on one host and on several."""

import contextlib
import os
import random
import re
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.installed import PROGRAMS, Tutti, on_testbed
from harness.packages import need_debian

HOST = socket.gethostname()[:31]


@pytest.fixture
def meet(tutti: Tutti) -> Path:
    return tutti.compile(PROGRAMS / "meet.c")


def met(ranks: int) -> str:
    return f"met{f' {HOST}' * ranks}\n"


def together(tutti: Tutti, *commands: str, on_hosts: bool = False) -> str:
    """Runs shell commands side by side, and gives their output once all have succeeded."""
    starts = "".join(f"{command} & jobs+=($!); " for command in commands)
    script = f'PATH={tutti.prefix}/bin:$PATH; {starts}for j in "${{jobs[@]}}"; do wait $j; done'
    network = on_testbed() if on_hosts else []
    return tutti.run(*network, "bash", "-ec", script).check().stdout


def test_a_server_takes_jobs_and_singletons_in_turn(tutti: Tutti, meet: Path) -> None:
    clients = [f"mpiexec -n 3 {meet} connect port", *[f"{meet} connect port"] * 2]
    output = together(tutti, f"mpiexec -n 2 {meet} accept port 3", *clients)
    assert sorted(output.splitlines(keepends=True)) == [met(3), met(3), met(5)]


def test_jobs_of_different_abis_meet_through_the_name_service(tutti: Tutti) -> None:
    server, client = (tutti.compile(PROGRAMS / "meet.c", abi) for abi in ("mpich", "openmpi"))
    service = f"service-{os.getpid()}"
    jobs = f"mpiexec -n 2 {server} publish {service}", f"mpiexec -n 2 {client} lookup {service}"
    assert together(tutti, *jobs) == met(4)


def test_join_leaves_the_socket_as_it_was(tutti: Tutti, meet: Path) -> None:
    assert tutti.run(meet, "join").check().stdout == met(2)


def test_a_singleton_spawns_again_and_again(tutti: Tutti, meet: Path) -> None:
    assert tutti.run(meet, "spawn", 3, 100).check().stdout == met(4) * 100


def test_a_spawn_on_one_host_opens_no_network_socket(tutti: Tutti, meet: Path) -> None:
    need_debian(["strace"])
    trace = "strace", "-f", "-e", "trace=socket"
    outcome = tutti.mpiexec("-n", 2, meet, "spawn", 2, 1, under=trace).check()
    assert outcome.stdout == met(4)
    assert set(re.findall(r"socket\((\w+)", outcome.stderr)) == {"AF_UNIX"}


@pytest.mark.parametrize(("setting", "listens"), [("on", True), ("off", False)])
def test_a_setting_keeps_ports_off_the_network(
    tutti: Tutti, meet: Path, setting: str, listens: bool
) -> None:
    need_debian(["strace"])
    server = f"TUTTI_NETWORK_PORTS={setting} strace -o calls -e trace=bind {meet} accept port"
    assert together(tutti, server, f"{meet} connect port", on_hosts=True) == "met h0 h0\n"
    assert ("AF_INET" in (tutti.folder / "calls").read_text()) == listens


@pytest.mark.parametrize(
    ("commands", "hosts"),
    [
        (["ssh h1 {meet} accept {port}", "ssh h2 {meet} connect {port}"], "h1 h2"),
        (
            [
                "mpiexec -hosts h1,h2 -ppn 1 -n 2 {meet} accept {port}",
                "mpiexec -hosts h2,h3 -ppn 2 -n 3 {meet} connect {port}",
            ],
            "h1 h2 h2 h2 h3",
        ),
        (["mpiexec -n 2 {meet} spawn 2 1 h1:1,h2:1"], "h0 h0 h1 h2"),
        (["{meet} spawn 2 1 h3"], "h0 h3 h3"),
    ],
    ids=["singletons", "jobs", "spawn", "singleton-spawn"],
)
def test_across_hosts(tutti: Tutti, meet: Path, commands: list[str], hosts: str) -> None:
    filled = (command.format(meet=meet, port=tutti.folder / "port") for command in commands)
    assert together(tutti, *filled, on_hosts=True) == f"met {hosts}\n"


def frame(payload: bytes) -> bytes:
    return struct.pack("<I", len(payload)) + payload


def local_address(program: Path) -> str:
    """The abstract socket of the port that the one process that runs `program` has opened."""
    sockets = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "exe").readlink() == program:
                sockets |= {str(fd.readlink()) for fd in (process / "fd").iterdir()}
    rows = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
    names = {row[-1] for row in rows if f"socket:[{row[6]}]" in sockets}
    (name,) = (name for name in names if name.startswith("@tutti-port-"))
    return "\0" + name[1:]


def test_strangers_neither_get_in_nor_hold_up_a_client(tutti: Tutti, meet: Path) -> None:
    seeded = random.Random(1)
    greeting = frame(bytes(16))
    speeches = [b"", b"\xff" * 4, greeting[:9], greeting, greeting + frame(bytes(32)), frame(b"")]
    speeches += [greeting * (n % 2) + frame(seeded.randbytes(n)) for n in range(70)]
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as strangers:
        server = pool.submit(tutti.run, meet, "accept", "port")
        while not (tutti.folder / "port").is_symlink() and not server.done():
            time.sleep(0.01)
        address = local_address(meet)
        # More silent strangers than the port has places for visitors.
        for speech in [*speeches, *[b""] * 70]:
            stranger = strangers.enter_context(socket.socket(socket.AF_UNIX))
            stranger.connect(address)
            with contextlib.suppress(BrokenPipeError):
                stranger.sendall(speech)
        assert tutti.run(meet, "connect", "port").check().output == ""
        assert server.result().check().output == met(2)


def test_a_wrong_secret_is_refused_across_hosts(tutti: Tutti, meet: Path) -> None:
    forge = 'ln -s "tutti:$(printf %032d 0):$(readlink port | cut -d: -f3-)" forged'
    clients = f"{meet} connect forged; {meet} connect port"
    caller = f"(until [ -L port ]; do sleep 0.01; done; {forge}; {clients})"
    server = f"ssh h1 {meet} accept {tutti.folder}/port"
    assert together(tutti, server, caller, on_hosts=True) == "refused\nmet h1 h0\n"
