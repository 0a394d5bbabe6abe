"""The library inside someone else's process: containers' namespaces, and C++ exceptions."""

import pytest

from harness.cases import CASES
from harness.packages import need_debian

NAMESPACES = {
    "pid": ["--pid", "--fork", "--mount-proc"],
    "pid_with_foreign_proc": ["--pid", "--fork"],
    "user": ["--user", "--map-root-user"],
    "both": ["--user", "--map-root-user", "--pid", "--fork", "--mount-proc"],
}

# Not position-independent, so a copy from the wrong process finds an array at the same address.
SHARES = r"""
#include "check.h"
enum { N = 1 << 18 };
static int out[N], in[N], exposed[N];
int main(void) {
    int *base, *theirs, unit, wrong = 0;
    MPI_Aint bytes;
    MPI_Win shared, window;
    start();
    for (int i = 0; i < N; i++) out[i] = exposed[i] = rank + 1;
    for (int round = 0; round < 4; round++) {
        memset(in, 0, sizeof in);
        MPI_Barrier(WORLD);
        if (rank == 0) OK(MPI_Send(out, N, MPI_INT, 1, 0, WORLD));
        if (rank == 1) OK(MPI_Recv(in, N, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
        for (int i = 0; i < N; i++) wrong += in[i] != rank;
    }
    OK(MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, WORLD, &window));
    MPI_Win_fence(0, window);
    OK(MPI_Get(in, N, MPI_INT, !rank, 0, N, MPI_INT, window));
    MPI_Win_fence(0, window);
    for (int i = 0; i < N; i++) wrong += in[i] != !rank + 1;
    OK(MPI_Win_allocate_shared(4, 4, MPI_INFO_NULL, WORLD, &base, &shared));
    *base = rank + 1;
    for (int i = 0; i < 300; i++) OK(MPI_Barrier(WORLD));
    OK(MPI_Win_shared_query(shared, !rank, &bytes, &unit, &theirs));
    CHECK(!wrong && *theirs == !rank + 1, "%d items are wrong", wrong);
    MPI_Win_free(&shared);
    MPI_Win_free(&window);
    return finish(WORLD, "shares");
}
"""

THROWS = r"""
#include <mpi.h>
#include <cstdio>
#include <stdexcept>
static void raise_it(MPI_Comm *, int *code, ...) { throw std::runtime_error("from the handler"); }
template <class Call> static int caught(Call call) {
    try { call(); } catch (const std::runtime_error &) { return 1; }
    return 0;
}
int main() {
    int level, word = 0, all = 0;
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Init_thread(nullptr, nullptr, LEVEL, &level);
    MPI_Comm_create_errhandler(raise_it, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    int mine = caught([&] { MPI_Send(&word, 1, MPI_INT, 99, 0, comm); });
    mine += caught([&] { MPI_Bcast(&word, -1, MPI_INT, 0, comm); });
    mine += caught([&] { MPI_Type_size(MPI_DATATYPE_NULL, &word); });
    mine += caught([&] { MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER); });
    MPI_Allreduce(&mine, &all, 1, MPI_INT, MPI_SUM, comm);
    MPI_Comm_free(&comm);
    std::printf("%d\n", all);
    return MPI_Finalize();
}
"""


@pytest.fixture(params=NAMESPACES)
def unshare(request, tutti):
    command = ["unshare", *NAMESPACES[request.param]]
    if tutti.run(*command, "true").status != 0:
        pytest.skip("this machine allows no such namespace")
    return command


def test_ranks_in_namespaces_of_their_own_share_the_right_memory(tutti, unshare):
    program = tutti.compile(SHARES, "standard", "-no-pie")
    assert "PASS" in tutti.mpiexec("-n", 2, *unshare, program).check().stdout
    assert "PASS" in tutti.mpiexec("-n", 1, program, ":", *unshare, program).check().stdout


def test_so_they_do_under_another_launcher(tutti, unshare):
    need_debian(["mpich"])
    program = tutti.compile(SHARES, "standard", "-no-pie")
    assert "PASS" in tutti.run("mpiexec.mpich", "-n", 2, *unshare, program).check().stdout


def test_ranks_in_namespaces_write_one_file(tutti, unshare):
    program = tutti.compile(CASES / "io_views.c")
    assert "PASS" in tutti.mpiexec("-n", 3, *unshare, program).check().stdout


@pytest.mark.parametrize("level", ["MPI_THREAD_SINGLE", "MPI_THREAD_MULTIPLE"])
def test_an_exception_from_an_error_handler_reaches_the_program(tutti, abi, level):
    flags = [f"-DLEVEL={level}", "-DMPICH_SKIP_MPICXX", "-DOMPI_SKIP_MPICXX", "-lstdc++"]
    program = tutti.compile(THROWS, abi, *flags, suffix=".cc")
    assert tutti.mpiexec("-n", 2, program).check().stdout == "8\n8\n"
