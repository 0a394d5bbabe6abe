//! Blocking collectives among the ranks of one host, through slots in shared memory and without messages.
//!
//! A team gets its slots only once it has done enough collectives to pay for them. Every decision here rests on what
//! all ranks know alike, so they take this path together or not at all.

mod call;
mod control;
mod express;
mod fallback;
mod movement;
mod recovery;
mod reduction;
mod region;
mod tree;

pub use express::Express;
pub use movement::Role;

use super::Team;
use super::selection::{self, Kind};
use crate::datatype::{Buffer, Format};
use crate::error;
use crate::error::Result;
use crate::op::Reduction;
use crate::os::cpu;
use crate::pml::{self, Rank};
use crate::runtime::settings;
use call::{Pieces, SlotCall};
use movement::{Allgather, Alltoall, Blocks, Exchange};
use reduction::Combiner;
use region::{Attached, Region};
use std::cell::{Cell, OnceCell, RefCell};
use tree::Shape;

/// Items of a user's operation that are larger go by messages. No slot is smaller.
const LARGEST_ITEM: usize = crate::os::memory::PAGE;

#[derive(Default)]
pub struct State {
    /// Rounds of messages so far.
    rounds: Cell<u64>,
    has_tried: Cell<bool>,
    /// Of the slots that the team would have, if it shares a host but could get none.
    wanted: Cell<Option<Shape>>,
    region: OnceCell<RefCell<Box<Region>>>,
}

