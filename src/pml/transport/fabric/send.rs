//! The sending side: frames, each kept until it is credited, and the queues of what the provider cannot take yet.

use super::domain::Block;
use super::endpoint::{Refusal, Verb};
use super::frame::{Header, Kind};
use super::link::{Body, Frame, Link, Posted, State};
use super::{Fabric, descriptors, window};
use crate::error::Result;
use crate::pml::ids::Peer;
use smallvec::SmallVec;
use std::mem;
use std::rc::Rc;

/// Credit is asked for when a link keeps this much, so that the same few blocks stay in the cache.
const KEPT_PER_LINK: usize = 256 << 10;
/// With more than this kept in all, it is asked for each block.
const KEPT_IN_ALL: usize = 8 << 20;
/// A longer frame would be copied twice.
const LONGEST_INJECTED: usize = 4 << 10;
/// TCP queues an injected frame unseen if its socket is full, which it is not after so few short ones.
const INJECTED_INTO_SOCKET: usize = 96;

impl Fabric {
    /// Sends a packet of `bytes`, which `fill` writes, to a connected peer. Packets arrive once, whole and in order.
    /// False if the peer or the provider cannot take it now.
    #[inline]
    pub fn try_send(&mut self, to: Peer, bytes: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let is_sent = if self.links.entry(to).can_send(bytes) || self.make_room(to, bytes) {
            self.send_frame(to, Kind::Packet, bytes, fill)
        } else {
            self.links.entry(to).state != State::Open
        };
        self.links.entry(to).sent += u64::from(is_sent);
        is_sent
    }

    /// Sends that have already left may be all that is in the way.
    #[cold]
    fn make_room(&mut self, to: Peer, bytes: usize) -> bool {
        self.links.entry(to).is_wanted = true;
        if !self.links.entry(to).has_room() {
            self.harvest();
        }
        self.links.entry(to).can_send(bytes)
    }

    /// Sends or queues a frame, whatever the credit. False if there is no memory for it.
    #[inline]
    pub(super) fn send_frame(&mut self, to: Peer, kind: Kind, body_bytes: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let Some(mut body) = self.body_for(to, kind, Header::BYTES + body_bytes) else { return false };
        let link = self.links.entry(to);
        let (memory, held) = match &mut body {
            Body::Injected(bytes) => (&mut bytes[..], 0),
            Body::InBlock(block, bytes) => {
                let block = Rc::get_mut(block).expect("a spare block has one owner").memory();
                let held = if kind.is_numbered() { block.len() } else { 0 };
                (&mut block[..*bytes], held)
            }
        };
        link.unasked += held;
        let wants_credit = held > 0 && (link.unasked > KEPT_PER_LINK || self.blocks.in_use > KEPT_IN_ALL);
        if wants_credit {
            link.unasked = 0;
        }
        let password = link.target.expect("a peer is connected before the first send").password;
        let (sequence, returned) = link.window.send(kind, body_bytes);
        Header { kind, from: self.me, sequence, returned, wants_credit }.write(password, memory);
        fill(&mut memory[Header::BYTES..]);
        if kind.is_numbered() {
            link.kept.push_back(Frame { body, cost: window::cost(body_bytes) });
            link.unposted += 1;
        } else {
            link.control.push_back(Frame { body, cost: 0 });
        }
        self.counters.frames_sent += 1;
        if !self.post_frames(to) {
            self.list(to);
        }
        true
    }

    /// The other kinds of frame want a completion, which tells of a dead peer and lets a closing process know that they left.
    #[inline]
    fn body_for(&mut self, to: Peer, kind: Kind, bytes: usize) -> Option<Body> {
        let fits = bytes <= self.limits.inject_bytes.min(LONGEST_INJECTED);
        let injected = || Body::Injected(SmallVec::from_elem(0, bytes));
        let is_clear = |link: &Link| link.unasked == 0 && link.kept.len() < INJECTED_INTO_SOCKET;
        if fits && kind == Kind::Packet && (self.listener.is_none() || is_clear(self.links.entry(to))) {
            return Some(injected());
        }
        match self.block_for(bytes) {
            Ok(block) => {
                self.surveys_without_blocks *= u32::from(kind != Kind::Packet);
                Some(Body::InBlock(block, bytes))
            }
            Err(_) if fits => Some(injected()),
            Err(error) => {
                self.lack_of_blocks = Some(error);
                None
            }
        }
    }

