//! Carries news of deaths to connected jobs, whose own launchers know nothing of them.

use crate::pml::{self, Peer, Service};
use crate::runtime::ProcessId;

/// Every survivor of a job tells every stranger that it has met, so the news arrives as long as one of them lives.
pub(super) fn publish(dead: Peer) {
    let (id, job) = (pml::process_id(dead), pml::process_id(pml::me()).job);
    if id.job == job {
        for stranger in pml::adopted_peers().filter(|&peer| pml::is_reachable(peer)) {
            pml::post(stranger, Service::Death, &[&id.to_bits().to_le_bytes()]);
        }
    }
}

pub(super) fn receive(_from: Peer, bytes: &[u8]) {
    let id = bytes.try_into().ok().map(|bits| ProcessId::from_bits(u64::from_le_bytes(bits)));
    if let Some(dead) = id.and_then(pml::peer_of).filter(|&peer| peer != pml::me()) {
        pml::declare_dead(dead);
    }
}
