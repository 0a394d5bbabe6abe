"""A process's first session after MPI_Finalize, which needs the engine to start again."""

from harness.installed import CASES, Tutti
from harness.packages import need_debian

LIFECYCLE = CASES / "comm_lifecycle.c"


def test_on_one_host_it_waits_for_a_late_rank(tutti: Tutti) -> None:
    outcome = tutti.mpiexec("-n", 3, tutti.compile(LIFECYCLE), 1, 4000)
    assert outcome.check().output == "PASS comm_lifecycle mode=1\n"


def test_over_the_fabric_it_is_refused(tutti: Tutti) -> None:
    need_debian(["libfabric1"])
    program = tutti.compile("""
        #include <mpi.h>
        int main(void) {
            MPI_Session session;
            MPI_Init(0, 0);
            MPI_Finalize();
            MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        }""")
    outcome = tutti.mpiexec("-n", 2, program, env={"TUTTI_TRANSPORT": "fabric"})
    assert outcome.status != 0
    assert "the first session must open before MPI_Finalize" in outcome.stderr
