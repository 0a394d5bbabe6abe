"""The reports of `--check` and `--profile`."""

import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from harness import ROOT
from harness.installed import CASES, PROGRAMS, Tutti

INT_AS_FLOAT = "tag 7 on MPI_COMM_WORLD: rank 0 sent 2 x MPI_INT, but rank 2 receives 2 x MPI_FLOAT"
DOUBLE_AS_LONG = "rank 0 sent 100000 x MPI_DOUBLE, but rank 2 receives 100000 x MPI_LONG"
REPORTS = {
    "call": r"the call, .* rank [01] called MPI_Bcast, but rank 2 called MPI_Barrier",
    "finalize": r"rank [01] called MPI_Barrier, but rank 2 called MPI_Finalize",
    "root": "root of MPI_Bcast, in collective call 1 on MPI_COMM_WORLD: "
    "rank 0 passed root 0, but rank 2 passed root 1",
    "op": "op of MPI_Allreduce, .* rank 0 passed MPI_SUM, but rank 2 passed MPI_MAX",
    "type": "signature of MPI_Allreduce, .* 0 sends 1 x MPI_INT, but rank 2 expects 1 x MPI_FLOAT",
    "count": "rank 2 sends 1 x MPI_INT, but rank 0 expects 2 x MPI_INT",
    "counts": "rank 2 sends 2 x MPI_INT, but rank 1 expects 1 x MPI_INT",
    "blocks": "rank 2 sends 2 x MPI_INT, but rank 0 expects 1 x MPI_INT",
    "inter": "rank 0 of this group passed MPI_ROOT, but rank 0 of the remote group passed root 1",
    "short": INT_AS_FLOAT,
    "probed": INT_AS_FLOAT,
    "long": DOUBLE_AS_LONG,
    "long-probed": DOUBLE_AS_LONG,
    "plain": "rank 1 sent 2 x MPI_INT, but rank 2 receives 1 x MPI_DOUBLE",
    "struct": "sent .*{1 x MPI_INT, 1 x MPI_DOUBLE}, but .*{1 x MPI_DOUBLE, 1 x MPI_INT}",
}
LATE_REPORTS = {
    "dup": r"rank [01] called MPI_Barrier, but rank 2 called MPI_Comm_dup",
    "nonblocking": 'MPI_Ireduce, .* "solver": rank 0 passed MPI_SUM, but rank 2 passed MPI_MIN',
}
"""The calls that do not wait, so that the program may get further."""
BUFFER_REPORTS = {
    "send-first": "blocked in MPI_Send .*sending with tag 3 .*do not rely on buffering",
    "wait-first": "blocked in MPI_Wait .*sending with tag 3 .*do not rely on buffering",
    "changed": "of MPI_Isend to rank . with tag 3 on MPI_COMM_WORLD was changed before MPI_Wait",
    "changed-persistent": "of MPI_Send_init to rank . .* was changed before MPI_Waitall",
    "overlap": "MPI_Irecv from rank . with tag 1 .* overlaps .* MPI_Irecv from rank . with tag 0",
    "overlap-blocking": "MPI_Recv from rank . with tag 1 .* overlaps that of a pending MPI_Irecv",
    "aliased": "the send and receive buffers of MPI_Sendrecv overlap",
}
FILE = r'on file "ufs:da\\u{1b}ta"'
OBJECT_REPORTS = {
    "open": "on MPI_COMM_WORLD: rank 0 called MPI_File_open, but rank 1 called MPI_Barrier",
    "amode": r"passed MPI_MODE_RDWR \| MPI_MODE_CREATE, but rank 1 passed MPI_MODE_RDONLY",
    "name": 'file of MPI_File_open, .* rank 0 passed "out.0", but rank 1 passed "out.1"',
    "direction": f"{FILE}: rank 0 called MPI_File_write_all, but rank 1 called MPI_File_read_all",
    "skipped": "rank 0 called MPI_File_write_ordered, but rank 1 called MPI_File_set_view",
    "nonblocking": "rank 0 called MPI_File_iwrite_all, but rank 1 called MPI_File_sync",
    "split": "rank 0 called MPI_File_write_all_begin, but rank 1 called MPI_File_set_info",
    "size": f"size of MPI_File_set_size, in collective call 1 {FILE}: .* 8, but rank 1 passed 9",
    "preallocate": "size of MPI_File_preallocate, .* 8, but rank 1 passed 9",
    "atomicity": "flag of MPI_File_set_atomicity, .* false, but rank 1 passed true",
    "whence": "whence of MPI_File_seek_shared, .* MPI_SEEK_SET, but rank 1 passed MPI_SEEK_END",
    "datarep": 'datarep of MPI_File_set_view, .* "native", but rank 1 passed "external32"',
    "etype": "etype of MPI_File_set_view, .* 4 bytes, but rank 1 passed one of 2 bytes",
    "data": "MPI_File_write differ, .*link.*: .* 2 x MPI_FLOAT, but the view's etype is MPI_INT",
    "create": "rank 0 called MPI_Win_create, but rank 1 called MPI_Win_create_dynamic",
    "assertion": "assertions of MPI_Win_fence, .* neither .*, but rank 1 passed MPI_MODE_NOPRECEDE",
    "fence": 'window "halo": rank 0 called MPI_Win_fence, but rank 1 called MPI_Win_free',
    "preceded": 'MPI_MODE_NOPRECEDE is asserted, but operations on window "halo" precede',
    "unfenced": "MPI_Win_free: no MPI_Win_fence has completed the last operations",
    "put": "MPI_Put differ, .* 2 x MPI_INT, but the target's datatype is MPI_DOUBLE",
    "get": "MPI_Get differ, .* 2 x MPI_FLOAT, but the target's datatype is MPI_INT",
}
WITH_LINES = ("-g", "-O0")


