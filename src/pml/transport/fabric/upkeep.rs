//! Finds the faults that a provider keeps quiet about. An idle poll looks for them once a second.
//!
//! A TCP provider calls a send complete once the kernel has it. If the connection is then reset, the provider makes a
//! new one, and neither side hears of the loss. So on a link that has gone quiet, a `Query` tells the peer how much was
//! sent. It travels behind all of that, so a peer that has less has lost something.

use super::frame::Kind;
use super::link::{Link, State};
use super::{Events, Fabric, descriptors};
use crate::pml::ids::Peer;
use crate::{error, os};
use std::mem;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(1);
/// A busy peer must hold every query, so the pauses between them double up to this many intervals.
const LONGEST_PAUSE: u32 = 64;

impl Link {
    fn is_due_for_query(&mut self) -> bool {
        let is_in_doubt = match self.state {
            State::Open => self.tally.confirmed < self.sent,
            State::Leaving => !self.window.is_settled(),
            _ => false,
        };
        let is_idle = self.posted == 0 && self.outbox.is_empty();
        let is_quiet = mem::replace(&mut self.tally.seen, self.sent) == self.sent;
        self.tally.quiet = if is_in_doubt && is_idle && is_quiet { self.tally.quiet + 1 } else { 0 };
        let quiet = self.tally.quiet;
        quiet > 0 && (quiet.is_power_of_two() || quiet.is_multiple_of(LONGEST_PAUSE))
    }
}

impl Fabric {
    #[inline]
    pub(super) fn keep_up(&mut self, events: &mut impl Events) {
        if self.kept_up.elapsed() >= INTERVAL {
            self.look_for_faults(events);
        }
    }

    #[cold]
    pub(super) fn look_for_faults(&mut self, events: &mut impl Events) {
        self.kept_up = Instant::now();
        os::descriptors::reserve_standard();
        let is_short =
            mem::take(&mut self.lacks_descriptor) || self.listener.is_some_and(descriptors::keeps_out_a_peer);
        if let Err(error) = self.shortage.check(is_short) {
            events.failed(error);
        }
        if self.listener.is_none() {
            return;
        }
        for peer in self.links.peers() {
            let link = self.links.entry(peer);
            if link.is_due_for_query() {
                // Transfers that wait for credit have been counted, and have yet to leave.
                let count = link.sent - link.transfers.len() as u64;
                self.send_count(peer, Kind::Query, count);
            }
        }
    }

    fn send_count(&mut self, to: Peer, kind: Kind, count: u64) {
        self.send_frame(to, kind, size_of_val(&count), |body| body.copy_from_slice(&count.to_le_bytes()));
    }

    /// The answer also makes up for credit that was lost.
    pub(super) fn take_query(&mut self, from: Peer, sent: u64, events: &mut impl Events) {
        if self.links.entry(from).received < sent {
            self.break_link(from, error!(Other, "its connection was reset, and messages from it were lost"));
        } else if self.is_ready_for(from, || events.address_of(from)) {
            self.send_count(from, Kind::Answer, sent);
        }
    }

    pub(super) fn take_answer(&mut self, from: Peer, received: u64) {
        let tally = &mut self.links.entry(from).tally;
        tally.confirmed = tally.confirmed.max(received);
    }
}
