"""mpiexec across hosts, and other launchers: the test bed's ssh, Slurm, and strangers."""

import os
import random
import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from harness import TESTS
from harness.background import ending, launched
from harness.installed import HELLO, PROGRAMS, Tutti, on_testbed
from harness.packages import need_debian
from harness.process import Outcome
from test_manual import file_in

FATES = PROGRAMS / "fates.c"
SLURM = ["slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge", "libpmix2"]


@pytest.fixture(autouse=True, scope="module")
def packages() -> None:
    need_debian(["iproute2", "libfabric1"])


def on_hosts(tutti: Tutti, *arguments: str | Path | int) -> Outcome:
    return tutti.mpiexec(*arguments, under=on_testbed())


def script_on_hosts(tutti: Tutti, script: str, *before: str | Path) -> Outcome:
    path = f"{tutti.prefix}/bin:{os.environ['PATH']}"
    return tutti.run(*on_testbed(), *before, "bash", "-c", script, env={"PATH": path})


@pytest.mark.parametrize(
    ("flags", "hosts"),
    [
        ("-hosts h1,h2 -n 5", "12121"),
        ("--host h1:2,h0,h3:2", "11033"),
        ("-hosts h1,h2 -ppn 2", "1122"),
        ("-hosts 10.77.0.2,h2,h1 -ppn 1", "12"),
        ("--hostfile hosts", "11221"),
        ("-f hosts --map-by node -n 4", "1212"),
    ],
)
def test_placement(tutti: Tutti, flags: str, hosts: str) -> None:
    text = "\ufeff# two hosts\r\nh1:2\r\n\r\nh2 slots=2  # spare\r\nh1\r\n"
    (tutti.folder / "hosts").write_text(text, newline="")
    shown = on_hosts(tutti, "-l", *flags.split(), "hostname").check().stdout
    assert sorted(shown.splitlines()) == [f"[{rank}] h{host}" for rank, host in enumerate(hosts)]


def test_arguments_variables_and_directory_arrive_exactly(tutti: Tutti) -> None:
    odd = "a b\t'\"$(x)`y`\\*;\n\udcff é"
    (tutti.folder / odd).mkdir()
    show = "import os, sys; print(ascii([*sys.argv[1:], os.environ['ODD'], os.getcwd()]))"
    flags = ["-hosts", "h1", "-genv", "ODD", odd, "-wdir", odd]
    shown = on_hosts(tutti, *flags, sys.executable, "-Sc", show, odd, "").check().stdout
    assert shown == ascii([odd, "", odd, str(tutti.folder / odd)]) + "\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-hosts h1,h9 sleep 100", "cannot reach host h9: .*Could not resolve hostname h9"),
        ("-hosts h1,h2 ./missing", r"cannot find the program \./missing on h[12]"),
        ("-hosts h1 -launcher-exec missing true", "cannot reach host h1: .* missing"),
        ("-hosts h1 -launcher-exec ./hang -x TUTTI_HOST_TIMEOUT=1 true", ".*h1: no agent called.*"),
    ],
)
def test_a_failed_start_gets_one_line(tutti: Tutti, arguments: str, message: str) -> None:
    (hang := tutti.folder / "hang").write_text("#!/bin/sh\nsleep 100\n")
    hang.chmod(0o755)
    outcome = on_hosts(tutti, *arguments.split())
    assert outcome.status != 0
    assert re.fullmatch(f"mpiexec: {message}\n", outcome.stderr), outcome.stderr


def parent_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@pytest.mark.parametrize("victim", ["launcher", "agent"])
def test_ranks_end_with_their_launcher_or_agent(tutti: Tutti, victim: str) -> None:
    # As with a real ssh, the agent is no child of the launcher.
    (ssh := tutti.folder / "ssh").write_text('#!/bin/sh\nshift\nsetsid -w sh -c "$*"\n')
    ssh.chmod(0o755)
    job = [
        "-launcher-exec",
        "./ssh",
        "-hosts",
        "a,b",
        "sh",
        "-c",
        "echo pid $PMI_RANK $$; sleep 100",
    ]
    with launched(tutti, *job) as running:
        ranks = running.pids(2)
        agents = [parent_of(pid) for pid in ranks]
        with ending([*ranks, *agents]):
            os.kill(running.process.pid if victim == "launcher" else agents[1], signal.SIGKILL)
        status, output = running.finish()
    assert status != 0
    assert ("lost host b: its agent has ended" in output) == (victim == "agent")


