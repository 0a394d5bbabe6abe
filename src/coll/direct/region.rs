//! A team's shared memory: its layout, and how the ranks agree to use it.

use super::control::{ControlBlock, ControlBlocks, MAX_DEPTH, MIN_DEPTH, Post};
use super::express;
use super::recovery::Verdicts;
use super::tree::Shape;
use crate::coll::{Team, selection};
use crate::datatype::{Buffer, Datatype};
use crate::error;
use crate::error::Result;
use crate::op::{Builtin, Reduction};
use crate::os::lock::Guarded;
use crate::os::memory::{self, Mapped, Mapping, PAGE, Ticket};
use crate::os::skew;
use crate::pml::{self, Rank, Reading, Writing};
use crate::runtime::Sleeper;
use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::slice::from_raw_parts;

/// Further teams keep to messages, which bounds a process's mappings and memory.
const MOST_REGIONS: usize = 128;
/// What all slots of a team may take together, if they are used in full.
const BUDGET: usize = 64 << 20;

static REGIONS: Guarded<Cell<usize>> = Guarded::new(Cell::new(0));

/// Whether each rank had a core when this process first asked. Processes come and go, but bits must not change.
static HAD_OWN_CORE: Guarded<OnceCell<bool>> = Guarded::new(OnceCell::new());

/// What has come of asking for slots.
pub enum Attached {
    Slots(Box<Region>),
    /// The ranks share a host, but one is short of mappings, memory or descriptors.
    Short(Shape),
    Apart,
}

/// The same on all ranks of a team.
#[derive(Clone, Copy)]
pub struct Geometry {
    pub ranks: usize,
    /// Whether some rank has to share its core.
    pub crowded: bool,
    pub shape: Shape,
    depth: usize,
    pub slot_bytes: usize,
}

impl Geometry {
    /// Ranks with cores of their own pass small pieces round many slots, which have left the reader's cache when they
    /// are written again. Ranks that take turns pass large pieces, to need few turns.
    fn new(shape: Shape, crowded: bool) -> Geometry {
        let ranks = shape.ranks;
        let (depth, largest) = if crowded { (MIN_DEPTH, 256 << 10) } else { (MAX_DEPTH, 64 << 10) };
        let slot_bytes = (BUDGET / ranks.next_power_of_two() / depth).clamp(PAGE, largest);
        Geometry { ranks, crowded, shape, depth, slot_bytes }
    }

    /// The verdicts come first, then the control blocks, and then the posts.
    #[inline(always)]
    fn head_bytes(ranks: usize) -> usize {
        size_of::<Verdicts>() + ranks * (size_of::<ControlBlock>() + MAX_DEPTH * size_of::<Post>())
    }

    #[inline(always)]
    fn slot_offset(&self, rank: usize, slot: usize) -> usize {
        Self::head_bytes(self.ranks).next_multiple_of(PAGE)
            + skew::SAFE_START
            + (rank * self.depth + slot) * self.slot_bytes
    }
}

pub struct Region {
    pub controls: ControlBlocks<'static>,
    pub geometry: Geometry,
    /// The first step of the next call.
    pub next_step: u64,
    pub calls: u8,
    pub verdicts: &'static Verdicts,
    pub is_broken: bool,
    /// Shorter posts make every collective a single step.
    pub express_below: usize,
    pub sleepers: Vec<Mapped<Sleeper>>,
    pub writing: Writing,
    pub reading: Reading,
    /// Private room for one piece.
    pub staging: Vec<u8>,
    /// How much of each of our slots is allocated.
    reserved: [usize; MAX_DEPTH],
    mapping: Mapping,
}

