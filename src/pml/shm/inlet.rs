//! Receiving: the ring from each peer, and how rings with news are found.
//!
//! A few busy rings are *watched*: polled directly. The senders of all others ring a bell.

use super::fetching::{Fetching, Load};
use super::gauge::{LONG_PIECE, Reading};
use super::parcel::Parcel;
use super::pool::BLOCK;
use super::ring::{Reader, Writer};
use super::segment::{Control, TRAY_ROOM};
use super::trays::Trays;
use super::turns::Turns;
use super::{LENGTH_SHIFT, PARCEL, Place, Shm, slot};
use crate::os::{clock, copy};
use crate::pml::packet::{Header, Kind};
use crate::pml::{Peer, engine, wait};
use crate::runtime::{ProcessId, Sleeper};
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

pub const WATCHED: usize = 8;
/// A ring takes the place of a watched one after ringing this often.
const RINGS_TO_BE_WATCHED: u32 = 64;

pub struct Inlet {
    ring: Reader<'static>,
    pub control: &'static Control,
    sleeper: &'static Sleeper,
    pool: *const u8,
    pool_bytes: usize,
    trays: Rc<RefCell<Trays>>,
    rings: u32,
    turns: Turns,
    gauge: Reading,
    pub fetching: Fetching,
    pub can_pull: bool,
    pub(super) sender: Place,
}

impl Inlet {
    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.ring.is_ready()
    }

    /// For a receiver that finds packets waiting.
    #[inline(always)]
    pub fn read_ahead(&self) {
        self.ring.read_ahead();
    }

    /// For a reader that is about to take a packet. If that answers one on our ring `back`, this gives the line of our
    /// next one there, which is only for prefetching.
    #[inline(always)]
    pub fn line_of_likely_answer(&mut self, back: Option<&Writer<'_>>) -> Option<*const u8> {
        back.filter(|back| self.turns.note(back.written(), self.ring.read())).map(Writer::next_cell)
    }

    /// Shows the ready packet to `take`, and consumes it unless that returns `None`.
    #[inline(always)]
    pub fn offer<T>(&mut self, take: impl FnOnce(Header, &[u8]) -> Option<T>) -> Option<T> {
        let (head, body) = self.ring.peek();
        let header = Header::from_words(head).expect("shared memory holds only valid headers");
        let length = (head[0] >> LENGTH_SHIFT) as u8 as u64;
        let parcel = (length == PARCEL).then(|| Parcel::from_words(body));
        let (payload, began) = match parcel {
            Some(parcel) => {
                let is_sample = parcel.bytes >= LONG_PIECE && self.gauge.wants_sample(parcel.route);
                (self.open(parcel), is_sample.then(clock::ticks))
            }
            None => (&bytemuck::bytes_of(body)[..length as usize], None),
        };
        let taken = take(header, payload)?;
        if let Some(parcel) = parcel {
            self.put_away(header.kind, parcel, began);
        }
        self.ring.consume();
        if self.control.starved.load(Relaxed) != 0 {
            self.control.starved.store(0, Relaxed);
            self.sleeper.wake();
        }
        Some(taken)
    }

    /// The payload of the ready cell.
    #[inline(always)]
    fn open(&self, Parcel { tray, offset, bytes, .. }: Parcel) -> &[u8] {
        let (start, room) =
            tray.map_or((self.pool, self.pool_bytes), |tray| (self.sender.segment.tray(tray), TRAY_ROOM));
        assert!(bytes <= room && offset <= room - bytes);
        // SAFETY: the range is on a tray that is now ours, or in a pool that leaves it alone until we consume the cell.
        unsafe { std::slice::from_raw_parts(start.add(offset), bytes) }
    }

    /// For a parcel that has been read, since the tick `began` if that is being timed.
    #[inline(never)]
    fn put_away(&mut self, kind: Kind, Parcel { tray, bytes, route, .. }: Parcel, began: Option<u64>) {
        let ticks = began.map(|began| clock::ticks().wrapping_sub(began));
        if let Some(ticks) = ticks {
            self.gauge.record(route, bytes, ticks, &self.control.advice.bypass_penalty);
        }
        if kind.is_piece() {
            self.fetching.record_piece(bytes, ticks, clock::ticks);
        }
        self.trays.borrow_mut().note_read(tray, bytes);
    }

    /// Delivers what is there, but at most one lap, so that a fast sender cannot keep us here.
    ///
    /// If it `may_pause`, it stops at a long piece that follows a handshake. Otherwise the sender would stand idle
    /// while we copy, for want of our answer or of our own pieces. In a [dialogue](super::turns) it also stops once
    /// `deliver` says that no more is wanted.
    #[inline(never)]
    fn drain(&mut self, peer: Peer, may_pause: bool, deliver: &mut impl FnMut(Peer, Header, &[u8]) -> bool) -> bool {
        let (mut left, mut is_answer_due) = (self.ring.capacity(), false);
        while left > 0 && self.is_ready() {
            let is_dialogue = self.turns.is_dialogue(self.ring.read());
            if left < self.ring.capacity() && !is_dialogue {
                self.ring.read_ahead();
            }
            let wants_more = self.offer(
                #[inline(always)]
                |header, payload| {
                    if header.kind != Kind::Eager {
                        if is_answer_due && header.kind.is_piece() {
                            return None;
                        }
                        is_answer_due |= may_pause && matches!(header.kind, Kind::Offer | Kind::Accept);
                    }
                    Some(deliver(peer, header, payload))
                },
            );
            let Some(wants_more) = wants_more else { break };
            left -= 1;
            if may_pause && is_dialogue && !wants_more {
                break;
            }
        }
        left < self.ring.capacity()
    }
}

