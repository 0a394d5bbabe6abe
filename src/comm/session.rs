//! MPI Sessions and their process sets.

use super::{Group, Info, MEMORY_KINDS, ThreadLevel, lifecycle};
use crate::error::Result;
use crate::os::lock::Guarded;
use crate::pml::{self, Members};
use crate::{bail, error, runtime};
use std::cell::Cell;
use std::num::NonZeroU64;
use std::rc::Rc;

pub(super) const WORLD: &str = "mpi://WORLD";
pub(super) const SELF: &str = "mpi://SELF";
pub const PROCESS_SETS: [&str; 2] = [WORLD, SELF];
const LEVEL_KEY: &str = "thread_level";

static NEXT_ID: Guarded<Cell<NonZeroU64>> = Guarded::new(Cell::new(NonZeroU64::MIN));

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(NonZeroU64);

pub struct Session {
    id: SessionId,
    level: ThreadLevel,
}

impl Session {
    pub fn open(info: &Info) -> Result<Rc<Session>> {
        let level = match info.get(LEVEL_KEY) {
            None => ThreadLevel::Multiple,
            Some(name) => ThreadLevel::named(name).ok_or_else(|| error!(Arg, "{name:?} is not a thread level"))?,
        };
        lifecycle::open_session()?;
        Ok(Rc::new(Session { id: SessionId(NEXT_ID.replace(NEXT_ID.get().saturating_add(1))), level }))
    }

    /// Called once, by `MPI_Session_finalize`.
    pub fn close(&self) {
        super::ulfm::close_session(self.id);
        lifecycle::close_session();
    }

    pub fn id(&self) -> SessionId {
        self.id
    }

    pub fn info(&self) -> Info {
        let mut info = Info::default();
        info.set(LEVEL_KEY, self.level.name());
        info.set(MEMORY_KINDS.0, MEMORY_KINDS.1);
        info
    }

    pub fn group(&self, process_set: &str) -> Result<Group> {
        let members = match process_set {
            name if name.eq_ignore_ascii_case(WORLD) => Members::range(runtime::job()?.size()),
            name if name.eq_ignore_ascii_case(SELF) => Members::new([pml::me()]),
            name => bail!(Arg, "there is no process set {name:?}, only {WORLD} and {SELF}"),
        };
        Ok(Group::new(Rc::new(members), Some(self.id)))
    }

    pub fn process_set_info(&self, process_set: &str) -> Result<Info> {
        let mut info = Info::default();
        info.set("mpi_size", self.group(process_set)?.size());
        Ok(info)
    }
}
