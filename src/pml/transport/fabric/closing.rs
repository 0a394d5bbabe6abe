//! Ends each link so that no data is lost, and nothing is on its way to an endpoint that closes.
//!
//! Closing a TCP connection may discard what the peer has yet to read. And over verbs, `ofi_rxm` uses freed memory if it
//! closes a connection on which a frame has arrived unread. So each side sends one last frame, and closes only once it
//! has the other's: a `Goodbye` is answered by a `Credit`, unless it has crossed one.

use super::frame::Kind;
use super::link::{Link, State};
use super::{Events, Fabric};
use crate::pml::ids::Peer;

impl Link {
    fn is_settled(&self) -> bool {
        let has_sent_all = self.is_idle();
        match self.state {
            State::Open => false,
            State::Leaving => has_sent_all && self.window.is_settled(),
            State::Departed => has_sent_all,
            State::Broken | State::Forgotten => true,
        }
    }
}

impl Fabric {
    /// To be called after every poll of a process that is closing, as the poll may have met a new peer.
    pub fn say_goodbye(&mut self, events: &mut impl Events) {
        for peer in self.links.peers() {
            let is_open = self.links.entry(peer).state == State::Open;
            if is_open && self.send_control(peer, Kind::Goodbye, || events.address_of(peer)) {
                self.links.entry(peer).state = State::Leaving;
            }
        }
    }

    pub(super) fn take_goodbye(&mut self, from: Peer, events: &mut impl Events) {
        if self.links.entry(from).state == State::Open {
            self.drop_queues(from);
            self.send_control(from, Kind::Credit, || events.address_of(from));
        }
        self.links.entry(from).state = State::Departed;
    }

    /// The peers whose last frame has yet to come, or that have yet to be sent ours.
    pub fn unsettled(&self) -> impl Iterator<Item = Peer> {
        self.links.iter().filter(|(_, link)| !link.is_settled()).map(|(peer, _)| peer)
    }

    /// Whether a send may complete before its data has reached the peer's host. Such a provider also shows if a peer
    /// has gone, so a wait for its last frame ends.
    pub fn completes_early(&self) -> bool {
        self.listener.is_some()
    }
}

impl Drop for Fabric {
    /// Reads the queue empty, of what peers have sent that were not waited for.
    fn drop(&mut self) {
        while self.harvest() {}
        self.cache.clear();
    }
}
