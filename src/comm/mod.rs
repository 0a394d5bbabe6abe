//! Groups, communicators and sessions, the ways to make them, and the start and end of MPI in a process.

mod bridge;
mod communicator;
mod context;
mod creation;
pub mod dynamic;
mod group;
mod hints;
mod info;
mod lifecycle;
mod locality;
mod mailbox;
mod session;
mod split;
mod subgroup;
pub mod topology;
pub mod ulfm;
mod wire;

pub use communicator::Comm;
pub use creation::Creation;
pub use group::{Group, Likeness, RankRange};
pub use hints::{Hints, MEMORY_KINDS};
pub use info::Info;
pub use lifecycle::{
    ThreadLevel, abort, finalize, init, is_active, is_finalized, is_initialized, is_main_thread, own, thread_level,
    world,
};
pub use locality::{Locality, RESOURCE_KEY, hardware_resources};
pub use session::{PROCESS_SETS, Session, SessionId};
pub use topology::Topology;
pub use ulfm::Agreed;
