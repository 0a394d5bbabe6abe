//! The real algorithms on a simulated network, checked against a serial model and against their stated costs.
//!
//! Every size from 1 to 70 ranks runs, then 1,000 and 4,097. Algorithms whose work is quadratic take minutes at those
//! two sizes unless optimised, so they go there only under `cargo test --release`.

mod boundaries;
mod machine;
mod movement;
mod network;
mod reductions;

use crate::coll::patterns::distances;
use crate::datatype::{Buffer, Datatype, Predefined};
use machine::Machine;
use network::{Cost, Setup};

fn sizes() -> impl Iterator<Item = usize> {
    (1..=70).chain([1000, 4097])
}

fn quadratic_sizes() -> impl Iterator<Item = usize> {
    sizes().filter(|&ranks| ranks <= 70 || !cfg!(debug_assertions))
}

/// Teams on slots: flat and not, crowded and not, and on machines whose domains they fill unevenly.
fn slot_setups(forced: &'static str) -> impl Iterator<Item = Setup> {
    let machines = [([0; 3], 0), ([24, 12, 4], 0), ([40, 20, 5], 2), ([17, 17, 17], 0)];
    (2..=8).chain([12, 13, 14, 16, 17, 23, 33, 38, 70]).flat_map(move |ranks| {
        let on = move |(cores, dealt)| Setup {
            machine: Machine { cores, dealt },
            crowded: ranks % 4 == 2,
            ..Setup::on_slots(ranks, forced)
        };
        machines.into_iter().take(if ranks > 12 { machines.len() } else { 1 }).map(on)
    })
}

fn lg(ranks: usize) -> usize {
    distances(ranks).count()
}

/// A root that is seldom 0, and takes both places in a folded pair as the size grows.
fn root_among(ranks: usize) -> usize {
    (ranks * ranks / 7 + 1) % ranks
}

/// A different number for every rank and position.
fn value(rank: usize, index: usize) -> u64 {
    (((rank as u64) << 32) + index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn values(rank: usize, indices: std::ops::Range<usize>) -> Vec<u64> {
    indices.map(|index| value(rank, index)).collect()
}

fn buffer_of(numbers: &[u64], element: Predefined) -> Buffer {
    let bytes = Buffer::from_bytes(numbers.iter().flat_map(|number| number.to_ne_bytes()).collect());
    // SAFETY: the bytes are those of the items.
    unsafe { bytes.view(0, numbers.len(), Datatype::predefined(element)) }
}

fn buffer(numbers: &[u64]) -> Buffer {
    buffer_of(numbers, Predefined::Uint64)
}

fn zeros(count: usize) -> Buffer {
    buffer(&vec![0; count])
}

fn numbers(buffer: &Buffer) -> Vec<u64> {
    buffer.to_bytes().as_chunks().0.iter().map(|&bytes| u64::from_ne_bytes(bytes)).collect()
}
