"""Files, where a test needs more than a plain job: a full disk, or the library's own output."""

import re

import pytest

from harness.cases import CASES
from harness.installed import Tutti

# Writes interleaved blocks and prints the outcome. Args: file, bytes per block, blocks, collective.
WRITER = r"""
#include "check.h"
int main(int argc, char **argv) {
    start();
    int block = arg(argc, argv, 2, 0), blocks = arg(argc, argv, 3, 0), length;
    char *data = calloc(blocks, block), text[MPI_MAX_ERROR_STRING] = "";
    MPI_Datatype view;
    MPI_File f;
    MPI_Type_vector(blocks, block, block * size, MPI_BYTE, &view);
    MPI_Type_commit(&view);
    OK(MPI_File_open(WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &f));
    OK(MPI_File_set_view(f, rank * block, MPI_BYTE, view, "native", MPI_INFO_NULL));
    OK(MPI_File_set_size(f, (MPI_Offset)size * blocks * block));
    long before = rss_kib();
    int e = (arg(argc, argv, 4, 1) ? MPI_File_write_all : MPI_File_write)(
        f, data, blocks * block, MPI_BYTE, MPI_STATUS_IGNORE);
    if (e) MPI_Error_string(e, text, &length);
    printf("full=%d grew=%ld %s\n", class_of(e) == MPI_ERR_NO_SPACE, rss_kib() - before, text);
    OK(MPI_File_close(&f));
    return finish(WORLD, "writer");
}
"""


@pytest.mark.parametrize("collective", [1, 0])
@pytest.mark.parametrize("block", [64, 1 << 20])
def test_a_full_disk_is_reported_on_every_rank(tutti: Tutti, block: int, collective: int) -> None:
    (tutti.folder / "small").mkdir()
    mounted = 'mount -t tmpfs -o size=1m none small && exec "$@"'
    job = (tutti.prefix / "bin/mpiexec", "-n", "3", tutti.compile(WRITER), "small/data")
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounted, "sh"]
    shown = tutti.run(*in_namespace, *job, block, (4 << 20) // block, collective).check().stdout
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
        assert outcome.status != 0 and "check: MPI_File_" in outcome.stderr, (name, outcome.output)


@pytest.mark.parametrize(("block", "way"), [(64, "two-phase"), (4 << 20, "direct")])
def test_the_timing_setting_names_the_way(tutti: Tutti, block: int, way: str) -> None:
    setting = {"TUTTI_IO_TIMING": "on"}
    outcome = tutti.mpiexec("-n", 2, tutti.compile(WRITER), "data", block, 2, env=setting).check()
    line = rf'MPI_File_write_all "data": {way}, {2 * block} bytes: exchange .*, I/O .*, waiting '
    assert len(re.findall(line, outcome.stderr)) == 2, outcome.stderr
