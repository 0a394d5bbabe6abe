//! Starting a lane's sends and receives, and ending them early.

use super::Lane;
use super::backlog::Waiting;
use super::records::Phase;
use super::state::{Arrival, State};
use super::{bundle, labels};
use crate::datatype::Buffer;
use crate::error::Error;
use crate::pml::channel::Channel;
use crate::pml::ids::{Mode, Peer, Rank, RequestId, Tag};
use crate::pml::packet::{Envelope, Header, Kind, Rts};
use crate::pml::protocol::receiver::{self, Receiver};
use crate::pml::protocol::select::{Outgoing, Path};
use crate::pml::protocol::sender::{self, Counterpart, Sender};
use crate::runtime::settings;
use smallvec::SmallVec;
use std::num::NonZero;
use std::rc::Rc;
use std::time::Instant;

/// `None` for a send that has succeeded already.
type Started = Option<RequestId>;

impl Lane {
    #[inline(always)]
    pub fn send(&mut self, channel: &Rc<Channel>, to: Rank, tag: Tag, buffer: &Buffer, mode: Mode) -> Started {
        let (peer, header) = (channel.peers().peer(to), Header { kind: Kind::Eager, envelope: channel.envelope(tag) });
        let is_short = mode != Mode::Synchronous && buffer.bytes() < self.eager_below && !buffer.is_on_device();
        let is_clear = !(channel.is_troubled()
            || self.state.backlog.blocks(peer)
            || self.state.flow_control.is_throttled_by(peer));
        if is_short && is_clear && self.transports.shm.try_send(peer, header, buffer, 0, buffer.bytes()) {
            self.packets_sent += 1;
            return None;
        }
        self.send_by_protocol(channel, peer, tag, buffer, mode)
    }

    #[inline(never)]
    fn send_by_protocol(
        &mut self, channel: &Rc<Channel>, peer: Peer, tag: Tag, buffer: &Buffer, mode: Mode,
    ) -> Started {
        if let Some(error) = channel.doom(Some(peer), tag) {
            return Some(self.refuse(channel, error));
        }
        let (envelope, bytes) = (channel.envelope(tag), buffer.bytes());
        let label = labels::label_for(peer, tag, buffer);
        let message = Outgoing {
            bytes,
            mode,
            path: self.path_to(peer),
            max_payload: self.transports.max_payload(peer),
            is_throttled: self.state.flow_control.is_throttled_by(peer),
            receives_under_way: self.state.records.unfinished.receives,
        };
        let is_eager = self.policy.is_eager(message);
        let staged = buffer.is_on_device() && (is_eager || self.policy.rides_on_rts(message));
        let staged = match staged.then(|| buffer.packed_copy()).transpose() {
            Ok(staged) => staged,
            Err(error) => {
                self.send_failure(channel, peer, tag);
                return Some(self.refuse(channel, error));
            }
        };
        let buffer = staged.as_ref().unwrap_or(buffer);
        if let Some(label) = label {
            self.send_bytes(peer, Header { kind: Kind::Label, envelope }, &label);
        }
        if is_eager {
            return self.send_eagerly(channel, peer, envelope, buffer, message);
        }
        self.expects_sends = message.receives_under_way > 0;
        let send = self.state.records.open(Phase::Send(Sender::Announced), channel, envelope, Some(peer), buffer);
        let address = buffer.contiguous().and_then(|start| NonZero::new(start as u64));
        let (epoch, barriers) = (self.transports.shm.validity().epoch(), channel.barriers.proven());
        // SAFETY: the exposure is dropped before the send ends, or lets go of its buffer.
        let expose = |start| unsafe { self.transports.expose(peer, start, bytes, false) };
        let exposure = buffer.contiguous().filter(|_| self.policy.offers_key(message)).and_then(expose);
        let rts = Rts { bytes, send, address, key: exposure.as_ref().map(|exposure| exposure.key), epoch, barriers };
        let mut packet = SmallVec::<[u8; 512]>::from_slice(rts.to_words().map(u64::to_le_bytes).as_flattened());
        if let Some(exposure) = exposure {
            packet.extend_from_slice(&exposure.key.get().to_le_bytes());
            self.state.exposed.insert(send, (exposure, false));
        }
        buffer.with_packed(0..if self.policy.rides_on_rts(message) { bytes } else { 0 }, |data| {
            packet.extend_from_slice(data)
        });
        self.send_bytes(peer, Header { kind: Kind::Rts, envelope }, &packet);
        self.obey();
        Some(send)
    }

    #[inline(always)]
    fn send_eagerly(
        &mut self, channel: &Rc<Channel>, peer: Peer, envelope: Envelope, buffer: &Buffer, message: Outgoing,
    ) -> Started {
        let is_short = message.path == Path::Fabric && message.bytes <= bundle::LONGEST_BUNDLED;
        let may_wait = is_short && message.mode == Mode::Immediate && envelope.tag.is_user() && self.delays_bursts();
        let waits = may_wait && self.burst.delays(peer, Instant::now());
        let is_sent = !waits && self.try_send(peer, Header { kind: Kind::Eager, envelope }, buffer);
        let send = (!is_sent).then(|| {
            let send = self.state.records.open(Phase::Send(Sender::Queued), channel, envelope, Some(peer), buffer);
            self.state.backlog.to(peer).ordered.push_back(Waiting::Eager(send));
            send
        });
        if let Some(send) = send.filter(|_| waits) {
            self.state.records.leave_running(send);
            if self.state.backlog.to(peer).ordered.len().is_multiple_of(bundle::MOST_BUNDLED) {
                self.send_backlog();
            }
        }
        self.obey();
        if may_wait {
            self.burst.note_end(peer, Instant::now());
        }
        send
    }

