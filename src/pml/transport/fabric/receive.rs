//! The receiving side: checks each frame, puts it in order, and hands it on.
//!
//! Every frame gets a buffer of its own. With `FI_MULTI_RECV`, a sender that stops in the middle of a frame would hold
//! up, or later overwrite, a buffer that it shares with the others.

use super::domain::Block;
use super::endpoint::{Refusal, Verb};
use super::frame::{Header, Kind};
use super::link::{Posted, State};
use super::window::Arrival;
use super::{Events, Fabric, INBOXES, Notice};
use crate::error::Result;
use crate::pml::ids::Peer;
use std::mem;

impl Fabric {
    /// Takes what the provider has finished. Arrivals wait for the next poll, so this may run during a send.
    pub(super) fn harvest(&mut self) -> bool {
        let mut finished = mem::take(&mut self.finished);
        if let Err(error) = self.endpoint.complete(|operation, outcome| finished.push((operation, outcome))) {
            self.notices.push_back(Notice::Failed(error));
        }
        let has_moved = !finished.is_empty();
        for (operation, outcome) in finished.drain(..) {
            match operation {
                Posted::Inbox(block) => self.notices.push_back(Notice::Arrived(block, outcome.ok())),
                Posted::Frame(frame) => self.frame_has_left(frame, outcome),
                Posted::DirectSend { to, token, .. } => self.direct_send_has_left(to, token, outcome),
                Posted::DirectReceive { from, region, token } => {
                    self.direct_receive_has_ended(from, token, region.bytes, outcome)
                }
            }
        }
        self.finished = finished;
        has_moved
    }

    /// Posts the receive buffers that the provider does not hold.
    pub(super) fn post_inboxes(&mut self) -> Result<()> {
        while let Some(inbox) = self.idle_inboxes.pop() {
            match self.endpoint.post(Verb::Receive, inbox) {
                Ok(()) => {}
                Err(Refusal::TryAgain(inbox)) => {
                    self.idle_inboxes.push(inbox);
                    break;
                }
                Err(Refusal::Failed(_, code)) => return Err(self.endpoint.refusal(code)),
            }
        }
        Ok(())
    }

    pub(super) fn add_inbox(&mut self) -> Result<()> {
        self.idle_inboxes.push(Posted::Inbox(self.endpoint.new_block(Header::BYTES + self.max_packet)?));
        self.inboxes += 1;
        Ok(())
    }

    /// `bytes` is `None` for a frame that was too long, or whose sender stopped halfway.
    pub(super) fn empty_inbox(&mut self, mut block: Block, bytes: Option<usize>, events: &mut impl Events) {
        let memory = &*block.memory();
        match bytes.and_then(|bytes| memory.get(..bytes)) {
            Some(frame) => self.admit(frame, events),
            None => self.counters.frames_refused += 1,
        }
        self.idle_inboxes.push(Posted::Inbox(block));
    }

    /// Offers again the frames whose senders were not known. True if one is known by now.
    pub(super) fn readmit_unidentified(&mut self, events: &mut impl Events) -> bool {
        let frames = mem::take(&mut self.unidentified);
        frames.iter().for_each(|frame| self.admit(frame, events));
        self.unidentified.len() < frames.len()
    }

    fn admit(&mut self, frame: &[u8], events: &mut impl Events) {
        let Some((header, body)) = Header::parse(frame, self.password) else {
            return self.counters.frames_refused += 1;
        };
        // The sender gets no credit back meanwhile, which bounds what is held.
        let Some(from) = events.identify(header.from) else { return self.unidentified.push(frame.to_vec()) };
        let link = self.links.entry(from);
        if link.state == State::Forgotten {
            return;
        }
        link.is_foreign = header.from.job != self.me.job;
        link.window.refund(header.returned);
        self.counters.frames_received += 1;
        if !mem::replace(&mut link.has_spoken, true) {
            self.heard += u32::from(!link.is_foreign);
            if self.inboxes < INBOXES {
                // Without memory, the others must do.
                _ = self.add_inbox();
            }
        }
        if !header.kind.is_numbered() {
            return self.deliver(from, header.kind, body, events);
        }
        match self.links.entry(from).window.arrive(header.sequence, header.kind, body) {
            Arrival::InTurn => self.deliver(from, header.kind, body, events),
            Arrival::Kept => {}
            Arrival::Refused => self.counters.frames_refused += 1,
        }
        while let Some((kind, body)) = self.links.entry(from).window.take_early() {
            self.deliver(from, kind, &body, events);
        }
        if self.links.entry(from).window.owes_credit() {
            self.send_control(from, Kind::Credit, || events.address_of(from));
        }
    }

    fn deliver(&mut self, from: Peer, kind: Kind, body: &[u8], events: &mut impl Events) {
        let count = || u64::from_le_bytes(body.try_into().expect("the header's check has measured the body"));
        match kind {
            Kind::Packet => {
                self.links.entry(from).received += 1;
                events.packet(from, body);
            }
            Kind::Piece => self.counters.frames_refused += u64::from(self.take_piece(from, body, events).is_none()),
            Kind::Goodbye => self.take_goodbye(from, events),
            Kind::Query => self.take_query(from, count(), events),
            Kind::Answer => self.take_answer(from, count()),
            Kind::Credit => {}
        }
    }
}
