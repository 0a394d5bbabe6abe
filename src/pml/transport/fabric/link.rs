//! What is kept for each peer that has been sent to or heard from.

use super::domain::{Block, Region};
use super::endpoint::{Destination, Operation};
use super::frame::Password;
use super::probe::Probe;
use super::window::{self, Window};
use crate::pml::ids::Peer;
use std::collections::VecDeque;
use std::net::SocketAddr;

/// How much one peer may have in the provider's queue, in credits, so that a stuck peer leaves room for the others.
const MAX_POSTED: u32 = 64;
/// What a direct transfer counts for in that queue.
pub const DIRECT_COST: u32 = MAX_POSTED / 8;

/// An operation in the provider's hands.
pub enum Posted {
    /// A buffer for anybody's next frame.
    Inbox(Block),
    Frame(Frame),
    DirectSend {
        to: Peer,
        region: Region,
        token: u64,
    },
    DirectReceive {
        from: Peer,
        region: Region,
        token: u64,
    },
}

impl Operation for Posted {
    #[inline]
    fn memory(&self) -> (&Region, usize) {
        match self {
            Posted::Frame(frame) => (&frame.block.region, frame.bytes),
            Posted::Inbox(Block { region, .. })
            | Posted::DirectSend { region, .. }
            | Posted::DirectReceive { region, .. } => (region, region.bytes),
        }
    }
}

/// A frame that is ready to leave.
pub struct Frame {
    pub to: Peer,
    pub block: Block,
    pub bytes: usize,
    /// Whether it holds data that the process must not exit without sending.
    pub has_data: bool,
}

impl Frame {
    #[inline]
    pub fn cost(&self) -> u32 {
        window::cost(self.bytes)
    }
}

/// The part of a bulk transfer that is still to be sent, or to be filled.
pub struct Remainder {
    pub start: *mut u8,
    pub bytes: usize,
    pub key: u64,
    pub token: u64,
}

impl Remainder {
    /// Splits off the next `bytes`, which must not be more than are left, and returns their start.
    pub fn advance(&mut self, bytes: usize) -> *mut u8 {
        let start = self.start;
        (self.start, self.bytes) = (start.wrapping_add(bytes), self.bytes - bytes);
        start
    }
}

#[derive(Clone, Copy)]
pub struct Target {
    pub destination: Destination,
    pub password: Password,
    /// Where the peer listens, under a TCP provider.
    pub socket: Option<SocketAddr>,
}

/// Whatever is sent on a link that is not open is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Open,
    /// This process has said goodbye.
    Leaving,
    /// The peer has said goodbye.
    Departed,
    /// A transfer failed. What the peer had sent is still delivered.
    Broken,
    /// The peer is dead, and ignored.
    Forgotten,
}

#[derive(Default)]
pub struct Link {
    pub state: State,
    /// Known from the first send on.
    pub target: Option<Target>,
    /// Whether the peer belongs to another job.
    pub is_foreign: bool,
    pub has_spoken: bool,
    pub window: Window,
    /// Frames that the provider has not taken yet.
    pub outbox: VecDeque<Frame>,
    pub transfers: VecDeque<Remainder>,
    /// The cost of the sends that the provider has taken and not completed.
    pub posted: u32,
    /// Frames with data and direct sends that have not completed.
    pub unsent: usize,
    /// Packets and bulk transfers, for telling whether any is on its way.
    pub sent: u64,
    pub received: u64,
    pub tally: Tally,
    pub probe: Option<Probe>,
    /// Whether the link is in the list of those with something to send.
    pub is_listed: bool,
}

impl Link {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.posted < MAX_POSTED
    }

    #[inline]
    pub fn can_send(&self, body_bytes: usize) -> bool {
        self.state == State::Open && self.outbox.is_empty() && self.has_room() && self.window.has_credit(body_bytes)
    }

    pub fn is_flushed(&self) -> bool {
        self.state != State::Open || (self.unsent == 0 && self.transfers.is_empty())
    }
}

/// The links, by peer. One that was never used costs a word.
#[derive(Default)]
pub struct Links(Vec<Option<Box<Link>>>);

impl Links {
    #[inline]
    pub fn get(&self, peer: Peer) -> Option<&Link> {
        self.0.get(peer.index())?.as_deref()
    }

    #[inline]
    pub fn entry(&mut self, peer: Peer) -> &mut Link {
        if self.0.len() <= peer.index() {
            self.0.resize_with(peer.index() + 1, || None);
        }
        self.0[peer.index()].get_or_insert_default()
    }

    pub fn peers(&self) -> Vec<Peer> {
        self.iter().map(|(peer, _)| peer).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Peer, &Link)> {
        (0..).map(Peer).zip(&self.0).filter_map(|(peer, link)| Some((peer, link.as_deref()?)))
    }
}

/// What the peer of a link is known to have received, in the terms of [`Link::sent`].
#[derive(Default)]
pub struct Tally {
    pub confirmed: u64,
    /// What had been sent at the last look, and for how many looks that has not changed.
    pub seen: u64,
    pub quiet: u32,
}
