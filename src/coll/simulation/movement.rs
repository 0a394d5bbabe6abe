//! The collectives that only move data.

use super::*;
use crate::coll::blocks::split;
use crate::coll::step::WINDOW;
use crate::coll::*;
use crate::error::Class;
use crate::pml::Rank;

impl Setup {
    /// The lengths of blocks: all 2 units, or from 0 to 2.
    fn length(self, even: bool, from: usize, to: usize) -> usize {
        self.unit.max(1) * if even { 2 } else { (from + to) % 3 }
    }

    /// What rank `from` has for rank `to`.
    fn payload(self, even: bool, from: usize, to: usize) -> Vec<u64> {
        let first = to * self.length(true, from, to);
        values(from, first..first + self.length(even, from, to))
    }

    /// The processes whose data `process` receives.
    fn peers_of(self, process: usize) -> std::ops::Range<usize> {
        if self.split > 0 && process >= self.split { 0..self.split } else { self.split..self.ranks }
    }

    pub(super) fn root_seen_by(self, process: usize, root: usize) -> Root {
        match self.peers_of(process) {
            peers if peers.contains(&root) => Root::at(root - peers.start),
            _ if process == root => Root::Here,
            _ => Root::Beside,
        }
    }

    /// A block for each peer of `process`, filled by `content`.
    fn blocks_for(self, process: usize, even: bool, content: impl Fn(usize) -> Vec<u64>) -> (Buffer, Blocks) {
        let parts: Vec<_> = self.peers_of(process).map(content).collect();
        let all = buffer(&parts.concat());
        let varied = || Blocks::Varied(split(&all, parts.iter().map(Vec::len)));
        (all.clone(), if even { Blocks::Even { all: all.clone(), each: self.length(true, 0, 0) } } else { varied() })
    }
}

fn blank(mut numbers: Vec<u64>, keep: bool) -> Vec<u64> {
    if !keep {
        numbers.fill(0);
    }
    numbers
}

fn bcast(setup: Setup, count: usize) -> Cost {
    let root = root_among(setup.ranks);
    let calls: Vec<_> = (0..setup.ranks)
        .map(|rank| Bcast { data: buffer(&values(rank, 0..count)), root: setup.root_seen_by(rank, root) })
        .collect();
    let cost = setup.run(&calls);
    for (rank, call) in calls.iter().enumerate() {
        let source = if call.root == Root::Beside { rank } else { root };
        assert_eq!(numbers(&call.data), values(source, 0..count), "{setup:?}");
    }
    cost
}

fn gather(setup: Setup, even: bool) -> Cost {
    let (root, in_place) = (root_among(setup.ranks), setup.ranks.is_multiple_of(2));
    let (all, recv) =
        setup.blocks_for(root, even, |from| blank(setup.payload(even, from, root), in_place && from == root));
    let calls: Vec<_> = (0..setup.ranks)
        .map(|rank| {
            let sends = setup.peers_of(root).contains(&rank) && !(in_place && rank == root);
            let (send, recv) =
                (sends.then(|| buffer(&setup.payload(even, rank, root))), (rank == root).then(|| recv.clone()));
            Gather { send, recv, root: setup.root_seen_by(rank, root), even }
        })
        .collect();
    let cost = setup.run(&calls);
    assert_eq!(
        numbers(&all),
        numbers(&setup.blocks_for(root, even, |from| setup.payload(even, from, root)).0),
        "{setup:?}"
    );
    cost
}

fn scatter(setup: Setup, even: bool) -> Cost {
    let (root, in_place) = (root_among(setup.ranks), setup.ranks.is_multiple_of(2));
    let calls: Vec<_> = (0..setup.ranks)
        .map(|rank| {
            let send = (rank == root).then(|| setup.blocks_for(root, even, |to| setup.payload(even, root, to)).1);
            let receives = setup.peers_of(root).contains(&rank) && !(in_place && rank == root);
            let recv = receives.then(|| zeros(setup.length(even, root, rank)));
            Scatter { send, recv, root: setup.root_seen_by(rank, root), even }
        })
        .collect();
    let cost = setup.run(&calls);
    for (rank, recv) in calls.iter().enumerate().filter_map(|(rank, call)| Some((rank, call.recv.as_ref()?))) {
        assert_eq!(numbers(recv), setup.payload(even, root, rank), "{setup:?}");
    }
    cost
}

fn allgather(setup: Setup, even: bool) -> Cost {
    let in_place = setup.ranks.is_multiple_of(2) && setup.split == 0;
    let (results, calls): (Vec<_>, Vec<_>) = (0..setup.ranks)
        .map(|rank| {
            let (all, recv) =
                setup.blocks_for(rank, even, |from| blank(setup.payload(even, from, 0), in_place && from == rank));
            (all, Allgather { send: (!in_place).then(|| buffer(&setup.payload(even, rank, 0))), recv })
        })
        .unzip();
    let cost = setup.run(&calls);
    for (rank, all) in results.iter().enumerate() {
        assert!(setup.peers_of(rank).flat_map(|from| setup.payload(even, from, 0)).eq(numbers(all)), "{setup:?}");
    }
    cost
}

