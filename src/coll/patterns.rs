//! Who talks to whom: the arithmetic of the algorithms, apart from any data.

use std::ops::Range;

/// The powers of two below `limit`, ascending.
pub fn distances(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().trailing_zeros()).map(|round| 1 << round)
}

/// Where piece `index` starts when `total` items are cut into `pieces` that differ by one item at most.
pub fn cut(total: usize, pieces: usize, index: usize) -> usize {
    index * (total / pieces) + index.min(total % pieces)
}

/// The items of piece `index` under [`cut`].
pub fn piece(total: usize, pieces: usize, index: usize) -> Range<usize> {
    cut(total, pieces, index)..cut(total, pieces, index + 1)
}

/// A binomial tree. A rank's position is its distance after the root, and a subtree is a range of positions.
#[derive(Clone, Copy)]
pub struct Binomial {
    position: usize,
    size: usize,
    root: usize,
}

impl Binomial {
    pub fn new(rank: usize, size: usize, root: usize) -> Self {
        Self { position: (rank + size - root) % size, size, root }
    }

    pub fn rank_at(self, position: usize) -> usize {
        (position + self.root) % self.size
    }

    pub fn parent(self) -> Option<usize> {
        (self.position > 0).then(|| self.rank_at(self.position & (self.position - 1)))
    }

    /// The positions of this rank and of all below it.
    pub fn subtree(self) -> Range<usize> {
        let reach = if self.position == 0 { self.size } else { 1 << self.position.trailing_zeros() };
        self.position..self.size.min(self.position + reach)
    }

    /// Each child's rank and subtree, the farthest first.
    pub fn children(self) -> impl Iterator<Item = (usize, Range<usize>)> {
        distances(self.subtree().len()).rev().map(move |distance| {
            let child = Self { position: self.position + distance, ..self };
            (self.rank_at(child.position), child.subtree())
        })
    }
}

/// Any number of ranks, folded in order onto the corners of a hypercube: the first ranks share corners in pairs.
///
/// ```text
/// rank    0 1   2 3   4   5
/// corner   0     1    2   3        ((0 1) (2 3)) (4 5)
/// ```
///
/// Every reduction that combines the pairs, and then corners at distance 1, 2, 4..., evaluates this one expression.
#[derive(Clone, Copy)]
pub struct Cube {
    pub corners: usize,
    pairs: usize,
    /// The rank that must stand for its corner. In other pairs the lower rank does.
    root: usize,
}

impl Cube {
    pub fn new(size: usize, root: usize) -> Self {
        let corners = 1 << size.ilog2();
        Self { corners, pairs: size - corners, root }
    }

    pub fn corner_of(self, rank: usize) -> usize {
        if rank < 2 * self.pairs { rank / 2 } else { rank - self.pairs }
    }

    /// The lowest rank of a corner; for `corners` itself, the number of ranks.
    pub fn first_at(self, corner: usize) -> usize {
        corner + corner.min(self.pairs)
    }

    /// The rank that stands for a corner.
    pub fn rank_at(self, corner: usize) -> usize {
        if corner == self.corner_of(self.root) { self.root } else { self.first_at(corner) }
    }

    pub fn stands(self, rank: usize) -> bool {
        self.rank_at(self.corner_of(rank)) == rank
    }

    /// The other rank of the same corner.
    pub fn twin(self, rank: usize) -> Option<usize> {
        (rank < 2 * self.pairs).then_some(rank ^ 1)
    }

    /// The rank across the edge of length `distance`.
    pub fn partner(self, rank: usize, distance: usize) -> usize {
        self.rank_at(self.corner_of(rank) ^ distance)
    }

    /// The pieces that `corner` keeps, out of one for each corner, once it has halved them across every edge up to
    /// `distance`.
    pub fn kept(self, corner: usize, distance: usize) -> Range<usize> {
        let first = self.mirror(corner & (2 * distance - 1));
        first..first + self.corners / (2 * distance)
    }

    /// The piece that `corner` is left with after all halvings, and also the corner that is left with piece `corner`.
    pub fn mirror(self, corner: usize) -> usize {
        corner.reverse_bits().checked_shr(usize::BITS - self.corners.ilog2()).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_name_their_parent_and_tile_its_subtree() {
        for (size, root) in (1..40).flat_map(|size| (0..size).map(move |root| (size, root))) {
            for rank in 0..size {
                let tree = Binomial::new(rank, size, root);
                assert_eq!(tree.parent().is_none(), rank == root);
                let mut end = tree.subtree().end;
                for (child, subtree) in tree.children() {
                    assert_eq!(Binomial::new(child, size, root).parent(), Some(rank));
                    assert_eq!(subtree.end, end);
                    end = subtree.start;
                }
                assert_eq!(end, tree.subtree().start + 1);
            }
        }
    }

    #[test]
    fn one_rank_stands_for_each_corner_in_order() {
        for (size, root) in (1..40).flat_map(|size| (0..size).map(move |root| (size, root))) {
            let cube = Cube::new(size, root);
            assert!(cube.stands(root));
            let corners = (0..size).filter(|&rank| cube.stands(rank)).map(|rank| cube.corner_of(rank));
            assert!(corners.eq(0..cube.corners));
        }
    }

    #[test]
    fn halving_ends_on_the_mirrored_piece() {
        let cube = Cube::new(8, 0);
        assert_eq!([1, 2, 4].map(|distance| cube.kept(3, distance)), [4..8, 6..8, 6..7]);
        assert_eq!(cube.mirror(3), 6);
    }

    #[test]
    fn pieces_of_a_ragged_total_differ_by_one() {
        assert_eq!([0, 1, 2, 3].map(|index| piece(10, 4, index)), [0..3, 3..6, 6..8, 8..10]);
    }
}
