"""The library inside someone else's process: containers' namespaces, and C++ exceptions."""

import shutil

import pytest

from harness.installed import CASES, PROGRAMS, expect_pass
from harness.packages import need_debian

NAMESPACES = {
    "pid": ["--pid", "--fork", "--mount-proc"],
    "pid_with_foreign_proc": ["--pid", "--fork"],
    "user": ["--user", "--map-root-user"],
    "both": ["--user", "--map-root-user", "--pid", "--fork", "--mount-proc"],
}

SHARES = PROGRAMS / "shares.c"
THROWS = PROGRAMS / "throws.cc"


@pytest.fixture(params=NAMESPACES)
def unshare(request, tutti):
    command = ["unshare", *NAMESPACES[request.param]]
    if tutti.run(*command, "true").status != 0:
        pytest.skip("this machine allows no such namespace")
    return command


def test_ranks_in_namespaces_of_their_own_share_the_right_memory(tutti, unshare):
    program = tutti.compile(SHARES, "standard", "-no-pie")
    expect_pass(tutti.mpiexec("-n", 2, *unshare, program))
    expect_pass(tutti.mpiexec("-n", 1, program, ":", *unshare, program))


def test_so_they_do_under_another_launcher(tutti, unshare):
    need_debian(["mpich"])
    program = tutti.compile(SHARES, "standard", "-no-pie")
    expect_pass(tutti.run("mpiexec.mpich", "-n", 2, *unshare, program))


def test_ranks_in_namespaces_write_one_file(tutti, unshare):
    program = tutti.compile(CASES / "io_views.c")
    expect_pass(tutti.mpiexec("-n", 3, *unshare, program))


@pytest.mark.parametrize("level", ["MPI_THREAD_SINGLE", "MPI_THREAD_MULTIPLE"])
def test_an_exception_from_an_error_handler_reaches_the_program(tutti, abi, level):
    flags = [f"-DLEVEL={level}", "-DMPICH_SKIP_MPICXX", "-DOMPI_SKIP_MPICXX", "-lstdc++"]
    program = tutti.compile(THROWS, abi, *flags)
    assert tutti.mpiexec("-n", 2, program).check().stdout == "8\n8\n"


@pytest.mark.parametrize("vendor", ["mpich", "openmpi"])
@pytest.mark.parametrize("place", ["container", "host"])
def test_a_rank_without_tutti_is_an_error(tutti, vendor, place):
    need_debian(["bubblewrap"])
    program = tutti.compile(SHARES, vendor)
    if place == "container":
        hide = ["--new-session", "--unshare-pid", "--dev-bind", "/", "/", "--tmpfs", tutti.prefix]
        launch = [tutti.prefix / "bin/mpiexec", "-n", 2, "bwrap", *hide]
    else:
        (tutti.folder / "bin").mkdir()
        launch = [shutil.copy(tutti.prefix / "bin/mpiexec", tutti.folder / "bin"), "-n", 2]
    assert tutti.run(*launch, "echo", "plain").check().stdout == "plain\n" * 2
    outcome = tutti.run(*launch, program)
    assert outcome.status != 0 and not outcome.timed_out and outcome.stdout == ""
    if "mpich" in vendor:
        assert "is missing on this host or in this container" in outcome.stderr
    else:
        assert "Tutti-is-missing-here-or-the-program-is-linked-statically" in outcome.stderr


def test_the_users_own_hook_is_kept(tutti):
    launch = [tutti.prefix / "bin/mpiexec", "-n", 1, "-x", "OMPI_MCA_hook=comm_method"]
    assert tutti.run(*launch, "printenv", "OMPI_MCA_hook").check().stdout == "comm_method\n"
