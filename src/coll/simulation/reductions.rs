//! The collectives that reduce.

use super::*;
use crate::coll::*;
use crate::op::{Builtin, Reduction};
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq)]
enum Op {
    Sum,
    /// Composition of the maps `x -> a x + b`, which is not commutative.
    Compose,
}

impl Op {
    fn apply(self, left: u64, right: u64) -> u64 {
        let halves = |map: u64| ((map >> 32) as u32 | 1, map as u32);
        let ((a, b), (c, d)) = (halves(left), halves(right));
        match self {
            Op::Sum => left.wrapping_add(right),
            Op::Compose => u64::from(a.wrapping_mul(c)) << 32 | u64::from(a.wrapping_mul(d).wrapping_add(b)),
        }
    }

    fn reduction(self) -> Reduction {
        if self == Op::Sum {
            return Reduction::builtin(Builtin::Sum, zeros(0).datatype()).unwrap();
        }
        let function = move |left: *mut u8, right: *mut u8, count| {
            for (left, right) in (0..count).map(|i| (left.wrapping_add(8 * i), right.wrapping_add(8 * i))) {
                let (left, right) = (left.cast::<u64>(), right.cast::<u64>());
                // SAFETY: both operands hold `count` numbers.
                unsafe { right.write_unaligned(self.apply(left.read_unaligned(), right.read_unaligned())) };
            }
        };
        Reduction::user(false, Rc::new(function))
    }

    fn serial(self, ranks: Range<usize>, indices: Range<usize>) -> Vec<u64> {
        let element = |index| ranks.clone().map(|rank| value(rank, index)).reduce(|a, b| self.apply(a, b)).unwrap();
        indices.map(element).collect()
    }
}

impl Setup {
    /// Not a multiple of most rank counts, and fewer than some.
    fn count(self) -> usize {
        37 * self.unit.max(1)
    }
}

fn operands(setup: Setup, rank: usize, op: Op, in_place: bool) -> Operands {
    let input = buffer(&values(rank, 0..setup.count()));
    let (send, recv) = if in_place { (None, input) } else { (Some(input), zeros(setup.count())) };
    Operands { send, recv, op: op.reduction() }
}

fn is_in_place(setup: Setup) -> bool {
    setup.ranks.is_multiple_of(3) && setup.split == 0
}

/// The ranks whose inputs make up each group's result.
fn sources(setup: Setup) -> [Range<usize>; 2] {
    [setup.split..setup.ranks, 0..if setup.split > 0 { setup.split } else { setup.ranks }]
}

fn allreduce(setup: Setup, op: Op) -> Cost {
    let calls: Vec<_> = (0..setup.ranks).map(|rank| Allreduce(operands(setup, rank, op, is_in_place(setup)))).collect();
    let cost = setup.run(&calls);
    let expected = sources(setup).map(|ranks| op.serial(ranks, 0..setup.count()));
    for (rank, Allreduce(call)) in calls.iter().enumerate() {
        assert_eq!(numbers(&call.recv), expected[usize::from(rank >= setup.split)], "{setup:?}");
        assert!(
            call.send.iter().all(|send| numbers(send) == values(rank, 0..setup.count())),
            "{setup:?}: input changed"
        );
    }
    cost
}

fn reduce(setup: Setup, op: Op) -> Cost {
    let root = root_among(setup.ranks);
    let calls: Vec<_> = (0..setup.ranks)
        .map(|rank| {
            let call = operands(setup, rank, op, is_in_place(setup));
            let (send, recv) = (call.input().clone(), (rank == root).then_some(call.recv));
            Reduce { send, recv, op: call.op, root: setup.root_seen_by(rank, root) }
        })
        .collect();
    let cost = setup.run(&calls);
    let ranks = sources(setup)[usize::from(root >= setup.split)].clone();
    assert_eq!(calls[root].recv.as_ref().map(numbers), Some(op.serial(ranks, 0..setup.count())), "{setup:?}");
    cost
}

fn reduce_scatter(setup: Setup, op: Op) -> Cost {
    let groups = [0..setup.split, setup.split..setup.ranks];
    // Uneven blocks, some empty, that add up to the vector in a group of any size.
    let starts_in = |size: usize| {
        let end = |rank: usize| setup.count() * rank * rank / (size * size);
        starts((0..size).map(|rank| end(rank + 1) - end(rank)))
    };
    let place = |rank| (usize::from(rank >= setup.split), rank - groups[usize::from(rank >= setup.split)].start);
    let calls: Vec<_> = (0..setup.ranks)
        .map(|rank| {
            let (call, (group, index)) = (operands(setup, rank, op, is_in_place(setup)), place(rank));
            let starts = starts_in(groups[group].len());
            let (send, recv) = (call.input().clone(), call.recv.slice(0, starts[index + 1] - starts[index]));
            ReduceScatter { send, recv, op: call.op, starts }
        })
        .collect();
    let cost = setup.run(&calls);
    for (call, (group, index)) in calls.iter().zip((0..setup.ranks).map(place)) {
        let block = call.starts[index]..call.starts[index + 1];
        assert_eq!(numbers(&call.recv), op.serial(sources(setup)[group].clone(), block), "{setup:?}");
    }
    cost
}

