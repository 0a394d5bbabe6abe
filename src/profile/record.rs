//! What one rank has done. Times are nanoseconds, and instants count from the start of the rank's recording.

use super::output::Output;
use crate::runtime::sites::Site;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Finalized,
    /// The calls that were under way count up to the end.
    CutShort,
}

/// What is known from the start.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Heading {
    pub rank: u32,
    pub size: u32,
    pub host: String,
    pub command: Vec<String>,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub calls: u64,
    pub nanoseconds: u64,
    pub bytes_out: u64,
    pub bytes_in: u64,
}

/// A call on the timeline, or a run of polls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub site: u32,
    /// Threads are numbered by their first calls.
    pub thread: u32,
    pub began: u64,
    pub ended: u64,
    pub calls: u64,
    pub bytes_out: u64,
    pub bytes_in: u64,
    pub late_sender: Option<LateSender>,
}

/// The rank that sent its message only after the call that waited for it had begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LateSender {
    pub rank: u32,
    pub sent: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub(super) heading: Heading,
    /// The start, by the wall clock.
    pub(super) origin: u64,
    /// Without the pauses.
    pub(super) nanoseconds: u64,
    pub(super) sites: Vec<(Site, Counts)>,
    /// Traffic is listed as world rank and bytes.
    pub(super) messages: Vec<(u32, u64)>,
    pub(super) collectives: Vec<(u32, u64)>,
    pub(super) spans: Vec<Span>,
    /// How many earlier spans have made way for those.
    pub(super) spans_dropped: u64,
    /// The calls that the rank ended in.
    pub(super) unfinished: Vec<Span>,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.nanoseconds += other.nanoseconds;
        self.bytes_out += other.bytes_out;
        self.bytes_in += other.bytes_in;
    }
}

impl Span {
    pub fn counts(&self) -> Counts {
        let Self { calls, bytes_out, bytes_in, .. } = *self;
        Counts { calls, nanoseconds: self.ended.saturating_sub(self.began), bytes_out, bytes_in }
    }

    pub fn extend(&mut self, next: &Self) {
        self.ended = next.ended;
        self.calls += next.calls;
        self.bytes_out += next.bytes_out;
        self.bytes_in += next.bytes_in;
    }
}

impl Record {
    /// Threads add up, so this may exceed the elapsed time.
    pub(super) fn inside(&self) -> u64 {
        self.sites.iter().map(|(_, counts)| counts.nanoseconds).sum()
    }

    pub(super) fn outside(&self) -> u64 {
        self.nanoseconds.saturating_sub(self.inside())
    }
}
