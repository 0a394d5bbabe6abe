//! The core of Tutti: everything that does not depend on an ABI.
//!
//! A module imports only from those declared above it. The C entry points live in `src/abi`, which each of the
//! three shared libraries compiles against its own handles and constants.

pub mod error;

pub mod os;

pub mod runtime;

pub mod profile;

pub mod datatype;

pub mod op;

pub mod pml;

pub mod coll;

pub mod ft;

pub mod comm;

pub mod inspect;

pub mod rma;

pub mod io;
