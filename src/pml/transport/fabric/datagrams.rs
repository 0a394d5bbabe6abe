//! Keeps clear of two faults of `ofi_rxd`, libfabric's reliable layer over datagrams. Both lose or misplace data.
//!
//! - When a receive takes a message that has been waiting, the rest of the message that is arriving from the same peer
//!   goes to that receive's buffer. Untagged messages are taken in order, so this needs a tagged one: none is sent.
//! - `udp` writes each arrival into the layer's queue of 2048 completions, even if that is full. Every datagram sent
//!   takes a place there too, so few may be unconfirmed, and the queue must be emptied before any is sent again.

/// How many datagrams may be unconfirmed, over all peers. The rest of the queue is for arrivals and their answers.
const UNCONFIRMED: u32 = 512;
/// One peer's share fits a socket's buffer of the usual size.
const MOST_PER_PEER: u32 = 64;

pub fn carry(provider: &str) -> bool {
    provider.ends_with(";ofi_rxd")
}

/// The layer takes these only from the environment, when libfabric is first asked for its providers.
pub fn settings(ranks: u32) -> [(&'static str, String); 2] {
    let per_peer = (UNCONFIRMED / ranks).clamp(2, MOST_PER_PEER);
    [("FI_OFI_RXD_MAX_UNACKED", per_peer.to_string()), ("FI_OFI_RXD_SPIN_COUNT", "0".into())]
}
