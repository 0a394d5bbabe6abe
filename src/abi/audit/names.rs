//! The names by which programs ask for an MPI library.

use crate::text::after;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    Standard,
    Mpich,
    OpenMpi,
}

/// The names that programs ask for, each with its ABI.
const NAMES: [(&[u8], Abi); 13] = [
    (b"libmpi_abi.so.1", Abi::Standard),
    (b"libmpi.so.12", Abi::Mpich),
    (b"libmpich.so.12", Abi::Mpich),
    (b"libmpi.so.0", Abi::Mpich),
    (b"libmpifort.so.12", Abi::Mpich),
    (b"libmpichfort.so.12", Abi::Mpich),
    (b"libmpicxx.so.12", Abi::Mpich),
    (b"libmpichcxx.so.12", Abi::Mpich),
    (b"libmpi.so.40", Abi::OpenMpi),
    (b"libmpi_mpifh.so.40", Abi::OpenMpi),
    (b"libmpi_usempif08.so.40", Abi::OpenMpi),
    (b"libmpi_usempi_ignore_tkr.so.40", Abi::OpenMpi),
    (b"libmpi_cxx.so.40", Abi::OpenMpi),
];

/// All the names of `abi`, its main one first.
pub fn names_of(abi: Abi) -> impl Iterator<Item = &'static [u8]> {
    NAMES.iter().filter(move |(_, other)| *other == abi).map(|(name, _)| *name)
}

/// The name of Tutti's file that stands in for `asked`, and its ABI. A bare `libmpi.so` is of the ABI `in_use`.
pub fn identify(asked: &[u8], in_use: Abi) -> Option<(&'static [u8], Abi)> {
    if matches!(after(asked, b"libmpi.so"), Some([])) {
        return Some((names_of(in_use).next()?, in_use));
    }
    // Also a longer version, as in `libmpi.so.40.30.4`, or none, as in `libmpich.so`.
    let fits = |name| matches!(after(asked, name), Some([] | [b'.', ..]));
    let is_unversioned = |name| matches!((asked, after(name, asked)), ([.., b's', b'o'], Some([b'.', ..])));
    NAMES.iter().copied().find(|(name, _)| fits(name) || is_unversioned(name))
}