def cited(report: str, source: str) -> list[str]:
    """The calls that a report cites. Each must be on the line that is given for it."""
    lines = (PROGRAMS / source).read_text().splitlines()
    citations = re.findall(rf"^  (.*?(MPI_\w+).*) from \w+ \({source}:(\d+)\)$", report, re.M)
    for _, function, number in citations:
        assert f"{function}(" in lines[int(number) - 1], report
    return [words for words, _, _ in citations]


@pytest.fixture
def mistakes(tutti: Tutti) -> Path:
    return tutti.compile(PROGRAMS / "mistakes.c", "standard", *WITH_LINES)


@pytest.fixture
def objects(tutti: Tutti) -> Path:
    return tutti.compile(PROGRAMS / "objects.c", "standard", *WITH_LINES)


@pytest.fixture
def traffic(tutti: Tutti) -> Path:
    return tutti.compile(PROGRAMS / "traffic.c")


@pytest.mark.parametrize("mistake", REPORTS | LATE_REPORTS)
def test_check_stops_and_names_both_sides(tutti: Tutti, mistakes: Path, mistake: str) -> None:
    outcome = tutti.mpiexec("--check", "-n", 3, mistakes, mistake)
    assert outcome.status != 0
    assert re.search(f"check: .*{(REPORTS | LATE_REPORTS)[mistake]}", outcome.stderr)
    assert mistake in LATE_REPORTS or "went on" not in outcome.stdout
    assert len(cited(outcome.stderr, "mistakes.c")) == 2, outcome.stderr


@pytest.mark.parametrize("mistake", OBJECT_REPORTS)
def test_check_finds_mismatches_on_files_and_windows(
    tutti: Tutti, objects: Path, mistake: str
) -> None:
    outcome = tutti.mpiexec("--check", "-n", 2, objects, mistake)
    assert outcome.status == 1
    assert re.search(f"check: .*{OBJECT_REPORTS[mistake]}", outcome.stderr), outcome.stderr
    is_local = mistake in ("data", "preceded", "unfenced", "put", "get")
    assert len(cited(outcome.stderr, "objects.c")) == (1 if is_local else 2), outcome.stderr


def test_check_lets_ranks_differ_where_they_may(tutti: Tutti, objects: Path) -> None:
    assert tutti.mpiexec("--check", "-n", 2, objects, "none").check().stderr == ""


def test_an_argument_error_gives_its_line(tutti: Tutti, objects: Path) -> None:
    launched = tutti.mpiexec("-n", 2, objects, "rank")
    assert launched.status != 0 and "rank 7 is not in the window" in launched.stderr
    [number] = re.findall(r", called from on_window \(objects.c:(\d+)\)", launched.stderr)
    assert "MPI_Win_lock(" in (PROGRAMS / "objects.c").read_text().splitlines()[int(number) - 1]
    source = "#include <mpi.h>\nint main(void) {\nMPI_Init(0, 0);\nMPI_Barrier(MPI_COMM_NULL);\n}"
    alone = tutti.run(tutti.compile(source, "standard", *WITH_LINES))
    assert re.search(r"MPI_Barrier: .*, called from main \(\w+\.c:4\)\n$", alone.stderr)


@pytest.mark.parametrize("mistake", BUFFER_REPORTS)
def test_check_finds_what_works_by_luck(tutti: Tutti, mistake: str) -> None:
    program = tutti.compile(PROGRAMS / "buffers.c", "standard", *WITH_LINES)
    assert tutti.mpiexec("-n", 2, program, mistake).check().stderr == ""
    outcome = tutti.mpiexec("--check", "-n", 2, program, mistake)
    assert outcome.status == 1
    assert re.search(BUFFER_REPORTS[mistake], outcome.stderr, re.DOTALL), outcome.stderr
    lines = 2 if mistake in ("changed", "changed-persistent", "overlap-blocking") else 1
    assert len(cited(outcome.stderr, "buffers.c")) == lines, outcome.stderr