@pytest.mark.parametrize(("flag", "status"), [("--ft", 0), ("-q", 1)])
def test_a_silent_host_kills_its_ranks_and_is_then_announced(
    tutti: Tutti, flag: str, status: int
) -> None:
    script = f"""
        mpiexec {flag} -x TUTTI_HOST_TIMEOUT=2 -hosts h1,h2,h0 {tutti.compile(FATES)} child \
            'ip link set eth0 down; sleep 100'
        status=$?
        ip netns pids h2 | xargs -r ps -o stat=,args= | grep -v ^Z
        exit $status
    """
    outcome = script_on_hosts(tutti, script)
    assert outcome.status == status, outcome.output
    assert outcome.stderr.startswith("mpiexec: lost host h2: it has gone silent")
    others = [line for line in outcome.stdout.splitlines() if not line.startswith("pid ")]
    assert sorted(others) == (["rank 0 noticed", "rank 2 noticed"] if flag == "--ft" else [])


def test_a_slow_login_and_an_outage_are_ridden_out(tutti: Tutti) -> None:
    """Each lasts longer than a job under --ft would wait, and they overlap to save time."""
    (tutti.folder / "slow").write_text('#!/bin/sh\n[ "$1" = h1 ] && sleep 12\nexec ssh "$@"\n')
    (tutti.folder / "slow").chmod(0o755)
    outage = "ip link set eth0 down; echo dark; sleep 10; ip link set eth0 up"
    job = ["-H", "h1", "echo", "late", ":", "-H", "h2", "sh", "-c", outage]
    shown = on_hosts(tutti, "-launcher-exec", "./slow", *job).check().output
    assert sorted(shown.splitlines()) == ["dark", "late"]


def test_stopped_processes_are_not_taken_for_dead(tutti: Tutti) -> None:
    """The first rank stops the launcher and its own agent, in turn, for longer than a lease."""
    (tutti.folder / "stop").write_text(
        "for pid in $(cat head) $PPID; do kill -STOP $pid; sleep 1.5; kill -CONT $pid; done"
    )
    script = "echo $$ >head; exec mpiexec --ft -x TUTTI_HOST_TIMEOUT=1 -hosts h1 sh stop"
    assert script_on_hosts(tutti, script).check().output == ""


def test_strangers_at_the_launchers_port_change_nothing(tutti: Tutti) -> None:
    # The agent waits at a gate, so that the port stays open meanwhile.
    os.mkfifo(tutti.folder / "gate")
    (ssh := tutti.folder / "ssh").write_text('#!/bin/sh\nread -r _ <gate\nshift\nsh -c "$*"\n')
    ssh.chmod(0o755)
    flags = ["-launcher-exec", "./ssh", "-hosts", "a", "-x", "TUTTI_HOST_TIMEOUT=60"]
    with launched(tutti, *flags, "echo", "ran") as job, (tutti.folder / "gate").open("w") as gate:
        listening = tutti.run("ss", "-Hltnp").check().stdout
        [port] = re.findall(rf":(\d+) .*pid={job.process.pid},", listening)
        noise = random.Random(2)
        with socket.create_connection(("127.0.0.1", port)):
            for length in (52, 53, 4000):
                with socket.create_connection(("127.0.0.1", port), timeout=30) as stranger:
                    stranger.sendall(length.to_bytes(4, "little") + noise.randbytes(length))
                    assert len(stranger.makefile("rb").read()) == 4 + 16, "more than a challenge"
            print("open", file=gate, flush=True)
            assert job.finish() == (0, "ran\n")


def test_slurm(tutti: Tutti) -> None:
    need_debian(SLURM)
    hello = tutti.compile(HELLO, name="program")
    (tutti.folder / "job.sh").write_text(file_in("batch.md", "job.sh"))
    script = f"""
        set -e
        srun --mpi=pmi2 -N 2 -n 4 {hello}
        srun --mpi=pmix -N 2 -n 5 -m cyclic {hello}
        salloc -Q -N 2 --ntasks-per-node 3 mpiexec {hello}
        TUTTI={tutti.prefix} sbatch -Q --wait -N 2 --ntasks-per-node 3 -o sum job.sh >/dev/null
        cat sum
        salloc -Q -N 2 -n 2 mpiexec hostname | sort
        echo '#!/bin/sh' >job
        echo "mpiexec sh -c 'echo \\$SLURMD_NODENAME step \\$SLURM_STEP_ID'" >>job
        echo "mpiexec {hello}" >>job
        sbatch -Q --wait -N 2 -n 2 -o steps job >/dev/null
        LC_ALL=C sort steps
        srun --mpi=pmi2 -N 1 -n 2 {tutti.compile(FATES)} signal 9 | grep noticed
        ! srun --mpi=none -n 2 {hello}
    """
    outcome = script_on_hosts(tutti, script, TESTS / "hosts/slurm").check()
    sums = [f"Tutti sum {total}" for total in (10, 15, 21, 21)]
    step = ["Tutti sum 3", "h1 step 0", "h2 step 0"]
    assert outcome.stdout.splitlines() == [*sums, "h1", "h2", *step, "rank 0 noticed"], (
        outcome.output
    )
    assert "SLURM_STEP_NUM_TASKS=2" in outcome.stderr
