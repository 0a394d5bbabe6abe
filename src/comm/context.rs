//! The context of a child, from its parent's.

use crate::os::lock::LANES;
use crate::pml::Context;

/// Two contexts meet with a chance of about 2^-125, given the random context at the root of their job. Successive
/// children go to the lanes after their parent's.
#[inline]
pub fn child(parent: Context, number: u64, colour: u64) -> Context {
    Context(scramble(scramble(parent.0) ^ (u128::from(number) << 64 | u128::from(colour))))
        .on_lane(parent.lane() + 1 + number as usize % LANES)
}

/// Makes every bit depend on every other.
#[inline]
fn scramble(mut bits: u128) -> u128 {
    // The fraction of the golden ratio, made odd.
    const MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    for _ in 0..2 {
        bits = (bits ^ bits >> 64).wrapping_mul(MULTIPLIER);
    }
    bits ^ bits >> 64
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn a_family_differs_even_in_either_half_of_its_contexts() {
        let (mut generation, mut halves) = (vec![Context(1)], HashSet::new());
        for _ in 0..4 {
            let children = |&parent: &Context| (0..18).map(move |index| child(parent, index / 3, index % 3));
            generation = generation.iter().flat_map(children).collect();
            for context in &generation {
                assert!(halves.insert(context.0 as u64) && halves.insert((context.0 >> 64) as u64));
            }
        }
    }
}
