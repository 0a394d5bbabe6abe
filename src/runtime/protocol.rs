//! What Tutti's own `mpiexec` and its ranks tell each other, beyond PMI-1.
//!
//! A rank needs no exchange to start: its [`Invitation`] is in the environment, and the [`Manifest`] in an inherited
//! memory file. [`Request`]s and [`Reply`]s travel inside PMI-1 lines.

use super::{Placement, ProcessId};
use crate::os::memory::Ticket;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;

/// What all ranks of a job agree on by chance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub job: u32,
    /// The same for all jobs of one `mpiexec`.
    pub launch: u64,
    pub seed: u128,
    pub secret: [u8; 16],
}

impl Identity {
    pub fn random() -> io::Result<Self> {
        crate::os::process::random::<32>().map(|key| Self::derive(&key, 0))
    }

    /// The identity of a launch's job with this number, which agents work out so that it never crosses the network.
    pub fn derive(key: &[u8; 32], number: u32) -> Self {
        use siphasher::sip128::SipHasher24;
        let hasher = SipHasher24::new_with_key(key.first_chunk().expect("the key is longer"));
        let draw = |purpose: u8| hasher.hash(&[&number.to_le_bytes()[..], &[purpose], &key[16..]].concat()).as_u128();
        let launch = hasher.hash(&key[16..]).h1;
        Self { job: (draw(0) as u32).max(1), launch, seed: draw(1), secret: draw(2).to_le_bytes() }
    }
}

/// What a rank knows of its job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub identity: Identity,
    pub placement: Placement,
    pub universe_size: Option<u32>,
    pub survives_failures: bool,
    /// Whether spawned processes stay on the rank's host unless told otherwise.
    pub spawns_here: bool,
    pub parent_port: Option<Vec<u8>>,
    /// Whether `mpiexec` may come to ask for the stack of a rank that is not in MPI.
    pub has_time_limit: bool,
    /// Whether a debugger waits to attach to the ranks, which therefore send [`Request::Hold`].
    pub is_held: bool,
}

/// An inherited descriptor. The inode tells it from another file that has taken its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Descriptor {
    pub fd: i32,
    pub inode: u64,
}

impl Descriptor {
    /// Opens the same file through the agent, which holds it under the same number.
    pub fn reopen(self, agent_pid: u32) -> io::Result<File> {
        Ticket::from_words([u64::from(agent_pid) << 32 | self.fd as u64, u64::from(self.inode as u32)]).open()
    }

    /// Where the ranks of this manifest's job can call their agent anew, by sending their number.
    pub fn back_door(self, agent_pid: u32) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("tutti-agent-{agent_pid}-{}", self.inode))
    }
}

/// A rank's place in its job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invitation {
    pub rank: u32,
    pub local_index: u32,
    pub appnum: i32,
    pub agent_pid: u32,
    pub socket: Descriptor,
    pub manifest: Descriptor,
    pub segment: Descriptor,
    /// A pipe that closes when the agent ends.
    pub lifeline: Descriptor,
}

/// What an `mpiexec` needs to know of the running process that starts it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adoption {
    pub id: ProcessId,
    pub local_index: u32,
    pub local_count: u32,
    /// The words of the segment's ticket.
    pub segment: (u64, u64),
}

/// A program to start, and on how many ranks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct App {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub count: u32,
    /// Added to the launch's environment.
    pub environment: Vec<(OsString, OsString)>,
    /// The working directory, if not the caller's.
    pub directory: Option<OsString>,
    /// Directories to search for the program before `PATH`, separated by colons.
    pub path: Option<OsString>,
    /// Hosts, spelled as for `-hosts`.
    pub hosts: Option<String>,
}

/// Packets that a rank has exchanged with one peer other than through shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub peer: ProcessId,
    pub sent: u64,
    pub received: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Direction {
    Send,
    Receive,
    /// A message that has arrived, and that no receive has matched.
    Unmatched,
}

/// One end of a message that has not met its other end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub direction: Direction,
    /// None for any source.
    pub peer: Option<ProcessId>,
    /// None for any tag, and for the library's own messages.
    pub tag: Option<i32>,
    /// Whether the library sends it for a collective or for its own ends.
    pub internal: bool,
    pub context: u128,
    /// The communicator's name, which may be empty.
    pub communicator: String,
    pub bytes: u64,
}

/// What a blocked rank waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Picture {
    /// The name of the call's communicator, if it has one.
    pub communicator: String,
    pub pending: Vec<Pending>,
    /// The wait cannot end before each of these has made another MPI call. It may need others as well.
    pub needs: Vec<ProcessId>,
    /// Every peer reached over the fabric, and every process of another job that is still connected.
    pub traffic: Vec<Traffic>,
}

/// A frame of a stack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Caller {
    pub file: OsString,
    /// As the file's symbol table counts.
    pub address: u64,
}

/// The MPI call that a thread is in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Call {
    /// Such as `MPI_Recv`.
    pub name: String,
    /// Innermost first.
    pub stack: Vec<Caller>,
}

/// The hope of a rank that is not blocked, but has tested for something in vain.
pub const POLLING: &str = "polling";

/// A blocked rank's answer to the launcher.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StallReport {
    /// The rank has looked for work since this question was asked, and found none.
    pub question: u32,
    /// Equal in two reports only if nothing happened in the rank between them.
    pub epoch: u64,
    /// Why the rank might go on without a message from the job, if it might.
    pub hope: Option<String>,
    /// One for each blocked thread, sorted.
    pub calls: Vec<Call>,
    pub picture: Picture,
}

/// From a rank to the launcher. Those from `Fence` on have a reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// The rank is not the process that the agent started, but a descendant of it.
    Wrapped {
        pid: u32,
        pid_namespace: u64,
    },
    Abort {
        code: i32,
        why: String,
    },
    Stalled {
        report: StallReport,
    },
    /// The rank's last counts, as it finalizes.
    Leaving {
        traffic: Vec<Traffic>,
    },
    /// A spawned rank has met its parents, and leaves `MPI_Init`.
    Met,
    /// This and the next two go no further than the rank's own agent.
    Put {
        key: String,
        #[serde(with = "serde_bytes")]
        value: Vec<u8>,
    },
    Fence,
    Get {
        rank: u32,
        key: String,
    },
    /// Answered when the debugger has had its chance to attach.
    Hold,
    /// `origin` is the caller's working directory.
    Spawn {
        apps: Vec<App>,
        origin: OsString,
        parent_port: Vec<u8>,
    },
    /// Ends the spawn of `job`. It is refused unless the parents keep the job, and all of its ranks meet them.
    Conclude {
        job: u32,
        keeps: bool,
    },
    Publish {
        service: String,
        port: String,
    },
    Unpublish {
        service: String,
    },
    Lookup {
        service: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Spawned { job: u32 },
    Found { port: String },
    Value { value: Option<Vec<u8>> },
    Refused { why: String },
}
