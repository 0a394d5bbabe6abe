"""Fixtures for the end-to-end tests. They try dist/, or the prefix that `--prefix` names."""

from pathlib import Path

import pytest

from harness import ROOT
from harness.installed import Tutti
from harness.toolchain import ABIS


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--prefix", type=Path, default=ROOT / "dist", help="where Tutti is installed")


@pytest.fixture(scope="session")
def prefix(pytestconfig: pytest.Config) -> Path:
    return Path(pytestconfig.getoption("prefix")).resolve()


@pytest.fixture
def tutti(prefix: Path, tmp_path: Path) -> Tutti:
    return Tutti(prefix, tmp_path)


@pytest.fixture(params=ABIS)
def abi(request: pytest.FixtureRequest) -> str:
    """Repeats a test for each ABI."""
    return str(request.param)
