//! Active messages: bytes for a handler in another process, outside all contexts, in order for each pair.

use super::Peer;
use super::engine::{self, Engine};
use super::outbox::Outgoing;
use super::packet::{Header, Kind};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Agreement,
    Revocation,
    Window,
    File,
    Creation,
    Death,
    Check,
}

const SERVICES: usize = Service::Check as usize + 1;

type Handler = fn(Peer, &[u8]);
type Bytes = smallvec::SmallVec<[u8; 64]>;

#[derive(Default)]
pub struct Mail {
    handlers: [Option<Handler>; SERVICES],
    /// Whole messages that have a handler.
    due: VecDeque<(Handler, Peer, Bytes)>,
    early: [Vec<(Peer, Bytes)>; SERVICES],
    partial: FxHashMap<Peer, Bytes>,
}

impl Mail {
    #[inline]
    pub fn is_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Whether the next packet of any peer begins a message that may be handled at once.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.due.is_empty() && self.partial.is_empty()
    }

    /// Takes the next piece of a message of `bytes` in all.
    pub fn collect(&mut self, from: Peer, service: u32, bytes: usize, piece: &[u8]) {
        let mut message = self.partial.remove(&from).unwrap_or_default();
        message.extend_from_slice(piece);
        if message.len() < bytes {
            self.partial.insert(from, message);
            return;
        }
        match self.handlers.get(service as usize) {
            Some(Some(handler)) => self.due.push_back((*handler, from, message)),
            Some(None) => self.early[service as usize].push((from, message)),
            None => {}
        }
    }

    pub fn discard_partial(&mut self, from: Peer) {
        self.partial.remove(&from);
    }
}

pub fn dispatch() {
    while let Some((handler, from, message)) = engine::with(|engine| engine.state.mail.due.pop_front()) {
        handler(from, &message);
    }
}

/// Has progress call `handler` for each message to `service`, earlier ones included. It must not wait.
pub fn on_message(service: Service, handler: Handler) {
    engine::with(|engine| {
        let mail = &mut engine.state.mail;
        mail.handlers[service as usize] = Some(handler);
        mail.due.extend(mail.early[service as usize].drain(..).map(|(from, message)| (handler, from, message)));
    });
}

/// Sends the concatenation of `parts`, without waiting. A message to a dead peer is dropped.
pub fn post(to: Peer, service: Service, parts: &[&[u8]]) {
    let bytes = parts.iter().map(|part| part.len()).sum();
    let header = Header::control(Kind::Active, service as u32, bytes as i64);
    let fill = |mut out: &mut [u8]| {
        for part in parts {
            out.split_off_mut(..part.len()).expect("the packet is as long as its parts").copy_from_slice(part);
        }
    };
    engine::with(|engine: &mut Engine| {
        if engine.state.failures.is_dead(to) {
            return;
        }
        if bytes > engine.wires.max_payload(to) || !engine.try_send(to, header, bytes, fill) {
            engine.state.outboxes.push(to, Outgoing::Bytes { header, bytes: parts.concat(), sent: 0 });
            engine.send_queued();
        }
    });
}

/// Whether messages to `peer` are queueing up here. One who posts without end should wait until they are not.
pub fn is_congested(peer: Peer) -> bool {
    engine::with(|engine| engine.state.outboxes.blocks(peer))
}
