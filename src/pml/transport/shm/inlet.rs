//! Receiving: the ring from each peer, and how rings with news are found.
//!
//! A few busy rings are *watched*: polled directly. The senders of all others ring a bell.

use super::cell::{Descriptor, Payload, Stem};
use super::migratory::Migratory;
use super::outlet::Outlets;
use super::ring::{self, Cell, Reader};
use super::segment::{BLOCK, Bells, Control, MIGRATORY_ROOM, Place};
use super::single_copy::SingleCopy;
use super::stores::{LONG_PIECE, Reading};
use super::turns::Turns;
use crate::error::Result;
use crate::os::memory::Mapped;
use crate::os::{clock, copy};
use crate::pml::ids::Peer;
use crate::pml::packet::{Delivery, Kind, PollDepth, Sink};
use crate::runtime::Sleeper;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

const WATCHED: usize = 8;
/// A ring takes the place of a watched one after ringing this often.
const RINGS_TO_BE_WATCHED: u32 = 64;
/// So much of a payload is fetched while the one before it is copied.
const PREFETCHED_PAYLOAD: usize = 2 << 10;

pub struct Inlet {
    ring: Reader<Mapped<[Cell]>>,
    pub control: Mapped<Control>,
    turns: Turns,
    /// See [`Turns::expected`].
    expected: usize,
    stem: Stem,
    sleeper: Mapped<Sleeper>,
    pool: *const u8,
    pool_bytes: usize,
    rings: u32,
    reading: Reading,
    pub single_copy: SingleCopy,
    pub sender: Place,
}

impl Inlet {
    /// Whether there is a packet. Those that are expected with it are fetched in the same cache miss.
    #[inline(always)]
    fn is_ready(&self) -> bool {
        self.ring.read_ahead(self.expected);
        self.ring.is_ready()
    }

    /// Delivers what is there, but at most one lap, so that a fast sender cannot keep us here.
    ///
    /// Short of [`PollDepth::Ring`], it stops at a piece that follows a handshake. Otherwise the sender would stand idle
    /// while we copy, for want of our answer or of our own pieces.
    #[inline(always)]
    fn drain(&mut self, peer: Peer, depth: PollDepth, migratory: &mut Migratory, sink: &mut impl Sink) -> bool {
        self.deliver(self.ring.capacity(), peer, depth, migratory, sink)
    }

    /// As [`Self::drain`], for the packets that begin in the next `cells`.
    #[inline(always)]
    fn deliver(
        &mut self, cells: usize, peer: Peer, depth: PollDepth, migratory: &mut Migratory, sink: &mut impl Sink,
    ) -> bool {
        let (start, mut is_answer_due, mut may_decline) = (self.ring.read(), false, false);
        let end = start + cells as u64;
        while let Some((first, body)) = self.ring.peek() {
            let is_ping_pong = self.turns.is_ping_pong(self.ring.read());
            if !is_ping_pong && self.ring.read() > start {
                self.ring.read_ahead(ring::AHEAD);
            }
            let (header, payload) = self.stem.read(first, body);
            if header.kind != Kind::Eager {
                if is_answer_due && header.kind == Kind::Data {
                    break;
                }
                is_answer_due |= depth != PollDepth::Ring && matches!(header.kind, Kind::Rts | Kind::Cts);
            }
            let (payload, descriptor, began) = match payload {
                Payload::Inline(payload) => (payload, None, None),
                Payload::Described(descriptor) => {
                    if self.expected > 1 {
                        self.prefetch_payloads(descriptor);
                    }
                    let is_sample = descriptor.bytes >= LONG_PIECE && self.reading.wants_sample(descriptor.stores);
                    (self.open(descriptor), Some(descriptor), is_sample.then(clock::ticks))
                }
            };
            match sink.deliver(peer, header, payload, may_decline) {
                Delivery::Declined => break,
                Delivery::Matched => may_decline = depth == PollDepth::Awaited,
                Delivery::Taken => {}
            }
            if let Some(descriptor) = descriptor {
                began.inspect(|&began| self.record(header.kind, descriptor, began));
                migratory.note_read(descriptor.buffer, descriptor.bytes);
            }
            self.ring.consume(&self.control.consumed);
            self.expected = self.turns.expected(self.ring.read());
            if self.control.starved.load(Relaxed) != 0 {
                self.control.starved.store(0, Relaxed);
                self.sleeper.wake();
            }
            if self.ring.read() == end || (is_ping_pong && depth == PollDepth::Awaited && header.kind == Kind::Eager) {
                break;
            }
        }
        self.ring.read() > start
    }

