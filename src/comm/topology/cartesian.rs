//! Grids of processes, numbered in row-major order.

use crate::error::Result;
use crate::pml::Rank;
use crate::{ensure, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub length: i32,
    pub is_periodic: bool,
}

impl Axis {
    /// Where `coordinate` lands, if it is on the axis.
    fn wrap(self, coordinate: i64) -> Option<i64> {
        let length = i64::from(self.length);
        (self.is_periodic || (0..length).contains(&coordinate)).then(|| coordinate.rem_euclid(length))
    }
}

pub struct Cartesian {
    axes: Vec<Axis>,
}

impl Cartesian {
    pub fn new(axes: Vec<Axis>) -> Result<Self> {
        let mut size = 1_i32;
        for (index, Axis { length, .. }) in axes.iter().enumerate() {
            ensure!(*length > 0, Dims, "dimension {index} has length {length}");
            size = size.checked_mul(*length).ok_or_else(|| error!(Arg, "the grid has 2^31 processes or more"))?;
        }
        Ok(Self { axes })
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn size(&self) -> usize {
        volume(&self.axes) as usize
    }

    pub fn coordinates(&self, rank: Rank) -> impl Iterator<Item = i32> {
        let mut stride = volume(&self.axes);
        self.axes.iter().map(move |axis| {
            stride /= axis.length;
            rank.0 as i32 / stride % axis.length
        })
    }

    pub fn rank_at(&self, coordinates: &[i32]) -> Result<Rank> {
        let mut rank = 0;
        for (index, (axis, &coordinate)) in self.axes.iter().zip(coordinates).enumerate() {
            let outside = || error!(Arg, "coordinate {coordinate} is not in 0..{} of dimension {index}", axis.length);
            rank = rank * i64::from(axis.length) + axis.wrap(coordinate.into()).ok_or_else(outside)?;
        }
        Ok(Rank(rank as u32))
    }

    /// The ranks `distance` before and after `rank` along an axis.
    pub fn shift(&self, rank: Rank, axis: i32, distance: i32) -> Result<[Option<Rank>; 2]> {
        let count = self.axes.len();
        ensure!(count > 0, Topology, "a grid of no dimensions cannot be shifted");
        ensure!((axis as usize) < count, Arg, "direction {axis} is not among the grid's {count} dimensions");
        Ok(self.around(rank, axis as usize, distance.into()))
    }

    pub(super) fn neighbours(&self, rank: Rank) -> Vec<Option<Rank>> {
        (0..self.axes.len()).flat_map(|axis| self.around(rank, axis, 1)).collect()
    }

    fn around(&self, rank: Rank, index: usize, distance: i64) -> [Option<Rank>; 2] {
        let (axis, stride, rank) = (self.axes[index], i64::from(volume(&self.axes[index + 1..])), i64::from(rank.0));
        let here = rank / stride % i64::from(axis.length);
        [-distance, distance].map(|step| Some(Rank((rank + (axis.wrap(here + step)? - here) * stride) as u32)))
    }

    /// The grid of the axes to `keep` that passes through `rank`, and the ranks in it.
    pub(super) fn slice(&self, rank: Rank, keep: &[bool]) -> (Cartesian, Vec<Rank>) {
        let (mut axes, mut ranks) = (Vec::new(), vec![0]);
        for ((&axis, here), &keep) in self.axes.iter().zip(self.coordinates(rank)).zip(keep) {
            let span = if keep { 0..axis.length } else { here..here + 1 };
            ranks = ranks.iter().flat_map(|outer| span.clone().map(move |inner| outer * axis.length + inner)).collect();
            axes.extend(keep.then_some(axis));
        }
        (Cartesian { axes }, ranks.into_iter().map(|rank| Rank(rank as u32)).collect())
    }
}

fn volume(axes: &[Axis]) -> i32 {
    axes.iter().map(|axis| axis.length).product()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid() -> Cartesian {
        let axes = [(2, false), (3, true), (4, false)].map(|(length, is_periodic)| Axis { length, is_periodic });
        Cartesian::new(axes.to_vec()).unwrap()
    }

    #[test]
    fn shifts_agree_with_coordinates() {
        let grid = grid();
        assert_eq!(grid.coordinates(Rank(14)).collect::<Vec<_>>(), [1, 0, 2]);
        for rank in (0..24).map(Rank) {
            for (axis, distance) in (0..3).flat_map(|axis| (-7..=7).map(move |distance| (axis, distance))) {
                let moved = |step| {
                    let mut coordinates: Vec<i32> = grid.coordinates(rank).collect();
                    coordinates[axis] += step;
                    grid.rank_at(&coordinates).ok()
                };
                assert_eq!(grid.shift(rank, axis as i32, distance).unwrap(), [moved(-distance), moved(distance)]);
            }
        }
        assert_eq!(grid.shift(Rank(0), 1, i32::MIN).unwrap(), [Some(Rank(8)), Some(Rank(4))]);
    }

    #[test]
    fn a_slice_keeps_row_major_order() {
        let (slice, ranks) = grid().slice(Rank(5), &[true, false, true]);
        assert_eq!(slice.size(), 8);
        assert_eq!(ranks, [4, 5, 6, 7, 16, 17, 18, 19].map(Rank));
        assert_eq!(grid().slice(Rank(5), &[false; 3]).1, [Rank(5)]);
    }
}
