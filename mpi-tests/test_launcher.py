"""mpiexec on one host: flags, input and output, signals, and the ends of ranks."""

import hashlib
import os
import pty
import random
import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from harness import ROOT
from harness.background import ending, launched
from harness.installed import HELLO, PROGRAMS, Tutti
from harness.packages import need_debian

HOST = socket.gethostname()
# Takes the rank out of the process group that it was started in, and outlives it.
WRAPPER = ["sh", "-c", 'timeout 100 "$@"; sleep 100', "-"]


@pytest.fixture
def fates(tutti: Tutti) -> Path:
    return tutti.compile(PROGRAMS / "fates.c")


def lines(text: str) -> list[str]:
    return sorted(text.splitlines())


def test_each_program_gets_its_own_arguments_variables_and_directory(tutti: Tutti) -> None:
    (tutti.folder / "sub").mkdir()
    show = ["sh", "-c", 'echo "$A $B $C $0 ${PWD##*/} $PMI_SIZE"']
    ignored = ["--oversubscribe", "--allow-run-as-root", "--mca", "btl", "self"]
    first = ["-genv", "A", "a b", "-x", "C=c", "-np", "2", "-env", "B", "1", *show, "-n"]
    second = ["-n", "1", "-wdir", "sub", *show, "two"]
    outcome = tutti.mpiexec("-l", *ignored, *first, ":", *second).check()
    here = tutti.folder.name
    expected = [f"[0] a b 1 c -n {here} 3", f"[1] a b 1 c -n {here} 3", "[2] a b  c two sub 3"]
    assert lines(outcome.stdout) == expected


def test_a_script_without_an_interpreter_line_is_found_in_the_directory(tutti: Tutti) -> None:
    (script := tutti.folder / "job").write_text("echo ran >&2\n")
    script.chmod(0o755)
    assert tutti.mpiexec("--tag-output", "job").check().stderr == "[1,0]<stderr>: ran\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--timeuot 3 true", 2, "unknown flag --timeuot; did you mean --timeout?"),
        ("-n 3 -x TUTTI_CHEKC=1 true", 0, "did you mean TUTTI_CHECK?"),
        ("-n 3 -env TUTTI_TRANSPORT fabrik true", 2, "did you mean fabric?"),
        ("-n 3 ./missing", 127, "cannot find the program ./missing"),
        ("-n 3 /etc/passwd", 126, "/etc/passwd is not executable"),
        ("-n 3 -wdir nowhere true", 1, "nowhere does not exist"),
        ("-f nothing true", 2, "cannot read the host file nothing"),
    ],
)
def test_a_mistake_gets_one_line(tutti: Tutti, arguments: str, status: int, message: str) -> None:
    outcome = tutti.mpiexec(*arguments.split())
    assert (outcome.status, outcome.stderr.count("\n")) == (status, 1)
    assert message in outcome.stderr


def test_diagnostic_flags_set_their_settings(tutti: Tutti) -> None:
    flags = ["--check", "--profile=p.html", "--reproducible"]
    names = ["TUTTI_CHECK", "TUTTI_PROFILE", "TUTTI_REPRODUCIBLE"]
    assert tutti.mpiexec(*flags, "printenv", *names).check().stdout == "on\np.html\non\n"


def test_ranks_are_bound_within_the_cpuset_when_they_fit(tutti: Tutti) -> None:
    def cpusets(allowed: list[int], *flags: str | int) -> list[list[int]]:
        show = [sys.executable, "-Sc", "import os; print(*sorted(os.sched_getaffinity(0)))"]
        limit = ["taskset", "-c", ",".join(map(str, allowed))]
        shown = tutti.mpiexec(*flags, *show, under=limit).check().stdout
        return sorted([int(cpu) for cpu in line.split()] for line in shown.splitlines())

    cpus = sorted(os.sched_getaffinity(0))[:4]
    assert cpusets(cpus, "-n", len(cpus)) == [[cpu] for cpu in cpus]
    assert cpusets(cpus, "-n", 1) == [cpus]
    assert cpusets(cpus, "-n", len(cpus) + 1) == [cpus] * (len(cpus) + 1)
    assert cpusets(cpus, "-n", 2, "--bind-to", "none") == [cpus] * 2
    assert cpusets(cpus[-1:], "-n", 2, "--bind-to", "core") == [cpus[-1:]] * 2


def test_lines_never_mix(tutti: Tutti) -> None:
    writer = """
import os, random
letter = b"abcd"[int(os.environ["PMI_RANK"]):][:1]
for length in [10, 5000, 300_000] * 20:
    line = letter * length + b"\\n"
    while line:
        line = line[os.write(1, line[: random.randint(1, 70_000)]) :]
"""
    shown = tutti.mpiexec("-n", 4, sys.executable, "-Sc", writer).check().stdout
    expected = [letter * length for letter in "abcd" for length in [10, 5000, 300_000] * 20]
    is_whole = lines(shown) == sorted(expected)
    assert is_whole


