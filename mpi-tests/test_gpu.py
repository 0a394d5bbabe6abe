"""Device memory as a buffer: on the stand-in driver or, with GPU_DRIVER=real, on a real GPU."""

import os
import re
import sys
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT, TESTS
from harness.installed import CASES, Tutti, expect_pass
from harness.packages import PEERS
from harness.process import Environment, prepare, run
from harness.toolchain import NO_MPI

GPU = TESTS / "gpu"
IS_REAL = os.environ.get("GPU_DRIVER") == "real"
TIME_LIMIT = 80 if IS_REAL else 120

FABRIC = ["-genv", "TUTTI_TRANSPORT", "fabric"]
ROUTES = {
    "shared-memory": [],
    "fabric": FABRIC,
    "no-default-stream": ["-genv", "TUTTI_GPU_DEFAULT_STREAM", "off"],
    "early-copies": ["-genv", "STAND_IN_COPIES", "early"],
}
# Parts of gpu/buffers.c. Each group is one job, since a real context takes a second to make.
GROUPS = {
    "messages": "messages odd_messages datatypes packing",
    "collectives": "collectives reductions",
    "storage": "queries files windows",
    "contexts": "contexts reset",
}

stand_in_only = pytest.mark.skipif(IS_REAL, reason="needs the stand-in driver")
real_only = pytest.mark.skipif(not IS_REAL, reason="needs a real GPU: make test-gpu")


def on(route: str, *values: str | int):
    """A test's parameters, of which the route is the first."""
    marks = [stand_in_only] if "STAND_IN" in " ".join(ROUTES[route]) else []
    if route == "fabric" and IS_REAL and not find_library("fabric"):
        marks.append(pytest.mark.skip(reason="libfabric is missing"))
    return pytest.param(route, *values, marks=marks)


@dataclass(frozen=True)
class Gpu:
    tutti: Tutti
    env: Environment

    def build(self, source: Path, abi: str = "standard") -> Path:
        return self.tutti.compile(source, abi, "-O1", "-ldl")

    def launch(self, *words: str | Path | int) -> str:
        """Fails with all that the ranks said, as a real GPU may not be at hand for a second run."""
        job = self.tutti.job(*words)
        outcome = run(job, timeout=TIME_LIMIT, cwd=self.tutti.folder, env=self.env)
        if outcome.status or outcome.timed_out:
            log = "\n".join(line[:500] for line in outcome.output.splitlines()[:60])
            pytest.fail(f"{outcome.ending} from {outcome.command}\n{log}", pytrace=False)
        return outcome.output

    def passes(self, *words: str | Path | int) -> str:
        output = self.launch(*words)
        verdict = re.search(r"^PASS .* on (.*)", output, re.MULTILINE)
        assert verdict, output
        assert (verdict[1] != "stand-in") == IS_REAL, output
        return output

    def parts(self, flags: list[str], ranks: int, names: str, abi: str = "standard") -> str:
        program = self.build(GPU / "buffers.c", abi)
        return self.passes(*flags, "-n", ranks, program, *names.split())


@pytest.fixture(scope="module")
def driver(tmp_path_factory: pytest.TempPathFactory) -> Environment:
    if IS_REAL:
        return {}
    folder = tmp_path_factory.mktemp("stand-in")
    prepare(["make", "-f", GPU / "gpu.mk", "gpu-stand-in", f"GPU_STAND_IN={folder}"], cwd=ROOT)
    return {"LD_LIBRARY_PATH": folder}


@pytest.fixture
def gpu(tutti: Tutti, driver: Environment) -> Gpu:
    return Gpu(tutti, driver)


# This comes first since it is the longest: the libraries are slow to import.
@real_only
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_mpi4py(gpu: Gpu, library: str) -> None:
    python = [sys.executable, "-m", "mpi4py", GPU / "arrays.py", library]
    assert f"PASS arrays of {library}" in gpu.launch("-n", 2, *python)


@stand_in_only
def test_the_stand_in_is_strict(gpu: Gpu) -> None:
    expect_pass(gpu.tutti.run(gpu.tutti.compile(GPU / "strictness.c", NO_MPI), env=gpu.env))


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize(
    ("route", "ranks"),
    [on(route, ranks) for route in ("shared-memory", "fabric") for ranks in (2, 3)],
)
def test_buffers(gpu: Gpu, route: str, ranks: int, group: str) -> None:
    gpu.parts(ROUTES[route], ranks, GROUPS[group])


@pytest.mark.parametrize("route", [on("early-copies"), on("no-default-stream")])
def test_other_orders_of_copies(gpu: Gpu, route: str) -> None:
    gpu.parts(ROUTES[route], 2, "datatypes packing windows long_messages")


@pytest.mark.parametrize("route", [on("shared-memory"), on("fabric")])
def test_long_messages(gpu: Gpu, route: str) -> None:
    gpu.parts(ROUTES[route], 2, "long_messages long_datatypes")


def test_long_collectives(gpu: Gpu) -> None:
    gpu.parts([], 3, "long_collectives")


@stand_in_only
@pytest.mark.parametrize("part", ["resources", "failures collective_failures"])
@pytest.mark.parametrize(("route", "ranks"), [on("shared-memory", 3), on("fabric", 2)])
def test_use_of_the_driver(gpu: Gpu, route: str, ranks: int, part: str) -> None:
    flags = ["-genv", "TUTTI_BACKGROUND_PROGRESS", "off"] if part == "resources" else []
    gpu.parts([*ROUTES[route], *flags], ranks, part)


@pytest.mark.parametrize(("vendor", "peer"), [("mpich", "mpich5"), ("openmpi", "ompi5")])
def test_older_abis(gpu: Gpu, vendor: str, peer: str) -> None:
    if IS_REAL and not (PEERS / peer / "include/mpi.h").exists():
        pytest.skip(f"the headers of {peer} would need a download")
    gpu.parts([], 2, "queries odd_messages datatypes packing collectives windows", vendor)


def test_check_raises_no_alarm(gpu: Gpu) -> None:
    output = gpu.parts(["--check"], 2, "messages datatypes collectives files windows")
    assert "tutti:" not in output, output


@pytest.mark.parametrize("when", ["never", "early", "idle"])
def test_when_the_driver_is_loaded(gpu: Gpu, when: str) -> None:
    assert f"PASS loading {when}" in gpu.launch("-n", 2, gpu.build(GPU / "loading.c"), when)


@pytest.mark.parametrize(
    ("route", "ranks", "seed", "threads"),
    [
        on("shared-memory", 2, 1, 1),
        on("shared-memory", 3, 2, 2),
        on("fabric", 3, 3, 1),
        on("early-copies", 2, 4, 2),
    ],
)
def test_soak(gpu: Gpu, route: str, ranks: int, seed: int, threads: int) -> None:
    rounds, left_out, spawned, has_gpu = 2, 0, 0, 1
    soak = [gpu.build(CASES / "soak.c"), seed, rounds, threads, left_out, spawned, has_gpu]
    gpu.passes(*ROUTES[route], "-n", ranks, *soak)


@stand_in_only
def test_the_benchmark_gets_right_results(gpu: Gpu) -> None:
    output = gpu.launch("-n", 2, gpu.build(GPU / "bench.c"), 32768)
    cases = ["message", "8-byte rows", "512-byte rows", "indexed", "allreduce", "bcast", "alltoall"]
    measured = re.findall(r"^(.*?) +\d+ B .* ratio +\d", output, re.MULTILINE)
    assert set(measured) == {"host ping-pong", *cases}, output
