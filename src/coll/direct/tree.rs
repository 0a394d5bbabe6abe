//! The tree for short collectives among many ranks. Every subtree is a run of ranks that starts with its top, so
//! combining a rank with its children in turn keeps rank order.

use super::call::SlotCall;

#[derive(Clone, Copy)]
pub struct Tree {
    pub rank: usize,
    ranks: usize,
    radix: usize,
}

/// All that the bracketing of a reduction depends on, besides its length.
#[derive(Clone, Copy)]
pub struct Shape {
    pub ranks: usize,
    /// Made for ranks that share cores.
    pub is_wide: bool,
}

impl Shape {
    /// Whether the ranks are so few that each should read all others. Reading a line costs far less than the context
    /// switch that each level of a tree costs ranks that share cores.
    #[inline(always)]
    pub fn is_flat(self) -> bool {
        self.ranks <= if self.is_wide { 48 } else { 12 }
    }
}

impl Tree {
    /// `None` if the team is flat.
    #[inline(always)]
    pub fn of(call: &SlotCall<'_>) -> Option<Tree> {
        Tree::at(call.me(), call.region.geometry.shape)
    }

    #[inline(always)]
    pub fn at(rank: usize, shape: Shape) -> Option<Tree> {
        (!shape.is_flat()).then_some(Tree { rank, ranks: shape.ranks, radix: if shape.is_wide { 32 } else { 8 } })
    }

    pub fn moved_to(self, rank: usize) -> Tree {
        Tree { rank, ..self }
    }

    /// The distances between siblings, on each level that this rank has children on.
    fn levels(self) -> impl Iterator<Item = usize> {
        let distances = std::iter::successors(Some(1), move |distance| Some(distance * self.radix));
        distances.take_while(move |&distance| distance < self.ranks && self.rank.is_multiple_of(distance * self.radix))
    }

    pub fn parent(self) -> Option<usize> {
        let span = self.radix * self.levels().last().map_or(1, |distance| distance * self.radix);
        (self.rank > 0).then(|| self.rank / span * span)
    }

    /// In rising order.
    pub fn children(self) -> impl Iterator<Item = usize> {
        let on_level = move |distance| (1..self.radix).map(move |child| self.rank + child * distance);
        self.levels().flat_map(on_level).take_while(move |&child| child < self.ranks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(tree: Tree, order: &mut Vec<usize>) {
        order.push(tree.rank);
        for rank in tree.children() {
            assert_eq!(Tree { rank, ..tree }.parent(), Some(tree.rank));
            walk(Tree { rank, ..tree }, order);
        }
    }

    #[test]
    fn a_walk_from_the_top_meets_every_rank_in_order() {
        for (radix, ranks) in
            [2, 8, 32].into_iter().flat_map(|radix| (1..600).chain([4097]).map(move |ranks| (radix, ranks)))
        {
            let mut order = Vec::new();
            walk(Tree { rank: 0, ranks, radix }, &mut order);
            assert!(order.into_iter().eq(0..ranks), "{ranks} ranks, radix {radix}");
        }
    }
}
