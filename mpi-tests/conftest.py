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


@pytest.fixture(scope="session")
def builds(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("builds")


@pytest.fixture
def tutti(prefix: Path, tmp_path: Path, builds: Path) -> Tutti:
    return Tutti(prefix, tmp_path, builds)


@pytest.fixture(scope="module")
def module_tutti(prefix: Path, tmp_path_factory: pytest.TempPathFactory, builds: Path) -> Tutti:
    """For a fixture that serves all the tests of a file."""
    return Tutti(prefix, tmp_path_factory.mktemp("module"), builds)


@pytest.fixture(params=ABIS)
def abi(request: pytest.FixtureRequest) -> str:
    """Repeats a test for each ABI."""
    return str(request.param)
