//! Tutti with the Open MPI ABI.

#[path = "../../mod.rs"]
pub mod abi;
mod flavour;
