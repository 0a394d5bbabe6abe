//! Blocking collectives among the ranks of one host, through slots in shared memory and without messages.
//!
//! A team gets its slots only once it has done enough collectives to pay for them. Every decision here rests on what
//! all ranks know alike, so they take this path together or not at all.

mod call;
mod desk;
mod express;
mod movement;
pub mod race;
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
use call::{Call, Pieces};
use movement::{Allgather, Alltoall, Blocks, Exchange};
use reduction::Combiner;
use region::Region;
use std::cell::{Cell, OnceCell, RefCell};

/// Sending this many bytes through messages loses about as much as one short round of them does.
const ROUND_AS_BYTES: usize = 2 << 10;
/// Items of a user's operation that are larger go by messages. No slot is smaller.
const LARGEST_ITEM: usize = crate::os::memory::PAGE;

#[derive(Default)]
pub struct State {
    /// Rounds of messages so far.
    rounds: Cell<u64>,
    has_tried: Cell<bool>,
    region: OnceCell<RefCell<Box<Region>>>,
}

/// Runs `algorithm`, unless the call is to go by messages.
#[inline(always)]
fn run(
    team: &Team, kind: Kind, bytes: usize, algorithm: impl FnOnce(&mut Call<'_>) -> Option<Result<()>>,
) -> Option<Result<()>> {
    let region = match team.direct.region.get() {
        Some(region) => region,
        None if team.direct.has_tried.get() => return None,
        None => match consider_attaching(team, bytes) {
            Ok(region) => region?,
            Err(error) => return Some(Err(error)),
        },
    };
    if !selection::get().allows_direct(kind) {
        return None;
    }
    let Ok(mut region) = region.try_borrow_mut() else {
        return Some(Err(error!(Other, "another collective call on this communicator has not returned yet")));
    };
    if let Err(error) = pml::check_members(team.channel()) {
        return Some(Err(error));
    }
    if region.geometry.crowded {
        region.desks.note_processor(cpu::current());
    }
    Call::new(&mut region, team.channel(), kind, bytes).make(algorithm)
}

#[inline(never)]
fn consider_attaching(team: &Team, bytes: usize) -> Result<Option<&RefCell<Box<Region>>>> {
    let (state, ranks) = (&team.direct, team.channel().local().len());
    let rounds = (1 + bytes / ROUND_AS_BYTES).saturating_mul(ranks.next_power_of_two().ilog2() as usize);
    state.rounds.update(|before| before.saturating_add(rounds as u64));
    if state.rounds.get() < settings::get().slots_after {
        return Ok(None);
    }
    // Attaching makes collective calls itself.
    state.has_tried.set(true);
    let region = if ranks == 1 || team.is_inter() { None } else { Region::attach(team)? };
    Ok(region.map(|region| state.region.get_or_init(|| RefCell::new(region))))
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
    run(team, Kind::Alltoall, bytes, |call| {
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
        Some(movement::gather(call, role, bytes).and(agreed))
    })
}

/// Every block is `bytes` long.
pub fn scatter(team: &Team, role: Role<'_>, bytes: usize) -> Option<Result<()>> {
    run(team, Kind::Scatter, bytes, |call| {
        let geometry = call.region.geometry;
        let pieces = Pieces { bytes, each: geometry.alltoall_piece(bytes)?.min(geometry.flowing_piece(bytes)) };
        let (role, agreed) = without_wrong_block(role, |own| same_length(bytes, own.map_or(bytes, Buffer::bytes)));
        Some(movement::scatter(call, role, pieces).and(agreed))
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
    if !team.direct.has_tried.get() && may_round(team, input, op) {
        team.direct.rounds.set(u64::MAX);
    }
    run(team, root.map_or(Kind::Allreduce, |_| Kind::Reduce), input.bytes(), |call| {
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
pub fn may_round(team: &Team, input: &Buffer, op: &Reduction) -> bool {
    let is_floating = |format| matches!(format, Format::Real | Format::Extended | Format::Complex(_));
    team.channel().local().len() > 2
        && (op.op().is_none() || input.datatype().element().is_some_and(|element| is_floating(element.format())))
}
