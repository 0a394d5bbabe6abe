//! The type maps of a block of an array, and of one process's share of a distributed array.

use super::recipe::TypeMap;
use super::shape::narrow;
use crate::error::Result;
use crate::{ensure, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
}

/// The arguments of `MPI_Type_create_subarray`.
#[derive(Clone, Debug)]
pub struct Subarray {
    pub axes: Vec<SubarrayAxis>,
    pub order: Order,
}

#[derive(Clone, Copy, Debug)]
pub struct SubarrayAxis {
    pub size: usize,
    pub subsize: usize,
    pub start: usize,
}

/// The arguments of `MPI_Type_create_darray`.
#[derive(Clone, Debug)]
pub struct Darray {
    pub processes: usize,
    pub rank: usize,
    pub axes: Vec<DarrayAxis>,
    pub order: Order,
}

#[derive(Clone, Copy, Debug)]
pub struct DarrayAxis {
    pub size: usize,
    pub distribution: Distribution,
    /// The block length, unless it is the default.
    pub argument: Option<i32>,
    pub processes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block,
    Cyclic,
    None,
}

/// The chosen indices along one axis: blocks that start `period` apart, the last of them cut off at `size`.
struct Selection {
    size: usize,
    start: usize,
    block: usize,
    period: usize,
}

impl Selection {
    fn apply(&self, item: TypeMap) -> Result<TypeMap> {
        let extent = item.shape.extent;
        let bytes = |items: usize| narrow(items.min(self.size) as i128 * extent as i128);
        let available = self.size.saturating_sub(self.start);
        let whole = available.checked_sub(self.block).map_or(0, |spare| spare / self.period + 1);
        let last_start = self.start.saturating_add(whole.saturating_mul(self.period));
        let blocks = item.clone().repeated(self.block.min(available), extent)?.repeated(whole, bytes(self.period)?)?;
        let last = item.repeated(self.size.saturating_sub(last_start), extent)?;
        TypeMap::sequence([(bytes(self.start)?, blocks), (bytes(last_start)?, last)])?.resized(0, bytes(self.size)?)
    }
}

fn select(mut axes: Vec<Selection>, order: Order, item: TypeMap) -> Result<TypeMap> {
    ensure!(!axes.is_empty(), Arg, "an array needs at least one dimension, not 0");
    if order == Order::C {
        axes.reverse();
    }
    axes.iter().try_fold(item, |item, axis| axis.apply(item))
}

impl Subarray {
    pub(super) fn type_map(&self, item: TypeMap) -> Result<TypeMap> {
        let axes = self.axes.iter().enumerate().map(|(index, &SubarrayAxis { size, subsize, start })| {
            ensure!(
                subsize <= size && start <= size - subsize,
                Arg,
                "in dimension {index}, {subsize} elements from {start} on do not fit an array of {size}"
            );
            Ok(Selection { size, start, block: subsize, period: usize::MAX })
        });
        select(axes.collect::<Result<_>>()?, self.order, item)
    }
}

impl Darray {
    pub(super) fn type_map(&self, item: TypeMap) -> Result<TypeMap> {
        let Self { processes, rank, .. } = *self;
        ensure!(rank < processes, Rank, "rank {rank} is not in 0..{processes}");
        let grid = self.axes.iter().fold(1usize, |product, axis| product.saturating_mul(axis.processes));
        ensure!(grid == processes, Arg, "the process grid has {grid} places, but there are {processes} processes");
        // The process grid is row-major whatever the array's order.
        let mut inner_processes = processes;
        let axes = self.axes.iter().enumerate().map(|(index, axis)| {
            inner_processes /= axis.processes;
            let coordinate = rank / inner_processes % axis.processes;
            axis.selection(coordinate).map_err(|error| error.context(format_args!("in dimension {index}")))
        });
        select(axes.collect::<Result<_>>()?, self.order, item)
    }
}

impl DarrayAxis {
    fn selection(&self, coordinate: usize) -> Result<Selection> {
        let Self { size, processes, .. } = *self;
        let block = match (self.distribution, self.argument) {
            (Distribution::None, _) => size.max(1),
            (Distribution::Block, None) => size.div_ceil(processes).max(1),
            (Distribution::Cyclic, None) => 1,
            (_, Some(length @ 1..)) => length as usize,
            (_, Some(length)) => return Err(error!(Arg, "the distribution argument {length} is not positive")),
        };
        let period = block.saturating_mul(processes);
        ensure!(
            self.distribution != Distribution::Block || period >= size,
            Arg,
            "{processes} blocks of {block} do not cover {size} elements"
        );
        ensure!(
            self.distribution != Distribution::None || processes == 1,
            Arg,
            "MPI_DISTRIBUTE_NONE needs 1 process, not {processes}"
        );
        Ok(Selection { size, start: block.saturating_mul(coordinate), block, period })
    }
}
