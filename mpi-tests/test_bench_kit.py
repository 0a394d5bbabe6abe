"""The archive of `make bench-kit` runs wherever it is unpacked, on both libraries."""

import re
from statistics import geometric_mean

import pytest

from harness import TESTS
from harness.installed import Tutti


def test_the_kit_compares_a_group(tutti: Tutti) -> None:
    archive = tutti.folder / "kit.tar.gz"
    tutti.run(TESTS / "run", "kit", "--prefix", tutti.prefix, "--to", archive, timeout=300).check()
    tutti.run("tar", "-C", tutti.folder, "-xf", archive).check()
    compare = tutti.folder / "tutti-bench-kit/compare"
    table = tutti.run(compare, "-n", 2, "-r", 1, "comm", timeout=120).check().stdout
    rows = re.findall(r"^(\w+) +([\d.]+) +([\d.]+) +[\d.]+x$", table, re.MULTILINE)
    assert [name for name, _, _ in rows] == ["dup", "split", "create", "create_group"]
    [score] = re.findall(r"^comm n=2 scores ([\d.]+)x$", table, re.MULTILINE)
    mean = geometric_mean(float(theirs) / float(ours) for _, theirs, ours in rows)
    assert float(score) == pytest.approx(mean, rel=0.01, abs=0.01)