@pytest.mark.parametrize("hosts", [[], ["-launcher", "fork", "-hosts", "a,b"]], ids=["here", "far"])
def test_input_reaches_rank_0_whole(tutti: Tutti, hosts: list[str]) -> None:
    data = random.Random(1).randbytes(5_000_000)
    shown = tutti.mpiexec(*hosts, "-l", "-n", 2, "sha256sum", stdin=data).check().stdout
    digests = [hashlib.sha256(part).hexdigest() for part in (data, b"")]
    assert lines(shown) == [f"[{rank}] {digest}  -" for rank, digest in enumerate(digests)]
    assert tutti.mpiexec(*hosts, "-n", 2, "true", stdin=data).status == 0


def test_a_prompt_is_shown_and_answered_at_a_terminal(tutti: Tutti) -> None:
    pid, terminal = pty.fork()
    if pid == 0:
        dialogue = 'printf "n? "; read -r n; echo "got $n"'
        os.execl(tutti.prefix / "bin/mpiexec", "mpiexec", "--timeout", "30", "sh", "-c", dialogue)
    with os.fdopen(terminal, "r+b", buffering=0) as screen:
        assert screen.read(3) == b"n? "
        screen.write(b"7\n")
        assert [screen.readline(), screen.readline()] == [b"7\r\n", b"got 7\r\n"]
        assert os.waitpid(pid, 0)[1] == 0


def test_output_that_cannot_be_written_ends_the_job(tutti: Tutti) -> None:
    launcher = tutti.prefix / "bin/mpiexec"
    closed = tutti.run("bash", "-c", f'"{launcher}" -n 2 yes | head -1; exit "${{PIPESTATUS[0]}}"')
    assert (closed.status, closed.output) == (128 + signal.SIGPIPE, "y\n")
    full = tutti.run("sh", "-c", f'"{launcher}" echo hello >/dev/full')
    assert full.status == 1 and "No space left" in full.stderr


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_signals_are_forwarded(tutti: Tutti, name: str) -> None:
    script = f"trap 'echo got; exit 0' {name}; (echo ready; exec sleep 100) & exec 2>&-; wait"
    with launched(tutti, "-n", 2, "bash", "-c", script) as job:
        assert [job.line(), job.line()] == ["ready\n"] * 2
        job.process.send_signal(signal.Signals[f"SIG{name}"])
        assert job.finish() == (0, "got\ngot\n")


@pytest.mark.parametrize(
    ("fate", "status", "cause"),
    [
        ("abort 7", 7, "MPI_Abort"),
        ("abort 256", 1, "MPI_Abort"),
        ("signal 11", 139, r"was killed by signal 11, SIGSEGV.*\n.* rank 1 crashed(\n  .*)+"),
        ("exit 0", 1, "exited with status 0 without calling MPI_Finalize"),
        ("exit 3", 3, "exited with status 3 without calling MPI_Finalize"),
        ("early 4", 4, "exited with status 4 without calling MPI_Init"),
    ],
)
def test_a_failed_rank_ends_the_job_with_one_line(
    tutti: Tutti, fates: Path, fate: str, status: int, cause: str
) -> None:
    outcome = tutti.mpiexec("-n", 3, fates, *fate.split())
    assert outcome.status == status
    assert re.fullmatch(rf"\w+: rank 1 on {HOST}.*{cause}.*\n", outcome.stderr), outcome.stderr


def test_a_crash_under_a_wrapper_that_runs_on_ends_the_job(tutti: Tutti, fates: Path) -> None:
    outcome = tutti.mpiexec("-n", 2, *WRAPPER, fates, "exit", 0)
    assert outcome.status == 1 and "rank 1" in outcome.stderr


def test_a_wrapped_crash_that_precedes_the_launchers_look_ends_the_job(tutti: Tutti) -> None:
    program = tutti.compile('#include "check.h"\nint main(void) { start(); }')
    wrapper = 'kill -STOP $PPID; "$0"; kill -CONT $PPID; sleep 100'
    outcome = tutti.mpiexec("sh", "-c", wrapper, program, timeout=20)
    assert outcome.status == 1 and "without calling MPI_Finalize" in outcome.stderr


def test_a_status_outside_mpi_is_passed_on(tutti: Tutti, fates: Path) -> None:
    late = tutti.mpiexec("-n", 3, fates, "late", 5)
    assert (late.status, late.stderr) == (5, "")
    alone = tutti.mpiexec("sh", "-c", "exit 6")
    assert (alone.status, alone.output) == (6, "")


