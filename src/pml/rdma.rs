//! Reads and writes of a window's memory through the fabric, which its owner takes no part in.

use super::ids::Peer;
use super::packet::{Token, read_words};
use super::progress::active::Service;
use super::progress::lanes;
use super::transport::fabric::{Direction, Exposure, Place, Route};

/// `None` while the fabric is not open.
pub fn fabric_route() -> Option<Route> {
    lanes::first(|lane| lane.transports.route().cloned())
}

/// Opens memory to whoever is given the key. `None` if none of `peers` could use that, or the provider will not.
///
/// # Safety
/// The memory is valid for reads and writes until the exposure is dropped.
pub unsafe fn expose(mut peers: impl Iterator<Item = Peer>, start: *mut u8, bytes: usize) -> Option<Exposure> {
    lanes::first(|lane| {
        let peer = peers.find(|&peer| lane.transports.has_rdma_to(peer))?;
        // SAFETY: the caller's promise.
        unsafe { lane.transports.expose(peer, start, bytes, true) }
    })
}

/// False if it cannot begin. Otherwise the handler of [`Service::Transfer`] gets a report with this `id`.
///
/// # Safety
/// The memory is valid until then.
pub unsafe fn begin_transfer(
    peer: Peer, direction: Direction, start: *mut u8, bytes: usize, place: Place, id: u64,
) -> bool {
    let token = Token::Service { service: Service::Transfer as usize, id };
    // SAFETY: the caller's promise.
    lanes::first(|lane| unsafe { lane.transports.transfer(peer, direction, start, bytes, place, token) })
}

/// A transfer's id, and whether it has succeeded.
pub fn report_of(message: &[u8]) -> Option<(u64, bool)> {
    read_words(message).map(|[id, has_succeeded]| (id, has_succeeded != 0))
}
