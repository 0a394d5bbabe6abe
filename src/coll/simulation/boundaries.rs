//! The lines that the slots move across a machine's boundaries, against the least possible.
//!
//! `cargo test --lib boundaries -- --nocapture` prints the figures of the manual.

use super::machine::{BOUNDARIES, Machine, TWELVE_CACHES, TWO_SOCKETS};
use super::*;
use crate::coll::*;
use crate::op::{Builtin, Reduction};
use crate::os::copy::LINE;

/// Items of a long vector, and of a short one.
const LONG: usize = 32 << 10;
const SHORT: usize = 1;

/// Holds the lines across each boundary to at most `factor` times the `least` for its number of domains.
fn check(name: &str, factor: f64, least: impl Fn(usize, usize) -> usize, run: impl Fn(Setup) -> Cost) {
    for (ranks, machine) in [(128, TWO_SOCKETS), (128, Machine { dealt: 2, ..TWO_SOCKETS }), (96, TWELVE_CACHES)] {
        let setup = Setup { machine, repeats: 3, ..Setup::on_slots(ranks, "") };
        let lines = run(setup).lines;
        for level in (0..BOUNDARIES).filter(|&level| machine.cores[level] < ranks) {
            let least = (setup.repeats + 1) * least(ranks / machine.cores[level], ranks);
            let ratio = lines[level] as f64 / least as f64;
            println!("{name}, {machine:?}, boundary {level}: {ratio:.2}");
            assert!((1.0..=factor).contains(&ratio), "{name}, {machine:?}, boundary {level}: {ratio}");
        }
    }
}

fn lines(items: usize) -> usize {
    (8 * items).div_ceil(LINE)
}

fn on_each<C: crate::coll::step::Perform>(setup: Setup, call: impl Fn(usize) -> C) -> Cost {
    setup.run(&Vec::from_iter((0..setup.ranks).map(call)))
}

fn sum() -> Reduction {
    Reduction::builtin(Builtin::Sum, zeros(0).datatype()).unwrap()
}

/// Each domain but the root's must get the data once.
#[test]
fn broadcast() {
    for (name, count, factor) in [("short bcast", SHORT, 1.0), ("long bcast", LONG, 1.05)] {
        let run = |setup| on_each(setup, |_| Bcast { data: zeros(count), root: Root::at(37) });
        check(name, factor, |domains, _| (domains - 1) * lines(count), run);
    }
}

/// Something of each domain must get to one place, and the result back.
#[test]
fn barrier_and_allreduce() {
    check("barrier", 6.0, |domains, _| 2 * (domains - 1), |setup| on_each(setup, |_| Barrier));
    for (name, count, factor) in [("short allreduce", SHORT, 6.0), ("long allreduce", LONG, 1.2)] {
        let call = |_| Allreduce(Operands { send: None, recv: zeros(count), op: sum() });
        check(name, factor, |domains, _| 2 * (domains - 1) * lines(count), |setup| on_each(setup, call));
    }
}

/// All domains but one must give up their partial results.
#[test]
fn reduce_and_reduce_scatter() {
    let least = |domains, _| (domains - 1) * lines(LONG);
    let reduce =
        |rank| Reduce { send: zeros(LONG), recv: (rank == 37).then(|| zeros(LONG)), op: sum(), root: Root::at(37) };
    check("long reduce", 1.7, least, |setup| on_each(setup, reduce));
    let call = |ranks| {
        let each = LONG.div_ceil(ranks);
        ReduceScatter { send: zeros(each * ranks), recv: zeros(each), op: sum(), starts: starts(vec![each; ranks]) }
    };
    check("long reduce-scatter", 1.2, least, |setup| on_each(setup, |_| call(setup.ranks)));
}

/// Each block must get to every other domain.
#[test]
fn allgather() {
    const EACH: usize = 256;
    let call = |ranks| Allgather { send: None, recv: Blocks::Even { all: zeros(EACH * ranks), each: EACH } };
    let least = |domains, ranks| (domains - 1) * ranks * lines(EACH);
    check("long allgather", 1.1, least, |setup| on_each(setup, |_| call(setup.ranks)));
}

/// Each block must get to its receiver.
#[test]
fn alltoall() {
    const EACH: usize = 128;
    let call = |ranks| Alltoall { send: None, recv: Blocks::Even { all: zeros(EACH * ranks), each: EACH } };
    let least = |domains, ranks| ranks * (ranks - ranks / domains) * lines(EACH);
    check("long alltoall", 1.2, least, |setup| on_each(setup, |_| call(setup.ranks)));
}
