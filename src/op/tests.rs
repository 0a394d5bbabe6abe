//! The predefined operations against plain arithmetic, and against themselves at every length and alignment.

use super::*;
use crate::datatype::Format;
use crate::error::Class;
use crate::os::arch::LongDoubleFormat;
use Builtin::*;
use rustc_apfloat::ieee::{Double, Half, Quad};
use rustc_apfloat::{Float, FloatConvert};

fn reduce(op: Builtin, named: Predefined, left: &[u8], right: &[u8]) -> Vec<u8> {
    let (kernel, size) = Reduction::builtin(op, &named.into()).unwrap().packed_kernel().unwrap();
    let mut result = right.to_vec();
    let data = result.as_mut_ptr();
    // SAFETY: both operands have this many elements.
    unsafe { kernel(left.as_ptr(), data, data, left.len().min(right.len()) / size) };
    result
}

fn defined() -> impl Iterator<Item = (Builtin, Predefined)> {
    let all = Builtin::ALL.iter().flat_map(|&op| Predefined::ALL.iter().map(move |&named| (op, named)));
    all.filter(|&(op, named)| !op.is_selection() && Reduction::builtin(op, &named.into()).is_ok())
}

/// Rich in zeros, negative numbers and NaNs.
fn awkward_bytes(rng: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| [0, 0, 0xff, 0x7f, rng.u8(..)][rng.usize(0..5)]).collect()
}

#[test]
fn a_vector_gives_the_bits_of_its_elements_one_by_one() {
    let mut rng = fastrand::Rng::with_seed(1);
    for ((op, named), is_long) in defined().flat_map(|pair| [(pair, false), (pair, true)]) {
        let (size, skew) = (named.size(), rng.usize(0..8));
        let count = if is_long { (crate::os::copy::AHEAD + rng.usize(64..256)) / size } else { 203 };
        let [left, right] = [0; 2].map(|_| awkward_bytes(&mut rng, skew + count * size));
        let (left, right) = (&left[skew..], &right[skew..]);
        let singly = left.chunks(size).zip(right.chunks(size)).flat_map(|(left, right)| reduce(op, named, left, right));
        assert!(singly.eq(reduce(op, named, left, right)), "{op:?} on {named:?}");
    }
}

#[test]
fn integers_wrap_and_compare_as_in_c() {
    let mut rng = fastrand::Rng::with_seed(2);
    let is_integer = |named: Predefined| {
        matches!(named.format(), Format::Signed | Format::Unsigned | Format::Logical | Format::Bits)
    };
    for (op, named) in defined().filter(|pair| is_integer(pair.1)).flat_map(|pair| [pair; 20]) {
        let [left, right] = [0; 2].map(|_| awkward_bytes(&mut rng, named.size()));
        let value = |bytes: &[u8]| {
            let sign = -i128::from(named.format() == Format::Signed && bytes[bytes.len() - 1] >= 0x80);
            bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i128::from(byte))
        };
        let (a, b) = (value(&left), value(&right));
        let expected = match op {
            Max => a.max(b),
            Min => a.min(b),
            Sum => a.wrapping_add(b),
            Prod => a.wrapping_mul(b),
            Land => (a != 0 && b != 0).into(),
            Lor => (a != 0 || b != 0).into(),
            Lxor => ((a != 0) != (b != 0)).into(),
            Band => a & b,
            Bor => a | b,
            Bxor => a ^ b,
            _ => panic!("{op:?} is not for integers"),
        };
        assert_eq!(reduce(op, named, &left, &right), expected.to_le_bytes()[..named.size()], "{op:?} on {named:?}");
    }
}

