"""Lines of job scripts that were written for Open MPI, MPICH and Intel MPI."""

import os
import re
import socket

import pytest

from harness import ROOT
from harness.installed import Tutti
from harness.process import Outcome

# Runs the agent here, and keeps the host and the arguments before it in LOGIN.
SSH = """#!/bin/sh
login=
while [ $# -gt 2 ]; do
    case $1 in -x | -o | BatchMode=yes) ;; *) login=$login${login:+_}$1 ;; esac
    shift
done
eval "LOGIN=\\$login exec $*"
"""
# Ranks get the launcher's environment, so the login is found in their agent's.
HOST = """#!/bin/sh
login=$(tr '\\0' '\\n' </proc/$PPID/environ | sed -n 's/^LOGIN=//p')
echo "$PMI_RANK ${login:-here}"
"""
FILES = {
    "ssh": SSH,
    "rsh": SSH.replace("login=\n", "login=rsh\n"),
    "host": HOST,
    "show": '#!/bin/sh\neval "echo $PMI_RANK $1"\n',
    "cpus": "#!/bin/sh\necho $PMI_RANK $(grep Cpus_allowed_list /proc/$$/status | cut -f2)\n",
    "both": "#!/bin/sh\necho out; echo error >&2; printf end\n",
    "ab": "a slots=2\nb slots=2\n",
    "c": "c\n",
}


def script(tutti: Tutti, line: str) -> Outcome:
    for name, text in FILES.items():
        (tutti.folder / name).write_text(text)
        (tutti.folder / name).chmod(0o755)
    path = f"{tutti.folder}:{tutti.prefix}/bin:{os.environ['PATH']}"
    return tutti.run("bash", "-e", "-c", line, env={"PATH": path})


def by_rank(outcome: Outcome) -> str:
    lines = sorted(outcome.check().stdout.splitlines())
    return " ".join(line.partition(" ")[2] for line in lines)


@pytest.mark.parametrize(
    ("line", "hosts"),
    [
        ("mpirun -n 1 --hostfile ab host : -n 1 --hostfile c host", "a c"),
        ("mpirun -n 1 --hostfile ab host : -n 2 --hostfile ab host", "a a b"),
        ("HYDRA_HOST_FILE=ab mpirun host", "a a b b"),
        ("HYDRA_HOST_FILE=missing mpirun -f c host", "c"),
        ("I_MPI_HYDRA_HOST_FILE=ab I_MPI_PERHOST=1 mpirun host", "a b"),
        ("PRTE_MCA_prte_default_hostfile=c mpirun host", "c"),
        ("PBS_NODEFILE=c mpirun --default-hostfile ab host", "c"),
        ("PBS_NODEFILE=c mpirun -rmk user host", "here"),
        ("PBS_NODEFILE=c mpirun --mca ras ^tm host", "here"),
        ("OMPI_MCA_rmaps_base_mapping_policy=node mpirun -f ab -n 3 host", "a b a"),
        ("mpirun -f ab -n 3 --map-by node --rank-by slot host", "a a b"),
        ("mpirun -f ab -n 3 --rank-by node host", "a b a"),
        ("mpirun -f ab -n 2 --map-by socket:SPAN host", "a b"),
        ("printf 'b slots=4\\nb\\na:2' >f; mpirun --map-by seq:file=f host", "b b a"),
        ("mpirun -hosts localhost,a -nolocal -n 2 host", "a a"),
        ("mpirun -hosts-group 'n[1-2]' host", "n1 n2"),
        ("mpirun -hosts a,me@A.site,b -ppn 1 host", "me@a b"),
        ("printf 'a slots=0\\nb user=me // spare' >f; mpirun -f f host", "me@b"),
        ("mpirun -H a --mca plm_rsh_args '-p 22' host", "-p_22_a"),
        ("mpirun -H a --mca plm_rsh_agent 'rsh : ssh' host", "rsh_a"),
        ("mpirun -H a -bootstrap rsh -bootstrap-exec-args '-l me' host", "rsh_-l_me_a"),
        ("SLURM_JOB_ID=1 HYDRA_LAUNCHER=ssh mpirun -H a host", "a"),
        ("HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher mpirun -H a host", "a"),
        ("printf 'rank 1=+n0 slot=0\\nrank 0=b slot=0' >f; mpirun -f ab -rf f host", "b a"),
        ("printf -- '-n 1 host :\\n-n 2 host' >f; mpirun -configfile f -f ab", "a a b"),
    ],
)
def test_hosts(tutti: Tutti, line: str, hosts: str) -> None:
    assert by_rank(script(tutti, line)) == hosts


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("B=2 mpirun -genvnone -mca mca_base_env_list 'A=1;B' ./show '$A$B'", "12"),
        ("A1=1 A2=2 B=3 mpirun -genvnone -x 'A*' ./show '$A1$A2$B'", "12"),
        ("A=1 B=2 mpirun -envlist B ./show '$A$B' : show '$A$B'", "2 12"),
        ("A=1 mpirun -genvnone -genv B 2 ./show '$A$B' : -envall show '$A$B'", "2 12"),
        ("A=1 HYDRA_ENV=none mpirun ./show 'x$A'", "x"),
        ("mpirun --prefix /p show '${PATH%%:*},${LD_LIBRARY_PATH%%:*}'", "/p/bin,/p/lib"),
        ("mpirun -n 2 show '$OMPI_COMM_WORLD_NODE_RANK'", "0 1"),
        ("cd /usr; mpirun -wdir /etc show '$(pwd)' : show '$(pwd)'", "/etc /usr"),
        ("mpirun -gwdir /usr -wdir /etc show '$(pwd)' : show '$(pwd)'", "/etc /usr"),
        ("printf '%s\\n' '-genv A \"a b\"' 'show $A # $B' >f; mpirun --app f -x B=1", "a b"),
    ],
)
def test_environment(tutti: Tutti, line: str, values: str) -> None:
    assert by_rank(script(tutti, line)) == values


