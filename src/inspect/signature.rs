//! Type signatures: the sequence of basic types in a buffer, as a hash that two processes can compare.
//!
//! Types that are represented alike count as one (`MPI_LONG` and `MPI_INT64_T`), and `MPI_BYTE` and `MPI_PACKED` match
//! anything of the same length, because correct programs on homogeneous machines rely on both.

use crate::datatype::{Buffer, Datatype, Format, Origin, Predefined, Recipe};
use serde::{Deserialize, Serialize};

/// A buffer's signature, with the words to describe it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub bytes: u64,
    /// `None` if some of the data is untyped.
    hash: Option<u64>,
    pub text: String,
}

impl Signature {
    pub fn of(buffer: &Buffer) -> Self {
        let text = format!("{} x {}", buffer.count(), describe(buffer.datatype()));
        Self { bytes: buffer.bytes() as u64, hash: hash_of(buffer.datatype(), buffer.bytes()), text }
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.bytes == other.bytes && alike(self.hash, other.hash)
    }

    /// Whether a receive of `datatype`s reads a message of this signature as it was meant.
    pub fn can_be_received_as(&self, datatype: &Datatype) -> bool {
        datatype.size() == 0 || alike(self.hash, hash_of(datatype, self.bytes as usize))
    }
}

fn alike(one: Option<u64>, other: Option<u64>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}

/// Spells out the first fields of a struct, where a mismatch usually is.
pub(super) fn describe(datatype: &Datatype) -> String {
    const SHOWN: usize = 6;
    match core_of(datatype).origin() {
        Origin::Derived(Recipe::Struct(fields)) if datatype.element().is_none() => {
            let shown = fields.iter().take(SHOWN).map(|field| format!("{} x {}", field.length, field.datatype));
            let listed: Vec<_> = shown.chain((fields.len() > SHOWN).then(|| "...".to_owned())).collect();
            format!("a derived type of {} bytes made of {{{}}}", datatype.size(), listed.join(", "))
        }
        _ => datatype.to_string(),
    }
}

/// The named type or struct that `datatype` repeats.
fn core_of(mut datatype: &Datatype) -> &Datatype {
    while let Origin::Derived(recipe) = datatype.origin()
        && let Some(old) = recipe.old()
    {
        datatype = old;
    }
    datatype
}

fn hash_of(datatype: &Datatype, bytes: usize) -> Option<u64> {
    Sequence::of(datatype, bytes).map(|sequence| sequence.hash)
}

/// A polynomial hash modulo a prime, which composes under concatenation and so under repetition.
#[derive(Clone, Copy)]
struct Sequence {
    hash: u64,
    /// The base to the power of the length.
    shift: u64,
}

const PRIME: u128 = (1 << 61) - 1;
const BASE: u64 = 0x1b87_3593_cc9e_2d51;

impl Sequence {
    const EMPTY: Self = Self { hash: 0, shift: 1 };

    /// The first `bytes` of an endless run of `datatype`s.
    fn of(datatype: &Datatype, bytes: usize) -> Option<Self> {
        if bytes == 0 {
            return Some(Self::EMPTY);
        }
        let core = datatype.element().map_or_else(|| core_of(datatype).clone(), Datatype::predefined);
        let (whole, rest) = (bytes / core.size(), bytes % core.size());
        let items = if whole > 0 { Self::of_item(&core, core.size())?.repeated(whole) } else { Self::EMPTY };
        Some(if rest > 0 { items.then(Self::of_item(&core, rest)?) } else { items })
    }

    /// The first `bytes` of one item of a named type or struct.
    fn of_item(core: &Datatype, bytes: usize) -> Option<Self> {
        let pair = |first: Predefined, second: Predefined| {
            Self::of_runs([first, second].into_iter().map(|named| (Datatype::predefined(named), named.size())), bytes)
        };
        match core.origin() {
            Origin::Derived(Recipe::Struct(fields)) => Self::of_runs(
                fields.iter().map(|field| (field.datatype.clone(), field.length * field.datatype.size())),
                bytes,
            ),
            Origin::Derived(_) | Origin::Named(Predefined::Byte | Predefined::Packed) => None,
            Origin::Named(named) => match named.format() {
                Format::Complex(part) => pair(part, part),
                Format::Pair(value, index) => pair(value, index),
                format => Some(Self::basic(format, named.size(), bytes)),
            },
        }
    }

