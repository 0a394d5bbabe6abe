//! Process topologies. Only a distributed graph sends anything: if it is given by arbitrary edges, or is reordered.

mod cartesian;
mod dims;
mod graph;
mod reorder;

pub use cartesian::{Axis, Cartesian};
pub use dims::fill_dims;
pub use graph::{DistributedGraph, Edge, Graph, Neighbour};

use super::{Comm, Creation, wire};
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

    /// The hosts of the first ranks, who make up a topology of `nodes`, if they may be reordered and could gain by it.
    fn hosts_to_reorder(&self, nodes: usize, may_reorder: bool) -> Result<Option<Vec<usize>>> {
        self.require_intra()?;
        ensure!(nodes <= self.size(), Arg, "a topology of {nodes} processes exceeds a communicator of {}", self.size());
        Ok(may_reorder.then(|| self.team().hosts()[..nodes].to_vec()).filter(|hosts| reorder::can_gain(hosts)))
    }

    /// The rank that is to be each node of a grid or a whole graph, unless they keep their order.
    fn order_for(&self, shape: &Shape, may_reorder: bool) -> Result<Option<Vec<usize>>> {
        Ok(self.hosts_to_reorder(shape.nodes(), may_reorder)?.map(|hosts| match shape {
            Shape::Cartesian(grid) => reorder::of_grid(grid, &hosts),
            Shape::Graph(graph) => {
                let from = |node| graph.neighbours(Rank(node as u32)).iter().map(move |to| (node, to.index(), 1));
                reorder::of_graph(&reorder::adjacency(hosts.len(), (0..hosts.len()).flat_map(from)), &hosts)
            }
            Shape::Distributed(_) => unreachable!("no process knows all of it"),
        }))
    }

    /// This process's rank in a reordered grid or whole graph, if it has one.
    pub fn place_in(&self, shape: &Shape) -> Result<Option<Rank>> {
        let (me, order) = (self.rank().index(), self.order_for(shape, true)?);
        let node =
            order.map_or(Some(me).filter(|&me| me < shape.nodes()), |order| order.iter().position(|&it| it == me));
        Ok(node.map(|node| Rank(node as u32)))
    }
}

impl Shape {
    fn nodes(&self) -> usize {
        match self {
            Shape::Cartesian(grid) => grid.size(),
            Shape::Graph(graph) => graph.nodes(),
            Shape::Distributed(_) => unreachable!("it has all ranks of its communicator"),
        }
    }
}

impl Creation<'_> {
    /// A grid or a whole graph, on the parent's first ranks.
    pub fn topology(self, shape: Shape, may_reorder: bool) -> Result<Option<Rc<Comm>>> {
        let order = self.parent.order_for(&shape, may_reorder)?;
        if self.parent.rank().index() >= shape.nodes() {
            return Ok(None);
        }
        self.shaped_child(self.members_in(order, shape.nodes()), shape).map(Some)
    }

    /// Each process names its own neighbours.
    pub fn adjacent_graph(self, graph: DistributedGraph, may_reorder: bool) -> Result<Rc<Comm>> {
        let (team, size) = (self.parent.team(), self.parent.size());
        let Some(hosts) = self.parent.hosts_to_reorder(size, may_reorder)? else {
            return self.shaped_child(self.members_in(None, size), Shape::Distributed(graph));
        };
        // Rank 0 finds the order, and each node's edges then go to the process that is to be that node.
        let only_for = |rank: usize, bytes: Vec<u8>| {
            let mut payloads = vec![Vec::new(); size];
            payloads[rank] = bytes;
            team.alltoallv_bytes(payloads)
        };
        let all = only_for(0, graph.to_bytes())?;
        let order = (self.parent.rank() == Rank(0)).then(|| {
            let edges =
                all.iter().enumerate().flat_map(|(node, bytes)| DistributedGraph::from_bytes(bytes).edges_from(node));
            wire::from_ints(reorder::of_graph(&reorder::adjacency(size, edges), &hosts).into_iter().map(|it| it as i32))
        });
        let order = Vec::from_iter(wire::ints(&team.bcast_bytes(order, Rank(0))?).map(|rank| rank as usize));
        let graph =
            DistributedGraph::from_bytes(&only_for(order[self.parent.rank().index()], graph.to_bytes())?.concat());
        self.shaped_child(self.members_in(Some(order), size), Shape::Distributed(graph))
    }

    /// Any process names any edges.
    pub fn distributed_graph(self, edges: &[Edge], is_weighted: bool, may_reorder: bool) -> Result<Rc<Comm>> {
        self.parent.require_intra()?;
        let graph = DistributedGraph::exchange(self.parent, edges, is_weighted)?;
        self.adjacent_graph(graph, may_reorder)
    }

    /// The slice of the parent's grid through this process, along the axes to `keep`.
    pub fn subgrid(self, keep: &[bool]) -> Result<Rc<Comm>> {
        let (slice, ranks) = self.parent.cartesian()?.slice(self.parent.rank(), keep);
        let all = self.parent.channel().local();
        let members = Members::new(ranks.into_iter().map(|rank| all.peer(rank)));
        self.shaped_child(Rc::new(members), Shape::Cartesian(slice))
    }

    /// The parent's first `count` ranks.
    fn members_in(&self, order: Option<Vec<usize>>, count: usize) -> Rc<Members> {
        let all = self.parent.channel().local();
        match order {
            None if count == all.len() => all.clone(),
            None => Rc::new(Members::new(all.iter().take(count))),
            Some(order) => Rc::new(Members::new(order.into_iter().map(|rank| all.peer(Rank(rank as u32))))),
        }
    }

    fn shaped_child(&self, members: Rc<Members>, shape: Shape) -> Result<Rc<Comm>> {
        self.require_usable_parent()?;
        let child = self.intra_child(members);
        child.topology.get_or_init(|| Rc::new(Topology::new(shape, child.rank())));
        Ok(child)
    }
}
