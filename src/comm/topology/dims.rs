//! `MPI_Dims_create`: the most even way to write a number as a product.

use crate::ensure;
use crate::error::Result;

/// Replaces the zeros of `dims` by falling factors, so that the product of all is `nodes`. The largest and smallest
/// factor differ as little as possible; among such choices, the smallest factor is the largest, then the next, and so on.
pub fn fill_dims(nodes: i32, dims: &mut [i32]) -> Result<()> {
    ensure!(nodes > 0, Arg, "the number of processes, {nodes}, is not positive");
    let mut rest = nodes;
    for &length in dims.iter().filter(|&&length| length != 0) {
        ensure!(length > 0, Dims, "a dimension has length {length}");
        ensure!(rest % length == 0, Dims, "the given dimensions {dims:?} do not divide {nodes}");
        rest /= length;
    }
    let free = dims.iter().filter(|&&length| length == 0).count();
    ensure!(free > 0 || rest == 1, Dims, "the product of the dimensions {dims:?} is not {nodes}");
    let mut search = Search { divisors: divisors(rest), free, chosen: Vec::new(), best: Vec::new(), spread: i32::MAX };
    search.extend(rest);
    let factors = search.best.into_iter().chain(std::iter::repeat(1));
    dims.iter_mut().filter(|length| **length == 0).zip(factors).for_each(|(length, factor)| *length = factor);
    Ok(())
}

/// The divisors above 1, ascending.
fn divisors(number: i32) -> Vec<i32> {
    let small = (1..=number.isqrt()).filter(|divisor| number % divisor == 0);
    let mut all: Vec<i32> = small.flat_map(|divisor| [divisor, number / divisor]).filter(|&d| d > 1).collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// Branch and bound over the falling sequences of at most `free` factors above 1.
struct Search {
    divisors: Vec<i32>,
    free: usize,
    chosen: Vec<i32>,
    best: Vec<i32>,
    spread: i32,
}

impl Search {
    fn extend(&mut self, rest: i32) {
        let left = (self.free - self.chosen.len()).min(i32::BITS as usize) as u32;
        if rest == 1 {
            return self.consider(left > 0);
        }
        let limit = rest.min(self.chosen.last().copied().unwrap_or(rest));
        // The next factor is the largest of those that are left.
        let first = self.divisors.partition_point(|divisor| divisor.saturating_pow(left) < rest);
        for index in first..self.divisors.partition_point(|&divisor| divisor <= limit) {
            let factor = self.divisors[index];
            let least = self.chosen.first().unwrap_or(&factor).saturating_sub(self.spread).max(1);
            // A larger factor leaves even less for the others.
            if least.saturating_pow(left - 1) > rest / factor {
                break;
            }
            if factor >= least && rest % factor == 0 {
                self.chosen.push(factor);
                self.extend(rest / factor);
                self.chosen.pop();
            }
        }
    }

    fn consider(&mut self, ends_with_ones: bool) {
        let (Some(&largest), Some(&last)) = (self.chosen.first(), self.chosen.last()) else { return };
        let spread = largest - if ends_with_ones { 1 } else { last };
        let ends_higher =
            self.chosen.len().cmp(&self.best.len()).then(self.chosen.iter().rev().cmp(self.best.iter().rev()));
        if self.spread.cmp(&spread).then(ends_higher).is_gt() {
            self.spread = spread;
            self.best.clone_from(&self.chosen);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled<const N: usize>(nodes: i32, mut dims: [i32; N]) -> Option<[i32; N]> {
        fill_dims(nodes, &mut dims).ok().map(|()| dims)
    }

    #[test]
    fn three_factors_match_an_exhaustive_search() {
        for nodes in 1..400 {
            let all = (1..=nodes).filter(|a| nodes % a == 0).flat_map(|a| (1..=a).map(move |b| [a, b, nodes / a / b]));
            let best = all.filter(|[a, b, c]| a * b * c == nodes && c <= b).min_by_key(|&[a, b, c]| (a - c, -c, b));
            assert_eq!(filled(nodes, [0; 3]), best);
        }
    }

    #[test]
    fn given_dimensions_stay_and_must_divide() {
        assert_eq!(filled(6, [0, 3, 0]), Some([2, 3, 1]));
        assert_eq!(filled(1, []), Some([]));
        assert_eq!(filled(7, [0, 3, 0]), None);
        assert_eq!(filled(12, [2, 3]), None);
        assert_eq!(filled(6, [-2, 0]), None);
    }

    #[test]
    fn large_numbers_are_factored() {
        assert_eq!(filled(i32::MAX, [0; 2]), Some([i32::MAX, 1]));
        assert_eq!(filled(1 << 30, [0; 40]).unwrap()[29..31], [2, 1]);
        assert_eq!(filled(2_095_133_040, [0; 6]).unwrap().iter().product::<i32>(), 2_095_133_040);
    }
}
