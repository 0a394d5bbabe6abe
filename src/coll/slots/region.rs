//! A team's shared memory, and one rank's account of what it has posted there.

use super::control::{ControlBlock, INLINE, POSTS, Position, Post};
use super::routes::Routes;
use crate::coll::edges::MOST_PARALLEL_EDGES;
use crate::coll::hierarchy::{Hierarchy, MOST_FLAT_RANKS};
use crate::error;
use crate::error::Result;
use crate::os::copy::{self, LINE};
use crate::os::memory::{MIN_PAGE, Mapped, Mapping, page_size};
use crate::os::{processor, skew};
use crate::pml::{LONG_PIECE, Reading, Writing};
use crate::runtime::Sleeper;
use smallvec::SmallVec;
use std::io;
use std::rc::Rc;
use std::slice::from_raw_parts;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

/// Larger teams keep to messages.
pub const MOST_RANKS: usize = 512;
/// What all slots of a team may take together, if they are used in full.
const BUDGET: usize = 128 << 20;
const MOST_SLOTS: usize = 32;
/// Two ranks have so many *migratory* slots between them, numbered after their own. Such a slot passes to its reader, who
/// has its lines then, and writes its next post there. Where data flows both ways, a line so crosses once and not twice.
const MIGRATORY_SLOTS: usize = 8;

/// The layout is the same on all ranks of a team.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub ranks: usize,
    /// Whether some rank has to share its core.
    pub crowded: bool,
    /// Whether this rank uses migratory slots. The other need not.
    pub migrates: bool,
    /// Each rank has so many slots, for the data that its posts cannot hold.
    slots: usize,
    pub slot_bytes: usize,
    /// From one slot to the next, with room for a list of edges and their padding.
    stride: usize,
    first_slot: usize,
}

impl Geometry {
    /// A few ranks with cores of their own pass small pieces round many slots, which have left the reader's cache when
    /// they are written again. Ranks that take turns, or that share a post among many readers, need large pieces.
    pub fn new(ranks: usize, crowded: bool) -> Geometry {
        let (slots, largest) = if crowded || ranks > MOST_FLAT_RANKS { (8, 256 << 10) } else { (MOST_SLOTS, 64 << 10) };
        let slot_bytes = (BUDGET / ranks.next_power_of_two() / slots).min(largest);
        let stride = (slot_bytes + ranks * MOST_PARALLEL_EDGES * (8 + LINE)).next_multiple_of(MIN_PAGE);
        let first_slot = Self::first_post(ranks) + ranks * page_size() + skew::SAFE_START;
        let migrates = ranks == 2 && !crowded && processor::tuning().reader_owns_lines;
        Geometry { ranks, crowded, migrates, slots, slot_bytes, stride, first_slot }
    }

    /// The control blocks come first, then the posts, and then the slots.
    fn first_post(ranks: usize) -> usize {
        (ranks * size_of::<ControlBlock>()).next_multiple_of(page_size())
    }

    #[inline(always)]
    fn slot_offset(&self, rank: usize, slot: usize) -> usize {
        let index =
            if is_migratory(slot) { self.ranks * self.slots + slot - MOST_SLOTS } else { rank * self.slots + slot };
        self.first_slot + index * self.stride
    }

    fn bytes(&self) -> usize {
        self.slot_offset(0, MOST_SLOTS + MIGRATORY_SLOTS)
    }

    /// Of a mapping that serves whether or not the ranks turn out to be crowded.
    pub fn bytes_for(ranks: usize) -> usize {
        [false, true].map(|crowded| Self::new(ranks, crowded).bytes()).into_iter().fold(0, usize::max)
    }

    /// Allocates the control blocks and a page of posts. Each rank does, so that its own page is in its NUMA node.
    pub fn reserve_head(mapping: &Mapping, me: usize, ranks: usize) -> io::Result<()> {
        let own = Self::first_post(ranks) + me * page_size();
        mapping.reserve(0..Self::first_post(ranks)).and_then(|()| mapping.reserve(own..own + page_size()))
    }

