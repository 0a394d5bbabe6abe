/* Programs written for Open MPI include this for the MPIX_ calls, which Tutti's mpi.h declares itself. */
#include "mpi.h"
