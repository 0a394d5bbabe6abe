//! Which bytes of an aggregator's window some rank has written. Only those may go to the file.

use super::failure::zeros;
use crate::datatype::Layout;
use crate::error::Result;

const WORD: usize = u64::BITS as usize;
/// Runs are listed this many at a time, so that a regular pattern turns into strides before it takes much memory.
const LISTED_RUNS: usize = 4096;

/// Remembers its last answer, because regular views repeat their pattern in every window.
#[derive(Default)]
pub struct Coverage {
    last: Option<(Vec<Layout>, Layout)>,
}

impl Coverage {
    /// The union of `pieces`, whose displacements lie in `0..window`, as an ascending layout.
    pub fn union(&mut self, pieces: Vec<Layout>, window: usize) -> Result<Layout> {
        let known = self.last.take().filter(|last| last.0 == pieces).map(|last| last.1);
        let union = known.map_or_else(|| union(&pieces, window), Ok)?;
        self.last = Some((pieces, union.clone()));
        Ok(union)
    }
}

fn union(pieces: &[Layout], window: usize) -> Result<Layout> {
    if let [only] = pieces {
        return Ok(only.clone());
    }
    // The spare word ends the last run.
    let mut bits = zeros::<u64>(window / WORD + 1)?;
    for run in pieces.iter().flat_map(|layout| layout.runs(0..layout.size())) {
        let (start, end) = (run.displacement as usize, run.displacement as usize + run.length);
        let (from_start, below_end) = (!0 << (start % WORD), !(!0 << (end % WORD)));
        match &mut bits[start / WORD..=end / WORD] {
            [only] => *only |= from_start & below_end,
            [first, between @ .., last] => {
                *first |= from_start;
                between.fill(!0);
                *last |= below_end;
            }
            [] => unreachable!("the range is inclusive"),
        }
    }
    let mut end = 0;
    let mut runs = std::iter::from_fn(|| {
        let start = find(&bits, end, true)?;
        end = find(&bits, start, false)?;
        Some(Layout::run(start as isize, end - start))
    });
    let lists = std::iter::repeat_with(|| Layout::sequence(runs.by_ref().take(LISTED_RUNS)));
    Ok(Layout::sequence(lists.take_while(|list| list.size() > 0)))
}

/// The first bit from `from` on that has this value.
fn find(bits: &[u64], from: usize, value: bool) -> Option<usize> {
    let matches = |word: u64| if value { word } else { !word };
    let first = (from / WORD, matches(bits[from / WORD]) & !0 << (from % WORD));
    let later = bits.iter().enumerate().skip(first.0 + 1).map(|(index, &word)| (index, matches(word)));
    let (index, word) = std::iter::once(first).chain(later).find(|&(_, word)| word != 0)?;
    Some(index * WORD + word.trailing_zeros() as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    fn bytes(layout: &Layout) -> impl Iterator<Item = isize> {
        layout.runs(0..layout.size()).flat_map(|run| run.displacement..run.displacement + run.length as isize)
    }

    #[test]
    fn overlapping_pieces_never_hide_a_gap() {
        let (mut rng, mut coverage) = (fastrand::Rng::with_seed(3), Coverage::default());
        for _ in 0..2000 {
            let mut comb = |_| {
                let length = rng.usize(1..150);
                Layout::run(rng.isize(0..130), length).repeated(rng.usize(1..5), length as isize + rng.isize(0..70))
            };
            let pieces: Vec<_> = (0..3).map(&mut comb).collect();
            let expected: BTreeSet<_> = pieces.iter().flat_map(bytes).collect();
            let window = *expected.last().unwrap() as usize + 1;
            assert!(bytes(&coverage.union(pieces, window).unwrap()).eq(expected));
        }
    }
}