    /// For a piece that a rank writes and then, in turn, reads from others: both should stay in the nearest caches.
    #[inline(always)]
    pub fn exchanged_piece(&self) -> usize {
        if self.crowded { self.slot_bytes } else { self.slot_bytes.min(processor::tuning().exchanged_piece) }
    }

    /// For a post that is shared out among its readers.
    #[inline(always)]
    pub fn shared_piece(&self) -> usize {
        self.exchanged_piece().max(self.slot_bytes.min(self.ranks * LONG_PIECE))
    }

    /// For pieces that flow one way: the reader should be at work for most of the time that the writer is.
    #[inline(always)]
    pub fn flowing_piece(&self, bytes: usize) -> usize {
        if self.crowded { self.slot_bytes } else { copy::flowing_piece(bytes, self.slot_bytes) }
    }
}

#[inline(always)]
pub fn is_migratory(slot: usize) -> bool {
    slot >= MOST_SLOTS
}

/// The ranks that may read a post. Only they are asked before it is overwritten.
#[derive(Clone, Copy, Default)]
pub enum Audience {
    #[default]
    All,
    /// The writer reads it too.
    AllAndSelf,
    /// Those on the way through the domains' leaders.
    Leaders,
    /// Those with whom slices are traded on a tier.
    Partners(u8),
    One(u16),
}

impl Audience {
    #[inline(always)]
    pub fn one(rank: usize) -> Self {
        Self::One(rank as u16)
    }
}

/// What one of our posts or slots was last used for.
#[derive(Clone, Copy, Default)]
struct Held {
    call: u64,
    step: u32,
    audience: Audience,
}

pub struct Region {
    pub me: usize,
    pub geometry: Geometry,
    /// The number of the latest call.
    pub call: u64,
    pub controls: &'static [ControlBlock],
    pub own: &'static ControlBlock,
    posts: &'static [Post],
    /// The distances in `posts` from one rank to the next, and from one of its posts to the next.
    strides: (usize, usize),
    /// Every rank is known to have reached this.
    all_reached: Position,
    next_slot: usize,
    /// The migratory slots that are ours, the latest last, and a bit for each that we are still reading.
    in_hand: SmallVec<[u8; MIGRATORY_SLOTS]>,
    incoming: u8,
    routes: Rc<Routes>,
    /// Whether the routes follow sockets, NUMA nodes or caches, and so may leave the order of the ranks.
    pub follows_machine: bool,
    pub sleepers: Vec<Mapped<Sleeper>>,
    pub writing: Writing,
    pub reading: Reading,
    /// Private room for partial results.
    scratch: Vec<u8>,
    /// Room that an algorithm may use for its lists, so that a call allocates nothing.
    pub numbers: Vec<usize>,
    mapping: Rc<Mapping>,
    /// The ranks of each audience of several, without this one.
    audiences: Vec<Vec<usize>>,
    /// How far each rank is known to have come.
    reached: Vec<Position>,
    in_posts: [Held; POSTS],
    in_slots: [Held; MOST_SLOTS],
    /// How much of each of our slots is allocated.
    reserved: [usize; MOST_SLOTS + MIGRATORY_SLOTS],
}

