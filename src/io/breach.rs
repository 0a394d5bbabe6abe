//! Checks that the library which the program was built for does not make. Only `--check` insists on them.

use crate::error::Result;
use crate::inspect;
use crate::runtime::vendor::Vendor;

pub const MPICH: &[Vendor] = &[Vendor::Mpich];
pub const OPEN_MPI: &[Vendor] = &[Vendor::OpenMpi];
pub const BOTH_VENDORS: &[Vendor] = &[Vendor::Mpich, Vendor::OpenMpi];

/// The outcome of a check, unless the program was built for one of `vendors`.
pub fn unless_under(vendors: &[Vendor], checked: Result<()>) -> Result<()> {
    checked.or_else(|breach| inspect::forgive_under(vendors, || breach))
}
