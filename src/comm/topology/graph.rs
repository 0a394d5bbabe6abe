//! Graph topologies: whole ones, which every process knows, and distributed ones, of which it knows its own edges.

use crate::comm::group::checked_rank;
use crate::comm::{Comm, wire};
use crate::ensure;
use crate::error::Result;
use crate::pml::Rank;

pub struct Graph {
    /// For each node, the number of edges of it and all nodes before it.
    ends: Vec<i32>,
    edges: Vec<Rank>,
}

impl Graph {
    /// Checks the running totals of a graph's degrees, and gives the number of its edges.
    pub fn count_edges(ends: &[i32]) -> Result<usize> {
        let mut total = 0;
        for (node, &end) in ends.iter().enumerate() {
            ensure!(end >= total, Arg, "index[{node}] is {end}, which is below {total}");
            total = end;
        }
        Ok(total as usize)
    }

    /// `edges` has the length that [`Graph::count_edges`] gave.
    pub fn new(ends: &[i32], edges: &[i32]) -> Result<Self> {
        let edges = edges.iter().map(|&node| checked_rank(node, ends.len())).collect::<Result<_>>()?;
        Ok(Self { ends: ends.to_vec(), edges })
    }

    pub fn nodes(&self) -> usize {
        self.ends.len()
    }

    pub fn ends(&self) -> &[i32] {
        &self.ends
    }

    pub fn edges(&self) -> &[Rank] {
        &self.edges
    }

    pub fn neighbours(&self, rank: Rank) -> &[Rank] {
        let start = rank.index().checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.edges[start as usize..self.ends[rank.index()] as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Neighbour {
    pub rank: Rank,
    pub weight: i32,
}

impl Neighbour {
    /// Checks a rank of `comm` and a weight that the user gave.
    pub fn new(comm: &Comm, rank: i32, weight: i32) -> Result<Self> {
        ensure!(weight >= 0, Arg, "the edge weight {weight} is negative");
        Ok(Self { rank: comm.peer_rank(rank)?, weight })
    }
}

pub struct Edge {
    pub from: Rank,
    pub to: Neighbour,
}

pub struct DistributedGraph {
    pub sources: Vec<Neighbour>,
    pub destinations: Vec<Neighbour>,
    pub is_weighted: bool,
}

impl DistributedGraph {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let edges = self.sources.iter().chain(&self.destinations).flat_map(|it| [it.rank.0 as i32, it.weight]);
        wire::from_ints([self.sources.len() as i32, self.is_weighted.into()].into_iter().chain(edges))
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        let ints: Vec<i32> = wire::ints(bytes).collect();
        let edges = ints[2..].as_chunks().0.iter().map(|&[rank, weight]| Neighbour { rank: Rank(rank as u32), weight });
        let (sources, destinations) = (edges.clone().take(ints[0] as usize), edges.skip(ints[0] as usize));
        Self { sources: sources.collect(), destinations: destinations.collect(), is_weighted: ints[1] != 0 }
    }

    /// The edges that leave this process, as those of `node`, with their weights.
    pub(super) fn edges_from(self, node: usize) -> impl Iterator<Item = (usize, usize, u64)> {
        self.destinations
            .into_iter()
            .map(move |to| (node, to.rank.index(), if self.is_weighted { to.weight as u64 } else { 1 }))
    }

    /// Sends each edge to both of its ends. They list parallel edges in the same order, as collectives need.
    pub(super) fn exchange(comm: &Comm, edges: &[Edge], is_weighted: bool) -> Result<Self> {
        let mut outgoing = vec![Vec::new(); comm.size()];
        for Edge { from, to } in edges {
            let record = wire::from_ints([from.0 as i32, to.rank.0 as i32, to.weight]);
            outgoing[from.index()].extend(&record);
            if to.rank != *from {
                outgoing[to.rank.index()].extend(&record);
            }
        }
        let incoming: Vec<i32> = wire::ints(&comm.team().alltoallv_bytes(outgoing)?.concat()).collect();
        let mut graph = Self { sources: Vec::new(), destinations: Vec::new(), is_weighted };
        for &[from, to, weight] in incoming.as_chunks().0 {
            let (from, to) = (Rank(from as u32), Rank(to as u32));
            graph.sources.extend((to == comm.rank()).then_some(Neighbour { rank: from, weight }));
            graph.destinations.extend((from == comm.rank()).then_some(Neighbour { rank: to, weight }));
        }
        Ok(graph)
    }
}
