//! The edges of a topology at one rank, as its collectives follow them.

use crate::pml::Rank;

/// Of the edges from one rank to another, only so many go through the slots. The rest are *surplus*.
pub const MOST_PARALLEL_EDGES: usize = 4;

#[derive(Clone, Copy)]
pub struct Edge {
    pub rank: usize,
    /// Which of the call's blocks travels along it.
    pub block: usize,
    /// How many edges between the same two ranks come before it. Both ends count alike.
    pub nth: usize,
}

/// Each list is in the order of the ranks, with the surplus edges last.
pub struct Edges {
    pub sends: Vec<Edge>,
    pub receives: Vec<Edge>,
}

impl Edges {
    /// A neighbour that is `None` is skipped.
    pub fn new(sources: &[Option<Rank>], destinations: &[Option<Rank>], is_cartesian: bool) -> Self {
        // What is sent downwards along a dimension arrives from above. The order tells the two directions apart when
        // one rank lies in both.
        Self { sends: sorted(destinations, 0), receives: sorted(sources, is_cartesian.into()) }
    }

    #[inline]
    pub fn has_surplus(&self) -> bool {
        [&self.sends, &self.receives].iter().any(|edges| edges.last().is_some_and(|it| it.nth >= MOST_PARALLEL_EDGES))
    }
}

fn sorted(neighbours: &[Option<Rank>], swapped: usize) -> Vec<Edge> {
    let edge = |block: usize| Some(Edge { rank: neighbours[block]?.index(), block, nth: 0 });
    let mut edges: Vec<_> = (0..neighbours.len()).filter_map(|index| edge(index ^ swapped)).collect();
    edges.sort_by_key(|edge| edge.rank);
    for parallel in edges.chunk_by_mut(|one, other| one.rank == other.rank) {
        parallel.iter_mut().enumerate().for_each(|(nth, edge)| edge.nth = nth);
    }
    edges.sort_by_key(|edge| edge.nth >= MOST_PARALLEL_EDGES);
    edges
}
