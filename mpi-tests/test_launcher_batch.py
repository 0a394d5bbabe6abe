"""mpiexec in the allocations of PBS, LSF, Grid Engine and Flux, whose commands are stand-ins."""

import os
from pathlib import Path

import pytest

from harness.installed import Tutti
from harness.process import Outcome
from test_manual import file_in

# Each runs the agent on this host, and tells its ranks how and where they were meant to run.
LIKE_SSH = """
while [ "${1#-}" != "$1" ]; do [ "$1" = -o ] && shift; shift; done
export WHERE="${0##*/} $1"; shift; exec sh -c "$*"
"""
FLUX = """
case $* in
    "getattr security.owner") echo "${OWNER:-$(id -u)}" ;;
    "getattr hostlist") echo 'n[1,9,2]' ;;
    "resource list -s up -n -o {rlist}") echo 'rank0/core[0-1] rank2/core3,gpu0' ;;
    "exec -r "*) export WHERE="flux $3"; shift 3; exec "$@" ;;
    *) exit 1 ;;
esac
"""
FILES = {
    "nodes": "n1\nn1\nn2\n",
    "pe": "n1 2 all.q@n1 UNDEFINED\nn2 1 all.q@n2 0,1:0,2\n",
    "path/ssh": LIKE_SSH,
    "path/flux": FLUX,
    "lsf bin/blaunch": LIKE_SSH,
    "sge/bin/lx-amd64/qrsh": LIKE_SSH,
    "sge/bin/refusing/qrsh": "\nexit 1\n",
}
PAIRS = {"LSB_MCPU_HOSTS": "n1 2 n2 1 "}


def allocate(tutti: Tutti, variables: dict[str, str]) -> dict[str, str | Path]:
    for name, text in FILES.items():
        (file := tutti.folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"#!/bin/sh{text}" if "/" in name else text)
        file.chmod(0o755)
    return {"PATH": f"{tutti.folder}/path:{os.environ['PATH']}", **variables}


def launch(tutti: Tutti, variables: dict[str, str], *flags: str) -> Outcome:
    env = allocate(tutti, variables)
    return tutti.mpiexec("-l", *flags, "sh", "-c", 'echo "${WHERE:-here}"', env=env)


def places(outcome: Outcome) -> list[str]:
    return [line.partition(" ")[2] for line in sorted(outcome.check().stdout.splitlines())]


@pytest.mark.parametrize(
    ("variables", "command"),
    [
        ({"PBS_NODEFILE": "nodes"}, "ssh"),
        (PAIRS, "ssh"),
        ({"LSB_HOSTS": "n1 n1 n2", "LSF_BINDIR": "missing"}, "ssh"),
        ({"LSB_DJOB_HOSTFILE": "nodes", "LSF_BINDIR": "lsf bin"}, "blaunch"),
        ({**PAIRS, "LSF_BINDIR": "lsf bin", "TUTTI_SSH": "ssh"}, "ssh"),
        ({"PE_HOSTFILE": "pe"}, "ssh"),
        ({"PE_HOSTFILE": "pe", "SGE_ROOT": "sge", "ARC": "lx-amd64"}, "qrsh"),
        ({"PE_HOSTFILE": "pe", "SGE_ROOT": "sge", "ARC": "refusing"}, "ssh"),
        ({"FLUX_URI": "local://x", "TUTTI_SSH": "ssh", "SLURM_JOB_NODELIST": "outer"}, "ssh"),
    ],
    ids=str,
)
def test_ranks_fill_the_allocation(tutti: Tutti, variables: dict[str, str], command: str) -> None:
    assert places(launch(tutti, variables)) == [f"{command} {host}" for host in ("n1", "n1", "n2")]


@pytest.mark.parametrize(
    ("variables", "command"),
    [
        ({"PBS_NODEFILE": "../nodes", "PBS_O_WORKDIR": "path"}, "ssh"),
        ({**PAIRS, "LSF_BINDIR": "lsf bin"}, "blaunch"),
        ({"PE_HOSTFILE": "pe", "SGE_ROOT": "sge", "ARC": "lx-amd64"}, "qrsh"),
        ({"FLUX_URI": "local://x"}, "flux"),
    ],
    ids=str,
)
def test_the_manuals_job_script(tutti: Tutti, variables: dict[str, str], command: str) -> None:
    env = allocate(tutti, {**variables, "TUTTI": str(tutti.prefix)})
    program = tutti.folder / variables.get("PBS_O_WORKDIR", "") / "program"
    program.write_text('#!/bin/sh\necho "${WHERE% *}"\n')
    program.chmod(0o755)
    outcome = tutti.run("sh", "-c", file_in("batch.md", "job.sh"), env=env)
    assert outcome.check().stdout.split() == [command] * 3


def test_flux_starts_the_agents_by_its_own_numbers(tutti: Tutti) -> None:
    assert places(launch(tutti, {"FLUX_URI": "local://x"})) == ["flux 0", "flux 0", "flux 2"]


@pytest.mark.parametrize("variable", [{"OWNER": "64000"}, {"FLUX_JOB_ID": "f1"}], ids=str)
def test_other_uses_of_flux_are_no_allocation(tutti: Tutti, variable: dict[str, str]) -> None:
    assert places(launch(tutti, {"FLUX_URI": "local://x", **variable})) == ["here"]


def test_flags_go_before_the_allocation(tutti: Tutti) -> None:
    assert places(launch(tutti, PAIRS, "-ppn", "1")) == ["ssh n1", "ssh n2"]
    assert places(launch(tutti, {**PAIRS, "LSF_BINDIR": "lsf bin"}, "-H", "n5")) == ["ssh n5"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PBS_NODEFILE": "gone"}, "PBS's allocation: cannot read the host file gone"),
        ({"LSB_MCPU_HOSTS": "n1 2 n2"}, "LSF's allocation: n2 takes a count"),
        ({"LSB_HOSTS": "-oProxyCommand=x"}, "is not a host name"),
        ({"PE_HOSTFILE": "nodes"}, "Grid Engine's allocation: nodes: line 1"),
        ({"FLUX_URI": "local://x", "PATH": "/none"}, "`flux getattr security.owner` failed"),
    ],
    ids=str,
)
def test_a_bad_allocation_is_named(tutti: Tutti, variables: dict[str, str], message: str) -> None:
    outcome = launch(tutti, variables)
    assert (outcome.status, outcome.stdout) == (2, "") and message in outcome.stderr
