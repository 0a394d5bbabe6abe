//! Puts the nodes of a topology on hosts so that few edges cross between them, by recursive bisection.
//!
//! Every process finds the same order. It is taken only if it cuts less than the ranks' own does.

use super::cartesian::Cartesian;
use crate::pml::Rank;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// For each node, its neighbours with the weights of the edges. Each edge is listed at both ends.
pub type Adjacency = Vec<Vec<(usize, u64)>>;

pub fn adjacency(nodes: usize, edges: impl Iterator<Item = (usize, usize, u64)>) -> Adjacency {
    let mut adjacency = vec![Vec::new(); nodes];
    for (from, to, weight) in edges.filter(|(from, to, _)| from != to) {
        adjacency[from].push((to, weight));
        adjacency[to].push((from, weight));
    }
    adjacency
}

/// Whether any order could be better than another. `hosts` has the number of each rank's, counted from 0.
pub fn can_gain(hosts: &[usize]) -> bool {
    hosts.iter().max().is_some_and(|&last| (1..hosts.len() - 1).contains(&last))
}

fn adjacency_of(grid: &Cartesian) -> Adjacency {
    let upwards = |node: usize| grid.neighbours(Rank(node as u32)).into_iter().skip(1).step_by(2).flatten();
    adjacency(grid.size(), (0..grid.size()).flat_map(|node| upwards(node).map(move |next| (node, next.index(), 1))))
}

/// The rank that is to be each node of a grid.
pub fn of_grid(grid: &Cartesian, hosts: &[usize]) -> Vec<usize> {
    let places: Vec<Vec<_>> = (0..hosts.len()).map(|node| grid.coordinates(Rank(node as u32)).collect()).collect();
    // A plane across each axis.
    let candidates = |_: &Adjacency, nodes: &[usize]| {
        let along = |axis: usize| {
            let mut sorted = nodes.to_vec();
            sorted.sort_unstable_by_key(|&node| (places[node][axis], node));
            sorted
        };
        (0..grid.axes().len()).map(along).collect()
    };
    order(&adjacency_of(grid), hosts, &candidates)
}

/// The rank that is to be each node of a graph.
pub fn of_graph(graph: &Adjacency, hosts: &[usize]) -> Vec<usize> {
    // A region grown from the first node, and one from the last node that this would have reached.
    let candidates = |graph: &Adjacency, nodes: &[usize]| {
        let first = grow(graph, nodes, nodes[0]);
        let second = grow(graph, nodes, first[first.len() - 1]);
        vec![nodes.to_vec(), first, second]
    };
    order(graph, hosts, &candidates)
}

/// Orders `nodes` from `seed` on, each time by taking the neighbour that leaves the least weight cut.
fn grow(graph: &Adjacency, nodes: &[usize], seed: usize) -> Vec<usize> {
    let mut gains: rustc_hash::FxHashMap<_, i64> = nodes.iter().map(|&node| (node, 0)).collect();
    for &node in nodes {
        let within = graph[node].iter().filter(|(next, _)| gains.contains_key(next));
        gains.insert(node, -within.map(|&(_, weight)| weight as i64).sum::<i64>());
    }
    let (mut frontier, mut taken, mut seeds) = (BinaryHeap::new(), Vec::new(), std::iter::once(&seed).chain(nodes));
    while let Some(node) = frontier.pop().map(|(_, _, node)| node).or_else(|| seeds.next().copied()) {
        if gains.remove(&node).is_some() {
            taken.push(node);
            for &(next, weight) in &graph[node] {
                if let Some(gain) = gains.get_mut(&next) {
                    *gain += 2 * weight as i64;
                    frontier.push((*gain, Reverse(taken.len()), next));
                }
            }
        }
    }
    taken
}

/// Orders of some nodes, of which the first ones might go to one side.
type Candidates<'a> = &'a dyn Fn(&Adjacency, &[usize]) -> Vec<Vec<usize>>;

