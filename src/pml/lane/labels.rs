//! Lets a layer above see each message that is sent, and give it a label that is shown when it meets its receive.
//!
//! A label travels as a packet of its own, just ahead of its message, and from there on stays with the message.

use crate::datatype::Buffer;
use crate::pml::channel::Channel;
use crate::pml::ids::{Peer, Rank, Tag};
use crate::pml::packet::Envelope;
use rustc_hash::FxHashMap;
use std::sync::OnceLock;

/// Both functions run under the engine lock with a lane borrowed, so they must not send or receive.
#[derive(Clone, Copy)]
pub struct Watcher {
    /// A message goes to this peer. Its label must fit one packet.
    pub sending: fn(Peer, Tag, &Buffer) -> Option<Vec<u8>>,
    /// A message with this label, source and tag is about to fill this buffer.
    pub matched: fn(&[u8], &Channel, Rank, Tag, &Buffer),
}

static WATCHER: OnceLock<Watcher> = OnceLock::new();

pub fn set_watcher(watcher: Watcher) {
    WATCHER.get_or_init(|| watcher);
}

#[inline(always)]
pub fn is_watched() -> bool {
    WATCHER.get().is_some()
}

/// Tells the watcher of a message that is sent next.
#[inline]
pub fn label_for(to: Peer, tag: Tag, buffer: &Buffer) -> Option<Vec<u8>> {
    (WATCHER.get()?.sending)(to, tag, buffer)
}

pub struct Label {
    envelope: Envelope,
    pub bytes: Vec<u8>,
}

impl Label {
    #[cold]
    pub fn show(&self, channel: &Channel, buffer: &Buffer) {
        if let Some(watcher) = WATCHER.get() {
            (watcher.matched)(&self.bytes, channel, Rank(self.envelope.source), self.envelope.tag, buffer);
        }
    }
}

/// The labels whose messages have yet to arrive.
#[derive(Default)]
pub struct Labels(FxHashMap<Peer, Box<Label>>);

impl Labels {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keep(&mut self, from: Peer, envelope: Envelope, bytes: &[u8]) {
        self.0.insert(from, Box::new(Label { envelope, bytes: bytes.to_vec() }));
    }

    #[inline(always)]
    pub fn take(&mut self, from: Peer, envelope: Envelope) -> Option<Box<Label>> {
        if self.is_empty() { None } else { self.remove(from, envelope) }
    }

    /// A label whose message was cancelled before it left fits no other.
    #[cold]
    #[inline(never)]
    fn remove(&mut self, from: Peer, envelope: Envelope) -> Option<Box<Label>> {
        self.0.remove(&from).filter(|label| label.envelope == envelope)
    }
}