@pytest.mark.parametrize(
    "line",
    [
        "mpirun -n 2 -genv I_MPI_PIN_PROCESSOR_LIST={1},{0} cpus",
        "echo 'a:2 binding=user:{1},{0}' >f; mpirun -f f cpus",
        "printf 'rank 0=a slot=1\\nrank 1=b slot=0' >f; taskset -c {0},{1} mpirun "
        "--map-by rankfile:file=f:hwtcpus cpus",
    ],
)
def test_ranks_get_the_cpus_that_are_named(tutti: Tutti, line: str) -> None:
    first, second, *_ = sorted(os.sched_getaffinity(0))
    assert by_rank(script(tutti, line.format(first, second))) == f"{second} {first}"


def test_ranks_with_several_cores_move_on_when_a_host_is_full(tutti: Tutti) -> None:
    first, second, *_ = sorted(os.sched_getaffinity(0))
    line = f"taskset -c {first},{second} mpirun -f ab -n 2 --map-by slot:PE=2:HWTCPUS host"
    assert by_rank(script(tutti, line)) == "a b"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("I_MPI_PIN_DOMAIN=2:scatter mpirun", 'I_MPI_PIN_DOMAIN does not take "scatter"'),
        ("OMPI_MCA_rmaps_ppr_pattern=1:node mpirun", "OMPI_MCA_rmaps_ppr_pattern would change"),
        ("HYDRA_HOST_FILE=missing mpirun", "HYDRA_HOST_FILE: cannot read the host file"),
        ("mpirun -bind-to user:4000", "cannot bind to CPU 4000"),
        ("mpirun -nolocal", "there is no other"),
        ("mpirun -f ab -n 5 --nooversubscribe", "host a has too few slots for 3 ranks"),
        ("echo a slots=1 max_slots=2 >f; mpirun -f f -n 3", "max_slots of 2"),
        ("echo rank 0=a slot=0 >f; mpirun -rf f -n 2", "no place for rank 1"),
        ("mpirun -n 2 -outfile-pattern ab/%r", "cannot write ab/0"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tutti: Tutti, line: str, message: str) -> None:
    outcome = script(tutti, f"{line} touch started")
    assert outcome.status != 0 and outcome.stderr.count("\n") == 1
    assert message in outcome.stderr
    assert not (tutti.folder / "started").exists()