fn order(graph: &Adjacency, hosts: &[usize], candidates: Candidates<'_>) -> Vec<usize> {
    let unchanged = Vec::from_iter(0..hosts.len());
    let mut ranks = unchanged.clone();
    ranks.sort_by_key(|&rank| hosts[rank]);
    let sizes = Vec::from_iter(ranks.chunk_by(|&one, &other| hosts[one] == hosts[other]).map(<[_]>::len));
    let (mut nodes, mut rank_of) = (unchanged.clone(), unchanged.clone());
    bisect(graph, &mut nodes, &sizes, candidates, &mut vec![None; hosts.len()]);
    nodes.iter().zip(ranks).for_each(|(&node, rank)| rank_of[node] = rank);
    if crossing(graph, hosts, &rank_of) < crossing(graph, hosts, &unchanged) { rank_of } else { unchanged }
}

/// Orders `nodes` so that runs of these `sizes` hang together. `sides` is all `None`.
fn bisect(
    graph: &Adjacency, nodes: &mut [usize], sizes: &[usize], candidates: Candidates<'_>, sides: &mut [Option<bool>],
) {
    if sizes.len() < 2 {
        return nodes.sort_unstable();
    }
    let (lower, upper) = sizes.split_at(sizes.len() / 2);
    let first = lower.iter().sum();
    let cut = |order: &Vec<usize>| {
        order.iter().enumerate().for_each(|(index, &node)| sides[node] = Some(index < first));
        let edges = order[..first].iter().flat_map(|&node| &graph[node]);
        let cut: u64 = edges.filter(|&&(next, _)| sides[next] == Some(false)).map(|&(_, weight)| weight).sum();
        order.iter().for_each(|&node| sides[node] = None);
        cut
    };
    candidates(graph, nodes).into_iter().min_by_key(cut).inspect(|best| nodes.copy_from_slice(best));
    let (below, above) = nodes.split_at_mut(first);
    bisect(graph, below, lower, candidates, sides);
    bisect(graph, above, upper, candidates, sides);
}

/// The weight of the edges between hosts.
fn crossing(graph: &Adjacency, hosts: &[usize], rank_of: &[usize]) -> u64 {
    let edges = graph.iter().enumerate().flat_map(|(node, edges)| edges.iter().map(move |edge| (node, edge)));
    edges
        .filter(|&(node, &(next, _))| hosts[rank_of[node]] != hosts[rank_of[next]])
        .map(|(_, edge)| edge.1)
        .sum::<u64>()
        / 2
}

#[cfg(test)]
mod tests {
    use super::super::Axis;
    use super::*;

    /// The edges between hosts: before, after as a grid, and after as a graph. These are the figures of the manual.
    #[test]
    fn fewer_edges_cross_between_hosts() {
        let counts = |lengths: &[i32], is_periodic, host_of: fn(usize) -> usize| {
            let grid = Cartesian::new(lengths.iter().map(|&length| Axis { length, is_periodic }).collect()).unwrap();
            let graph = adjacency_of(&grid);
            let hosts = Vec::from_iter((0..grid.size()).map(host_of));
            let orders = [Vec::from_iter(0..grid.size()), of_grid(&grid, &hosts), of_graph(&graph, &hosts)];
            orders.map(|order| crossing(&graph, &hosts, &order))
        };
        let found = [
            counts(&[32, 32], false, |rank| rank / 64),
            counts(&[32, 32], false, |rank| rank % 16),
            counts(&[16, 16, 16], true, |rank| rank / 64),
            counts(&[12, 10, 8], false, |rank| rank / 48),
        ];
        assert_eq!(found, [[480, 192, 220], [992, 192, 220], [5120, 3072, 4000], [1008, 612, 604]]);
    }

    #[test]
    fn any_graph_on_uneven_hosts_gets_every_rank_once_and_no_worse_a_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for nodes in 1..60 {
            let edges = Vec::from_iter(
                (0..random.usize(..3 * nodes)).map(|_| (random.usize(..nodes), random.usize(..nodes), random.u64(..9))),
            );
            let graph = adjacency(nodes, edges.into_iter());
            let hosts = Vec::from_iter((0..nodes).map(|rank| if rank < 5 { rank } else { random.usize(..5) }));
            let mut order = of_graph(&graph, &hosts);
            assert!(crossing(&graph, &hosts, &order) <= crossing(&graph, &hosts, &Vec::from_iter(0..nodes)));
            order.sort_unstable();
            assert!(order.into_iter().eq(0..nodes));
        }
    }
}