impl Shm {
    #[inline(always)]
    pub fn inlet(&mut self, peer: Peer) -> Option<&mut Inlet> {
        self.inlets.get_mut(peer.index())?.as_deref_mut()
    }

    /// Also gives our ring back to `peer`, unless we share our core: lines then seldom cross between cores.
    #[inline(always)]
    pub fn both_ways(&mut self, peer: Peer) -> Option<(&mut Inlet, Option<&Writer<'static>>)> {
        let outlet = self.outlets.get(peer.index()).and_then(Option::as_deref).filter(|_| wait::has_own_core());
        Some((self.inlets.get_mut(peer.index())?.as_deref_mut()?, outlet.map(|outlet| &outlet.ring)))
    }

    /// The inlet from `peer`, if a packet is ready there, for a receive that need not wait. It does not look if we are
    /// likely to send there next, as the cache miss would hold up that send.
    #[inline(always)]
    pub fn inlet_with_packet(&mut self, peer: Peer) -> Option<&mut Inlet> {
        let (inlet, back) = self.both_ways(peer)?;
        if back.is_some_and(|back| inlet.turns.is_ours(back.written(), inlet.ring.read())) || !inlet.is_ready() {
            return None;
        }
        match inlet.line_of_likely_answer(back) {
            Some(line) => copy::prepare_to_write(line),
            None => inlet.ring.read_on(),
        }
        Some(inlet)
    }

    /// Delivers packets that have arrived, and all of them if `deliver` always wants more. True if there were any.
    #[inline]
    pub fn poll(&mut self, deliver: &mut impl FnMut(Peer, Header, &[u8]) -> bool) -> bool {
        let mut any = false;
        for position in 0..self.watched.len() {
            let peer = self.watched[position];
            if self.inlet(peer).is_some_and(|inlet| inlet.is_ready())
                && let Some((inlet, back)) = self.both_ways(peer)
            {
                inlet.line_of_likely_answer(back);
                any |= inlet.drain(peer, true, deliver);
                if let Some(back) = back.filter(|_| inlet.turns.is_dialogue(inlet.ring.read())) {
                    copy::prepare_to_write(back.next_cell());
                }
            }
        }
        if self.porch.summary.load(Relaxed) != 0 {
            any |= self.answer_bells(deliver);
        }
        // A sender may have skipped the bell just as we stopped watching its ring.
        if let Some(peer) = self.unwatched.pop_front() {
            self.unwatched.push_back(peer);
            any |= self.drain(peer, deliver);
        }
        any
    }