def test_an_empty_message_needs_no_buffering(tutti: Tutti) -> None:
    program = tutti.compile(PROGRAMS / "buffers.c", "standard", *WITH_LINES)
    assert tutti.mpiexec("--check", "-n", 2, program, "empty-first").check().stderr == ""


def test_check_lists_what_is_left_at_the_end(tutti: Tutti, abi: str) -> None:
    program = tutti.compile(PROGRAMS / "mistakes.c", abi, *WITH_LINES)
    outcome = tutti.mpiexec("-n", 3, program, "leftovers", env={"TUTTI_CHECK": "1"}).check()
    assert cited(outcome.stderr, "mistakes.c") == [
        "MPI_Comm_dup was called",
        "MPI_Type_create_struct was called",
        "MPI_Irecv was called",
        "the sender called MPI_Send",
    ]
    assert sorted(re.sub(r"\n  .*", "", outcome.stderr).splitlines()) == [
        r'tutti: rank 1: check: leaked 1 communicator: "my\u{1b}[2Jgrid"',
        "tutti: rank 1: check: leaked 1 request",
        "tutti: rank 1: check: leaked 2 datatypes",
        "tutti: rank 2: check: 2 unreceived messages from rank 0 with tag 5 on MPI_COMM_WORLD"
        " (24 bytes)",
    ]


def test_check_is_silent_on_a_correct_program(tutti: Tutti) -> None:
    program = tutti.compile(CASES / "check_quiet.c")
    assert tutti.mpiexec("--check", "-n", 4, program).check().stderr == ""


def test_both_let_a_job_survive_deaths(tutti: Tutti) -> None:
    program = tutti.compile(CASES / "ft_storm.c")
    outcome = tutti.mpiexec("--ft", "--check", "--profile", "-n", 6, program, 1).check()
    assert "PASS" in outcome.stdout and "3 of 6 ranks" in outcome.stderr


def test_profile_counts_calls_and_bytes(tutti: Tutti, traffic: Path) -> None:
    report = tutti.mpiexec("--profile", "-n", 4, traffic).check().stderr
    counts = {
        name: tuple(map(int, figures.split()))
        for name, figures in re.findall(r"^(MPI_\w+)( +\d+ +\d+ +\d+)", report, re.MULTILINE)
    }
    assert counts["MPI_Isend"] == (40, 32000, 0)
    assert counts["MPI_Recv"] == (40, 0, 32000)
    assert counts["MPI_Wait"] == (40, 0, 0)
    assert counts["MPI_Allreduce"] == (40, 320, 320)
    assert counts["MPI_Sendrecv"] == (4, 16000, 16000)
    assert counts["MPI_Bcast"] == (4, 2400, 7200)
    assert re.search(r"4 ranks ran for .*\nOutside MPI: .* an imbalance of [\d.]+%", report)


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.markup: set[str] = set()
        self.texts: list[str] = []
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.markup |= {tag, *(name for name, _ in attrs)}

    def handle_data(self, data: str) -> None:
        self.texts.append(data)


def test_the_page_maps_traffic_and_keeps_arguments_as_text(tutti: Tutti, traffic: Path) -> None:
    argument = "</title></code><script src=x></script><img onerror='&lt;\"'>"
    tutti.mpiexec("--profile=run.html", "-n", 4, traffic, argument).check()
    page = Page(tutti.folder / "run.html")
    assert f"{traffic} {argument}" in page.texts
    assert not page.markup & {"script", "img", "link", "src", "href", "onerror"}
    cells = [text for text in page.texts if re.fullmatch(r"rank \d to rank \d: \d+ bytes", text)]
    ring = [(r, (r + hop) % 4, size) for r in range(4) for hop, size in ((1, 8000), (2, 4000))]
    summed = [(r, to, 80 + 2400 * (r == 1)) for r in range(4) for to in range(4) if to != r]
    assert cells == [f"rank {r} to rank {to}: {n} bytes" for r, to, n in sorted(ring) + summed]


def test_a_page_that_cannot_be_written_is_printed(tutti: Tutti, traffic: Path) -> None:
    report = tutti.mpiexec("-n", 1, traffic, env={"TUTTI_PROFILE": "no/run.html"}).check().stderr
    assert "MPI_Allreduce" in report and "cannot write" in report and "no/run.html" in report


def test_a_spawned_job_gets_a_page_of_its_own(tutti: Tutti) -> None:
    solver = tutti.compile(ROOT / "examples/resilient_solver.c")
    tutti.mpiexec("--ft", "--check", "--profile=run.html", "-n", 3, solver, 1, 50).check()
    [child] = tutti.folder.glob("run.*.html")
    assert "1 rank ran" in child.read_text()
    assert "2 of 3 ranks" in (tutti.folder / "run.html").read_text()