    /// Overlaps the cache misses of two short payloads.
    #[inline(never)]
    fn prefetch_payloads(&self, first: Descriptor) {
        let prefetch = |descriptor: Descriptor| {
            let payload = Some(descriptor).filter(|it| it.bytes <= PREFETCHED_PAYLOAD).map(|it| self.open(it))?;
            payload.chunks(copy::LINE).for_each(|line| copy::prepare_to_read(line.as_ptr()));
            Some(())
        };
        prefetch(first).and_then(|()| {
            let (word, body) = self.ring.peek_second()?;
            prefetch(Descriptor::in_cell(word, body)?)
        });
    }

    /// The payload of a ready cell.
    #[inline(always)]
    fn open(&self, Descriptor { buffer, offset, bytes, .. }: Descriptor) -> &[u8] {
        let (start, room) = buffer
            .map_or((self.pool, self.pool_bytes), |number| (self.sender.segment.migratory(number), MIGRATORY_ROOM));
        assert!(bytes <= room && offset <= room - bytes);
        // SAFETY: the range is in a buffer that is now ours, or in a pool that leaves it alone until we consume the cell.
        unsafe { std::slice::from_raw_parts(start.add(offset), bytes) }
    }

    #[inline(never)]
    fn record(&mut self, kind: Kind, Descriptor { bytes, stores, .. }: Descriptor, began: u64) {
        let ticks = clock::ticks().wrapping_sub(began);
        self.reading.record(stores, bytes, ticks, &self.control.advice.non_temporal_penalty);
        if kind == Kind::Data {
            self.single_copy.record_piece(bytes, ticks);
        }
    }
}

pub struct Inlets {
    by_peer: Vec<Option<Box<Inlet>>>,
    watched: Vec<Peer>,
    /// Rings that were watched once.
    unwatched: VecDeque<Peer>,
    pub bells: Bells,
}

impl Inlets {
    pub fn new(bells: Bells) -> Inlets {
        Inlets { by_peer: Vec::new(), watched: Vec::new(), unwatched: VecDeque::new(), bells }
    }

    #[inline(always)]
    pub fn get(&mut self, peer: Peer) -> Option<&mut Inlet> {
        self.by_peer.get_mut(peer.index())?.as_deref_mut()
    }

    /// Delivers from the watched rings, and from one of those that were. True if there was anything.
    #[inline(always)]
    pub fn poll(&mut self, depth: PollDepth, outlets: &mut Outlets, sink: &mut impl Sink) -> bool {
        let mut any = false;
        for &peer in &self.watched {
            let Some(Some(inlet)) = self.by_peer.get_mut(peer.index()) else { continue };
            if !inlet.is_ready() {
                continue;
            }
            // On a shared core, lines seldom cross between cores.
            if let Some(back) = outlets.get(peer).filter(|_| !inlet.sender.segment.board().is_crowded()) {
                inlet.turns.note(back.ring.written(), inlet.ring.read());
            }
            any |= inlet.drain(peer, depth, &mut outlets.migratory, sink);
            // The line of an answer then crosses over while the program gets to its send. Any sooner, and the peer's
            // polling would take it back first.
            if let Some(back) = outlets.get(peer).filter(|_| inlet.turns.is_ping_pong(inlet.ring.read())) {
                back.ring.prepare();
            }
        }
        // A sender may have skipped the bell just as we stopped watching its ring.
        if let Some(peer) = self.unwatched.pop_front() {
            self.unwatched.push_back(peer);
            any |= self.drain(peer, outlets, sink);
        }
        any
    }

