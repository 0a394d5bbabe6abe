/* Programs written for Open MPI include this for the MPIX_ calls, which Tutti's mpi.h declares itself. */
#include "mpi.h"

/* Buffers may be in CUDA's memory, and in no other device's. */
#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_ROCM_AWARE_SUPPORT 0
