//! Splitting a communicator by what its members share: memory, a piece of hardware, or a process set.

use super::split::NONE;
use super::{Comm, Creation, Info, session};
use crate::error::Result;
use crate::os::cpu::{self, Level};
use crate::pml::{self, Peer};
use std::rc::Rc;

/// The info key that names a kind of hardware.
pub const RESOURCE_KEY: &str = "mpi_hw_resource_type";
const PROCESS_SET_KEY: &str = "mpi_pset_name";
const SHARED_MEMORY: &str = "mpi_shared_memory";
/// Programs know the kinds of hardware by the names that hwloc gives them.
const PROVIDER: &str = "hwloc://";

/// A kind of hardware: the whole host, or a level within it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Resource {
    name: &'static str,
    level: Option<Level>,
}

impl Resource {
    /// From the largest to the smallest.
    const ALL: [Self; 8] = [
        Self { name: "Machine", level: None },
        Self { name: "Package", level: Some(Level::Package) },
        Self { name: "NUMANode", level: Some(Level::Numa) },
        Self { name: "L3Cache", level: Some(Level::Cache(3)) },
        Self { name: "L2Cache", level: Some(Level::Cache(2)) },
        Self { name: "L1Cache", level: Some(Level::Cache(1)) },
        Self { name: "Core", level: Some(Level::Core) },
        Self { name: "PU", level: Some(Level::Thread) },
    ];

    fn named(name: &str) -> Option<Self> {
        let name = match name.to_ascii_lowercase().as_str() {
            "node" => "Machine",
            "socket" => "Package",
            "numa" => "NUMANode",
            "hwthread" => "PU",
            _ => name,
        };
        Self::ALL.into_iter().find(|resource| resource.name.eq_ignore_ascii_case(name))
    }

    /// The first processor of the one instance that this thread may run on, if it is confined to one.
    fn instance(self) -> Option<u32> {
        self.level.map_or(Some(0), cpu::instance)
    }
}

/// What the members of a new communicator have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locality {
    Job,
    Memory,
    Hardware(Resource),
    Process,
}

impl Locality {
    /// What the hints ask for, if it exists.
    pub fn requested(info: &Info) -> Option<Self> {
        match (info.get(RESOURCE_KEY), info.get(PROCESS_SET_KEY)) {
            (Some(name), _) => Self::named(name),
            (_, Some(set)) if set.eq_ignore_ascii_case(session::WORLD) => Some(Self::Job),
            (_, Some(set)) if set.eq_ignore_ascii_case(session::SELF) => Some(Self::Process),
            _ => None,
        }
    }

    /// The kind of hardware of this name.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.strip_prefix(PROVIDER).unwrap_or(name);
        if name == SHARED_MEMORY { Some(Self::Memory) } else { Resource::named(name).map(Self::Hardware) }
    }

    /// Which of the host's instances this process is confined to.
    fn instance(self) -> Option<u32> {
        if let Self::Hardware(resource) = self { resource.instance() } else { Some(0) }
    }

    fn may_include(self, peer: Peer) -> bool {
        match self {
            Self::Job => pml::process_id(peer).job == pml::process_id(pml::me()).job,
            Self::Memory => peer == pml::me() || pml::shares_memory(peer),
            Self::Hardware(_) => pml::host(peer) == pml::host(pml::me()),
            Self::Process => peer == pml::me(),
        }
    }
}

/// What every process says in a split by type: its key, the instance that it asks for, and its instance of each
/// resource. One layout serves all types, because any process may stay out by giving `MPI_UNDEFINED`.
type Place = [i32; FIRST_RESOURCE + Resource::ALL.len()];
const ASKED: usize = 1;
const FIRST_RESOURCE: usize = 2;

fn place(key: i32, asked: Option<u32>, find: fn(Resource) -> Option<u32>) -> Place {
    let number = |instance: Option<u32>| instance.map_or(NONE, |instance| instance as i32);
    std::array::from_fn(|column| match column {
        0 => key,
        ASKED => number(asked),
        _ => number(find(Resource::ALL[column - FIRST_RESOURCE])),
    })
}

impl Creation<'_> {
    /// A process with no locality, or not confined to one instance of it, gets no communicator.
    pub fn split_by(self, locality: Option<Locality>, key: i32) -> Result<Option<Rc<Comm>>> {
        let mine = place(key, locality.and_then(Locality::instance), |_| None);
        let census = self.census(mine)?;
        let locality = locality.filter(|_| mine[ASKED] != NONE);
        Ok(locality
            .and_then(|locality| census.child(|peer, place| place[ASKED] == mine[ASKED] && locality.may_include(peer))))
    }

    /// Splits by the largest kind of hardware that separates the members, and gives its name.
    pub fn split_unguided(self, key: i32) -> Result<Option<(Rc<Comm>, String)>> {
        let mine = place(key, Some(0), Resource::instance);
        let census = self.census(mine)?;
        for (column, resource) in (FIRST_RESOURCE..).zip(Resource::ALL) {
            let is_beside =
                |peer, place: Place| Locality::Hardware(resource).may_include(peer) && place[column] == mine[column];
            if census.everyone().any(|(peer, place)| place[ASKED] != NONE && !is_beside(peer, place)) {
                let child = (mine[column] != NONE).then(|| census.child(is_beside)).flatten();
                return Ok(child.map(|child| (child, uri(resource))));
            }
        }
        Ok(None)
    }
}

/// Says, for each kind of hardware, whether this process is confined to one instance of it.
pub fn hardware_resources() -> Info {
    let mut info = Info::default();
    for resource in Resource::ALL {
        info.set(&uri(resource), if resource.instance().is_some() { "true" } else { "false" });
    }
    info
}

fn uri(resource: Resource) -> String {
    format!("{PROVIDER}{}", resource.name)
}
