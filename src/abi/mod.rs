//! The C interface, written once. Each of the three libraries compiles it against its own `crate::flavour`.
//!
//! An entry point converts its arguments, calls the core, and reports. It is written as `PMPI_X`; the name `MPI_X`
//! is generated.
#![allow(non_snake_case, non_camel_case_types, reason = "the standard chose the names")]
#![allow(clippy::missing_safety_doc, clippy::too_many_arguments, reason = "the standard specifies the entry points")]

// Foundations.
pub mod alias;
pub mod boundary;
pub mod constants;
pub mod convert;
pub mod handles;
pub mod object;
pub mod other_abi;
pub mod prelude;
pub mod sentinel;
pub mod table;
pub mod types;

// Other languages, and calls that the standard has removed.
#[cfg(abi = "openmpi")]
mod cxx;
#[cfg(feature = "fortran")]
mod fortran;
mod removed;

// Generated.
mod aliases;
mod lacking;

// Chapters.
pub mod attribute;
pub mod attribute_calls;
pub mod buffered;
pub mod collective;
pub mod communicator;
pub mod constructors;
pub mod datatype;
pub mod environment;
pub mod errhandler;
pub mod errhandler_calls;
pub mod error_code;
mod extension;
pub mod file;
pub mod group;
pub mod info;
pub mod init;
pub mod interop;
pub mod lanes;
mod leaks;
pub mod memory;
pub mod op;
pub mod p2p;
pub mod process;
pub mod request;
pub mod session;
pub mod status;
pub mod tools;
pub mod topology;
pub mod ulfm;
pub mod window;
