//! The addresses of the removed `MPI_Address`, which are default integers and so hold only their lower 32 bits.
//!
//! Programs pass them to the removed constructors of datatypes, either as they are, for use with `MPI_BOTTOM`, or less
//! one of them. The whole addresses are remembered, so that those constructors can put back what was cut off.

use crate::abi::prelude::*;
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use tutti::os::lock::{self, Guarded};

/// How many addresses are remembered.
const MOST: usize = 1 << 16;

/// How many addresses before those of a datatype's own blocks may be the one that they are measured from.
const ORIGINS: usize = 16;

struct Taken {
    /// The oldest first.
    order: VecDeque<MPI_Aint>,
    /// By their lower halves: the latest address, and how often `order` has that half.
    whole: BTreeMap<c_int, (MPI_Aint, usize)>,
}

static TAKEN: Guarded<RefCell<Taken>> =
    Guarded::new(RefCell::new(Taken { order: VecDeque::new(), whole: BTreeMap::new() }));

/// The engine lock is held.
pub fn shortened(address: MPI_Aint) -> c_int {
    let Taken { order, whole } = &mut *TAKEN.borrow_mut();
    order.push_back(address);
    let (latest, count) = whole.entry(address as c_int).or_default();
    (*latest, *count) = (address, *count + 1);
    if let Some(oldest) = (order.len() > MOST).then(|| order.pop_front()).flatten() {
        match whole.get_mut(&(oldest as c_int)) {
            Some((_, count @ 2..)) => *count -= 1,
            _ => drop(whole.remove(&(oldest as c_int))),
        }
    }
    address as c_int
}

/// The displacements that these stand for. Unless all are remembered addresses from one origin, they are as given.
pub fn widened(given: &[c_int]) -> Vec<MPI_Aint> {
    let _held = lock::acquire();
    let Taken { order, whole } = &*TAKEN.borrow();
    let extremes = [given.iter().min(), given.iter().max()];
    let from = |origin: MPI_Aint| -> Option<Vec<MPI_Aint>> {
        let restore = |short: &c_int| Some(whole.get(&short.wrapping_add(origin as c_int))?.0 - origin);
        // Among evenly spaced addresses, a wrong origin fits all but the extremes.
        extremes.iter().flatten().all(|short| restore(short).is_some()).then(|| given.iter().map(restore).collect())?
    };
    let latest = || order.iter().rev().take(given.len() + ORIGINS).copied();
    let as_given: Vec<_> = given.iter().map(|&short| short as MPI_Aint).collect();
    let mut restored = None;
    for found in std::iter::once(0).chain(latest()).filter_map(from) {
        if found == as_given {
            return found;
        }
        restored.get_or_insert(found);
    }
    restored.unwrap_or(as_given)
}