/// The corners of the cube, their logarithm, and the ranks that are folded away.
fn cube(p: usize) -> (usize, usize, usize) {
    let q = 1 << p.ilog2();
    (q, lg(q), p - q)
}

#[test]
fn allreduces() {
    for p in sizes() {
        let (q, lg_q, folded) = cube(p);
        let fold_rounds = 2 * folded.min(1);
        allreduce(Setup::new(p, "allreduce=doubling"), Op::Compose).expect(q * lg_q + 2 * folded, lg_q + fold_rounds);
        allreduce(Setup::new(p, "allreduce=halving"), Op::Compose)
            .expect(2 * q * lg_q + 2 * folded, 2 * lg_q + fold_rounds);
    }
    for p in quadratic_sizes() {
        allreduce(Setup::new(p, "allreduce=ring"), Op::Sum).expect(2 * p * (p - 1), 2 * (p - 1));
    }
}

#[test]
fn reduces() {
    for p in sizes() {
        let (q, lg_q, folded) = cube(p);
        reduce(Setup::new(p, "reduce=binomial"), Op::Compose).expect(p - 1, lg(p));
        reduce(Setup::new(p, "reduce=halving"), Op::Compose).expect(q * lg_q + p - 1, 2 * lg_q + folded.min(1));
    }
}

#[test]
fn reduce_scatters() {
    for p in sizes() {
        let (q, lg_q, folded) = cube(p);
        let cost = reduce_scatter(Setup::new(p, "reduce_scatter=halving"), Op::Compose);
        assert!(cost.messages <= q * lg_q + p + folded && cost.rounds <= lg(p) + 1, "{p}: {cost:?}");
    }
    for p in quadratic_sizes() {
        reduce_scatter(Setup::new(p, "reduce_scatter=pairwise"), Op::Sum).expect(p * (p - 1), p - 1);
    }
}

/// The costs of a scan and of an exclusive one.
fn scans(setup: Setup) -> [Cost; 2] {
    let (p, all) = (setup.ranks, 0..setup.count());
    let operands = |rank| operands(setup, rank, Op::Compose, p % 2 == 0);
    let (scans, exscans): (Vec<_>, Vec<_>) = (0..p).map(|r| (Scan(operands(r)), Exscan(operands(r)))).unzip();
    let (costs, mut prefix) = ([setup.run(&scans), setup.run(&exscans)], values(0, all.clone()));
    assert_eq!(numbers(&scans[0].0.recv), prefix);
    for rank in 1..p {
        assert_eq!(numbers(&exscans[rank].0.recv), prefix, "{setup:?}");
        prefix
            .iter_mut()
            .zip(values(rank, all.clone()))
            .for_each(|(left, right)| *left = Op::Compose.apply(*left, right));
        assert_eq!(numbers(&scans[rank].0.recv), prefix, "{setup:?}");
    }
    costs
}

#[test]
fn scans_by_doubling() {
    let messages = |p: usize| distances(p).map(|distance| p - distance).sum::<usize>();
    for p in sizes() {
        let [inclusive, exclusive] = scans(Setup::new(p, ""));
        inclusive.expect(messages(p), lg(p));
        exclusive.expect(messages(p - 1) + p - 1, lg(p - 1) + 1);
    }
}

#[test]
fn on_the_slots() {
    for forced in ["reduce=slots,allreduce=slots", "reduce=slices,allreduce=slices"] {
        for setup in slot_setups(forced) {
            let is_long = [3, 13].contains(&setup.ranks) && setup.machine.dealt == 0;
            for unit in [1].into_iter().chain(is_long.then_some(3000 / setup.ranks)) {
                let setup = Setup { unit, ..setup };
                for collective in [allreduce, reduce, reduce_scatter] {
                    assert_eq!(collective(setup, Op::Sum).messages, 0, "{setup:?}");
                    collective(Setup { unit: unit.min(30), ..setup }, Op::Compose);
                }
                assert_eq!(scans(Setup { unit: unit.min(30), ..setup }).map(|cost| cost.messages), [0, 0]);
            }
        }
    }
}