    fn of_runs(runs: impl Iterator<Item = (Datatype, usize)>, mut bytes: usize) -> Option<Self> {
        let mut sequence = Self::EMPTY;
        for (datatype, length) in runs {
            sequence = sequence.then(Self::of(&datatype, length.min(bytes))?);
            bytes = bytes.saturating_sub(length);
        }
        Some(sequence)
    }

    /// A message that ends within an element gives a symbol that no whole element has.
    fn basic(format: Format, size: usize, bytes: usize) -> Self {
        let class = match format {
            // The sign of a plain `char` differs between machines.
            Format::Signed | Format::Unsigned if size == 1 => 1,
            Format::Signed => 2,
            Format::Unsigned => 3,
            Format::Logical => 4,
            Format::Real => 5,
            Format::Extended => 6,
            _ => 7,
        };
        Self { hash: (class << 16 | size << 8 | bytes) as u64, shift: BASE }
    }

    fn then(self, next: Self) -> Self {
        let multiply_add = |a: u64, b: u64, c: u64| ((u128::from(a) * u128::from(b) + u128::from(c)) % PRIME) as u64;
        Self { hash: multiply_add(self.hash, next.shift, next.hash), shift: multiply_add(self.shift, next.shift, 0) }
    }

    fn repeated(self, times: usize) -> Self {
        (0..usize::BITS - times.leading_zeros()).rev().fold(Self::EMPTY, |half, bit| match times >> bit & 1 {
            0 => half.then(half),
            _ => half.then(half).then(self),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::Field;
    use Predefined::{Double, DoubleInt, Float, Int};

    /// A random type, and its basic types in order.
    fn random_type(random: &mut fastrand::Rng, depth: u32) -> (Datatype, Vec<Predefined>) {
        if depth == 0 {
            let named = [Int, Int, Float, Double, DoubleInt][random.usize(..5)];
            return (named.into(), if named == DoubleInt { vec![Double, Int] } else { vec![named] });
        }
        let (mut fields, mut basics) = (Vec::new(), Vec::new());
        for _ in 0..random.usize(1..3) {
            let (length, (datatype, inner)) = (random.usize(1..3), random_type(random, depth - 1));
            basics.extend(inner.repeat(length));
            fields.push(Field { length, displacement: 0, datatype });
        }
        let count = random.usize(1..3);
        (Datatype::vector(count, 1, 2, &Datatype::new(Recipe::Struct(fields)).unwrap()).unwrap(), basics.repeat(count))
    }

    #[test]
    fn a_message_fits_a_receive_if_its_basic_types_begin_the_receives() {
        let random = &mut fastrand::Rng::with_seed(1);
        let mut fitted = 0;
        for case in 0..5000 {
            let ((sent, basics), (received, expected)) =
                (random_type(random, case % 3), random_type(random, case / 3 % 3));
            let fits = basics.iter().zip(expected.iter().cycle()).all(|(basic, expected)| basic == expected);
            let signature = Signature::of(&Buffer::scratch(1, &sent).unwrap());
            assert_eq!(signature.can_be_received_as(&received), fits, "{basics:?} into {expected:?}");
            fitted += usize::from(fits);
        }
        assert!(fitted > 200);
    }

    #[test]
    fn bytes_match_anything_of_their_length() {
        let signature = |count, named: Predefined| Signature::of(&Buffer::scratch(count, &named.into()).unwrap());
        assert!(signature(8, Predefined::Byte).matches(&signature(1, Double)));
        assert!(!signature(9, Predefined::Packed).matches(&signature(1, Double)));
        assert!(signature(3, Predefined::Long).matches(&signature(3, Predefined::Int64)));
        assert!(signature(0, Int).matches(&signature(0, Double)));
        assert!(!signature(2, Int).matches(&signature(1, Double)));
    }
}