    /// Whether a watched ring has a packet, or a bell has rung.
    #[inline(always)]
    pub fn has_news(&self) -> bool {
        let is_ready = |peer: &Peer| matches!(self.by_peer.get(peer.index()), Some(Some(inlet)) if inlet.is_ready());
        self.watched.iter().any(is_ready) || self.bells.summary().load(Relaxed) != 0
    }

    /// Delivers all that `peer` had sent when this was called.
    #[inline(never)]
    pub fn drain(&mut self, peer: Peer, outlets: &mut Outlets, sink: &mut impl Sink) -> bool {
        self.get(peer).is_some_and(|inlet| inlet.drain(peer, PollDepth::Ring, &mut outlets.migratory, sink))
    }

    /// Delivers the next packet of `peer` if it is a piece of a long message, which calls for no answer.
    #[inline(never)]
    pub fn deliver_piece(&mut self, peer: Peer, outlets: &mut Outlets, sink: &mut impl Sink) {
        if let Some(inlet) = self.get(peer)
            && inlet.ring.peek().is_some_and(|(first, body)| inlet.stem.read(first, body).0.kind == Kind::Data)
        {
            inlet.deliver(1, peer, PollDepth::Ring, &mut outlets.migratory, sink);
        }
    }

    /// Whether a ring that we no longer watch holds a packet that rang no bell.
    pub fn has_missed_packet(&self) -> bool {
        self.unwatched.iter().any(|peer| self.by_peer[peer.index()].as_ref().is_some_and(|inlet| inlet.ring.is_ready()))
    }

    /// The seats that have rung since the last call.
    pub fn take_rung(&self) -> SmallVec<[usize; 16]> {
        let words = self.bells.words();
        let rung = set_bits(self.bells.summary().swap(0, Acquire)).flat_map(|first| (first..words.len()).step_by(64));
        rung.flat_map(|word| set_bits(words[word].swap(0, Acquire)).map(move |bit| word * 64 + bit)).collect()
    }

    /// For a peer that has rung.
    pub fn consider_watching(&mut self, peer: Peer) {
        let full = self.watched.len() == WATCHED;
        if self.watched.contains(&peer) {
            return;
        }
        let Some(inlet) = self.get(peer) else { return };
        inlet.rings += 1;
        if full && inlet.rings < RINGS_TO_BE_WATCHED {
            return;
        }
        inlet.rings = 0;
        inlet.control.advice.watched.store(1, Relaxed);
        self.unwatched.retain(|&other| other != peer);
        if full {
            let oldest = self.watched.remove(0);
            self.get(oldest).inspect(|inlet| inlet.control.advice.watched.store(0, Relaxed));
            self.unwatched.push_back(oldest);
        }
        self.watched.push(peer);
    }

    /// `seat` is that of `sender` at `home`, and has not been read.
    pub fn open(&mut self, peer: Peer, sender: Place, home: &Place, seat: usize) -> Result<()> {
        let (control, cells) = home.segment.ring(home.rank, seat)?;
        *peer.slot(&mut self.by_peer) = Some(Box::new(Inlet {
            // SAFETY: only this process reads its rings, and it opens each once.
            ring: unsafe { Reader::new(cells) },
            control,
            turns: Turns::default(),
            expected: 0,
            stem: Stem::default(),
            sleeper: sender.segment.board().sleeper(sender.rank),
            pool: sender.segment.pool(sender.rank),
            pool_bytes: sender.segment.pool_blocks() * BLOCK,
            rings: 0,
            reading: Reading::default(),
            single_copy: SingleCopy::default(),
            sender,
        }));
        Ok(())
    }

    pub fn close(&mut self, peer: Peer) {
        *peer.slot(&mut self.by_peer) = None;
        self.watched.retain(|other| *other != peer);
        self.unwatched.retain(|other| *other != peer);
    }
}

fn set_bits(word: u64) -> impl Iterator<Item = usize> {
    let nonzero = |word: u64| (word != 0).then_some(word);
    std::iter::successors(nonzero(word), move |word| nonzero(word & (word - 1))).map(|w| w.trailing_zeros() as usize)
}
