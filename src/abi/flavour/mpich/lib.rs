//! Tutti with the MPICH ABI.

#[path = "../../mod.rs"]
pub mod abi;
mod flavour;