impl Region {
    /// The mapping is as long as [`Geometry::bytes_for`] says, and was all zeros when the ranks got it.
    pub fn new(mapping: Rc<Mapping>, me: usize, geometry: Geometry, hierarchy: &Hierarchy) -> Self {
        let Geometry { ranks, crowded, .. } = geometry;
        assert!(mapping.bytes() >= geometry.bytes());
        let per_page = page_size() / size_of::<Post>();
        // SAFETY: the mapping has room for both, any bits are valid for them, and it outlives the views.
        let (controls, posts): (&[ControlBlock], _) = unsafe {
            let posts = mapping.base().add(Geometry::first_post(ranks));
            (from_raw_parts(mapping.base().cast(), ranks), from_raw_parts(posts.cast(), ranks * per_page))
        };
        let routes = Routes::new(hierarchy, me, ranks, crowded);
        let mut audiences = vec![Vec::from_iter(0..ranks), routes.leaders().collect()];
        audiences.extend(routes.tiers.iter().map(|tier| tier.partners().collect()));
        for ranks in &mut audiences {
            ranks.retain(|&rank| rank != me);
            ranks.sort_unstable();
            ranks.dedup();
        }
        Self {
            me,
            geometry,
            call: 0,
            controls,
            own: &controls[me],
            posts,
            // Ranks that take turns lose their address translations, so the posts of a step lie in one page. Otherwise
            // a rank's posts lie together, where no prefetch of a neighbouring line disturbs another writer.
            strides: if crowded { (1, ranks) } else { (per_page, 1) },
            all_reached: Position { call: 1, step: 0 },
            next_slot: 0,
            in_hand: (MOST_SLOTS + me..MOST_SLOTS + MIGRATORY_SLOTS).step_by(2).map(|slot| slot as u8).collect(),
            incoming: 0,
            audiences,
            reached: vec![Position::default(); ranks],
            routes: Rc::new(routes),
            follows_machine: hierarchy.outermost().is_some(),
            sleepers: Vec::new(),
            writing: Writing::default(),
            reading: Reading::default(),
            scratch: Vec::new(),
            numbers: Vec::new(),
            mapping,
            in_posts: [Held::default(); POSTS],
            in_slots: [Held::default(); MOST_SLOTS],
            reserved: [0; MOST_SLOTS + MIGRATORY_SLOTS],
        }
    }

    #[inline(always)]
    pub fn routes(&self) -> &Routes {
        &self.routes
    }

    #[inline(always)]
    pub fn at(&self, step: u32) -> Position {
        Position { call: self.call, step }
    }