    /// Delivers all that `peer` had sent when this was called.
    #[inline(never)]
    pub fn drain(&mut self, peer: Peer, deliver: &mut impl FnMut(Peer, Header, &[u8]) -> bool) -> bool {
        self.inlet(peer).is_some_and(|inlet| inlet.drain(peer, false, deliver))
    }

    /// Whether a ring that we no longer watch holds a packet that rang no bell.
    pub fn has_missed_packet(&self) -> bool {
        self.unwatched.iter().any(|peer| self.inlets[peer.index()].as_ref().is_some_and(|inlet| inlet.is_ready()))
    }

    #[inline(never)]
    fn answer_bells(&mut self, deliver: &mut impl FnMut(Peer, Header, &[u8]) -> bool) -> bool {
        let mut any = false;
        for first in set_bits(self.porch.summary.swap(0, Acquire)) {
            for word in (first..self.porch.bells.len()).step_by(64) {
                for bit in set_bits(self.porch.bells[word].swap(0, Acquire)) {
                    let Some(peer) = self.open_inlet(word * 64 + bit) else { continue };
                    any |= self.drain(peer, deliver);
                    self.consider_watching(peer);
                }
            }
        }
        any
    }

    fn consider_watching(&mut self, peer: Peer) {
        let full = self.watched.len() == WATCHED;
        if self.watched.contains(&peer) {
            return;
        }
        let Some(inlet) = self.inlet(peer) else { return };
        inlet.rings += 1;
        if full && inlet.rings < RINGS_TO_BE_WATCHED {
            return;
        }
        inlet.rings = 0;
        inlet.control.advice.watched.store(1, Relaxed);
        self.unwatched.retain(|&other| other != peer);
        if full {
            let oldest = self.watched.remove(0);
            self.inlet(oldest).inspect(|inlet| inlet.control.advice.watched.store(0, Relaxed));
            self.unwatched.push_back(oldest);
        }
        self.watched.push(peer);
    }

    /// The peer in `seat`, with its ring ready for reading. `None` for a guest that we have not adopted yet.
    fn open_inlet(&mut self, seat: usize) -> Option<Peer> {
        let home = &self.home;
        let peer = match seat.checked_sub(home.segment.ranks()) {
            None => Peer(self.job.local_ranks()[seat]),
            Some(guest) => {
                let id = ProcessId::from_bits(home.segment.guest_book(home.rank)[guest].load(Relaxed));
                *self.guest_ids.get(&id)?
            }
        };
        if !matches!(self.inlets.get(peer.index()), Some(Some(_))) {
            let sender = self.place_of(peer)?;
            let (control, cells) = home.segment.ring(home.rank, seat).unwrap_or_else(|error| engine::fatal(&error));
            *slot(&mut self.inlets, peer) = Some(Box::new(Inlet {
                ring: Reader::new(cells, &control.consumed),
                control,
                sleeper: sender.segment.sleeper(sender.rank),
                pool: sender.segment.pool(sender.rank),
                pool_bytes: sender.segment.pool_blocks() * BLOCK,
                trays: self.trays.clone(),
                rings: 0,
                turns: Turns::default(),
                gauge: Reading::default(),
                fetching: Fetching::default(),
                can_pull: true,
                sender,
            }));
        }
        Some(peer)
    }

    /// See [`Fetching::prefers_pull`].
    pub fn prefers_pull(&mut self, peer: Peer, missing: Range<usize>, load: Load) -> bool {
        let writing = self.outlets.get(peer.index()).and_then(|outlet| Some(outlet.as_ref()?.gauge.recent));
        self.inlet(peer).is_some_and(|inlet| {
            inlet.can_pull && inlet.fetching.prefers_pull(missing, load, writing.unwrap_or_default(), clock::ticks())
        })
    }
}

fn set_bits(word: u64) -> impl Iterator<Item = usize> {
    let nonzero = |word: u64| (word != 0).then_some(word);
    std::iter::successors(nonzero(word), move |word| nonzero(word & (word - 1))).map(|w| w.trailing_zeros() as usize)
}
