//! The kinds of object whose chapters are not built yet. No call creates one.

use super::prelude::*;

impl Kind for MPI_File {
    type Core = ();

    fn table() -> &'static Objects<Self> {
        static FILES: Objects<MPI_File> = Table::new(|_| None);
        &FILES
    }
}
