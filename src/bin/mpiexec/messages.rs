//! What the head and its agents tell each other. The agent in the head's process gets them without encoding.

use crate::Failure;
use crate::binding::Binding;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use tutti::runtime::protocol::App;
use tutti::runtime::{Phase, Placement, ProcessId};

pub type Environment = Vec<(OsString, OsString)>;

/// One host's share of a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// Counts the jobs of this `mpiexec` from 0. The job's identity follows from it.
    pub number: u32,
    pub placement: Placement,
    /// The first rank on this host.
    pub first_rank: u32,
    pub apps: Vec<App>,
    pub environment: Environment,
    /// For each app, if any, the names in `environment` that it does not get.
    pub withheld: Vec<Vec<OsString>>,
    /// The working directory of whoever asked for the job.
    pub origin: OsString,
    pub binding: Binding,
    pub universe_size: u32,
    pub survives_failures: bool,
    /// Whether the job and all slots are on the head's host.
    pub spawns_here: bool,
    pub parent_port: Option<Vec<u8>>,
    pub input: Input,
    pub merges_streams: bool,
    pub has_time_limit: bool,
    pub is_held: bool,
}

/// What the ranks of one host have put since the last fence. The head does not look into it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// As the job's placement numbers it.
    pub host: u32,
    #[serde(with = "serde_bytes")]
    pub values: Vec<u8>,
}

/// Who reads standard input. Every other rank reads `/dev/null`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    Nobody,
    /// The rank gets the agent's own descriptor.
    Inherited {
        rank: u32,
    },
    /// The rank gets a pipe, fed by [`Order::Input`].
    Forwarded {
        rank: u32,
    },
}

/// From the head to an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "orders are few, and none is kept for long")]
pub enum Order {
    Heartbeat,
    Start {
        launch: Launch,
    },
    /// A PMI line for a rank.
    Answer {
        to: ProcessId,
        line: String,
    },
    Signal {
        signal: i32,
    },
    /// Sends SIGINT to the rank's debugger, if it runs one. Asks for [`Event::Interrupted`].
    InterruptDebugger {
        id: ProcessId,
    },
    Kill {
        job: u32,
    },
    Died {
        id: ProcessId,
    },
    /// Starts the agent of another host by this command.
    Login {
        host: u32,
        command: Vec<OsString>,
    },
    /// Kills that command.
    Logout {
        host: u32,
    },
    /// Ends a fence, with what every host has brought to it.
    Release {
        job: u32,
        shares: Vec<Share>,
    },
    /// Comes before a job's next release: so many agents will fetch that. Asks for [`Event::Relaying`].
    Relay {
        job: u32,
        agents: u32,
    },
    /// Another agent has the job's release. If that fails, [`Event::CannotFetch`] asks the head for it.
    Fetch {
        job: u32,
        addresses: Vec<String>,
    },
    /// Puts a question for stalled ranks on every board.
    Ask {
        question: u32,
    },
    /// Asks for the stacks of ranks that are about to be killed.
    Sample {
        ids: Vec<ProcessId>,
    },
    /// Empty at the end of the input. The next waits for [`Event::InputTaken`].
    Input {
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The head has room for this much more output.
    Credit {
        bytes: u64,
    },
    /// No rank is left anywhere. Asks for the last output and [`Event::Finished`]. What the ranks have left running
    /// is killed unless all went well.
    Finish {
        went_well: bool,
    },
}

/// From an agent to the head. A frame holds a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Heartbeat,
    /// Either way, each of the host's ranks gets its [`Event::Ended`].
    Started {
        job: u32,
        failure: Option<Failure>,
    },
    /// Ranks with their process ids, as they start, and again where the MPI process proves to be another.
    Located {
        job: u32,
        executable: OsString,
        pids: Vec<(u32, u32)>,
    },
    Interrupted {
        has_debugger: bool,
    },
    /// A PMI line from a rank.
    Line {
        from: ProcessId,
        line: String,
    },
    /// A rank has started on its vendor's library, and waits for an answer to its first PMI line.
    LacksTutti {
        id: ProcessId,
        why: String,
    },
    /// Empty at the end of the stream.
    Output {
        from: ProcessId,
        stream: Stream,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// Every running rank of the job on this host waits in a fence.
    Fenced {
        job: u32,
        share: Share,
    },
    /// No address if it cannot listen.
    Relaying {
        job: u32,
        addresses: Vec<String>,
    },
    CannotFetch {
        job: u32,
    },
    LoginEnded {
        host: u32,
    },
    /// A line of the agent's own for the user.
    Remark {
        text: String,
    },
    Ended {
        id: ProcessId,
        exit: Exit,
        phase: Phase,
    },
    /// The record of a profiled rank that has ended without finalizing.
    Profile {
        id: ProcessId,
        #[serde(with = "serde_bytes")]
        record: Vec<u8>,
    },
    InputTaken,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stream {
    Out,
    Error,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Status {
        status: u8,
    },
    Signal {
        signal: i32,
    },
    /// It was not our child, or never started.
    Unknown,
    /// Its host went silent, or its agent ended.
    HostLost,
}

impl From<std::process::ExitStatus> for Exit {
    fn from(status: std::process::ExitStatus) -> Self {
        let by_signal = status.signal().map(|signal| Self::Signal { signal });
        status.code().map(|status| Self::Status { status: status as u8 }).or(by_signal).unwrap_or(Self::Unknown)
    }
}

impl Exit {
    /// As a shell would give it.
    pub fn status(self) -> u8 {
        match self {
            Self::Status { status } => status,
            Self::Signal { signal } => crate::status::of_signal(signal),
            Self::Unknown | Self::HostLost => crate::status::FAILURE,
        }
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Status { status } => write!(f, "exited with status {status}"),
            Self::Signal { signal } => write!(f, "was killed by {}", tutti::os::signals::describe(signal)),
            Self::Unknown => f.write_str("ended"),
            Self::HostLost => f.write_str("was lost with its host"),
        }
    }
}
