//! The kinds of object whose chapters are not built yet. No call creates one.

use super::prelude::*;

impl Kind for MPI_Comm {
    type Core = ();

    fn table() -> &'static Objects<Self> {
        static COMMS: Objects<MPI_Comm> = Table::new(|_| None);
        &COMMS
    }
}

impl Kind for MPI_Session {
    type Core = ();

    fn table() -> &'static Objects<Self> {
        static SESSIONS: Objects<MPI_Session> = Table::new(|_| None);
        &SESSIONS
    }
}

impl Kind for MPI_Win {
    type Core = ();

    fn table() -> &'static Objects<Self> {
        static WINDOWS: Objects<MPI_Win> = Table::new(|_| None);
        &WINDOWS
    }
}

impl Kind for MPI_File {
    type Core = ();

    fn table() -> &'static Objects<Self> {
        static FILES: Objects<MPI_File> = Table::new(|_| None);
        &FILES
    }
}