def test_tuning_is_accepted_in_silence(tutti: Tutti) -> None:
    variables = "I_MPI_FABRICS=shm OMPI_MCA_rmaps_base_oversubscribe=1 I_MPI_PIN_RESPECT_HCA=0"
    line = f"{variables} mpirun --mca btl ^openib --mca rmaps_base_verbose 0 -iface lo -v true"
    assert script(tutti, line).check().output == ""


@pytest.mark.parametrize(
    ("flags", "files", "shown"),
    [
        ("-outfile-pattern %h.%r", {"a.0": "out\nend", "b.1": "out\nend"}, "error\n" * 2),
        ("-l -errfile-pattern e -outfile-pattern /dev/null", {"e": "[0] error\n[1] error\n"}, ""),
        ("--output-filename d%:nocopy", {"d%/1/rank.1/stderr": "error\n"}, ""),
        ("--output merge,file=f:nocopy", {"f.1.0.out": "out\nerror\nend"}, ""),
        ("--output dir=d", {"d/1/rank.0/stdout": "out\nend"}, "error\n" * 2),
    ],
)
def test_output_goes_to_files(tutti: Tutti, flags: str, files: dict[str, str], shown: str) -> None:
    outcome = script(tutti, f"echo old >e; mpirun -H a,b {flags} both").check()
    assert (outcome.stderr, "out" in outcome.stdout) == (shown, "dir=" in flags)
    for name, text in files.items():
        assert sorted((tutti.folder / name).read_text().split("\n")) == sorted(text.split("\n"))


def test_merged_streams_keep_their_order_under_a_time_stamp(tutti: Tutti) -> None:
    flags = "--merge-stderr-to-stdout --timestamp-output -prepend-pattern '%h/%r%% '"
    shown = script(tutti, f"mpirun -H a {flags} both").check().stdout
    stamp = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d a/0% "
    assert re.fullmatch(f"{stamp}out\n{stamp}error\n{stamp}end", shown), shown


def test_the_map_and_the_exit_codes_are_shown(tutti: Tutti) -> None:
    flags = "--display allocation,map -print-all-exitcodes -H localhost:2,a"
    here = socket.gethostname()
    assert script(tutti, f"mpirun {flags} true").check().stderr.splitlines() == [
        f"mpiexec: host {here} has 2 slots",
        "mpiexec: host a has 1 slot",
        f"mpiexec: host {here} runs ranks 0-1",
        "mpiexec: host a runs rank 2",
        f"mpiexec: exit status 0: ranks 0-1 on {here}",
        "mpiexec: exit status 0: rank 2 on a",
    ]


def test_the_version_names_tutti_and_the_dialects(tutti: Tutti) -> None:
    shown = tutti.mpiexec("--version").check().stdout
    assert re.fullmatch(r"mpiexec \(Tutti\) .*\n.*Open MPI.*MPICH.*Intel.*\n", shown)


def test_the_manual_and_the_man_page_follow_the_table(tutti: Tutti) -> None:
    tables, page = (tutti.mpiexec(f"--help={form}").check().stdout for form in ("markdown", "man"))
    advice = "run `tools/mpiexec_pages.sh dist/bin/mpiexec`"
    assert f"-->\n{tables}<!-- end" in (ROOT / "docs/launcher.md").read_text(), advice
    assert page == (ROOT / "docs/mpiexec.1").read_text(), advice
    listed = set(re.split(r"[\s,\[]+", tutti.mpiexec("--help").check().stdout))
    assert set(re.findall(r"(?:^\| |, )`(-[\w-]+)", tables, re.MULTILINE)) <= listed
