"""Times Tutti beside Open MPI, Intel MPI and MPICH."""
