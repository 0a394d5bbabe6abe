//! The library that the program was built for. What that one lets pass, and gets right, passes here too.

use crate::os::lock::Guarded;
use std::cell::Cell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    /// With Intel MPI and the others of its ABI.
    Mpich,
    OpenMpi,
}

static VENDOR: Guarded<Cell<Option<Vendor>>> = Guarded::new(Cell::new(None));

/// `None` for the standard ABI, under which nothing is forgiven.
pub fn set(vendor: Option<Vendor>) {
    VENDOR.set(vendor);
}

pub fn is_among(vendors: &[Vendor]) -> bool {
    VENDOR.get().is_some_and(|vendor| vendors.contains(&vendor))
}