    /// A network card takes a packet with no system call.
    fn delays_bursts(&self) -> bool {
        settings::get().background_progress && self.transports.route().is_some_and(|route| !route.is_card)
    }

    #[cold]
    pub fn send_failure(&mut self, channel: &Channel, peer: Peer, tag: Tag) {
        let (envelope, barriers) = (channel.envelope(tag), channel.barriers.proven());
        // No record has this slot, so the FIN is dropped.
        let send = RequestId(u64::from(self.state.records.tick()) << 32 | u64::from(u32::MAX));
        let rts = Rts { bytes: 0, send, address: Some(Rts::UNREADABLE), key: None, epoch: 0, barriers };
        self.send_words(peer, Header { kind: Kind::Rts, envelope }, &rts.to_words());
        self.obey();
    }

    /// `None` stands for any source.
    #[inline(always)]
    pub fn receive(&mut self, channel: &Rc<Channel>, from: Option<Rank>, tag: Tag, buffer: &Buffer) -> Started {
        let (peer, pattern) = (from.map(|rank| channel.peers().peer(rank)), channel.pattern(from, tag));
        let receive = self.state.records.open(Phase::Receive(Receiver::Posted), channel, pattern, peer, buffer);
        if (self.state.unexpected.is_empty() && !channel.is_troubled()) || !self.end_at_once(receive) {
            self.state.posted.push(pattern, receive);
        }
        Some(receive)
    }

    /// Matches a new receive with a message that has arrived, or fails it if it is doomed. False if it must wait.
    #[inline(never)]
    fn end_at_once(&mut self, receive: RequestId) -> bool {
        let State { records, unexpected, .. } = &mut self.state;
        let record = &mut records[receive];
        if let Some(place) = unexpected.find(&record.envelope).filter(|_| !record.channel.is_revoked()) {
            let (envelope, arrival) = self.state.take_unexpected(place);
            self.state.match_arrival(receive, envelope, arrival);
            self.obey();
            return true;
        }
        let doom = record.channel.doom(record.peer, record.envelope.tag);
        doom.map(|error| self.state.fail_unstarted(receive, error)).is_some()
    }

    /// Receives a message that a probe has taken out of the queue.
    pub fn receive_claimed(
        &mut self, channel: &Rc<Channel>, envelope: Envelope, arrival: Arrival, buffer: &Buffer,
    ) -> Started {
        let receive = self.state.records.open(Phase::Receive(Receiver::Posted), channel, envelope, None, buffer);
        self.state.match_arrival(receive, envelope, arrival);
        self.obey();
        Some(receive)
    }

    /// A request that has failed before it began.
    #[cold]
    pub fn refuse(&mut self, channel: &Rc<Channel>, error: Error) -> RequestId {
        let id = self.state.records.open(
            Phase::Receive(Receiver::Posted),
            channel,
            Envelope::default(),
            None,
            &Buffer::empty(),
        );
        self.state.fail_unstarted(id, error);
        id
    }

    /// Cancels a request unless it has been matched. Its status says which.
    pub fn cancel(&mut self, id: RequestId) {
        self.state.on_send(id, sender::Event::Cancel);
        self.state.on_rendezvous(id, receiver::Event::Cancel, &[]);
        self.obey();
    }

    /// Ends the use of a request's buffer: a receive is given up, and a send goes on from a copy. False while the fabric
    /// has the buffer, or there is no memory for the copy.
    pub fn let_go_of_buffer(&mut self, id: RequestId) -> bool {
        let Some(record) = self.state.records.get(id) else { return true };
        match record.phase {
            Phase::Receive(Receiver::Direct(_)) => return false,
            // It goes on from the device or fails, and needs nothing of the program for that.
            Phase::Send(Sender::Streaming { .. }) if record.buffer.is_on_device() => return false,
            Phase::Send(_) => {
                if let Some((_, has_asked)) = self.state.exposed.get_mut(&id) {
                    if let Some(peer) = record.peer.filter(|_| !std::mem::replace(has_asked, true)) {
                        self.state.tell(peer, Kind::Conceal, id);
                        self.obey();
                    }
                    return false;
                }
                let Ok(copy) = record.buffer.packed_copy() else { return false };
                record.buffer = copy;
                self.transports.shm.validity().invalidate();
            }
            Phase::Receive(_) => self.state.on_rendezvous(id, receiver::Event::Abandon, &[]),
        }
        self.obey();
        true
    }

    /// Takes what a dead peer has sent, and forgets what was for it.
    pub fn bury(&mut self, peer: Peer) {
        self.transports.bury(peer, &mut self.state);
        self.state.backlog.0.remove(&peer);
        self.state.flow_control.set_throttled_by(peer, false);
        self.state.mail.discard_partial(peer);
    }

    /// Fails the requests that a death or a revocation has doomed.
    pub fn fail_doomed(&mut self) {
        self.obey();
        let records = self.state.records.iter();
        let doomed =
            records.filter_map(|(id, record)| Some((id, record.channel.doom(record.peer, record.envelope.tag)?)));
        for (id, error) in doomed.collect::<Vec<_>>() {
            let record = &mut self.state.records[id];
            record.outcome.error = Some(error);
            let counterpart = match record.peer {
                Some(peer) if self.transports.is_dead(peer) => Counterpart::Dead,
                Some(peer) if self.transports.is_remote(peer) => Counterpart::Remote,
                _ => Counterpart::OnThisHost,
            };
            self.state.on_send(id, sender::Event::Doom(counterpart));
            self.state.on_rendezvous(
                id,
                receiver::Event::Doom { is_sender_dead: counterpart == Counterpart::Dead },
                &[],
            );
        }
        self.obey();
    }
}
