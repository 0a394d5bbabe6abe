//! Mends links whose connections were reset, and gives up those that cannot be mended.
//!
//! A TCP provider calls a send complete once the kernel has it. If the connection is then reset, the provider makes a
//! new one, and neither side hears of the loss. So a link that waits for credit in vain sends a `Query`, which travels
//! behind its frames. A peer that lacks one of those asks for all again, and drops those that it has.

use super::endpoint::{Fault, FaultCause};
use super::frame::Kind;
use super::link::{Link, State, Trouble};
use super::probe::{Finding, Probe};
use super::{Events, Fabric, Notice};
use crate::error;
use crate::error::Error;
use crate::pml::ids::Peer;
use std::mem;
use std::time::{Duration, Instant};

/// A busy peer must hold every query, so the looks between them double up to this many.
const LONGEST_PAUSE: u32 = 256;
/// After this many, sends that have not completed are no longer taken to be on their way.
const LOOKS_FOR_COMPLETION: u32 = 8;
/// A link is given up when this many errors have come in a row, over at least this long.
const MOST_ERRORS: u32 = 16;
const SHORTEST_TROUBLE: Duration = Duration::from_secs(5);

impl Link {
    pub(super) fn note_trouble(&mut self, last: Error) {
        let (since, count) = self.trouble.take().map_or_else(|| (Instant::now(), 0), |old| (old.since, old.count));
        self.trouble = Some(Box::new(Trouble { since, count: count.saturating_add(1), last }));
    }

    fn is_due_for_query(&mut self) -> bool {
        let is_in_doubt = !self.kept.is_empty() || self.transferring > 0 || self.trouble.is_some();
        self.quiet = if is_in_doubt && self.has_posted_frames() { self.quiet + 1 } else { 0 };
        let has_left = self.posted == 0 || self.quiet >= LOOKS_FOR_COMPLETION;
        let is_time = self.quiet.is_power_of_two() || self.quiet.is_multiple_of(LONGEST_PAUSE);
        self.quiet > 1 && has_left && is_time
    }
}

impl Fabric {
    /// To be called a few times a second.
    pub(super) fn look_after(&mut self, peer: Peer) {
        let (link, is_probed) = (self.links.entry(peer), self.listener.is_some());
        if !link.is_live() || link.target.is_none() {
            return;
        }
        if let Some(Trouble { since, count, last }) = link.trouble.as_deref() {
            // A provider may go on connecting without another word. Only TCP can tell that from a busy peer.
            let patience = link.patience.unwrap_or(self.options.patience);
            if (*count >= MOST_ERRORS && since.elapsed() > SHORTEST_TROUBLE)
                || (!is_probed && since.elapsed() > patience)
            {
                let error = error!(Other, "no connection could be kept for {} s: {last}", since.elapsed().as_secs());
                return self.break_link(peer, error);
            }
        }
        let (is_watched, is_due) = (link.patience.is_some(), link.is_due_for_query());
        if is_due {
            self.send_frame(peer, Kind::Query, 0, |_| {});
        }
        if is_watched {
            self.probe(peer);
        }
    }

    pub(super) fn probe(&mut self, peer: Peer) {
        let link = self.links.entry(peer);
        let Some(socket) = link.target.and_then(|target| target.socket) else { return };
        // What resets a connection may refuse the next for a moment. The launcher would tell of a death.
        let bears_refusals = link.was_connected && link.is_live() && link.patience.is_none();
        let patience = link.patience.unwrap_or(self.options.patience);
        match link.probe.get_or_insert_with(|| Probe::new(bears_refusals)).check(socket, patience) {
            Some(Finding::Delayed(error)) => self.notices.push_back(Notice::Delayed(peer, error)),
            Some(Finding::Unreachable(error)) => self.break_link(peer, error),
            None => {}
        }
    }

    /// The answer also makes up for credit that was lost.
    pub(super) fn take_query(&mut self, from: Peer, sequence: u32, events: &mut impl Events) {
        let has_lost = self.links.entry(from).window.lacks_any_before(sequence);
        if has_lost {
            self.replace_inbox();
        }
        self.send_control(from, if has_lost { Kind::Resend } else { Kind::Credit }, || events.address_of(from));
    }

    pub(super) fn resend(&mut self, to: Peer) {
        let link = self.links.entry(to);
        link.rewind();
        link.quiet = 0;
        self.counters.frames_resent += link.unposted as u64;
        self.list(to);
    }

    /// A transfer, or a frame of this round, has failed. The first such error sends all again, and after others a query decides.
    #[cold]
    pub(super) fn connection_has_failed(&mut self, to: Peer, error: Error) {
        let link = self.links.entry(to);
        let is_first = link.trouble.is_none();
        link.note_trouble(error);
        link.quiet = 0;
        if is_first && link.is_live() {
            self.resend(to);
        }
    }

    /// The queries will find out whose frame it was, if anybody's. It may have used up an inbox, which never comes back.
    #[cold]
    pub(super) fn take_stray_fault(&mut self, Fault { error, cause }: Fault) {
        if cause != FaultCause::Hangup {
            self.replace_inbox();
            self.notices.push_back(Notice::Mishap(error));
        }
    }

    /// Drops all that waits to go to `peer`.
    pub(super) fn drop_queues(&mut self, peer: Peer) {
        let link = self.links.entry(peer);
        (link.unposted, link.probe) = (0, None);
        let dropped = mem::take(&mut link.transfers).len() as u32;
        link.transferring -= dropped;
        self.transferring -= dropped;
        let frames = mem::take(&mut link.kept).into_iter().chain(mem::take(&mut link.control));
        frames.for_each(|frame| self.release(frame));
    }

    /// Gives up sending to `peer`, and reports that once.
    #[cold]
    pub(super) fn break_link(&mut self, peer: Peer, error: Error) {
        self.drop_queues(peer);
        let link = self.links.entry(peer);
        if link.is_live() {
            link.state = State::Broken;
            self.notices.push_back(Notice::Unreachable(peer, error));
        }
    }
}