fn alltoall(setup: Setup, even: bool, in_place: bool) -> Cost {
    let (results, calls): (Vec<_>, Vec<_>) = (0..setup.ranks)
        .map(|rank| {
            let outgoing = |keep| setup.blocks_for(rank, even, |to| blank(setup.payload(even, rank, to), keep));
            let (all, recv) = outgoing(in_place);
            (all, Alltoall { send: (!in_place).then(|| outgoing(true).1), recv })
        })
        .unzip();
    let cost = setup.run(&calls);
    for (rank, all) in results.iter().enumerate() {
        assert!(setup.peers_of(rank).flat_map(|from| setup.payload(even, from, rank)).eq(numbers(all)), "{setup:?}");
    }
    cost
}

fn barrier(setup: Setup) -> Cost {
    setup.run(&(0..setup.ranks).map(|_| Barrier).collect::<Vec<_>>())
}

#[test]
fn dissemination_barrier() {
    for p in sizes() {
        let cost = barrier(Setup::new(p, "barrier=dissemination"));
        assert_eq!((cost.messages, cost.rounds), (p * lg(p), lg(p)));
    }
}

#[test]
fn broadcasts() {
    for p in sizes() {
        bcast(Setup::new(p, "bcast=binomial"), 3).expect(p - 1, lg(p));
    }
    for p in quadratic_sizes() {
        bcast(Setup::new(p, "bcast=scatter_allgather"), 13).expect(p * p - 1, lg(p) + p - 1);
    }
}

#[test]
fn gathers_and_scatters() {
    for p in sizes() {
        for collective in [gather, scatter] {
            collective(Setup::new(p, "gather=binomial,scatter=binomial"), true).expect(p - 1, lg(p));
            let cost = collective(Setup::new(p, "gather=linear,scatter=linear"), p % 3 == 0);
            cost.expect(p - 1, 1);
            assert!(cost.in_flight <= WINDOW);
        }
    }
}

#[test]
fn allgathers() {
    for p in quadratic_sizes() {
        allgather(Setup::new(p, "allgather=bruck"), p % 3 == 0).expect(p * lg(p), lg(p));
        allgather(Setup::new(p, "allgather=ring"), p % 3 != 1).expect(p * (p - 1), p - 1);
    }
}

#[test]
fn alltoalls() {
    for p in quadratic_sizes() {
        alltoall(Setup::new(p, "alltoall=bruck"), true, p % 2 == 0).expect(p * lg(p), lg(p));
        for (forced, in_place, window) in
            [("alltoall=pairwise", false, 2), ("alltoall=pairwise", true, 2), ("alltoall=linear", false, WINDOW)]
        {
            let cost = alltoall(Setup::new(p, forced), true, in_place);
            cost.expect(p * (p - 1), p);
            assert!(cost.in_flight <= window);
        }
    }
}

#[test]
fn a_varied_alltoall_sends_no_empty_block() {
    for p in 1..=30 {
        let edges = (0..p * p)
            .filter(|pair| pair / p != pair % p && Setup::default().length(false, pair / p, pair % p) > 0)
            .count();
        assert_eq!(alltoall(Setup::new(p, ""), false, p % 2 == 0).messages, edges);
    }
}

#[test]
fn only_leaders_send_between_hosts() {
    for p in sizes().filter(|&p| p >= 10) {
        let setup = Setup { hosts: 5, ..Setup::new(p, "") };
        assert_eq!(barrier(setup).between_hosts, 5 * lg(5));
        assert_eq!(bcast(setup, 3).between_hosts, 4);
        if quadratic_sizes().any(|size| size == p) {
            assert_eq!(allgather(Setup { forced: "allgather=hierarchical", ..setup }, p % 3 == 0).between_hosts % 5, 0);
        }
    }
}

#[test]
fn two_groups() {
    for (first, second) in (1..=12).flat_map(|first| (1..=12).map(move |second| (first, second))) {
        let setup = Setup { split: first, ..Setup::new(first + second, "") };
        barrier(setup);
        bcast(setup, 3);
        for even in [true, false] {
            gather(setup, even);
            scatter(setup, even);
            allgather(setup, even);
            alltoall(setup, even, false);
        }
    }
}

