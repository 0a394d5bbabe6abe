//! Lets a layer above see each message that is sent, and give it a label that is shown when it meets its receive.
//!
//! A label travels as a packet of its own, just ahead of its message, and from there on stays with the message.

use super::engine::Engine;
use super::outbox::Outgoing;
use super::packet::{Envelope, Header, Kind};
use super::{Channel, Peer, Rank, Tag};
use crate::datatype::Buffer;
use crate::os::lock::Guarded;
use rustc_hash::FxHashMap;
use std::cell::Cell;

/// Both functions run inside the engine, and must not call it.
#[derive(Clone, Copy)]
pub struct Watcher {
    /// A message goes to this peer. Its label must fit one packet.
    pub sending: fn(Peer, Tag, &Buffer) -> Option<Vec<u8>>,
    /// A message with this label, source and tag is about to fill this buffer.
    pub matched: fn(&[u8], &Channel, Rank, Tag, &Buffer),
}

static WATCHER: Guarded<Cell<Option<Watcher>>> = Guarded::new(Cell::new(None));

pub fn watch(watcher: Watcher) {
    WATCHER.set(Some(watcher));
}

#[inline(always)]
pub fn is_off() -> bool {
    WATCHER.get().is_none()
}

pub struct Label {
    envelope: Envelope,
    bytes: Vec<u8>,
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
    pub fn take(&mut self, from: Peer, envelope: &Envelope) -> Option<Box<Label>> {
        if self.is_empty() { None } else { self.remove(from, envelope) }
    }

    /// A label whose message was cancelled before it left fits no other.
    #[cold]
    #[inline(never)]
    fn remove(&mut self, from: Peer, envelope: &Envelope) -> Option<Box<Label>> {
        self.0.remove(&from).filter(|label| label.envelope == *envelope)
    }
}

impl Engine {
    /// Tells the watcher of a message that is sent next.
    #[inline]
    pub fn announce(&mut self, to: Peer, envelope: Envelope, buffer: &Buffer) {
        let Some(bytes) = WATCHER.get().and_then(|watcher| (watcher.sending)(to, envelope.tag, buffer)) else { return };
        let header = Header { kind: Kind::Label, envelope };
        if !self.try_send(to, header, bytes.len(), |out| out.copy_from_slice(&bytes)) {
            self.state.outboxes.push(to, Outgoing::Bytes { header, bytes, sent: 0 });
        }
    }
}
