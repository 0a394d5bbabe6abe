"""Which jobs the first comments of a case stand for. A job that is dropped would fail nothing."""

import pytest

from harness.cases import Case
from harness.process import CommandFailed
from harness.runner import Launcher

TWO_BLOCKS = """\
// launch: --ft
// ranks: 2 5
// ranks: 3
// runs: 7
// abis: mpich
// launch: | -genv A on
// launch: -genv B 1
"""


@pytest.fixture
def jobs(prefix, tmp_path):
    def names(header, abi, ranks=None, runs=None):
        source = tmp_path / "case.c"
        source.write_text(header)
        tests = Case(source, abi, Launcher(prefix), tmp_path).tests(ranks, runs)
        return [test.name.removeprefix(f"[{abi}] ") for test in tests]

    return names


def test_each_block_has_its_own_combinations(jobs):
    first = ["--ft -n 2 ./case", "--ft -n 5 ./case"]
    second = ["-n 3 ./case 7", "-genv A on -n 3 ./case 7", "-genv B 1 -n 3 ./case 7"]
    assert jobs(TWO_BLOCKS, "standard") == first
    assert jobs(TWO_BLOCKS, "mpich") == first + second


def test_the_command_line_replaces_ranks_and_runs(jobs):
    assert jobs(TWO_BLOCKS, "standard", "4", "1 | 2") == [
        "--ft -n 4 ./case 1",
        "--ft -n 4 ./case 2",
    ]


@pytest.mark.parametrize(
    ("header", "complaint"),
    [
        ("// runs: 1\n", "no `ranks:` line"),
        ("// ranks: 2\n// abis: ompi\n", "no ABI is called ompi"),
    ],
)
def test_a_header_that_would_run_nothing_is_refused(jobs, header, complaint):
    with pytest.raises(CommandFailed, match=complaint):
        jobs(header, "standard")