impl Region {
    /// Collective. All ranks get the same kind of result.
    pub fn attach(team: &Team) -> Result<Attached> {
        let (members, me) = (team.channel().local(), team.channel().rank().index());
        if !members.iter().all(pml::shares_memory) {
            return Ok(Attached::Apart);
        }
        let shape = Shape { ranks: members.len(), is_wide: false };
        let roomiest = [false, true].map(|crowded| Geometry::new(shape, crowded).slot_offset(members.len(), 0));
        let map = |file: &File| Mapping::new(file, roomiest[0].max(roomiest[1])).ok();
        let created = (me == 0).then(|| memory::create_file().ok()).flatten();
        let own = created.as_ref().and_then(map);
        let ticket = created.as_ref().filter(|_| own.is_some()).and_then(|file| Ticket::of(file).ok());
        let ticket = broadcast(team, ticket.unwrap_or_default())?;
        let mapping = if me == 0 { own } else { ticket.open().ok().as_ref().and_then(map) };
        let controls = 0..Geometry::head_bytes(members.len());
        let mapping = mapping.filter(|mapping| REGIONS.get() < MOST_REGIONS && mapping.reserve(controls).is_ok());
        let sleepers: Option<Vec<_>> = members.iter().map(pml::sleeper_of).collect();
        let had_own_core = *HAD_OWN_CORE.get_or_init(pml::has_own_core);
        let [all_can, all_have_cores, all_had_cores] =
            hold_everywhere(team, [mapping.is_some() && sleepers.is_some(), pml::has_own_core(), had_own_core])?;
        let shape = Shape { is_wide: !all_had_cores, ..shape };
        let (true, Some(mapping), Some(sleepers)) = (all_can, mapping, sleepers) else {
            return Ok(Attached::Short(shape));
        };
        let geometry = Geometry::new(shape, !all_have_cores);
        // SAFETY: the mapping starts with these three, any bits are valid for them, and it outlives the views.
        let (verdicts, all, posts) = unsafe {
            let verdicts = mapping.base().cast::<Verdicts>();
            let all: &[ControlBlock] = from_raw_parts(verdicts.add(1).cast(), members.len());
            (&*verdicts, all, from_raw_parts(all.as_ptr_range().end.cast(), members.len() * geometry.depth))
        };
        let is_express = shape.is_flat() && selection::get().allows_all_direct();
        REGIONS.update(|regions| regions + 1);
        Ok(Attached::Slots(Box::new(Region {
            controls: ControlBlocks::new(all, posts, me, geometry.crowded),
            geometry,
            next_step: 0,
            calls: 0,
            verdicts,
            is_broken: false,
            express_below: if is_express { geometry.longest_whole_vector().min(express::LONGEST) + 1 } else { 0 },
            sleepers,
            writing: Writing::default(),
            reading: Reading::default(),
            staging: Vec::new(),
            reserved: [0; MAX_DEPTH],
            mapping,
        })))
    }

    #[inline(always)]
    pub fn slot(&self, rank: usize, step: u64) -> *mut u8 {
        self.mapping.base().wrapping_add(self.geometry.slot_offset(rank, self.controls.slot(step)))
    }

    /// Our slot for `step`, with its first `bytes` allocated.
    #[inline]
    pub fn own_slot(&mut self, step: u64, bytes: usize) -> Result<*mut u8> {
        if bytes > self.reserved[self.controls.slot(step)] {
            self.reserve(self.controls.slot(step), bytes)?;
        }
        Ok(self.slot(self.controls.me, step))
    }

    #[cold]
    fn reserve(&mut self, slot: usize, bytes: usize) -> Result<()> {
        assert!(bytes <= self.geometry.slot_bytes);
        // A length that has come twice is likely to come to every slot, and one pause is better than many.
        let has_come_before = self.reserved.iter().any(|&reserved| reserved >= bytes);
        let bytes = bytes.next_multiple_of(PAGE);
        for slot in if has_come_before { 0..self.geometry.depth } else { slot..slot + 1 } {
            let start = self.geometry.slot_offset(self.controls.me, slot);
            if self.reserved[slot] < bytes {
                let missing = start + self.reserved[slot]..start + bytes;
                self.mapping.reserve(missing).map_err(|cause| error!(NoMem, "cannot get shared memory: {cause}"))?;
                self.reserved[slot] = bytes;
            }
        }
        Ok(())
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        REGIONS.update(|regions| regions - 1);
    }
}

fn broadcast(team: &Team, ticket: Ticket) -> Result<Ticket> {
    let buffer = Buffer::from_bytes(ticket.to_words().map(u64::to_ne_bytes).concat());
    team.bcast(&buffer, Rank(0))?;
    let bytes = buffer.to_bytes();
    Ok(Ticket::from_words(std::array::from_fn(|word| u64::from_ne_bytes(bytes.as_chunks().0[word]))))
}

/// Which of the facts are true on every rank.
fn hold_everywhere<const N: usize>(team: &Team, facts: [bool; N]) -> Result<[bool; N]> {
    let buffer = Buffer::from_bytes(facts.map(u8::from).to_vec());
    team.allreduce(None, &buffer, &Reduction::builtin(Builtin::Band, &Datatype::byte())?)?;
    let bytes = buffer.to_bytes();
    Ok(std::array::from_fn(|fact| bytes[fact] != 0))
}
