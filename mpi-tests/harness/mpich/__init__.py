"""MPICH's test suite, built and run without its configure script."""
