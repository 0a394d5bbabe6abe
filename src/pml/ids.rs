//! The small values that name ranks, processes, contexts, messages and requests, and say how a request ended.

use crate::error::{Error, Result};
use crate::os::lock::LANES;
use siphasher::sip128::{Hasher128, SipHasher13};
use std::fmt;
use std::hash::Hash;

/// A position in a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub u32);

/// This process's index of a process: first the ranks of its own job, then those of others as it meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer(pub u32);

impl Rank {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Peer {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// This peer's entry in a table that grows as needed.
    pub(super) fn slot<T>(self, table: &mut Vec<Option<T>>) -> &mut Option<T> {
        if table.len() <= self.index() {
            table.resize_with(self.index() + 1, || None);
        }
        &mut table[self.index()]
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Keeps one communicator's messages apart from all others'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context(pub u128);

impl Context {
    /// The same new context on every process that derives it from the same parent and salt.
    pub fn derive(&self, salt: impl Hash) -> Context {
        let mut hasher = SipHasher13::new_with_keys(self.0 as u64, (self.0 >> 64) as u64);
        salt.hash(&mut hasher);
        Context(hasher.finish128().as_u128())
    }

    /// The lowest bits name the lane, so both ends agree on it without a message.
    #[inline]
    pub fn lane(self) -> usize {
        self.0 as usize % LANES
    }

    /// This context, moved to a lane. The number wraps round.
    #[inline]
    pub fn on_lane(self, lane: usize) -> Context {
        Context(self.0 - self.lane() as u128 + (lane % LANES) as u128)
    }
}

/// A user's tag, or one from the ranges above them that the library keeps for itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tag(pub i64);

impl Tag {
    /// Matches every user's tag, and no other.
    pub const ANY: Tag = Tag(-1);
    const INTERNAL: i64 = 1 << 32;
    const PARTITIONED: i64 = 1 << 61;
    const COLLECTIVE: i64 = 1 << 62;

    #[inline]
    pub const fn user(tag: i32) -> Tag {
        Tag(tag as i64)
    }

    #[inline]
    pub const fn internal(tag: u32) -> Tag {
        Tag(Self::INTERNAL + tag as i64)
    }

    /// For the `pairing`th partitioned request with this user's tag between two ranks.
    pub const fn partitioned(user: Tag, pairing: u32) -> Tag {
        Tag(Self::PARTITIONED | ((pairing as i64) << 31) & (Self::PARTITIONED - 1) | user.0)
    }

    /// Sequence numbers repeat only after 2^54 collectives.
    #[inline]
    pub const fn collective(sequence: u64, phase: u8) -> Tag {
        Tag(Self::COLLECTIVE | ((sequence << 8) as i64 & (Self::COLLECTIVE - 1)) | phase as i64)
    }

    #[inline]
    pub fn is_user(self) -> bool {
        (0..Self::INTERNAL).contains(&self.0)
    }

    #[inline]
    pub fn is_collective(self) -> bool {
        self.0 >= Self::COLLECTIVE
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::ANY => f.write_str("any tag"),
            tag if tag.is_user() => write!(f, "tag {}", tag.0),
            tag if tag.is_collective() => write!(f, "collective number {}", (tag.0 - Self::COLLECTIVE) >> 8),
            _ => f.write_str("an internal tag"),
        }
    }
}

/// What a finished operation reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// A rank, [`Status::ANY`] or [`Status::PROC_NULL`].
    pub source: i32,
    /// A user's tag or [`Status::ANY`].
    pub tag: i32,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub const ANY: i32 = -1;
    pub const PROC_NULL: i32 = -2;
    pub const EMPTY: Status = Status::of_bytes(0);
    pub const CANCELLED: Status = Status { cancelled: true, ..Self::EMPTY };
    pub const FROM_NOBODY: Status = Status { source: Self::PROC_NULL, ..Self::EMPTY };

    #[inline]
    pub const fn of_bytes(bytes: usize) -> Status {
        Status { source: Self::ANY, tag: Self::ANY, bytes, cancelled: false }
    }
}

/// Whether a send may complete before its receive has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    /// A standard send whose caller has other things to do before it waits.
    Immediate,
    Synchronous,
}

/// Names a request of a lane, also to its peer. A serial number in the upper half tells it from others that had its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(pub u64);

impl RequestId {
    #[inline(always)]
    pub fn slot(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    pub fn serial(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// How an operation ended. A truncated receive has both a status and an error.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub status: Status,
    pub error: Option<Error>,
}

impl Outcome {
    pub const EMPTY: Outcome = Outcome { status: Status::EMPTY, error: None };
    pub const FROM_NOBODY: Outcome = Outcome { status: Status::FROM_NOBODY, error: None };

    #[inline(always)]
    pub fn result(&self) -> Result<()> {
        #[cold]
        fn failure(error: &Error) -> Result<()> {
            Err(error.clone())
        }
        self.error.as_ref().map_or(Ok(()), failure)
    }
}

impl From<Status> for Outcome {
    #[inline]
    fn from(status: Status) -> Self {
        Outcome { status, error: None }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Outcome { status: Status::EMPTY, error: Some(error) }
    }
}

impl From<Result<Status>> for Outcome {
    #[inline]
    fn from(result: Result<Status>) -> Self {
        result.map_or_else(Outcome::from, Outcome::from)
    }
}
