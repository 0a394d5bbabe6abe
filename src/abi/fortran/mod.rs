//! The Fortran bindings: `mpif.h`, `use mpi` and `use mpi_f08`, as gfortran and flang call them.
//!
//! Every argument arrives by reference, and the lengths of strings follow the last one. `mpi_f08`'s handles and
//! statuses have the layout of the older integers, so one wrapper serves all three methods. The exception is a buffer
//! in `mpi_f08`, which arrives as an array descriptor, unless the module was Open MPI's.
//!
//! The calling program vouches for every argument, as the standard makes it; that is what makes these functions sound.

#[macro_use]
mod names;

mod address;
mod argument;
mod attributes;
mod callbacks;
mod clock;
mod copies;
mod descriptor;
mod module_symbols;
#[cfg(abi = "mpich")]
mod mpich;
mod section;
mod special;
mod text;
#[rustfmt::skip]
mod wrappers;

/// An argument, whatever its type.
type Ref = *mut std::ffi::c_void;