/// Runs `algorithm`, unless the call is to go by messages.
#[inline(always)]
fn run(
    team: &Team, kind: Kind, bytes: usize, algorithm: impl FnOnce(&mut SlotCall<'_>) -> Option<Result<()>>,
) -> Option<Result<()>> {
    match team.direct.region.get() {
        Some(region) => run_in(region, team, kind, bytes, algorithm),
        None if team.direct.has_tried.get() => None,
        None => count_call(team).err().map(Err),
    }
}

#[inline(always)]
fn run_in(
    region: &RefCell<Box<Region>>, team: &Team, kind: Kind, bytes: usize,
    algorithm: impl FnOnce(&mut SlotCall<'_>) -> Option<Result<()>>,
) -> Option<Result<()>> {
    if !selection::get().allows_direct(kind) {
        return None;
    }
    let Ok(mut region) = region.try_borrow_mut() else {
        return Some(Err(error!(Other, "another collective call on this communicator has not returned yet")));
    };
    if let Some(error) = team.channel().check_members().err().or_else(|| region.is_broken.then(recovery::broken)) {
        return Some(Err(error));
    }
    if region.geometry.crowded {
        region.controls.note_processor(cpu::current());
    }
    let result = SlotCall::new(&mut region, team.channel(), kind, bytes).make(algorithm);
    pml::keep_moving_now();
    result
}

/// Counts a call that goes by messages, and gets slots for the next if it is time. Lengths do not count, since ranks
/// that once disagreed on one would then attach in different calls.
#[inline(never)]
fn count_call(team: &Team) -> Result<()> {
    let rounds = team.channel().local().len().next_power_of_two().ilog2();
    team.direct.rounds.update(|before| before + u64::from(rounds));
    if team.direct.rounds.get() < settings::get().slots_after { Ok(()) } else { attach(team) }
}

fn attach(team: &Team) -> Result<()> {
    // Attaching makes collective calls itself.
    team.direct.has_tried.set(true);
    if team.channel().local().len() > 1 && !team.is_inter() {
        match Region::attach(team)? {
            Attached::Slots(region) => _ = team.direct.region.set(RefCell::new(region)),
            Attached::Short(shape) => team.direct.wanted.set(Some(shape)),
            Attached::Apart => {}
        }
    }
    Ok(())
}

/// The length with which `root` has begun a broadcast or scatter on the slots. The call itself is still to be made.
pub fn root_length(team: &Team, kind: Kind, root: Rank) -> Result<Option<usize>> {
    let (Some(region), mut length) = (team.direct.region.get().filter(|_| root != team.channel().rank()), None) else {
        return Ok(None);
    };
    let look = |call: &mut SlotCall<'_>| call.length_of(root.index()).map(|found| length = found).err().map(Err);
    run_in(region, team, kind, 0, look).unwrap_or(Ok(())).map(|()| length)
}

/// For a call that its length sends by messages: fails, in place of hanging, if that sends another rank to the slots.
fn unless_too_long(
    team: &Team, kind: Kind, bytes: usize, algorithm: impl FnOnce(&mut SlotCall<'_>) -> Option<Result<()>>,
) -> Option<Result<()>> {
    let mut is_too_long = false;
    let result = run(team, kind, bytes, |call| {
        algorithm(call).or_else(|| {
            is_too_long = true;
            Some(movement::agree(call))
        })
    });
    result.filter(|result| result.is_err() || !is_too_long)
}

pub fn barrier(team: &Team) -> Option<Result<()>> {
    run(team, Kind::Barrier, 0, |call| Some(movement::barrier(call)))
}

pub fn bcast(team: &Team, data: &Buffer, root: Rank) -> Option<Result<()>> {
    run(team, Kind::Bcast, data.bytes(), |call| Some(movement::bcast(call, data, root.index())))
}

/// `recv` holds all blocks, of `bytes` each. `send` is `None` in place.
pub fn allgather(team: &Team, send: Option<&Buffer>, recv: &Buffer, bytes: usize) -> Option<Result<()>> {
    run(team, Kind::Allgather, bytes, |call| {
        let pieces = Pieces { bytes, each: call.region.geometry.exchanged_piece() };
        Some(match same_size(send, bytes) {
            Ok(()) => Allgather(Blocks { send, recv, bytes }).run(call, pieces),
            mismatch => mismatch,
        })
    })
}

/// Both buffers hold all blocks, of `bytes` each. `send` is `None` in place.
pub fn alltoall(team: &Team, send: Option<&Buffer>, recv: &Buffer, bytes: usize) -> Option<Result<()>> {
    unless_too_long(team, Kind::Alltoall, bytes, |call| {
        let pieces = Pieces { bytes, each: call.region.geometry.alltoall_piece(bytes)? };
        Some(match same_size(send, recv.bytes()) {
            Ok(()) => Alltoall(Blocks { send, recv, bytes }).run(call, pieces),
            mismatch => mismatch,
        })
    })
}

/// Every block is `bytes` long.
pub fn gather(team: &Team, role: Role<'_>, bytes: usize) -> Option<Result<()>> {
    run(team, Kind::Gather, bytes, |call| {
        let (role, agreed) = without_wrong_block(role, |own| same_size(own, bytes));
        Some(movement::gather(call, role, bytes).inspect(|()| call.is_complete = true).and(agreed))
    })
}

/// Every block is `bytes` long.
pub fn scatter(team: &Team, role: Role<'_>, bytes: usize) -> Option<Result<()>> {
    unless_too_long(team, Kind::Scatter, bytes, |call| {
        let geometry = call.region.geometry;
        let pieces = Pieces { bytes, each: geometry.alltoall_piece(bytes)?.min(geometry.flowing_piece(bytes)) };
        let (role, agreed) =
            without_wrong_block(role, |own| fits(Kind::Scatter, bytes, own.map_or(bytes, Buffer::bytes)));
        Some(movement::scatter(call, role, pieces).inspect(|()| call.is_complete = true).and(agreed))
    })
}

/// A root whose own block fails `check` still serves the others.
#[inline(always)]
fn without_wrong_block<'a>(
    role: Role<'a>, check: impl FnOnce(Option<&Buffer>) -> Result<()>,
) -> (Role<'a>, Result<()>) {
    let Role::Root { all, own } = role else { return (role, Ok(())) };
    let agreed = check(own);
    (Role::Root { all, own: own.filter(|_| agreed.is_ok()) }, agreed)
}

/// An allreduce if there is no `root`. `output` is `None` on ranks that get no result.
pub fn reduce(
    team: &Team, input: &Buffer, output: Option<&Buffer>, op: &Reduction, root: Option<Rank>,
) -> Option<Result<()>> {
    // Slots and messages bracket three or more operands differently, and a repeated call must give the same bits.
    if team.direct.region.get().is_none() && may_round(team, input, op) {
        return reduce_first(team, input, output, op, root);
    }
    reduce_on_slots(team, input, output, op, root)
}

#[inline(never)]
fn reduce_first(
    team: &Team, input: &Buffer, output: Option<&Buffer>, op: &Reduction, root: Option<Rank>,
) -> Option<Result<()>> {
    if !team.direct.has_tried.get()
        && let Err(error) = attach(team)
    {
        return Some(Err(error));
    }
    let Some(shape) = team.direct.wanted.get() else { return reduce_on_slots(team, input, output, op, root) };
    let combiner = Combiner::new(op, input);
    (selection::get().allows_direct(kind_of(root)) && combiner.item <= LARGEST_ITEM)
        .then(|| fallback::reduce(team, shape, combiner, input, output, root.map(Rank::index)))
}

fn kind_of(root: Option<Rank>) -> Kind {
    root.map_or(Kind::Allreduce, |_| Kind::Reduce)
}

#[inline(always)]
fn reduce_on_slots(
    team: &Team, input: &Buffer, output: Option<&Buffer>, op: &Reduction, root: Option<Rank>,
) -> Option<Result<()>> {
    run(team, kind_of(root), input.bytes(), |call| {
        let combiner = Combiner::new(op, input);
        if combiner.item > LARGEST_ITEM {
            return None;
        }
        Some(reduction::reduce(call, combiner, input, output, root.map(Rank::index)))
    })
}

#[inline(always)]
fn same_size(send: Option<&Buffer>, expected: usize) -> Result<()> {
    same_length(send.map_or(expected, Buffer::bytes), expected)
}

/// Checks what a broadcast or scatter sends against the room for it.
pub fn fits(kind: Kind, sent: usize, room: usize) -> Result<()> {
    if sent < room && kind.forgives_spare_room() { Ok(()) } else { same_length(sent, room) }
}

#[inline(always)]
fn same_length(sent: usize, expected: usize) -> Result<()> {
    match sent {
        sent if sent == expected => Ok(()),
        sent if sent > expected => {
            Err(error!(Truncate, "{sent} bytes are sent, but only {expected} are to be received"))
        }
        sent => Err(error!(Count, "{sent} bytes are sent, but {expected} are to be received")),
    }
}

/// Whether the result can depend on how the operands are bracketed.
fn may_round(team: &Team, input: &Buffer, op: &Reduction) -> bool {
    let is_floating = |format| matches!(format, Format::Real | Format::Extended | Format::Complex(_));
    team.channel().local().len() > 2
        && (op.op().is_none() || input.datatype().element().is_some_and(|element| is_floating(element.format())))
}