    #[inline]
    pub(super) fn block_for(&mut self, bytes: usize) -> Result<Rc<Block>> {
        self.blocks.take(bytes).or_else(|length| self.new_block(length))
    }

    #[cold]
    fn new_block(&mut self, bytes: usize) -> Result<Rc<Block>> {
        let block = self.with_room_to_pin(|endpoint| endpoint.new_block(bytes))?;
        Ok(self.blocks.adopt(block))
    }

    /// True if the provider has taken all.
    pub(super) fn post_frames(&mut self, to: Peer) -> bool {
        loop {
            let link = self.links.entry(to);
            let next = link.kept.get(link.kept.len() - link.unposted).or(link.control.front());
            let Some((target, Frame { body, cost })) = link.target.zip(next) else { return true };
            let (posted_cost, outcome) = match body {
                Body::Injected(frame) => (0, self.endpoint.inject(target.destination, frame)),
                Body::InBlock(block, bytes) => {
                    let cost = (*cost).max(1);
                    let frame = Posted::Frame { to, block: block.clone(), bytes: *bytes, cost, round: link.round };
                    (cost, self.endpoint.post(Verb::Send { to: target.destination }, frame).map_err(Refusal::bare))
                }
            };
            if let Err(refusal) = outcome {
                self.note_refusal(to, refusal);
                return false;
            }
            (link.posted, link.was_connected) = (link.posted + posted_cost, true);
            if link.unposted > 0 {
                link.unposted -= 1;
            } else if let Some(frame) = link.control.pop_front() {
                self.release(frame);
            }
        }
    }

    /// If the cause lasts, the check of descriptors, the probe or the link's trouble reports it.
    #[cold]
    pub(super) fn note_refusal(&mut self, peer: Peer, refusal: Refusal<()>) {
        const OUTAGE: [i32; 4] = [libc::ENETDOWN, libc::ENETUNREACH, libc::EHOSTUNREACH, libc::EADDRNOTAVAIL];
        match refusal {
            Refusal::Failed((), code) if descriptors::is_shortage(code) => self.lacks_descriptor = true,
            Refusal::Failed((), code) if self.listener.is_none() || !OUTAGE.contains(&code) => {
                self.links.entry(peer).note_trouble(self.endpoint.refusal(code))
            }
            _ => {}
        }
    }

    #[inline]
    pub(super) fn release(&mut self, frame: Frame) {
        if let Body::InBlock(block, _) = frame.body {
            self.blocks.give_back(block);
        }
    }

    /// Takes the total of credit that a header returns, and lets go of the frames that it pays for.
    #[inline]
    pub(super) fn take_credit(&mut self, from: Peer, returned: u32) {
        let link = self.links.entry(from);
        let mut credit = link.window.refund(returned);
        if credit > 0 || link.kept.is_empty() {
            (link.quiet, link.trouble) = (0, None);
        }
        while let Some(frame) = link.kept.pop_front_if(|frame| frame.cost <= credit) {
            credit -= frame.cost;
            if let Body::InBlock(block, _) = frame.body {
                self.blocks.give_back(block);
            }
        }
        link.unposted = link.unposted.min(link.kept.len());
        if link.kept.is_empty() {
            link.unasked = 0;
        }
    }

    /// Has every poll try to send what is queued for `peer`.
    pub(super) fn list(&mut self, peer: Peer) {
        if !mem::replace(&mut self.links.entry(peer).is_listed, true) {
            self.listed.push(peer);
        }
    }

    /// Sends what has been queued. True if something left.
    pub(super) fn resume_sending(&mut self) -> bool {
        let queued = |link: &Link| link.unposted + link.control.len() + link.transfers.len();
        let mut has_moved = false;
        for peer in mem::take(&mut self.listed) {
            let before = queued(self.links.entry(peer));
            let is_refused = !(self.post_frames(peer) && self.post_transfers(peer));
            if is_refused {
                self.probe(peer);
            }
            let link = self.links.entry(peer);
            link.probe.take_if(|_| !is_refused && link.patience.is_none());
            has_moved |= queued(link) < before;
            link.is_listed = is_refused && queued(link) > 0;
            self.listed.extend(link.is_listed.then_some(peer));
        }
        has_moved
    }
}
