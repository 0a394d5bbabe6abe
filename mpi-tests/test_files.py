"""Files, where a test needs more than a plain job: a full disk, or the library's own output."""

import re

import pytest

from harness.installed import CASES, PROGRAMS, Tutti

WRITER = PROGRAMS / "writer.c"


@pytest.mark.parametrize("collective", [1, 0])
@pytest.mark.parametrize("block", [64, 1 << 20])
def test_a_full_disk_is_reported_on_every_rank(tutti: Tutti, block: int, collective: int) -> None:
    (tutti.folder / "small").mkdir()
    mounted = 'mount -t tmpfs -o size=1m none small && exec "$@"'
    job = ("-n", 3, tutti.compile(WRITER), "small/data", block, (4 << 20) // block, collective)
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounted, "sh"]
    shown = tutti.mpiexec(*job, under=in_namespace).check().stdout
    assert len(re.findall(r"full=1 .*small/data.*No space left", shown)) == 3, shown


def test_memory_does_not_grow_with_the_number_of_pieces(tutti: Tutti) -> None:
    shown = tutti.mpiexec("-n", 2, tutti.compile(WRITER), "data", 4, 8 << 20).check().stdout
    growths = [int(kib) for kib in re.findall(r"full=0 grew=(-?\d+) \n", shown)]
    # A list of a rank's pieces alone would take 128 MiB, and a copy of its data 32.
    assert len(growths) == 2 and max(growths) < 24 << 10, shown


def test_check_reports_each_forgiven_breach(tutti: Tutti, abi: str) -> None:
    program = tutti.compile(CASES / "io_breaches.c", abi)
    names = re.findall(r"breach (\w+)", tutti.mpiexec("-n", 2, program, "list").check().stdout)
    assert names
    for name in names:
        outcome = tutti.mpiexec("--check", "-n", 2, program, name)
        report = re.search("check: (ranks disagree on .*)?MPI_File_", outcome.stderr)
        assert outcome.status != 0 and report, (name, outcome.output)


@pytest.mark.parametrize(("block", "way"), [(64, "two-phase"), (4 << 20, "direct")])
def test_the_timing_setting_names_the_way(tutti: Tutti, block: int, way: str) -> None:
    setting = {"TUTTI_IO_TIMING": "on"}
    outcome = tutti.mpiexec("-n", 2, tutti.compile(WRITER), "data", block, 2, env=setting).check()
    line = rf'MPI_File_write_all "data": {way}, {2 * block} bytes: exchange .*, I/O .*, waiting '
    assert len(re.findall(line, outcome.stderr)) == 2, outcome.stderr
