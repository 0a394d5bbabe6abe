"""The call sites, pauses, formats and timeline of `--profile`, and its survival."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from harness.installed import PROGRAMS, Tutti, on_testbed

SOURCE = PROGRAMS / "phases.c"
ALL_FILES = "--profile=run.html,run.json,run.trace.json"


def line_of(comment: str) -> str:
    lines = SOURCE.read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith(f"/* {comment} */")]
    return f"(phases.c:{number})"


@pytest.fixture
def phases(tutti: Tutti) -> Path:
    return tutti.compile(SOURCE, "standard", "-g", "-O0", "-pthread", "-rdynamic")


def profile(tutti: Tutti) -> dict:
    return json.loads((tutti.folder / "run.json").read_text())


def calls(tutti: Tutti) -> dict[str, int]:
    return {line["function"]: line["calls"] for line in profile(tutti)["functions"]}


def events(tutti: Tutti, phase: str = "X") -> list[dict]:
    trace = json.loads((tutti.folder / "run.trace.json").read_text())
    return [event for event in trace["traceEvents"] if event["ph"] == phase]


def test_each_place_has_its_own_count_in_any_thread(tutti: Tutti, phases: Path) -> None:
    tutti.mpiexec(ALL_FILES, "-n", 2, phases, "threads").check()
    often, seldom = (f"ask_often {line_of(comment)}" for comment in ("often", "seldom"))
    for sites, ranks in (profile(tutti)["sites"], 2), (profile(tutti)["ranks"][1]["sites"], 1):
        asked = {it["site"]: it["calls"] for it in sites if it["function"] == "MPI_Comm_test_inter"}
        assert asked == {often: 200 * ranks, seldom: 20 * ranks}
    assert f"<td>{often}<td>MPI_Comm_test_inter<td>400" in (tutti.folder / "run.html").read_text()
    assert len({event["tid"] for event in events(tutti) if event["args"]["site"] == often}) == 4
    table = tutti.mpiexec("--profile", "-n", 2, phases, "threads").check().stderr
    assert f"{seldom} MPI_Comm_test_inter 40 " in " ".join(table.split())


def test_pcontrol_leaves_out_calls_traffic_and_time(tutti: Tutti, phases: Path) -> None:
    tutti.mpiexec(ALL_FILES, "-n", 2, phases, "pauses").check()
    assert calls(tutti) == {"MPI_Allreduce": 2, "MPI_Comm_size": 2}
    for rank in profile(tutti)["ranks"]:
        assert rank["messages"] == []
        assert rank["collectives"] == [{"to": 1 - rank["rank"], "bytes": 4}]
        before, after = (event for event in events(tutti) if event["pid"] == rank["rank"] + 1)
        assert rank["seconds_in_mpi"] <= rank["seconds"] < (after["ts"] - before["ts"]) / 1e6 - 0.5


def test_waits_for_a_late_sender_are_marked(tutti: Tutti, phases: Path) -> None:
    tutti.mpiexec("--profile=run.trace.json", "-n", 2, phases, "late").check()
    own = [event for event in events(tutti) if event["pid"] == 1]
    waits = {event["ts"]: event for event in own if event["cat"] == "wait"}
    waiting = [event for event in own if event["cat"] == "mpi" and event["ts"] in waits]
    assert [call["args"]["site"] for call in waiting] == [
        f"wait_for_senders {line_of(f'late {kind}')}" for kind in ("receive", "wait", "probe")
    ]
    sends = [event for event in events(tutti) if (event["pid"], event["name"]) == (2, "MPI_Send")]
    for call, send in zip(waiting, sends[:3], strict=True):
        wait = waits[call["ts"]]
        assert (wait["name"], wait["args"]) == ("late sender", {"sender": 1})
        assert wait["dur"] <= call["dur"]
        assert send["ts"] - 1 <= wait["ts"] + wait["dur"] <= send["ts"] + send["dur"] + 1


def test_the_timeline_keeps_the_latest_calls_and_joins_polls(tutti: Tutti, phases: Path) -> None:
    outcome = tutti.mpiexec("--profile=run.json,run.trace.json", "-n", 1, phases, "long").check()
    # The unwinder is slow, so each place may need it only once.
    assert outcome.stdout == "2 unwindings\n"
    slices = events(tutti)
    polls = [event["args"]["calls"] for event in slices if event["name"] == "MPI_Iprobe"]
    assert len(slices) == 65536 and sum(polls) == 1000 > len(polls)
    dropped = sum(calls(tutti).values()) - sum(event["args"]["calls"] for event in slices)
    assert dropped > 4000
    assert f"(first {dropped} slices dropped)" in events(tutti, "M")[0]["args"]["name"]


def expect_profile_of_hang(tutti: Tutti) -> None:
    assert profile(tutti)["finalized"] is False
    assert (calls(tutti)["MPI_Allreduce"], calls(tutti)["MPI_Sendrecv_replace"]) == (2, 1)
    [stuck] = [event for event in events(tutti) if event["args"].get("unfinished")]
    assert (stuck["pid"], stuck["args"]["site"]) == (1, f"hang {line_of('stuck')}")
    assert profile(tutti)["ranks"][0]["seconds_in_mpi"] >= stuck["dur"] / 1e6 > 0
    assert "The job was cut short" in (tutti.folder / "run.html").read_text()


def test_a_timeout_leaves_the_profile_of_all_hosts(tutti: Tutti, phases: Path) -> None:
    flags = ["--timeout", 4, "-hosts", "h1,h2", "-n", 2]
    outcome = tutti.mpiexec(ALL_FILES, *flags, phases, "hang", under=on_testbed())
    assert outcome.status == 124 and "the timeline is in" in outcome.stderr, outcome.output
    expect_profile_of_hang(tutti)
    assert [rank["host"] for rank in profile(tutti)["ranks"]] == ["h1", "h2"]


@pytest.mark.parametrize("scene", ["hang", "handler"])
def test_sigterm_leaves_the_profile(tutti: Tutti, phases: Path, scene: str) -> None:
    words = tutti.job(ALL_FILES, "--timeout", 60, "-n", 2, phases, scene)
    with subprocess.Popen(words, cwd=tutti.folder, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout.readline() == "hanging\n"
        job.terminate()
        assert job.stdout.read() == ("handled\n" * 2 if scene == "handler" else "")
    assert job.returncode == 128 + signal.SIGTERM
    expect_profile_of_hang(tutti)


def test_names_stay_text(tutti: Tutti) -> None:
    text = '"\\<img src=x>&\u00e9'
    source = tutti.folder / f"{text}.c"
    source.write_text(
        "#include <mpi.h>\n"
        "int main(void) { MPI_Init(0, 0); MPI_Barrier(MPI_COMM_WORLD); return MPI_Finalize(); }\n"
    )
    program = tutti.compile(source, "standard", "-g", "-O0")
    tutti.mpiexec(ALL_FILES, "-n", 1, program, f"{text}\n\x1b").check()
    assert profile(tutti)["command"] == [str(program), f"{text}\n\x1b"]
    assert [it["site"] for it in profile(tutti)["sites"]] == [f"main ({text}.c:2)"]
    assert [event["args"]["site"] for event in events(tutti)] == [f"main ({text}.c:2)"]
    page = (tutti.folder / "run.html").read_text()
    assert "<img" not in page and "main (&#34;\\&#60;img src=x&#62;&#38;\u00e9.c:2)" in page
    assert "\x1b" not in tutti.mpiexec("--profile", "-n", 1, program, "\x1b").check().stderr


def test_a_program_without_a_launcher_names_its_places(tutti: Tutti, phases: Path) -> None:
    tutti.run(phases, "threads", env={"TUTTI_PROFILE": "run.json"}).check()
    assert f"ask_often {line_of('often')}" in [it["site"] for it in profile(tutti)["sites"]]
