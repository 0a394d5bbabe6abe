//! Reduction operations and their kernels.
