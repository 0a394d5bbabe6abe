//! The forms of a request's handle. An ordinary send or receive needs no [`super::Entry`]: its handle is its ticket.
//!
//! ```text
//! check (3 bits) | lane (3) | ISSUED | form (2) | index (22)
//! ```

use crate::abi::communicator::CommObject;
use crate::abi::handles::ISSUED;
use crate::abi::prelude::*;
use crate::abi::table::{GENERATION, invalid};
use tutti::os::lock::{LANES, LaneKey};
use tutti::pml::{self, Owner, Ticket, Ticketed};

/// How many requests of each form a lane may have.
pub const INDICES: u32 = 1 << 22;
const ORIGIN: u32 = MPI_Request::KIND << 20;
/// A step of the check bits.
pub const CHECK: u32 = GENERATION * LANES as u32;
const CHECKS: u32 = 8;
const RECORD: u32 = 1;
const SENT: u32 = 2;

#[derive(Clone, Copy)]
pub enum Form {
    /// An entry's handle, or a null or bad one.
    Other,
    /// The slot of its record, and the low bits of its serial number.
    Record(usize, u32),
    /// A send that succeeded as it started, and the low bits of its serial number.
    Sent(u32),
}

#[inline(always)]
pub fn lane_of(handle: MPI_Request) -> usize {
    handle.issued().map_or(0, |int| (int / GENERATION) as usize % LANES)
}

#[inline(always)]
pub fn form_of(handle: MPI_Request) -> Form {
    let Some(int) = handle.issued() else { return Form::Other };
    let position = int.wrapping_sub(ORIGIN);
    match position / INDICES % 4 {
        RECORD => Form::Record((position % INDICES) as usize, int / CHECK),
        SENT if int < CHECK => Form::Sent(position % INDICES),
        _ => Form::Other,
    }
}

#[inline(always)]
pub fn handle_of(key: LaneKey, Ticket { slot, serial }: Ticket) -> Result<MPI_Request> {
    let (position, check) = match slot {
        None => (SENT * INDICES + serial % INDICES, 0),
        Some(slot) if slot < INDICES as usize => (RECORD * INDICES + slot as u32, serial % CHECKS),
        Some(slot) => return as_entry(key, slot),
    };
    Ok(MPI_Request::from_issued((check * CHECK + key.index() as u32 * GENERATION) | ISSUED | (position + ORIGIN)))
}

#[cold]
fn as_entry(key: LaneKey, slot: usize) -> Result<MPI_Request> {
    let (transfer, owner) = pml::with_ticketed(key, slot, |_| true, |it| it.redeem()).expect("it has just been issued");
    super::create_for_transfer(transfer, &comm_of(owner).expect("a ticket has its communicator"), None)
}

/// Lends `work` the request of a handle whose form is `Record(slot, check)`.
#[inline(always)]
pub fn with<T>(
    held: LaneKey, handle: MPI_Request, (slot, check): (usize, u32), work: impl FnOnce(Ticketed<'_>) -> T,
) -> Result<T> {
    pml::with_ticketed(held.other(lane_of(handle)), slot, |serial| serial % CHECKS == check, work)
        .ok_or_else(|| invalid(handle))
}

pub fn comm_of(owner: Option<Owner>) -> Option<CommObject> {
    owner?.downcast().ok()
}

pub fn blame(owner: Option<Owner>) -> Blamed {
    Some(comm_of(owner)?)
}