    #[inline(always)]
    pub fn post(&self, rank: usize, at: Position) -> &'static Post {
        &self.posts[rank * self.strides.0 + at.line() * self.strides.1]
    }

    #[inline(always)]
    pub fn slot(&self, rank: usize, slot: usize) -> *mut u8 {
        self.mapping.base().wrapping_add(self.geometry.slot_offset(rank, slot))
    }

    /// A rank that may still be reading what a post of `bytes` in `step` would overwrite. `asked` sees the answers.
    #[inline(always)]
    pub fn laggard(&mut self, step: u32, bytes: usize, asked: impl Fn(usize, Position) + Copy) -> Option<usize> {
        let (line, slot, free) = (self.at(step).line(), self.next_slot % MOST_SLOTS, self.all_reached.call);
        if bytes > INLINE
            && self.in_slots[slot].call >= free
            && let Some(rank) = self.still_reading(self.in_slots[slot], asked)
        {
            return Some(rank);
        }
        if self.in_posts[line].call < free { None } else { self.still_reading(self.in_posts[line], asked) }
    }

    #[inline(never)]
    fn still_reading(&mut self, Held { call, step, audience }: Held, asked: impl Fn(usize, Position)) -> Option<usize> {
        let position = Position { call, step };
        let ranks = match audience {
            _ if position < self.all_reached => return None,
            Audience::All | Audience::AllAndSelf => &self.audiences[0][..],
            Audience::Leaders => &self.audiences[1],
            Audience::Partners(tier) => &self.audiences[2 + usize::from(tier)],
            Audience::One(rank) => &[rank.into()],
        };
        let mut least = Position { call: u64::MAX, step: 0 };
        for &rank in ranks {
            if self.reached[rank] <= position {
                self.reached[rank] = self.controls[rank].reached(self.call);
                asked(rank, self.reached[rank]);
            }
            if self.reached[rank] <= position {
                return Some(rank);
            }
            least = least.min(self.reached[rank]);
        }
        if ranks.len() + 1 == self.geometry.ranks {
            self.all_reached = self.all_reached.max(least);
        }
        None
    }

    /// Saves asking the others, once posts have shown that every rank has come to this call.
    #[inline(always)]
    pub fn note_all_arrived(&mut self) {
        if self.all_reached.call < self.call {
            self.all_reached = self.at(0);
        }
    }

    /// Takes our post for `step`, of which there is no [laggard](Self::laggard), and a slot if `bytes` need one.
    #[inline(always)]
    pub fn take(&mut self, step: u32, bytes: usize, audience: Audience) -> Result<Option<usize>> {
        let (held, slot) = (Held { call: self.call, step, audience }, self.next_slot % MOST_SLOTS);
        self.in_posts[self.at(step).line()] = held;
        if bytes <= INLINE {
            return Ok(None);
        }
        let may_migrate = self.geometry.migrates && !matches!(audience, Audience::AllAndSelf);
        let slot = if may_migrate { self.in_hand.pop().map_or(slot, usize::from) } else { slot };
        if bytes > self.reserved[slot] {
            self.reserve(slot, bytes)?;
        }
        if !is_migratory(slot) {
            self.in_slots[slot] = held;
            self.next_slot = self.slot_after(slot, 1);
        }
        Ok(Some(slot))
    }

    /// A migratory slot has come, which is ours from our next step on. One that is never read, after an error, is lost.
    #[inline(always)]
    pub fn adopt(&mut self, slot: usize) {
        self.incoming |= 1 << (slot % MIGRATORY_SLOTS);
    }

    #[inline(always)]
    pub fn slot_after(&self, slot: usize, distance: usize) -> usize {
        (slot + distance) & (self.geometry.slots - 1)
    }

    #[cold]
    fn reserve(&mut self, slot: usize, bytes: usize) -> Result<()> {
        assert!(bytes <= self.geometry.stride);
        // A length that has come twice is likely to come to every slot, and one pause is better than many.
        let has_come_before = !is_migratory(slot) && self.reserved[..MOST_SLOTS].iter().any(|&it| it >= bytes);
        let bytes = bytes.next_multiple_of(MIN_PAGE);
        for slot in if has_come_before { 0..self.geometry.slots } else { slot..slot + 1 } {
            let start = self.geometry.slot_offset(self.me, slot);
            if self.reserved[slot] < bytes {
                let missing = start + self.reserved[slot]..start + bytes;
                self.mapping.reserve(missing).map_err(|cause| error!(NoMem, "cannot get shared memory: {cause}"))?;
                self.reserved[slot] = bytes;
            }
        }
        Ok(())
    }

    /// Private room, which is valid until this is called again.
    #[inline(always)]
    pub fn scratch(&mut self, bytes: usize) -> Result<*mut u8> {
        self.scratch.try_reserve_exact(bytes).map_err(|_| error!(NoMem, "cannot allocate {bytes} bytes"))?;
        Ok(self.scratch.as_mut_ptr())
    }

    #[inline(always)]
    pub fn reach(&mut self, position: Position) {
        while self.incoming != 0 {
            self.in_hand.push(MOST_SLOTS as u8 + self.incoming.trailing_zeros() as u8);
            self.incoming &= self.incoming - 1;
        }
        self.own.reach(position);
        self.wake_sleepers();
    }

    /// If this process is about to sleep, has `rank` wake it at its next move. Says whether it is.
    #[inline]
    pub fn ask_to_be_woken(&self, rank: usize) -> bool {
        let is_asleep = self.sleepers.get(self.me).is_some_and(|own| own.is_asleep());
        if is_asleep {
            self.controls[rank].sleepers.0.fetch_or(1 << (self.me % 64), SeqCst);
        }
        is_asleep
    }

    #[inline(always)]
    pub fn wake_sleepers(&self) {
        // As with messages, a rank that falls asleep at this very instant is covered by the timeout of its nap.
        compiler_fence(SeqCst);
        if self.own.sleepers.0.load(Relaxed) != 0 {
            self.wake_now();
        }
    }

    #[inline(never)]
    fn wake_now(&self) {
        let sleepers = self.own.sleepers.0.swap(0, SeqCst);
        let asleep = self.sleepers.iter().enumerate().filter(|(rank, _)| sleepers >> (rank % 64) & 1 != 0);
        asleep.for_each(|(_, sleeper)| sleeper.wake());
    }
}
