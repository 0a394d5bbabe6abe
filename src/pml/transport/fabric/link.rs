//! What is kept for each peer that has been sent to or heard from.

use super::domain::{Block, Region};
use super::endpoint::{Destination, Operation};
use super::frame::Password;
use super::probe::Probe;
use super::window::Window;
use crate::error::Error;
use crate::pml::ids::Peer;
use crate::pml::packet::Token;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// How much one peer may have in the provider's queue, in credits, so that a stuck peer leaves room for the others.
const MAX_POSTED: u32 = 64;

/// An operation in the provider's hands.
pub enum Posted {
    /// A buffer for anybody's next frame.
    Inbox(Block),
    /// With the link's [`Link::round`] at the time.
    Frame {
        to: Peer,
        block: Rc<Block>,
        bytes: usize,
        cost: u32,
        round: u32,
    },
    Transfer(Transfer),
}

impl Operation for Posted {
    #[inline]
    fn memory(&self) -> (&Region, Range<usize>) {
        match self {
            Posted::Inbox(block) => (&block.region, 0..block.region.bytes),
            Posted::Frame { block, bytes, .. } => (&block.region, 0..*bytes),
            Posted::Transfer(Transfer { local: Local::Registered(region), part, .. }) => (region, part.clone()),
            Posted::Transfer(Transfer { local: Local::Bounced(block, _), part, .. }) => (&block.region, part.clone()),
        }
    }
}

/// A frame that is ready to leave.
pub struct Frame {
    pub body: Body,
    /// None of the window's credit, for one outside the sequence.
    pub cost: u32,
}

pub enum Body {
    Injected(SmallVec<[u8; 128]>),
    InBlock(Rc<Block>, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// This side of a transfer.
pub enum Local {
    Registered(Rc<Region>),
    /// A block stands in for the short buffer at this address, as a copy costs less than pinning.
    Bounced(Rc<Block>, *mut u8),
}

/// A read or a write of a peer's memory.
pub struct Transfer {
    pub peer: Peer,
    pub direction: Direction,
    pub local: Local,
    pub bytes: usize,
    /// Those that move next.
    pub part: Range<usize>,
    /// Of the first byte, in the peer.
    pub address: u64,
    pub key: u64,
    pub token: Token,
}

#[derive(Clone, Copy)]
pub struct Target {
    pub destination: Destination,
    pub password: Password,
    /// Where the peer listens, under a TCP provider.
    pub socket: Option<SocketAddr>,
}

/// Packets for a link that is not open are dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Open,
    /// This process has said goodbye.
    Leaving,
    /// The peer has said goodbye.
    Departed,
    /// The peer has been given up. What it had sent is still delivered.
    Broken,
    /// The peer is dead, and ignored.
    Forgotten,
}

/// Errors since the peer last confirmed anything.
pub struct Trouble {
    pub since: Instant,
    pub count: u32,
    pub last: Error,
}

#[derive(Default)]
pub struct Link {
    pub state: State,
    /// Known from the first send on.
    pub target: Option<Target>,
    pub has_spoken: bool,
    /// Whether the provider has ever taken a frame for the peer.
    pub was_connected: bool,
    /// Whether a packet has been meant for it.
    pub is_wanted: bool,
    pub window: Window,
    /// The numbered frames that have not been credited, oldest first.
    pub kept: VecDeque<Frame>,
    /// How many at the end of `kept` the provider has yet to take.
    pub unposted: usize,
    /// The bytes of the blocks that have been kept since credit was last asked for.
    pub unasked: usize,
    /// Frames outside the sequence that the provider has yet to take. They go after the others.
    pub control: VecDeque<Frame>,
    /// Those that the provider has yet to take.
    pub transfers: VecDeque<Transfer>,
    /// Those that have not ended.
    pub transferring: u32,
    /// How often in a row all transfers under way have failed.
    pub failed_transfers: u32,
    /// Counts the times that all kept frames were due again. A provider may never complete the sends of earlier rounds.
    pub round: u32,
    /// The cost of this round's sends that the provider has taken and not completed, each at least 1.
    pub posted: u32,
    /// For how many looks the link has waited for its peer in vain.
    pub quiet: u32,
    pub trouble: Option<Box<Trouble>>,
    /// Packets, for telling whether any is on its way.
    pub sent: u64,
    pub received: u64,
    pub probe: Option<Probe>,
    /// For a peer whose death no launcher would announce, how long it may be out of reach.
    pub patience: Option<Duration>,
    /// Whether the link is in the list of those with something to send.
    pub is_listed: bool,
}

impl Link {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.posted < MAX_POSTED
    }

    #[inline]
    pub fn has_posted_frames(&self) -> bool {
        self.unposted == 0 && self.control.is_empty()
    }

    #[inline]
    pub fn can_send(&self, body_bytes: usize) -> bool {
        self.state == State::Open && self.has_posted_frames() && self.has_room() && self.window.has_credit(body_bytes)
    }

    pub fn is_idle(&self) -> bool {
        self.has_posted_frames() && self.posted == 0
    }

    /// Whether the peer still matters to this process.
    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Open | State::Leaving)
    }

    pub fn is_flushed(&self) -> bool {
        self.state != State::Open || self.kept.is_empty() || (self.unposted == 0 && self.posted == 0)
    }

    /// Makes all kept frames due again.
    pub fn rewind(&mut self) {
        (self.unposted, self.posted, self.round) = (self.kept.len(), 0, self.round.wrapping_add(1));
    }
}

/// The links, by peer. One that was never used costs a word.
#[derive(Default)]
pub struct Links {
    by_peer: Vec<Option<Box<Link>>>,
    used: Vec<Peer>,
}

impl Links {
    #[inline]
    pub fn get(&self, peer: Peer) -> Option<&Link> {
        self.by_peer.get(peer.index())?.as_deref()
    }

    #[inline]
    pub fn entry(&mut self, peer: Peer) -> &mut Link {
        if self.by_peer.len() <= peer.index() {
            self.by_peer.resize_with(peer.index() + 1, || None);
        }
        self.by_peer[peer.index()].get_or_insert_with(|| {
            self.used.push(peer);
            Box::default()
        })
    }

    pub fn peers(&self) -> Vec<Peer> {
        self.used.clone()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Peer, &Link)> {
        self.used.iter().filter_map(|&peer| Some((peer, self.get(peer)?)))
    }
}
