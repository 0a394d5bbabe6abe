//! The sending side: frames, and the queues of what the provider or the peer cannot take yet.

use super::domain::Block;
use super::endpoint::{Refusal, Verb};
use super::frame::{Header, Kind};
use super::link::{Frame, Posted, State};
use super::probe::{Finding, Probe};
use super::{Fabric, Notice, descriptors};
use crate::error::{Error, Result};
use crate::pml::ids::Peer;
use std::mem;

/// Short frames take a short block, since a registered block is pinned whole.
const SHORT_BLOCK: usize = 4096;

impl Fabric {
    /// Sends a packet of `bytes`, which `fill` writes, to a connected peer. Packets arrive whole and in order.
    /// False if the peer or the provider cannot take it now.
    #[inline]
    pub fn try_send(&mut self, to: Peer, bytes: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        if self.links.entry(to).can_send(bytes) || self.make_room(to, bytes) {
            self.send_frame(to, Kind::Packet, bytes, fill);
        } else if self.links.entry(to).state == State::Open {
            return false;
        }
        self.links.entry(to).sent += 1;
        true
    }

    /// Sends that have already left may be all that is in the way.
    #[cold]
    fn make_room(&mut self, to: Peer, bytes: usize) -> bool {
        if !self.links.entry(to).has_room() {
            self.harvest();
        }
        self.links.entry(to).can_send(bytes)
    }

    /// Sends or queues a frame, whatever the credit.
    #[inline]
    pub(super) fn send_frame(&mut self, to: Peer, kind: Kind, body_bytes: usize, fill: impl FnOnce(&mut [u8])) {
        let bytes = Header::BYTES + body_bytes;
        match self.take_block(bytes) {
            Ok(mut block) => {
                fill(&mut block.memory()[Header::BYTES..bytes]);
                self.dispatch(kind, Frame { to, block, bytes, has_data: matches!(kind, Kind::Packet | Kind::Piece) });
            }
            Err(error) => self.break_link(to, error),
        }
    }

    fn take_block(&mut self, bytes: usize) -> Result<Block> {
        let is_long = bytes > SHORT_BLOCK;
        let new = || self.endpoint.new_block(if is_long { Header::BYTES + self.max_packet } else { SHORT_BLOCK });
        self.spare_blocks[usize::from(is_long)].pop().map_or_else(new, Ok)
    }

    fn dispatch(&mut self, kind: Kind, mut frame: Frame) {
        let (to, link) = (frame.to, self.links.entry(frame.to));
        let password = link.target.expect("a peer is connected before the first send").password;
        let (sequence, returned) = link.window.send(kind, frame.bytes - Header::BYTES);
        Header { kind, from: self.me, sequence, returned }.write(password, frame.block.memory());
        link.unsent += usize::from(frame.has_data);
        link.outbox.push_back(frame);
        self.counters.frames_sent += 1;
        if !self.drain_outbox(to) {
            self.list(to);
        }
    }

    /// True if nothing is left in it.
    fn drain_outbox(&mut self, to: Peer) -> bool {
        loop {
            let link = self.links.entry(to);
            let Some((target, frame)) = link.target.zip(link.outbox.pop_front()) else { return true };
            let cost = frame.cost();
            match self.endpoint.post(Verb::Send { to: target.destination }, Posted::Frame(frame)) {
                Ok(()) => (link.posted, link.probe) = (link.posted + cost, None),
                Err(Refusal::Failed(_, code)) if !self.may_pass(code) => {
                    self.break_link(to, self.endpoint.refusal(code))
                }
                Err(Refusal::TryAgain(posted) | Refusal::Failed(posted, _)) => {
                    let Posted::Frame(frame) = posted else { unreachable!("a frame was posted") };
                    self.links.entry(to).outbox.push_front(frame);
                    return false;
                }
            }
        }
    }

    /// Whether a send that failed with this error number is worth trying again. If the trouble lasts, the check of
    /// descriptors or the probe reports it.
    #[cold]
    pub(super) fn may_pass(&mut self, code: i32) -> bool {
        const OUTAGE: [i32; 4] = [libc::ENETDOWN, libc::ENETUNREACH, libc::EHOSTUNREACH, libc::EADDRNOTAVAIL];
        self.lacks_descriptor |= descriptors::is_shortage(code);
        descriptors::is_shortage(code) || (self.listener.is_some() && OUTAGE.contains(&code))
    }

    /// Has every poll try to send what is queued for `peer`.
    pub(super) fn list(&mut self, peer: Peer) {
        if !mem::replace(&mut self.links.entry(peer).is_listed, true) {
            self.listed.push(peer);
        }
    }

    /// Sends what has been queued. True if something left.
    pub(super) fn resume_sending(&mut self) -> bool {
        let (mut has_moved, mut is_refused) = (false, false);
        for peer in mem::take(&mut self.listed) {
            let posted = self.links.entry(peer).posted;
            if !(self.drain_outbox(peer) && self.resume_transfers(peer)) {
                is_refused = true;
                self.check_reachable(peer);
            }
            let link = self.links.entry(peer);
            has_moved |= link.posted != posted;
            link.is_listed = !link.outbox.is_empty() || !link.transfers.is_empty();
            self.listed.extend(link.is_listed.then_some(peer));
        }
        self.is_refused = is_refused;
        has_moved
    }

    fn check_reachable(&mut self, peer: Peer) {
        let link = self.links.entry(peer);
        let Some(socket) = link.target.and_then(|target| target.socket) else { return };
        match link.probe.get_or_insert_with(Probe::new).check(socket, self.options.patience) {
            Some(Finding::Delayed(error)) => self.notices.push_back(Notice::Delayed(peer, error)),
            Some(Finding::Unreachable(error)) => self.break_link(peer, error),
            None => {}
        }
    }

    pub(super) fn frame_has_left(&mut self, frame: Frame, outcome: Result<usize>) {
        let link = self.links.entry(frame.to);
        link.posted -= frame.cost();
        link.unsent -= usize::from(frame.has_data);
        self.spare_blocks[usize::from(frame.bytes > SHORT_BLOCK)].push(frame.block);
        if let Err(error) = outcome {
            self.break_link(frame.to, error);
        }
    }

    /// Gives up sending to `peer`, and reports that once.
    #[cold]
    pub(super) fn break_link(&mut self, peer: Peer, error: Error) {
        let link = self.links.entry(peer);
        link.outbox.clear();
        link.transfers.clear();
        link.probe = None;
        if matches!(link.state, State::Open | State::Leaving) {
            link.state = State::Broken;
            self.notices.push_back(Notice::Unreachable(peer, error));
        }
    }
}
