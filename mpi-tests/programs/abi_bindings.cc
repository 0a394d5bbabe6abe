// Uses what Open MPI 4's C++ bindings leave to their library. test_abi.py builds and runs it.
#include <cstdio>
#include <mpi.h>

static void add(const void *in, void *inout, int length, const MPI::Datatype &type) {
    if (type.Get_size() != sizeof(int)) MPI_Abort(MPI_COMM_WORLD, 1);
    for (int i = 0; i < length; i++) static_cast<int *>(inout)[i] += static_cast<const int *>(in)[i];
}

int main() {
    MPI_Init(nullptr, nullptr);
    MPI::Intracomm none, world(MPI_COMM_WORLD);
    MPI::Datatype type = MPI::Datatype(MPI_INT).Dup();
    MPI::Op op;
    op.Init(add, true);
    int mine = world.Get_rank() + 1, sum = 0;
    world.Allreduce(&mine, &sum, 1, type, op);
    type.Free();
    if (MPI_Comm(none) == MPI_COMM_NULL && MPI_Datatype(type) == MPI_DATATYPE_NULL) printf("%d\n", sum);
    return MPI_Finalize();
}
