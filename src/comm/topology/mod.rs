//! Process topologies. Ranks are never reordered, so only a distributed graph given by arbitrary edges sends anything.

mod cartesian;
mod dims;
mod graph;

pub use cartesian::{Axis, Cartesian};
pub use dims::fill_dims;
pub use graph::{DistributedGraph, Edge, Graph, Neighbour};

use super::{Comm, Creation};
use crate::coll::Edges;
use crate::error::Result;
use crate::pml::{Members, Rank};
use crate::{bail, ensure};
use std::rc::Rc;

/// A topology as one process sees it.
pub struct Topology {
    shape: Shape,
    sources: Vec<Option<Rank>>,
    destinations: Vec<Option<Rank>>,
    edges: Rc<Edges>,
}

pub enum Shape {
    Cartesian(Cartesian),
    Graph(Graph),
    Distributed(DistributedGraph),
}

/// Sources and destinations, in the order of a neighbourhood collective's blocks. None stands for `MPI_PROC_NULL`.
pub type Neighbours<'a> = (&'a [Option<Rank>], &'a [Option<Rank>]);

impl Topology {
    fn new(shape: Shape, rank: Rank) -> Self {
        let both = |ranks: Vec<Option<Rank>>| (ranks.clone(), ranks);
        let ranks = |neighbours: &[Neighbour]| neighbours.iter().map(|neighbour| Some(neighbour.rank)).collect();
        let (sources, destinations) = match &shape {
            Shape::Cartesian(grid) => both(grid.neighbours(rank)),
            Shape::Graph(graph) => both(graph.neighbours(rank).iter().copied().map(Some).collect()),
            Shape::Distributed(graph) => (ranks(&graph.sources), ranks(&graph.destinations)),
        };
        let edges = Rc::new(Edges::new(&sources, &destinations, matches!(shape, Shape::Cartesian(_))));
        Self { shape, sources, destinations, edges }
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn edges(&self) -> &Rc<Edges> {
        &self.edges
    }

    pub fn neighbours(&self) -> Neighbours<'_> {
        (&self.sources, &self.destinations)
    }
}

impl Comm {
    pub fn neighbours(&self) -> Option<Neighbours<'_>> {
        self.topology().map(Topology::neighbours)
    }

    pub fn cartesian(&self) -> Result<&Cartesian> {
        match self.topology().map(Topology::shape) {
            Some(Shape::Cartesian(grid)) => Ok(grid),
            _ => bail!(Topology, "the communicator has no Cartesian topology"),
        }
    }

    pub fn graph(&self) -> Result<&Graph> {
        match self.topology().map(Topology::shape) {
            Some(Shape::Graph(graph)) => Ok(graph),
            _ => bail!(Topology, "the communicator has no graph topology"),
        }
    }

    pub fn distributed_graph(&self) -> Result<&DistributedGraph> {
        match self.topology().map(Topology::shape) {
            Some(Shape::Distributed(graph)) => Ok(graph),
            _ => bail!(Topology, "the communicator has no distributed graph topology"),
        }
    }

    /// This process's rank in a topology of `nodes` processes, if it has one.
    pub fn place_among(&self, nodes: usize) -> Result<Option<Rank>> {
        self.require_intra()?;
        ensure!(nodes <= self.size(), Arg, "a topology of {nodes} processes exceeds a communicator of {}", self.size());
        Ok(Some(self.rank()).filter(|rank| rank.index() < nodes))
    }
}

impl Creation<'_> {
    pub fn cartesian(self, grid: Cartesian) -> Result<Option<Rc<Comm>>> {
        self.first_ranks(grid.size(), Shape::Cartesian(grid))
    }

    pub fn graph(self, graph: Graph) -> Result<Option<Rc<Comm>>> {
        self.first_ranks(graph.nodes(), Shape::Graph(graph))
    }

    /// Each process names its own neighbours.
    pub fn adjacent_graph(self, graph: DistributedGraph) -> Result<Rc<Comm>> {
        self.parent.require_intra()?;
        self.shaped_child(self.parent.channel().local().clone(), Shape::Distributed(graph))
    }

    /// Any process names any edges.
    pub fn distributed_graph(self, edges: &[Edge], is_weighted: bool) -> Result<Rc<Comm>> {
        self.parent.require_intra()?;
        let graph = DistributedGraph::exchange(self.parent, edges, is_weighted)?;
        self.adjacent_graph(graph)
    }

    /// The slice of the parent's grid through this process, along the axes to `keep`.
    pub fn subgrid(self, keep: &[bool]) -> Result<Rc<Comm>> {
        let (slice, ranks) = self.parent.cartesian()?.slice(self.parent.rank(), keep);
        let all = self.parent.channel().local();
        let members = Members::new(ranks.into_iter().map(|rank| all.peer(rank)));
        self.shaped_child(Rc::new(members), Shape::Cartesian(slice))
    }

    fn first_ranks(self, nodes: usize, shape: Shape) -> Result<Option<Rc<Comm>>> {
        if self.parent.place_among(nodes)?.is_none() {
            return Ok(None);
        }
        let all = self.parent.channel().local();
        let members = if nodes == all.len() { all.clone() } else { Rc::new(Members::new(all.iter().take(nodes))) };
        self.shaped_child(members, shape).map(Some)
    }

    fn shaped_child(&self, members: Rc<Members>, shape: Shape) -> Result<Rc<Comm>> {
        self.require_usable_parent()?;
        let child = self.intra_child(members);
        child.topology.get_or_init(|| Rc::new(Topology::new(shape, child.rank())));
        Ok(child)
    }
}
