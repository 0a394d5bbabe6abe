/* Programs written for Open MPI include this for the MPIX_ calls, which Tutti's mpi.h declares itself. */
#include "mpi.h"

/* Buffers must be in host memory. */
#define MPIX_CUDA_AWARE_SUPPORT 0
#define MPIX_ROCM_AWARE_SUPPORT 0
