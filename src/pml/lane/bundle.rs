//! Short messages that share a packet. Through the kernel, each packet costs both sides a system call.
//!
//! When nonblocking sends to one peer follow each other at once, the later ones wait in the backlog for company. They
//! leave with the next progress, which the progress thread makes if the program does not.

use crate::datatype::Buffer;
use crate::pml::ids::Peer;
use crate::pml::packet::Header;
use std::time::{Duration, Instant};

pub const LONGEST_BUNDLED: usize = 1 << 10;
/// So many leave without waiting for more.
pub const MOST_BUNDLED: usize = 64;
/// The first sends of a burst leave at once, so a swap of a few arrays with each neighbour is never delayed.
const UNDELAYED: u32 = 4;
/// A program that takes longer between two sends is doing something else.
const LONGEST_GAP: Duration = Duration::from_micros(2);

/// The latest sends to one peer.
#[derive(Default)]
pub struct Burst {
    latest: Option<(Peer, Instant)>,
    length: u32,
}

impl Burst {
    /// Counts a send, and tells whether it is to wait.
    pub fn delays(&mut self, peer: Peer, now: Instant) -> bool {
        let goes_on = self.latest.is_some_and(|(to, ended)| to == peer && now - ended < LONGEST_GAP);
        self.length = if goes_on { self.length.saturating_add(1) } else { 1 };
        self.length > UNDELAYED
    }

    pub fn note_end(&mut self, peer: Peer, now: Instant) {
        self.latest = Some((peer, now));
    }
}

const LENGTH_BYTES: usize = size_of::<u16>();

/// Adds a message to a bundle of at most `room` bytes. False if it is too long for that.
pub fn push(bundle: &mut Vec<u8>, room: usize, header: Header, data: &Buffer) -> bool {
    let bytes = Header::BYTES + data.bytes();
    let fits = data.bytes() <= LONGEST_BUNDLED && bundle.len() + LENGTH_BYTES + bytes <= room;
    if fits {
        bundle.extend_from_slice(&(bytes as u16).to_le_bytes());
        bundle.extend_from_slice(&header.to_bytes());
        data.with_packed(0..data.bytes(), |data| bundle.extend_from_slice(data));
    }
    fits
}

/// The messages of a bundle, as far as it is well formed.
pub fn messages(mut bundle: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    std::iter::from_fn(move || {
        let length = u16::from_le_bytes(bundle.split_off(..LENGTH_BYTES)?.try_into().ok()?);
        Header::parse(bundle.split_off(..length.into())?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quick_run_to_one_peer_is_delayed() {
        let (mut burst, mut now) = (Burst::default(), Instant::now());
        let mut delayed = |peer, gap| {
            now += gap;
            (burst.delays(Peer(peer), now), burst.note_end(Peer(peer), now)).0
        };
        let quick = LONGEST_GAP / 2;
        assert_eq!([1; 6].map(|peer| delayed(peer, quick)), [false, false, false, false, true, true]);
        assert!(!delayed(1, LONGEST_GAP));
        assert!((0..20).all(|send| !delayed(send % 2, quick)));
    }
}