def test_a_plain_command_that_fails_ends_the_job(tutti: Tutti) -> None:
    plain = tutti.mpiexec("-n", 2, "sh", "-c", '[ "$PMI_RANK" = 1 ] && exit 6; sleep 100')
    assert plain.status == 6
    assert re.fullmatch(f"mpiexec: rank 1 on {HOST} exited with status 6 .*\n", plain.output)


@pytest.mark.parametrize(
    ("flags", "fate", "status", "is_named"),
    [
        ("--ft", "signal 9", 0, True),
        ("--with-ft ulfm", "exit 0", 0, True),
        ("--ft", "late 5", 5, False),
        ("-disable-auto-cleanup", "signal 9", 137, False),
        ("-disable-auto-cleanup", "exit 0", 1, False),
        ("--ft -launcher fork -hosts a,b", "signal 9", 0, True),
    ],
)
def test_surviving_a_death(
    tutti: Tutti, fates: Path, flags: str, fate: str, status: int, is_named: bool
) -> None:
    need_debian(["libfabric1"])
    outcome = tutti.mpiexec(*flags.split(), "-n", 3, fates, *fate.split())
    assert (outcome.status, outcome.stderr.count("\n")) == (status, is_named), outcome.output
    assert ("rank 1 on" in outcome.stderr) == is_named
    assert outcome.stdout.count("noticed") == (0 if "late" in fate else 2)


def test_fault_tolerance_is_no_success_when_nobody_finalizes(tutti: Tutti) -> None:
    program = tutti.compile('#include "check.h"\nint main(void) { start(); }')
    outcome = tutti.mpiexec("--ft", "-n", 2, program)
    assert (outcome.status, outcome.stderr.count("without calling MPI_Finalize")) == (1, 2)


@pytest.mark.parametrize("wrapper", [[], WRAPPER], ids=["plain", "wrapped"])
@pytest.mark.parametrize("victim", ["launcher", "rank"])
def test_nothing_is_left_after_kill_9(
    tutti: Tutti, fates: Path, wrapper: list[str], victim: str
) -> None:
    with launched(tutti, "-n", 3, *wrapper, fates, "linger", env={"TMPDIR": tutti.folder}) as job:
        pids = job.pids(3)
        with ending([*pids, job.process.pid]):
            os.kill(job.process.pid if victim == "launcher" else pids[2], signal.SIGKILL)
        assert job.finish()[0] != 0
    assert list(tutti.folder.iterdir()) == [fates]


def test_a_program_that_a_rank_starts_is_a_singleton(tutti: Tutti, fates: Path) -> None:
    outcome = tutti.mpiexec("-n", 2, fates, "child", tutti.compile(HELLO)).check()
    assert "Tutti sum 1\n" in outcome.stdout


def test_a_wrapper_that_closes_descriptors_is_no_obstacle(tutti: Tutti) -> None:
    wrapper = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
    assert tutti.mpiexec("-n", 3, *wrapper, tutti.compile(HELLO)).check().stdout == "Tutti sum 6\n"


def test_one_host_needs_no_network_and_no_names(tutti: Tutti) -> None:
    need_debian(["strace"])
    trace = ["strace", "-fo", "calls", "-e", "trace=%network,openat"]
    tutti.mpiexec("-n", 2, tutti.compile(HELLO), under=trace).check()
    calls = (tutti.folder / "calls").read_text()
    assert "socketpair" in calls
    assert re.findall(r"AF_INET|/etc/hosts|resolv\.conf|nsswitch|nscd", calls) == []


def test_mpichs_own_library_runs_on_our_pmi(tutti: Tutti) -> None:
    program = tutti.compile(HELLO, "mpich")
    outcome = tutti.mpiexec("-n", 3, "env", "-u", "LD_AUDIT", program, trace=True).check()
    assert outcome.stdout.endswith(" sum 6\n") and outcome.library_fault(tutti.prefix)


@pytest.mark.parametrize(
    "env",
    [{"SLURM_STEP_NUM_TASKS": "2"}, {"PMI_PORT": "x:1"}, {"OMPI_COMM_WORLD_SIZE": "4"}],
    ids=lambda env: next(iter(env)),
)
def test_an_unknown_launcher_is_refused(tutti: Tutti, fates: Path, env: dict[str, str]) -> None:
    outcome = tutti.run(fates, "none", env=env)
    assert outcome.status != 0 and "pid" not in outcome.stdout
    assert next(iter(env)) in outcome.stderr and "srun --mpi=pmi2" in outcome.stderr


def test_the_manual_lists_every_setting(tutti: Tutti) -> None:
    overview = tutti.run(tutti.prefix / "bin/tutti-info").check().stdout.encode()
    page = tutti.run(sys.executable, ROOT / "tools/settings_page.py", stdin=overview).check().stdout
    assert page == (ROOT / "docs/settings.md").read_text(), "run `make settings-page`"
