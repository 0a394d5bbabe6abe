//! The receiving side: checks each frame, puts it in order, and hands it on.
//!
//! Every frame gets a buffer of its own. With `FI_MULTI_RECV`, a sender that stops in the middle of a frame would hold
//! up, or later overwrite, a buffer that it shares with the others.

use super::domain::Block;
use super::endpoint::{Completion, Fault, FaultCause, Refusal, Verb};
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
        if let Err(error) = self.endpoint.complete(&mut finished) {
            self.notices.push_back(Notice::Failed(error));
        }
        let has_moved = !finished.is_empty();
        for completion in finished.drain(..) {
            match completion {
                Completion::Done(operation, bytes) => self.end_operation(operation, Ok(bytes)),
                Completion::Failed(operation, fault) => self.take_fault(operation, fault),
            }
        }
        self.finished = finished;
        has_moved
    }

    #[cold]
    fn take_fault(&mut self, operation: Option<Posted>, fault: Fault) {
        self.counters.errors += 1;
        match operation {
            Some(Posted::Inbox(block)) if fault.cause == FaultCause::Other => {
                self.notices.extend([Notice::Arrived(block, None), Notice::Mishap(fault.error)]);
            }
            Some(operation) => self.end_operation(operation, Err(fault.error)),
            None => self.take_stray_fault(fault),
        }
    }

    #[inline]
    fn end_operation(&mut self, operation: Posted, outcome: Result<usize>) {
        match operation {
            Posted::Inbox(block) => self.notices.push_back(Notice::Arrived(block, outcome.ok())),
            Posted::Transfer(transfer) => {
                let peer = transfer.peer;
                self.transfer_has_moved(transfer, outcome.is_ok());
                if let Err(error) = outcome
                    && self.links.entry(peer).transferring == 0
                {
                    self.connection_has_failed(peer, error);
                }
            }
            Posted::Frame { to, block, cost, round, .. } => {
                self.blocks.give_back(block);
                let link = self.links.entry(to);
                if round == link.round {
                    link.posted -= cost;
                    outcome.err().into_iter().for_each(|error| self.connection_has_failed(to, error));
                }
            }
        }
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

    /// A sender that stopped halfway through a frame may keep that buffer. Without memory, the others must do.
    pub(super) fn replace_inbox(&mut self) {
        if self.inboxes < self.limits.posted_receives.min(16 * INBOXES) / 2 {
            _ = self.add_inbox();
        }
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
        self.counters.frames_received += 1;
        if !mem::replace(&mut link.has_spoken, true) {
            self.heard += u32::from(header.from.job == self.me.job);
            if self.inboxes < INBOXES {
                // Without memory, the others must do.
                _ = self.add_inbox();
            }
        }
        self.take_credit(from, header.returned);
        match header.kind {
            Kind::Credit => {}
            Kind::Query => self.take_query(from, header.sequence, events),
            Kind::Resend => self.resend(from),
            Kind::Packet | Kind::Goodbye => self.take_numbered(from, header, body, events),
        }
    }

    #[inline]
    fn take_numbered(&mut self, from: Peer, header: Header, body: &[u8], events: &mut impl Events) {
        match self.links.entry(from).window.arrive(header.sequence, header.kind, body) {
            Arrival::InTurn => self.deliver(from, header.kind, body, events),
            Arrival::Kept | Arrival::Repeated => {}
            Arrival::Refused => self.counters.frames_refused += 1,
        }
        while let Some((kind, body)) = self.links.entry(from).window.take_early() {
            self.deliver(from, kind, &body, events);
        }
        let link = self.links.entry(from);
        if (header.wants_credit || link.window.owes_credit()) && link.state == State::Open {
            self.send_control(from, Kind::Credit, || events.address_of(from));
        }
    }

    #[inline]
    fn deliver(&mut self, from: Peer, kind: Kind, body: &[u8], events: &mut impl Events) {
        if kind == Kind::Goodbye {
            return self.take_goodbye(from, events);
        }
        self.links.entry(from).received += 1;
        events.packet(from, body);
    }
}
