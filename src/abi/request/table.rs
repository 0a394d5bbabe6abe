//! The tables of requests. Each lane has one, for those of its requests that are not just tickets.

use super::Entry;
use super::ticket::{CHECK, INDICES, lane_of};
use crate::abi::prelude::*;
use crate::abi::table::{GENERATION, Issued, invalid};
use std::cell::{RefCell, RefMut};
use tutti::os::lock::{LANES, LaneKey, PerLane};
use tutti::per_lane;

type Entries = Issued<MPI_Request, Entry, CHECK, INDICES>;

static TABLES: PerLane<RefCell<Entries>> = per_lane!(RefCell::new(Issued::empty()));

/// The table that would have `handle`. It must not stay borrowed across a wait or a user's callback.
#[inline(always)]
pub fn of(held: LaneKey, handle: MPI_Request) -> RefMut<'static, Entries> {
    TABLES.get(held.other(lane_of(handle))).borrow_mut()
}

#[inline(always)]
pub fn insert(key: LaneKey, entry: impl FnOnce() -> Entry) -> Result<MPI_Request> {
    TABLES.get(key).borrow_mut().insert_with(
        key.index() as u32 * GENERATION,
        #[inline(always)]
        |_| entry(),
    )
}

/// Lends a request to `access`, which must not wait, call the user, or use these tables.
#[inline(always)]
pub fn with<R>(held: LaneKey, handle: MPI_Request, access: impl FnOnce(&mut Entry) -> R) -> Result<R> {
    of(held, handle).get_mut(handle).map(access).ok_or_else(|| invalid(handle))
}

/// For the holder of the engine lock.
pub fn remove(handle: MPI_Request) -> Result<Entry> {
    of(LaneKey::number(0), handle).remove(handle)
}

/// All that there are, for `--check`.
pub fn keys() -> Vec<tutti::inspect::HandleKey> {
    (0..LANES).flat_map(|number| TABLES.get(LaneKey::number(number)).borrow().keys()).collect()
}