#[test]
fn a_cartesian_rank_that_is_both_neighbours_gets_each_block_in_its_place() {
    for (p, axes, each) in (1..=4).flat_map(|p| [(p, 1, 1), (p, 6, 1), (p, 3, 9000)]) {
        for setup in [Setup::new(p, ""), Setup::on_slots(p, "")] {
            let neighbours = |rank: usize| [(rank + p - 1) % p, (rank + 1) % p].repeat(axes);
            let call = |rank| {
                let ranks = Vec::from_iter(neighbours(rank).into_iter().map(|peer| Some(Rank(peer as u32))));
                let [send, recv] = [buffer(&values(rank, 0..2 * axes * each)), zeros(2 * axes * each)];
                let (send, recv) = (Blocks::Even { all: send, each }, Blocks::Even { all: recv, each });
                NeighbourExchange { send, recv, edges: Edges::new(&ranks, &ranks, true).into() }
            };
            let calls = Vec::from_iter((0..p).map(call));
            assert!(setup.run(&calls).messages == 2 * axes * p || setup.slots);
            for (rank, call) in calls.iter().enumerate() {
                for (block, from) in neighbours(rank).into_iter().enumerate() {
                    let first = (block ^ 1) * each;
                    assert_eq!(numbers(&call.recv.block(block)), values(from, first..first + each), "{setup:?}");
                }
            }
        }
    }
}

#[test]
fn on_the_slots_no_message_is_sent() {
    for setup in slot_setups("") {
        // One piece, and enough to go round all slots.
        for unit in [1, 70_000 / setup.ranks.pow(2) + 1].into_iter().chain((setup.ranks == 3).then_some(200_000)) {
            let (setup, even) = (Setup { unit, ..setup }, setup.ranks % 3 != 1);
            let costs = [
                barrier(setup),
                bcast(setup, setup.ranks * unit),
                gather(setup, even),
                scatter(setup, !even),
                allgather(setup, even),
                alltoall(setup, even, false),
                alltoall(setup, !even, true),
            ];
            assert!(costs.iter().all(|cost| cost.messages == 0), "{setup:?}");
        }
    }
}

#[test]
fn short_blocks_cross_between_hosts_through_the_leaders() {
    for (ranks, hosts) in [(8, 2), (11, 5), (23, 11), (64, 8), (70, 3)] {
        for (even, slots) in [(true, false), (false, true)] {
            let setup = Setup { hosts, slots, ..Setup::new(ranks, "") };
            for cost in [gather(setup, even), scatter(setup, even)] {
                assert!(cost.between_hosts == hosts - 1 && cost.connections <= lg(hosts), "{setup:?}: {cost:?}");
            }
            let cost = alltoall(setup, even, even);
            let fewest_ranks = (ranks / hosts / 2 * 2).max(2) - 1;
            assert!(cost.between_hosts <= 2 * hosts * (hosts - 1), "{setup:?}: {cost:?}");
            assert!(cost.connections <= hosts.div_ceil(fewest_ranks), "{setup:?}: {cost:?}");
        }
    }
}

#[test]
fn long_blocks_among_short_ones_go_straight() {
    for unit in [20, 200] {
        let setup = Setup { hosts: 3, unit, ..Setup::new(14, "alltoall=leaders,gather=leaders,scatter=leaders") };
        for even in [true, false] {
            gather(setup, even);
            scatter(setup, even);
            alltoall(setup, even, false);
            alltoall(setup, even, true);
        }
    }
}

#[test]
fn a_pipelined_broadcast() {
    for (ranks, slots) in (5..=12).map(|ranks| (ranks, ranks % 2 == 0)) {
        bcast(Setup { hosts: 3, slots, ..Setup::new(ranks, "bcast=pipelined") }, 1001);
    }
}

/// One rank gives other lengths than the rest, some of them none.
#[test]
fn a_wrong_varied_length_fails_its_receiver_and_hangs_none() {
    let across_hosts = [false, true].map(|slots| Setup { hosts: 3, slots, ..Setup::new(14, "") });
    for setup in slot_setups("").filter(|setup| setup.ranks % 5 == 3).chain(across_hosts) {
        for (sent, room) in [(2, 1), (1, 0), (3000, 0), (3000, 2999), (3000, 1)] {
            let blocks = |odd: bool, count| {
                Blocks::Varied((0..setup.ranks).map(|rank| zeros(if odd && rank == 2 { count } else { 1 })).collect())
            };
            let call = |rank| Alltoall { send: Some(blocks(rank == 1, sent)), recv: blocks(false, room) };
            let mut calls = Vec::from_iter((0..setup.ranks).map(call));
            calls[2].recv =
                Blocks::Varied((0..setup.ranks).map(|rank| zeros(if rank == 1 { room } else { 1 })).collect());
            let failures =
                setup.attempt(&calls).1.into_iter().map(|result| result.map_err(|error| error.class()).err());
            assert!(failures.eq((0..setup.ranks).map(|rank| (rank == 2).then_some(Class::Truncate))), "{setup:?}");
        }
    }
}

#[test]
fn a_wrong_length_fails_every_receiver_and_hangs_none() {
    for (sent, expected) in [(1, 2), (2, 1), (0, 1)] {
        let calls: Vec<_> = (0..11)
            .map(|rank| Bcast { data: zeros(if rank == 0 { sent } else { expected }), root: Root::at(0) })
            .collect();
        let (_, results) = Setup::new(11, "").attempt(&calls);
        assert!(results[1..].iter().all(|result| result.as_ref().is_err_and(|error| error.class() == Class::Truncate)));
    }
}