/// Values that every format holds exactly, as elements of `named`.
fn reals(named: Predefined, values: &[f64]) -> Vec<u8> {
    fn bits<T: Float>(value: f64) -> u128
    where
        Double: FloatConvert<T>,
    {
        Double::from_bits(value.to_bits().into()).convert(&mut false).value.to_bits()
    }
    let encode = |&value: &f64| match (named.format(), named.size()) {
        (Format::Extended, _) => bits::<LongDoubleFormat>(value),
        (Format::Signed, _) => value as i128 as u128,
        (_, 2) => bits::<Half>(value),
        (_, 4) => (value as f32).to_bits().into(),
        (_, 8) => value.to_bits().into(),
        _ => bits::<Quad>(value),
    };
    values.iter().map(encode).flat_map(|bits| bits.to_le_bytes().into_iter().take(named.size())).collect()
}

#[test]
fn reals_complex_numbers_and_pairs_give_known_values() {
    for (op, named) in defined() {
        let encode = |values: [f64; 2]| match named.format() {
            Format::Complex(part) => reals(part, &values),
            Format::Pair(value, index) => [reals(value, &values[..1]), reals(index, &values[1..])].concat(),
            _ => reals(named, &values),
        };
        let check = |left, right, expected| {
            assert_eq!(reduce(op, named, &encode(left), &encode(right)), encode(expected), "{op:?} on {named:?}");
        };
        match (op, named.format()) {
            (Minloc | Maxloc, _) => {
                check([-3.0, 7.0], [2.0, 1.0], if op == Minloc { [-3.0, 7.0] } else { [2.0, 1.0] });
                check([5.0, 2.0], [5.0, 9.0], [5.0, 2.0]);
                check([5.0, 9.0], [5.0, 2.0], [5.0, 2.0]);
            }
            (Prod, Format::Complex(_)) => check([1.5, 2.0], [3.0, -4.0], [12.5, 0.0]),
            (_, Format::Real | Format::Extended | Format::Complex(_)) => {
                let expected = match op {
                    Max => [1.5, 3.0],
                    Min => [-2.0, 0.0],
                    Sum => [-0.5, 3.0],
                    Prod => [-3.0, 0.0],
                    Land => [1.0, 0.0],
                    Lor => [1.0, 1.0],
                    _ => [0.0, 1.0],
                };
                check([1.5, 0.0], [-2.0, 3.0], expected);
            }
            _ => {}
        }
    }
}

#[test]
fn a_type_with_gaps_is_reduced_in_place_and_keeps_its_gaps() {
    const COUNT: i32 = 3000;
    let every_other = Datatype::vector(COUNT as usize, 1, 2, &Predefined::Int.into()).unwrap();
    let ints =
        |value: fn(i32) -> i32| Buffer::from_bytes((0..2 * COUNT).flat_map(|i| value(i).to_le_bytes()).collect());
    let (left, right) = (ints(|i| i), ints(|_| 7));
    // SAFETY: the bytes are those of the items.
    let (left, spread) =
        unsafe { (left.view(0, COUNT as usize, Predefined::Int.into()), right.view(0, 1, every_other.clone())) };
    Reduction::builtin(Sum, &every_other).unwrap().apply(&left, &spread);
    assert_eq!(right.to_bytes(), ints(|i| if i % 2 == 0 { 7 + i / 2 } else { 7 }).to_bytes());
}

#[test]
fn a_users_function_keeps_its_operand_order_wherever_the_result_goes() {
    let _held = lock::acquire();
    // SAFETY: each operand is one byte.
    let subtract = Reduction::user(false, Rc::new(|input, inout, _| unsafe { *inout = *input - *inout }));
    for target in 0..3 {
        let buffers = [9, 2, 0].map(|value| Buffer::from_bytes(vec![value]));
        subtract.combine(&buffers[0], &buffers[1], &buffers[target]);
        let mut expected = [9, 2, 0];
        expected[target] = 7;
        assert_eq!(buffers.map(|buffer| buffer.to_bytes()[0]), expected);
    }
}

#[test]
fn senseless_combinations_are_refused() {
    use Predefined::*;
    for (op, named) in
        [(Band, Double), (Max, CDoubleComplex), (Sum, Byte), (Sum, CBool), (Minloc, Int), (Sum, TwoInt), (Sum, Packed)]
    {
        assert_eq!(Reduction::builtin(op, &named.into()).err().map(|error| error.class()), Some(Class::Op));
    }
}
