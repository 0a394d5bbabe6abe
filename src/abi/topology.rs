//! Cartesian, graph and distributed graph topologies.

use super::communicator::CommObject;
use super::constructors::{construct, make_child, with_hints};
use super::convert::{array, array_mut};
use super::group::rank_or;
use super::info;
use super::prelude::*;
use tutti::comm::topology::{self, Axis, Cartesian, DistributedGraph, Edge, Graph, Neighbour, Shape};
use tutti::comm::{Comm, Creation};
use tutti::inspect::forgive_under;
use tutti::runtime::vendor::Vendor;

fn length(value: c_int, name: &str) -> Result<usize> {
    convert::non_negative(value, Class::Arg, name)
}

/// Writes as many of `values` as there is room for.
///
/// # Safety
/// `place` is null or has room for `room` integers.
unsafe fn write_ints(place: *mut c_int, room: c_int, name: &str, values: impl Iterator<Item = c_int>) -> Result<()> {
    let values: Vec<c_int> = values.take(length(room, &format!("the length of {name}"))?).collect();
    // SAFETY: the caller's promise.
    unsafe { array_mut(place, values.len(), name)? }.copy_from_slice(&values);
    Ok(())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Topo_test(comm: MPI_Comm, status: *mut c_int) -> c_int {
    let kind = |comm: &CommObject| match comm.topology().map(|topology| topology.shape()) {
        None => Ok(MPI_UNDEFINED),
        Some(Shape::Cartesian(_)) => Ok(MPI_CART),
        Some(Shape::Graph(_)) => Ok(MPI_GRAPH),
        Some(Shape::Distributed(_)) => Ok(MPI_DIST_GRAPH),
    };
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Topo_test", comm, status, kind) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Dims_create(nnodes: c_int, ndims: c_int, dims: *mut c_int) -> c_int {
    entry("MPI_Dims_create", || {
        let ndims = convert::non_negative(ndims, Class::Dims, "ndims")?;
        // SAFETY: the caller provides `ndims` integers.
        topology::fill_dims(nnodes, unsafe { array_mut(dims, ndims, "dims")? })
    })
}

/// # Safety
/// `dims` and `periods` are null or have `ndims` items.
unsafe fn grid(ndims: c_int, dims: *const c_int, periods: *const c_int) -> Result<Cartesian> {
    let ndims = convert::non_negative(ndims, Class::Dims, "ndims")?;
    // SAFETY: the caller's promise.
    let axes = unsafe { array(dims, ndims, "dims")?.iter().zip(array(periods, ndims, "periods")?) };
    Cartesian::new(axes.map(|(&length, &period)| Axis { length, is_periodic: period != 0 }).collect())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Cart_create(
    comm_old: MPI_Comm, ndims: c_int, dims: *const c_int, periods: *const c_int, reorder: c_int,
    comm_cart: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the caller provides `ndims` items in each array, and a place for the result.
    unsafe {
        construct("MPI_Cart_create", comm_old, comm_cart, |creation| {
            creation.topology(Shape::Cartesian(grid(ndims, dims, periods)?), reorder != 0)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Cart_map(
    comm: MPI_Comm, ndims: c_int, dims: *const c_int, periods: *const c_int, newrank: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides `ndims` items in each array, and a place for the result.
    unsafe {
        answer_on("MPI_Cart_map", comm, newrank, |comm| {
            Ok(rank_or(comm.place_in(&Shape::Cartesian(grid(ndims, dims, periods)?))?, MPI_UNDEFINED))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Cart_sub(
    comm: MPI_Comm, remain_dims: *const c_int, newcomm: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the caller provides a flag for each dimension, and a place for the result.
    unsafe {
        make_child("MPI_Cart_sub", comm, newcomm, |comm| {
            let creation = tutti::inspect::creating(comm).creation();
            let keep = array(remain_dims, comm.cartesian()?.axes().len(), "remain_dims")?;
            creation.subgrid(&keep.iter().map(|&flag| flag != 0).collect::<Vec<_>>()).map(Some)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Cartdim_get(comm: MPI_Comm, ndims: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Cartdim_get", comm, ndims, |comm| Ok(comm.cartesian()?.axes().len() as c_int)) }
}

/// The grid of `comm`, whose coordinates must fit in `maxdims` integers.
fn fitting_grid(comm: &Comm, maxdims: c_int) -> Result<&Cartesian> {
    let grid = comm.cartesian()?;
    let ndims = grid.axes().len() as c_int;
    if maxdims < ndims {
        forgive_under(&[Vendor::OpenMpi], || error!(Arg, "maxdims is {maxdims}, but the grid has {ndims} dimensions"))?;
    }
    Ok(grid)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Cart_get(
    comm: MPI_Comm, maxdims: c_int, dims: *mut c_int, periods: *mut c_int, coords: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides room for `maxdims` items in each array.
    on("MPI_Cart_get", comm, |comm| unsafe {
        let grid = fitting_grid(comm, maxdims)?;
        write_ints(dims, maxdims, "dims", grid.axes().iter().map(|axis| axis.length))?;
        write_ints(periods, maxdims, "periods", grid.axes().iter().map(|axis| axis.is_periodic.into()))?;
        write_ints(coords, maxdims, "coords", grid.coordinates(comm.rank()))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Cart_coords(
    comm: MPI_Comm, rank: c_int, maxdims: c_int, coords: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides room for `maxdims` items.
    on("MPI_Cart_coords", comm, |comm| unsafe {
        write_ints(coords, maxdims, "coords", fitting_grid(comm, maxdims)?.coordinates(comm.peer_rank(rank)?))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Cart_rank(comm: MPI_Comm, coords: *const c_int, rank: *mut c_int) -> c_int {
    // SAFETY: the caller provides a coordinate for each dimension, and a place for the result.
    unsafe {
        answer_on("MPI_Cart_rank", comm, rank, |comm| {
            let grid = comm.cartesian()?;
            Ok(grid.rank_at(array(coords, grid.axes().len(), "coords")?)?.0 as c_int)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Cart_shift(
    comm: MPI_Comm, direction: c_int, disp: c_int, rank_source: *mut c_int, rank_dest: *mut c_int,
) -> c_int {
    on("MPI_Cart_shift", comm, |comm| {
        // SAFETY: the caller provides places for the results.
        let places = unsafe { [out(rank_source, "rank_source")?, out(rank_dest, "rank_dest")?] };
        for (place, rank) in places.into_iter().zip(comm.cartesian()?.shift(comm.rank(), direction, disp)?) {
            place.set(rank_or(rank, MPI_PROC_NULL));
        }
        Ok(())
    })
}

/// # Safety
/// `index` is null or has `nnodes` items, and `edges` is null or has as many as the last of those says.
unsafe fn graph(nnodes: c_int, index: *const c_int, edges: *const c_int) -> Result<Graph> {
    // SAFETY: the caller's promise.
    unsafe {
        let ends = array(index, length(nnodes, "nnodes")?, "index")?;
        Graph::new(ends, array(edges, Graph::count_edges(ends)?, "edges")?)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Graph_create(
    comm_old: MPI_Comm, nnodes: c_int, index: *const c_int, edges: *const c_int, reorder: c_int,
    comm_graph: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the caller provides a whole graph, and a place for the result.
    unsafe {
        construct("MPI_Graph_create", comm_old, comm_graph, |creation| {
            creation.topology(Shape::Graph(graph(nnodes, index, edges)?), reorder != 0)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Graph_map(
    comm: MPI_Comm, nnodes: c_int, index: *const c_int, edges: *const c_int, newrank: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides a whole graph, and a place for the result.
    unsafe {
        answer_on("MPI_Graph_map", comm, newrank, |comm| {
            Ok(rank_or(comm.place_in(&Shape::Graph(graph(nnodes, index, edges)?))?, MPI_UNDEFINED))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Graphdims_get(comm: MPI_Comm, nnodes: *mut c_int, nedges: *mut c_int) -> c_int {
    on("MPI_Graphdims_get", comm, |comm| {
        // SAFETY: the caller provides places for the results.
        let (nnodes, nedges, graph) = unsafe { (out(nnodes, "nnodes")?, out(nedges, "nedges")?, comm.graph()?) };
        nnodes.set(graph.nodes() as c_int);
        nedges.set(graph.edges().len() as c_int);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Graph_get(
    comm: MPI_Comm, maxindex: c_int, maxedges: c_int, index: *mut c_int, edges: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides the room that it states.
    on("MPI_Graph_get", comm, |comm| unsafe {
        let graph = comm.graph()?;
        write_ints(index, maxindex, "index", graph.ends().iter().copied())?;
        write_ints(edges, maxedges, "edges", graph.edges().iter().map(|rank| rank.0 as c_int))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Graph_neighbors_count(
    comm: MPI_Comm, rank: c_int, nneighbors: *mut c_int,
) -> c_int {
    let count = |comm: &CommObject| Ok(comm.graph()?.neighbours(comm.peer_rank(rank)?).len() as c_int);
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Graph_neighbors_count", comm, nneighbors, count) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Graph_neighbors(
    comm: MPI_Comm, rank: c_int, maxneighbors: c_int, neighbors: *mut c_int,
) -> c_int {
    on("MPI_Graph_neighbors", comm, |comm| {
        let ranks = comm.graph()?.neighbours(comm.peer_rank(rank)?).iter().map(|rank| rank.0 as c_int);
        // SAFETY: the caller provides the room that it states.
        unsafe { write_ints(neighbors, maxneighbors, "neighbors", ranks) }
    })
}

fn is_weighted(weights: *const c_int) -> bool {
    weights != MPI_UNWEIGHTED
}

/// # Safety
/// `ranks` is null or has `count` items, and so has `weights` unless it is one of the special values.
unsafe fn neighbours(comm: &Comm, count: usize, ranks: *const c_int, weights: *const c_int) -> Result<Vec<Neighbour>> {
    ensure!(count == 0 || weights != MPI_WEIGHTS_EMPTY, Arg, "MPI_WEIGHTS_EMPTY was given for {count} edges");
    // SAFETY: the caller's promise.
    let (ranks, weights) = unsafe {
        (
            array(ranks, count, "the list of ranks")?,
            if is_weighted(weights) { array(weights, count, "weights")? } else { &[] },
        )
    };
    let weights = weights.iter().copied().chain(std::iter::repeat(1));
    ranks.iter().zip(weights).map(|(&rank, weight)| Neighbour::new(comm, rank, weight)).collect()
}

/// # Safety
/// `place` is null or valid.
unsafe fn construct_graph(
    name: &'static str, parent: MPI_Comm, info: MPI_Info, place: *mut MPI_Comm,
    make: impl FnOnce(&Comm, Creation) -> Result<Rc<Comm>>,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        make_child(name, parent, place, |parent| {
            Ok(Some(with_hints(make(parent, tutti::inspect::creating(parent).creation())?, &info::hints(info)?)))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Dist_graph_create_adjacent(
    comm_old: MPI_Comm, indegree: c_int, sources: *const c_int, sourceweights: *const c_int, outdegree: c_int,
    destinations: *const c_int, destweights: *const c_int, info: MPI_Info, reorder: c_int,
    comm_dist_graph: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the caller provides arrays as long as the degrees, and a place for the result.
    unsafe {
        construct_graph("MPI_Dist_graph_create_adjacent", comm_old, info, comm_dist_graph, |comm, creation| {
            creation.adjacent_graph(
                DistributedGraph {
                    sources: neighbours(comm, length(indegree, "indegree")?, sources, sourceweights)?,
                    destinations: neighbours(comm, length(outdegree, "outdegree")?, destinations, destweights)?,
                    is_weighted: is_weighted(sourceweights) && is_weighted(destweights),
                },
                reorder != 0,
            )
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Dist_graph_create(
    comm_old: MPI_Comm, n: c_int, sources: *const c_int, degrees: *const c_int, destinations: *const c_int,
    weights: *const c_int, info: MPI_Info, reorder: c_int, comm_dist_graph: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the caller provides `n` sources and degrees, as many edges as those add up to, and a place for the result.
    unsafe {
        construct_graph("MPI_Dist_graph_create", comm_old, info, comm_dist_graph, |comm, creation| {
            let (n, mut tails) = (length(n, "n")?, Vec::new());
            for (&source, &degree) in array(sources, n, "sources")?.iter().zip(array(degrees, n, "degrees")?) {
                tails.extend(std::iter::repeat_n(comm.peer_rank(source)?, length(degree, "a degree")?));
            }
            let heads = neighbours(comm, tails.len(), destinations, weights)?;
            let edges: Vec<Edge> = tails.into_iter().zip(heads).map(|(from, to)| Edge { from, to }).collect();
            creation.distributed_graph(&edges, is_weighted(weights), reorder != 0)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Dist_graph_neighbors_count(
    comm: MPI_Comm, indegree: *mut c_int, outdegree: *mut c_int, weighted: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    on("MPI_Dist_graph_neighbors_count", comm, |comm| unsafe {
        let graph = comm.distributed_graph()?;
        out(indegree, "indegree")?.set(graph.sources.len() as c_int);
        out(outdegree, "outdegree")?.set(graph.destinations.len() as c_int);
        out(weighted, "weighted")?.set(graph.is_weighted.into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Dist_graph_neighbors(
    comm: MPI_Comm, maxindegree: c_int, sources: *mut c_int, sourceweights: *mut c_int, maxoutdegree: c_int,
    destinations: *mut c_int, destweights: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides the room that it states, except for weights that it does not want.
    on("MPI_Dist_graph_neighbors", comm, |comm| unsafe {
        let graph = comm.distributed_graph()?;
        for (list, room, ranks, weights) in [
            (&graph.sources, maxindegree, sources, sourceweights),
            (&graph.destinations, maxoutdegree, destinations, destweights),
        ] {
            write_ints(ranks, room, "the list of ranks", list.iter().map(|neighbour| neighbour.rank.0 as c_int))?;
            if graph.is_weighted && is_weighted(weights) && weights != MPI_WEIGHTS_EMPTY {
                write_ints(weights, room, "weights", list.iter().map(|neighbour| neighbour.weight))?;
            }
        }
        Ok(())
    })
}
