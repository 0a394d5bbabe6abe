"""Each way of installing works outside the checkout, for root and for an ordinary user.

Every test starts from a copy of the checkout, and removes it before it runs anything. The copy
takes what cargo has already compiled, so only the packaging is done again.
"""

import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT
from harness.apps import DEBIAN_PYTHON, INPUTS
from harness.cache import CACHE, cached_folder
from harness.installed import HELLO, Tutti, expect_hello
from harness.mpi4py import VERSION, wheel_python
from harness.old_glibc import old_glibc
from harness.packages import need_debian
from harness.process import Environment, Outcome, prepare, run

BUILT = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
USERS = ["root", "nobody"] if os.geteuid() == 0 else [None]


@dataclass(frozen=True)
class Account:
    """A user whose home holds `checkout`, and programs built for the older ABIs."""

    user: str | None
    """None for the one who runs the tests."""
    home: Path

    @property
    def checkout(self) -> Path:
        return self.home / "checkout"

    def run(self, *command: str | Path | int, trace: bool = False) -> Outcome:
        variables: Environment = {
            "HOME": self.home,
            "PATH": "/usr/bin:/bin",
            "CARGO": "true",
            "CARGO_TARGET_DIR": self.home / "built",
            "PIP_NO_INDEX": "1",
            "PIP_NO_CACHE_DIR": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "MAKEFLAGS": "",
            "FORTRAN": "no",
        }
        outcome = run(
            command, cwd=self.home, env=variables, timeout=300, trace=trace, user=self.user
        )
        return outcome.check()

    def make(self, *arguments: str) -> None:
        self.run("make", "-C", self.checkout, *arguments)

    def try_prefix(self, prefix: Path) -> None:
        shutil.rmtree(self.checkout)
        shutil.rmtree(self.home / "built")
        self.run(prefix / "bin/mpicc", HELLO.name, "-o", "standard")
        expect_hello(self.run("./standard", trace=True), prefix, ranks=1)
        for abi in ("mpich", "openmpi"):
            self.run(prefix / "bin/mpicc", f"--abi={abi}", HELLO.name, "-o", "older")
            expect_hello(self.run("./older", trace=True), prefix, ranks=1)
        for program in ("./standard", "./mpich", "./openmpi"):
            outcome = self.run(prefix / "bin/mpiexec", "-n", 3, program, trace=True)
            expect_hello(outcome, prefix, ranks=3)

    def try_on_old_glibc(self, prefix: Path) -> None:
        """As the one who runs the tests, since no other can read the cache."""
        mpicc, program = prefix / "bin/mpicc", self.home / "old"
        prepare([mpicc, *old_glibc().flags, HELLO, "-o", program])
        job = [*old_glibc().inside(self.home), prefix / "bin/mpiexec", "-n", 2, program]
        assert run(job).check().stdout == "Tutti sum 3\n"


@pytest.fixture(scope="module")
def skeleton(module_tutti: Tutti) -> Path:
    need_debian(["python3-venv", "python3-pip"])
    home = module_tutti.folder
    names = prepare(["git", "ls-files", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).exists(), names.splitlines()):
        (home / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, home / "checkout" / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        prepare(["git", *step], cwd=home / "checkout")
    for profile in ("release", "audit"):
        (home / "built" / profile).mkdir(parents=True)
        for file in (BUILT / profile).iterdir():
            if file.is_file() and file.suffix in ("", ".so", ".a"):
                shutil.copy(file, home / "built" / profile)
    for abi in ("mpich", "openmpi"):
        module_tutti.compile(HELLO, abi, name=abi)
    for file in (HELLO, INPUTS / "mpi4py_mix.py", mpi4py_wheel()):
        shutil.copy(file, home)
    return home


def mpi4py_wheel() -> Path:
    def download(folder: Path) -> None:
        pip = [str(wheel_python()), "-m", "pip", "download", "--only-binary", ":all:"]
        python = prepare([DEBIAN_PYTHON, "--version"]).split()[1]
        prepare([*pip, "--python-version", python, f"mpi4py=={VERSION}"], cwd=folder)

    return next(cached_folder(CACHE / f"mpi4py-{VERSION}/download", download).glob("*.whl"))


@pytest.fixture(params=USERS)
def account(request: pytest.FixtureRequest, skeleton: Path) -> Iterator[Account]:
    # Other users cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory(prefix="tutti-home-") as name:
        shutil.copytree(skeleton, name, dirs_exist_ok=True)
        if request.param == "nobody":
            prepare(["chown", "-R", "nobody:nogroup", name])
        yield Account(request.param, Path(name))


def test_make_install(account: Account) -> None:
    account.make("install", "PREFIX=~/my prefix")
    account.try_prefix(account.home / "my prefix")


def test_uninstall_removes_only_what_was_installed(account: Account) -> None:
    staging = account.home / "staging"
    strangers = staging / "opt/lib/libother.so"
    account.run("install", "-D", "/dev/null", strangers)
    for target in ("install", "install", "uninstall"):
        account.make(target, f"DESTDIR={staging}", "PREFIX=/opt")
        assert (staging / "opt/bin/mpiexec").exists() == (target == "install")
    assert [path for path in staging.rglob("*") if not path.is_dir()] == [strangers]


def test_tarball_is_relocatable(account: Account) -> None:
    account.make("package")
    (tarball,) = account.checkout.glob("target/*.tar.gz")
    account.run("tar", "xf", tarball)
    account.run("mv", tarball.name.removesuffix(".tar.gz"), "moved")
    account.try_prefix(account.home / "moved")
    account.try_on_old_glibc(account.home / "moved")


@pytest.mark.parametrize("source", ["folder", "git", "wheel"])
def test_pip_install(account: Account, source: str) -> None:
    environment = account.home / "environment"
    account.run(DEBIAN_PYTHON, "-m", "venv", "--without-pip", environment)
    pip = [DEBIAN_PYTHON, "-m", "pip", "--python", f"{environment}/bin/python"]
    requirement = f"git+file://{account.checkout}" if source == "git" else str(account.checkout)
    if source == "wheel":
        account.run(*pip, "wheel", requirement)
        requirement = str(next(account.home.glob("tutti_mpi-*.whl")))
        assert requirement.endswith(f"-py3-none-manylinux_2_28_{platform.machine()}.whl")
    account.run(*pip, "install", requirement, *account.home.glob("mpi4py-*.whl"))
    account.try_prefix(environment)
    account.try_on_old_glibc(environment)

    python = environment / "bin/python"
    alone = account.run(
        python, "-c", "from mpi4py import MPI; MPI.COMM_WORLD.Barrier()", trace=True
    )
    launched = account.run(
        environment / "bin/mpiexec", "-n", 2, python, "mpi4py_mix.py", trace=True
    )
    assert launched.stdout == "RESULT 214.0\n"
    assert [alone.library_fault(environment), launched.library_fault(environment)] == [None, None]


def test_the_wheels_tag_follows_what_its_files_need(tmp_path: Path) -> None:
    """A program that is linked in the usual way asks for the version of `__libc_start_main`."""
    (tmp_path / "dist/bin").mkdir(parents=True)
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    prepare(["cc", "main.c", "-o", "dist/bin/program"], cwd=tmp_path)
    script = "import wheel_backend; print(wheel_backend.platform_tag())"
    env = {"PYTHONPATH": ROOT / "tools/packaging"}
    tag = prepare([DEBIAN_PYTHON, "-B", "-c", script], cwd=tmp_path, env=env)
    assert tag == f"manylinux_2_34_{platform.machine()}\n"
