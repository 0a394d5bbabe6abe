//! What the layers above ask about other processes, and how those of other jobs become peers.

use super::ids::{Context, Peer};
use super::members::Members;
use super::progress::{failure, lanes};
use super::transport::directory::Card;
use crate::error;
use crate::error::Result;
use crate::os::cpu::Place;
use crate::os::lock::LaneKey;
use crate::os::memory::Mapped;
use crate::runtime::{ProcessId, Sleeper};

/// This process's business card. Processes of other hosts need one `with_fabric`, which opens a network port.
pub fn card(with_fabric: bool) -> Result<Vec<u8>> {
    let card = lanes::first(|lane| lane.transports.card(with_fabric));
    lanes::review(LaneKey::number(0));
    Ok(card?.to_bytes())
}

/// Makes a peer of the card's process. Adopting one again only updates its fabric address.
pub fn adopt(card: &[u8]) -> Result<Peer> {
    let card =
        Card::parse(card).ok_or_else(|| error!(Other, "a process's address of {} bytes is malformed", card.len()))?;
    failure::reread_board();
    lanes::first(|lane| {
        let peer = lane.transports.adopt(card, &mut lane.state);
        lane.obey();
        peer
    })
}

/// False if `peer` is on another host, and one of us has not opened the fabric or shown its address.
pub fn is_reachable(peer: Peer) -> bool {
    lanes::first(|lane| lane.transports.is_reachable(peer))
}

/// The peers that are not ranks of this job.
pub fn adopted_peers() -> impl Iterator<Item = Peer> {
    lanes::first(|lane| lane.transports.directory.adopted_peers())
}

pub fn process_id(peer: Peer) -> ProcessId {
    lanes::first(|lane| lane.transports.directory.process_id(peer))
}

/// Hashes a group alike on all processes, whatever their own numbering of peers.
#[inline]
pub fn fingerprint(members: &Members) -> Context {
    members.fingerprint(|peer| process_id(peer).to_bits())
}

pub fn peer_of(id: ProcessId) -> Option<Peer> {
    lanes::first(|lane| lane.transports.directory.peer_of(id))
}

/// Equal for peers of one job on one host, and for all peers on this host. The numbers mean nothing elsewhere.
pub fn host(peer: Peer) -> u32 {
    lanes::first(|lane| lane.transports.directory.host(peer))
}

/// Whether messages to `peer` go through shared memory.
pub fn shares_memory(peer: Peer) -> bool {
    lanes::first(|lane| lane.transports.shares_memory(peer))
}

/// `None` for a peer on another host.
pub fn sleeper_of(peer: Peer) -> Option<Mapped<Sleeper>> {
    lanes::first(|lane| lane.transports.shm.sleeper(peer))
}

/// Where a process of this host runs, once it has joined its job.
pub fn place_of(peer: Peer) -> Option<Place> {
    lanes::first(|lane| lane.transports.shm.processors_of(peer))
}

/// Makes those waits of a process on this host, or of this one, that are not for a request look at their conditions again.
pub fn wake(peer: Peer) {
    if peer == lanes::me() {
        super::wake::wake_listeners();
    } else if let Some(sleeper) = sleeper_of(peer) {
        sleeper.wake();
    }
}
