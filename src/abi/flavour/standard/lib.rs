//! Tutti with the MPI-5.0 standard ABI.

#[path = "../../mod.rs"]
pub mod abi;
mod flavour;
