// Prints how many exceptions from error handlers were caught. LEVEL is the thread level.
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