#[test]
fn pipelined_between_hosts_and_their_slots() {
    for (ranks, slots) in (5..=12).map(|ranks| (ranks, ranks % 2 == 0)) {
        let forced = "reduce=pipelined,allreduce=pipelined,reduce_scatter=hierarchical";
        for collective in [allreduce, reduce, reduce_scatter] {
            collective(Setup { hosts: 3, slots, ..Setup::new(ranks, forced) }, Op::Sum);
        }
    }
}

/// Lengths on both sides of the choice between whole vectors and slices.
#[test]
fn a_wrong_length_on_the_slots_fails_every_rank_and_hangs_none() {
    for setup in slot_setups("") {
        for (odd, usual) in [(0, 1), (2, 1), (5000, 1), (1, 5000), (5000, 5001)] {
            let call = |rank| {
                let recv = zeros(if rank == root_among(setup.ranks) { odd } else { usual });
                Allreduce(Operands { send: None, recv, op: Op::Sum.reduction() })
            };
            let (_, results) = setup.attempt(&Vec::from_iter((0..setup.ranks).map(call)));
            assert!(results.iter().all(Result::is_err), "{setup:?}");
        }
    }
}

#[test]
fn slots_and_messages_round_alike() {
    for setup in slot_setups("") {
        let variants = [
            Setup { slots: false, ..setup },
            Setup { crowded: !setup.crowded, ..setup },
            Setup { forced: "reduce=slices,allreduce=slices", ..setup },
        ];
        let sums = floating_sums(setup);
        assert!(sums.iter().all(|&sum| sum == sums[0]), "{setup:?}");
        assert!(variants.into_iter().all(|other| floating_sums(other) == sums), "{setup:?}");
    }
}

#[test]
fn only_leaders_send_between_hosts_unless_the_order_matters() {
    for p in sizes().filter(|&p| p >= 10) {
        let setup = Setup { hosts: 4, ..Setup::new(p, "") };
        assert_eq!(allreduce(setup, Op::Sum).between_hosts, 4 * lg(4));
        assert_eq!(reduce(setup, Op::Sum).between_hosts, 3);
        allreduce(setup, Op::Compose);
        reduce(setup, Op::Compose);
    }
}

#[test]
fn two_groups() {
    for (first, second) in (1..=9).flat_map(|first| (1..=9).map(move |second| (first, second))) {
        for collective in [allreduce, reduce, reduce_scatter] {
            collective(Setup { split: first, ..Setup::new(first + second, "") }, Op::Compose);
        }
    }
}

/// The bits of a sum of doubles whose every element has the same addends, from each of the three calls.
fn floating_sums(setup: Setup) -> Vec<u64> {
    let (p, root) = (setup.ranks, root_among(setup.ranks));
    let doubles = |bits, count| buffer_of(&vec![bits; count], Predefined::Double);
    let send = |rank| doubles((value(rank, 0) as i64 as f64 / (1 + rank * rank) as f64).to_bits(), 2 * p);
    let op = || Reduction::builtin(Builtin::Sum, doubles(0, 0).datatype()).unwrap();
    let results = [doubles(0, 2 * p * p), doubles(0, 2 * p), doubles(0, 2 * p)];
    let share = |result: usize, rank: usize, count: usize| results[result].slice(rank * count, count);

    let all = |rank| Allreduce(Operands { send: Some(send(rank)), recv: share(0, rank, 2 * p), op: op() });
    setup.run(&(0..p).map(all).collect::<Vec<_>>());
    let recv = |rank| (rank == root).then(|| results[1].clone());
    let rooted = |rank| Reduce { send: send(rank), recv: recv(rank), op: op(), root: Root::at(root) };
    setup.run(&(0..p).map(rooted).collect::<Vec<_>>());
    let spread =
        |rank| ReduceScatter { send: send(rank), recv: share(2, rank, 2), op: op(), starts: starts(vec![2; p]) };
    setup.run(&(0..p).map(spread).collect::<Vec<_>>());
    results.iter().flat_map(numbers).collect()
}

#[test]
fn reproducible_sums_have_one_value_whatever_the_call_algorithm_or_placement() {
    let distinct = |p, reproducible| {
        let choices = ["", "allreduce=halving,reduce=halving", "allreduce=ring,reduce_scatter=pairwise"];
        let setups = choices.into_iter().zip(1..).map(|(forced, hosts)| Setup {
            reproducible,
            hosts,
            slots: p % 2 == 0,
            machine: Machine { cores: [8, 8, 3], dealt: 0 },
            ..Setup::new(p, forced)
        });
        setups.flat_map(floating_sums).collect::<std::collections::HashSet<_>>().len()
    };
    for p in 1..=33 {
        assert_eq!(distinct(p, true), 1, "{p} ranks");
    }
    assert!(distinct(33, false) > 1, "the addends must be sensitive to their order");
}
