//! The receiver's part of a rendezvous that needs the transports: choosing how the data moves, and fetching it.

use super::Lane;
use super::records::Phase;
use super::state::Order;
use crate::error;
use crate::pml::ids::RequestId;
use crate::pml::packet::{Rts, Sink, Token};
use crate::pml::protocol::receiver::{self, Receiver};
use crate::pml::protocol::select::{Incoming, Path, Protocol, Verdict};
use crate::pml::transport::fabric::{Direction, Place};

impl Lane {
    pub(super) fn choose(&mut self, receive: RequestId, rts: Rts) -> Option<()> {
        let record = self.state.records.get(receive)?;
        let (peer, bytes) = (record.peer?, record.outcome.status.bytes);
        if let Some(error) = record.channel.doom(Some(peer), record.envelope.tag) {
            record.outcome.error = Some(error);
            let doom = receiver::Event::Doom { is_sender_dead: self.transports.is_dead(peer) };
            self.state.on_rendezvous(receive, doom, &[]);
            return None;
        }
        let (are_both_contiguous, path) =
            (record.buffer.contiguous().is_some() && rts.address.is_some(), self.path_to(peer));
        let verdict = self.policy.rendezvous(Incoming {
            are_both_contiguous,
            bytes,
            path,
            can_get: if path == Path::Fabric { rts.key.is_some() } else { self.transports.shm.can_get(peer) },
            sends_under_way: self.state.records.unfinished.sends,
            expects_sends: self.expects_sends,
        });
        self.transports.shm.stop_timing(peer);
        let protocol = match verdict {
            Verdict::Deferred => {
                self.state.backlog.to(peer).undecided.push(receive);
                return None;
            }
            Verdict::By(protocol) => protocol,
            Verdict::Timed if self.transports.shm.is_get_faster(peer, bytes) => Protocol::Get,
            Verdict::Timed | Verdict::PipelineOrLateGet => {
                self.note_gettable(receive);
                Protocol::Pipeline
            }
        };
        self.state.on_rendezvous(receive, receiver::Event::Chosen(protocol), &[]);
        Some(())
    }

    /// Orders a deferred choice, unless the receive has ended meanwhile.
    pub(super) fn resume_choice(&mut self, receive: RequestId) {
        self.expects_sends &= self.state.records.unfinished.sends > 0;
        if let Some(Phase::Receive(Receiver::Matched(rts))) = self.state.records.get(receive).map(|record| record.phase)
        {
            self.state.orders.push_back(Order::Choose(receive, rts));
        }
    }

    pub(super) fn get(&mut self, receive: RequestId, rts: Rts) -> Option<()> {
        let record = self.state.records.get(receive)?;
        let (peer, bytes, to) = (record.peer?, record.outcome.status.bytes, record.buffer.clone());
        let is_late = matches!(record.phase, Phase::Receive(Receiver::Pipelined { .. }));
        let (protocol, is_valid) = if peer == self.me {
            let copied = match self.state.records.get(rts.send) {
                Some(send) => to.transfer(0, &send.buffer, 0, bytes),
                None => Err(error!(Other, "the send of the message has failed")),
            };
            self.state.records[receive].note(copied);
            (Protocol::Local, true)
        } else {
            (Protocol::Get, self.transports.shm.get(peer, rts, &to, bytes))
        };
        if is_late {
            self.transports.shm.drain(peer, &mut self.state);
        }
        self.state.records.get(receive)?;
        self.state.on_rendezvous(receive, receiver::Event::Got { is_valid }, &[]);
        self.state.messages[protocol as usize] += u64::from(self.state.records[receive].is_finished);
        Some(())
    }

    pub(super) fn is_unbegun(&mut self, receive: RequestId) -> bool {
        let phase = self.state.records.get(receive).map(|record| record.phase);
        matches!(phase, Some(Phase::Receive(Receiver::Pipelined { received: 0, .. })))
    }

    fn note_gettable(&mut self, receive: RequestId) {
        let mut gettable = std::mem::take(&mut self.gettable);
        if gettable.len() == gettable.capacity() {
            gettable.retain(|&earlier| self.is_unbegun(earlier));
            gettable.reserve(gettable.len());
        }
        gettable.push(receive);
        self.gettable = gettable;
    }

    pub(super) fn read(&mut self, receive: RequestId, rts: Rts) -> Option<()> {
        let record = self.state.records.get(receive)?;
        let (peer, bytes, token) = (record.peer?, record.outcome.status.bytes, Token::Receive(receive));
        let place = rts.address.zip(rts.key).map(|(start, key)| Place { start: start.get(), offset: 0, key });
        let has_begun = place.zip(record.buffer.contiguous()).is_some_and(|(place, start)| {
            // SAFETY: in this state, only the fabric's event or the peer's death ends the receive.
            unsafe { self.transports.transfer(peer, Direction::Read, start, bytes, place, token) }
        });
        if !has_begun {
            self.state.transferred(peer, token, false);
        }
        Some(())
    }
}
