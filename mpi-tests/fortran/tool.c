/* A profiling tool that replaces only C's names, and prints each call that it sees. */
#include <mpi.h>
#include <stdio.h>

#define REPLACE(name, parameters, arguments) \
    int MPI_##name parameters { \
        puts(#name); \
        return PMPI_##name arguments; \
    }

REPLACE(Init, (int *argc, char ***argv), (argc, argv))
REPLACE(Barrier, (MPI_Comm comm), (comm))
REPLACE(Bcast, (void *data, int count, MPI_Datatype type, int root, MPI_Comm comm), (data, count, type, root, comm))
REPLACE(Comm_size, (MPI_Comm comm, int *size), (comm, size))
REPLACE(Finalize, (void), ())
