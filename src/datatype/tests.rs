//! Seeded comparisons of random datatypes with a naive model: the type map as a plain list.

use super::*;
use crate::error::Class;
use crate::runtime::wire::Wire;
use Predefined::*;
use fastrand::Rng;

const CASES: u64 = 1500;
/// Types with more entries are skipped, to keep the model quick.
const MOST_ENTRIES: usize = 3000;

/// Stands for the end of a part's padding.
const PADDED_END: Predefined = Packed;

/// Elements, `Lb` and `Ub` markers and ends of padding, each with its displacement.
#[derive(Clone, Default)]
struct Model(Vec<(Predefined, isize)>);

impl Model {
    fn named(named: Predefined) -> Self {
        Self(match named {
            ShortInt => vec![(Short, 0), (Int, 4)],
            DoubleInt => vec![(Double, 0), (Int, 8)],
            _ => vec![(named, 0)],
        })
    }

    fn data(&self) -> impl Iterator<Item = (Predefined, isize)> {
        self.0.iter().copied().filter(|entry| ![Lb, Ub, PADDED_END].contains(&entry.0))
    }

    fn bytes(&self) -> Vec<isize> {
        self.data().flat_map(|(element, at)| at..at + element.size() as isize).collect()
    }

    /// The lower bound and the extent, as the standard defines them.
    fn bounds(&self) -> (isize, isize) {
        let markers = |kind| self.0.iter().filter(move |entry| entry.0 == kind).map(|entry| entry.1);
        let lb = markers(Lb).min().or(self.data().map(|entry| entry.1).min()).unwrap_or(0);
        let mut ub =
            self.data().map(|(element, at)| at + element.size() as isize).chain(markers(PADDED_END)).max().unwrap_or(0);
        while (ub - lb) % self.data().map(|entry| entry.0.size() as isize).max().unwrap_or(1) != 0 {
            ub += 1;
        }
        (lb, markers(Ub).max().unwrap_or(ub) - lb)
    }

    fn at(&self, places: impl IntoIterator<Item = isize>) -> Self {
        Self(places.into_iter().flat_map(|place| self.0.iter().map(move |&(kind, at)| (kind, at + place))).collect())
    }

    /// Blocks given as length and displacement in bytes.
    fn blocks(&self, blocks: impl IntoIterator<Item = (usize, isize)>) -> Self {
        let (lb, extent) = self.bounds();
        let padded =
            Self(self.0.iter().copied().chain(self.data().next().map(|_| (PADDED_END, lb + extent))).collect());
        padded.at(blocks.into_iter().flat_map(|(length, at)| (0..length as isize).map(move |i| at + i * extent)))
    }

    fn resized(&self, lb: isize, extent: isize) -> Self {
        Self(self.data().chain([(Lb, lb), (Ub, lb + extent)]).collect())
    }

    /// The items of an array whose index along every axis is chosen.
    fn array(&self, sizes: &[usize], order: Order, is_chosen: impl Fn(usize, usize) -> bool) -> Self {
        let (total, extent) = (sizes.iter().product::<usize>(), self.bounds().1);
        let chosen = (0..total).filter(|&item| {
            (0..sizes.len()).all(|axis| {
                let faster = if order == Order::C { &sizes[axis + 1..] } else { &sizes[..axis] };
                is_chosen(axis, item / faster.iter().product::<usize>() % sizes[axis])
            })
        });
        self.at(chosen.map(|item| item as isize * extent)).resized(0, total as isize * extent)
    }
}

fn random_type(rng: &mut Rng, depth: usize) -> (Datatype, Model) {
    if depth == 0 {
        let named = rng.choice([Char, Short, Int, Double, LongDouble, ShortInt, DoubleInt]).unwrap();
        return (named.into(), Model::named(named));
    }
    let (old, model) = random_type(rng, depth - 1);
    if model.0.len() > MOST_ENTRIES / 30 {
        return (old, model);
    }
    let (unit, scale) = rng.choice([(Unit::Items, old.extent()), (Unit::Bytes, 1)]).unwrap();
    let (count, length) = (rng.usize(0..7).max(rng.usize(0..2)), rng.usize(0..5).max(rng.usize(0..2)));
    let distance = |rng: &mut Rng| if unit == Unit::Items { rng.isize(-3..12) } else { rng.isize(-40..200) };
    let order = rng.choice([Order::C, Order::Fortran]).unwrap();
    let (recipe, model) = match rng.u8(0..8) {
        0 => (Recipe::Contiguous { count, old }, model.blocks([(count, 0)])),
        1 => {
            let stride = distance(rng);
            let model = model.blocks((0..count as isize).map(|i| (length, i * stride * scale)));
            (Recipe::Vector { count, length, stride, unit, old }, model)
        }
        2 | 3 => {
            let each = Lengths::Each((0..count).map(|_| rng.usize(0..4)).collect());
            let lengths = if rng.bool() { each } else { Lengths::Same(length) };
            let displacements: Vec<_> = (0..count).map(|_| distance(rng)).collect();
            let model = model.blocks((0..count).map(|i| (lengths.get(i), displacements[i] * scale)));
            (Recipe::Indexed { lengths, displacements, unit, old }, model)
        }
        4 => random_struct(rng, depth),
        5 => {
            let (lb, extent) = (rng.isize(-20..20), rng.isize(-10..120));
            (Recipe::Resized { lb, extent, old }, model.resized(lb, extent))
        }
        6 => random_subarray(rng, order, old, &model),
        _ => random_darray(rng, order, old, &model),
    };
    (Datatype::new(recipe).unwrap(), model)
}

fn random_struct(rng: &mut Rng, depth: usize) -> (Recipe, Model) {
    let (mut fields, mut whole) = (Vec::new(), Model::default());
    for _ in 0..rng.usize(1..5) {
        let depth = rng.usize(0..depth);
        let ((datatype, model), length, displacement) =
            (random_type(rng, depth), rng.usize(0..4), rng.isize(-8..40) * 2);
        whole.0.extend(model.blocks([(length, displacement)]).0);
        fields.push(Field { length, displacement, datatype });
    }
    (Recipe::Struct(fields), whole)
}

fn random_subarray(rng: &mut Rng, order: Order, old: Datatype, model: &Model) -> (Recipe, Model) {
    let axis = |rng: &mut Rng| {
        let size = rng.usize(1..6);
        let subsize = rng.usize(1..=size);
        SubarrayAxis { size, subsize, start: rng.usize(0..=size - subsize) }
    };
    let axes: Vec<_> = (0..rng.usize(1..4)).map(|_| axis(rng)).collect();
    let sizes: Vec<_> = axes.iter().map(|axis| axis.size).collect();
    let model =
        model.array(&sizes, order, |axis, i| (axes[axis].start..axes[axis].start + axes[axis].subsize).contains(&i));
    (Recipe::Subarray(Subarray { axes, order }, old), model)
}

fn random_darray(rng: &mut Rng, order: Order, old: Datatype, model: &Model) -> (Recipe, Model) {
    let axis = |rng: &mut Rng| {
        let (distribution, argument, processes) = match rng.u8(0..4) {
            0 => (Distribution::None, None, 1),
            1 => (Distribution::Block, None, rng.usize(1..4)),
            2 => (Distribution::Cyclic, None, rng.usize(1..4)),
            _ => (Distribution::Cyclic, Some(rng.i32(1..4)), rng.usize(1..4)),
        };
        DarrayAxis { size: rng.usize(1..12), distribution, argument, processes }
    };
    let axes = vec![axis(rng), axis(rng)];
    let place = [rng.usize(0..axes[0].processes), rng.usize(0..axes[1].processes)];
    let model = model.array(&[axes[0].size, axes[1].size], order, |axis, i| {
        let DarrayAxis { size, distribution, argument, processes } = axes[axis];
        let block = if distribution == Distribution::Cyclic {
            argument.unwrap_or(1) as usize
        } else {
            size.div_ceil(processes)
        };
        i / block % processes == place[axis]
    });
    let (processes, rank) = (axes[0].processes * axes[1].processes, place[0] * axes[1].processes + place[1]);
    (Recipe::Darray(Darray { processes, rank, axes, order }, old), model)
}

fn for_random_types(check: impl Fn(&mut Rng, &Datatype, &Model)) {
    for seed in 0..CASES {
        let mut rng = Rng::with_seed(seed);
        let (datatype, model) = random_type(&mut rng, seed as usize % 4 + 1);
        if model.0.len() <= MOST_ENTRIES {
            println!("seed {seed}");
            check(&mut rng, &datatype, &model);
        }
    }
}

fn random_range(rng: &mut Rng, size: usize) -> Range<usize> {
    let (one, other) = (rng.usize(0..=size), rng.usize(0..=size));
    if rng.u8(0..4) == 0 { 0..size } else { one.min(other)..one.max(other) }
}

fn random_bytes(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    rng.fill(&mut bytes);
    bytes
}

fn displacements(layout: &Layout, packed: Range<usize>) -> Vec<isize> {
    layout.runs(packed).flat_map(|run| run.displacement..run.displacement + run.length as isize).collect()
}

#[test]
fn sizes_and_bounds_follow_the_standard() {
    for_random_types(|_, datatype, model| {
        let bytes = model.bytes();
        let (low, high) = (bytes.iter().min().map_or(0, |low| *low), bytes.iter().max().map_or(0, |high| high + 1));
        assert_eq!(datatype.size(), bytes.len());
        assert_eq!((datatype.lb(), datatype.extent()), model.bounds());
        assert_eq!((datatype.true_lb(), datatype.true_extent()), (low, high - low));
    });
}

#[test]
fn any_range_packs_and_unpacks_as_the_model_does() {
    for_random_types(|rng, datatype, model| {
        let count = if model.0.len() < 20 { rng.usize(0..200) } else { rng.usize(1..4) };
        let (places, span) = (model.blocks([(count, 0)]).bytes(), datatype.span(count).unwrap());
        let index = |place: &isize| (place - span.start) as usize;
        let mut expected = random_bytes(rng, span.len());
        let memory = Buffer::from_bytes(expected.clone());
        // SAFETY: the memory holds the whole span.
        let buffer = unsafe { memory.view(-span.start, count, datatype.clone()) };
        let range = random_range(rng, places.len());
        let mut packed = vec![0; range.len()];
        buffer.pack(range.start, &mut packed);
        assert!(packed.iter().eq(places[range.clone()].iter().map(|place| &expected[index(place)])));
        // The new byte depends only on its place, so that overlapping entries agree.
        let fresh = random_bytes(rng, span.len());
        let packed: Vec<u8> = places[range.clone()].iter().map(|place| fresh[index(place)]).collect();
        buffer.unpack(range.start, &packed);
        places[range].iter().for_each(|place| expected[index(place)] = fresh[index(place)]);
        assert_eq!(memory.to_bytes(), expected);
    });
}

#[test]
fn runs_clips_and_the_wire_keep_every_displacement() {
    for_random_types(|rng, datatype, model| {
        let places = model.blocks([(3, 0)]).bytes();
        let received = Datatype::decode(&datatype.encode()).unwrap();
        assert_eq!(
            (received.lb(), received.extent(), received.span(3)),
            (datatype.lb(), datatype.extent(), datatype.span(3))
        );
        let (layout, range) = (received.layout_of(3), random_range(rng, places.len()));
        let places = &places[range.clone()];
        assert_eq!(displacements(&layout, range.clone()), places);
        let clipped = Layout::decode(&layout.clip(range).encode()).unwrap();
        assert_eq!(displacements(&clipped, 0..clipped.size()), places);
        let survey = clipped.survey();
        assert_eq!(survey.progression == Progression::Ascending, places.is_sorted_by(|a, b| a < b));
        if let (Some(&low), Some(&high)) = (places.iter().min(), places.iter().max()) {
            assert_eq!(survey.span, low..high + 1);
            let limit = rng.isize(low - 1..high + 3);
            let below = places.iter().filter(|&&place| place < limit).count();
            assert!(survey.progression != Progression::Ascending || clipped.bytes_below(limit) == below);
        }
    });
}

#[test]
fn rectangles_hold_every_byte_once() {
    for_random_types(|_, datatype, model| {
        let mut found = Vec::new();
        for it in datatype.layout_of(5).rectangles() {
            for (row, byte) in (0..it.rows).flat_map(|row| (0..it.width).map(move |byte| (row, byte))) {
                let displacement = it.displacement + row as isize * it.stride + byte as isize;
                found.push((it.position + row * it.pitch + byte, displacement));
            }
        }
        found.sort_unstable();
        assert_eq!(found, Vec::from_iter(model.blocks([(5, 0)]).bytes().into_iter().enumerate()));
    });
}

#[test]
fn elements_are_counted_and_visited_in_order() {
    for_random_types(|rng, datatype, model| {
        let elements: Vec<_> = model.at([0, 0, 0]).data().map(|entry| entry.0).collect();
        let range = random_range(rng, elements.len());
        let bytes = elements[..range.start].iter().map(|element| element.size()).sum();
        assert_eq!((datatype.bytes_of(range.start), datatype.elements_in(bytes)), (Some(bytes), Some(range.start)));
        if elements.get(range.start).is_some_and(|next| next.size() > 1) {
            assert_eq!(datatype.elements_in(bytes + 1), None);
        }
        let mut visited = Vec::new();
        let mut note = |element, count| {
            visited.extend(std::iter::repeat_n(element, count));
            Ok(())
        };
        datatype.visit(range.clone(), &mut note).unwrap();
        assert_eq!(visited, elements[range]);
    });
}

#[test]
fn a_huge_regular_type_stays_small() {
    let column = Datatype::vector(1 << 30, 1, 3, &Double.into()).unwrap();
    let huge = Datatype::vector(1 << 20, 2, 5, &column).unwrap();
    assert_eq!(huge.size(), 1 << 54);
    assert!(huge.layout().clip(12345..1 << 53).encode().len() < 400);
    assert_eq!(huge.layout().displacement_of((1 << 54) - 1), huge.true_extent() - 1);
    assert_eq!(Datatype::contiguous(1 << 20, &huge).unwrap_err().class(), Class::Arg);
    assert_eq!(huge.packed_size(1 << 9).unwrap_err().class(), Class::Count);
}

#[test]
fn only_the_padded_pairs_have_gaps() {
    for &named in Predefined::ALL {
        assert_eq!(named.is_gapless(), Datatype::from(named).extent() == named.size() as isize, "{}", named.name());
    }
}

#[test]
fn external32_has_the_standard_bytes() {
    use rustc_apfloat::Float;
    let one_and_a_half = "1.5".parse::<crate::os::arch::LongDoubleFormat>().unwrap().to_bits().to_le_bytes();
    let cases: [(Predefined, &[u8], &[u8]); 5] = [
        (Long, &(-2i64).to_le_bytes(), &[0xff, 0xff, 0xff, 0xfe]),
        (UnsignedLong, &0xffff_fffeu64.to_le_bytes(), &[0xff, 0xff, 0xff, 0xfe]),
        (Wchar, &0x20acu32.to_le_bytes(), &[0x20, 0xac]),
        (Complex, &[1, 2, 3, 4, 5, 6, 7, 8], &[4, 3, 2, 1, 8, 7, 6, 5]),
        (LongDouble, &one_and_a_half, &(0x3fff_8000u128 << 96).to_be_bytes()),
    ];
    // SAFETY: the bytes are those of the items.
    let one = |named: Predefined, bytes: &[u8]| unsafe { Buffer::from_bytes(bytes.to_vec()).view(0, 1, named.into()) };
    for (named, native, portable) in cases {
        let mut packed = vec![0; external::size(1, &named.into()).unwrap()];
        external::pack(&one(named, native), 0..1, &mut packed).unwrap();
        assert_eq!(packed, portable);
        let back = one(named, &vec![7; native.len()]);
        external::unpack(&back, 0..1, portable).unwrap();
        assert_eq!(back.to_bytes(), native);
    }
    let too_wide = external::pack(&one(Long, &(1i64 << 31).to_le_bytes()), 0..1, &mut [0; 4]);
    assert_eq!(too_wide.unwrap_err().class(), Class::Conversion);
}

#[test]
fn a_type_that_is_joined_block_by_block_stays_shallow_and_frees_without_recursion() {
    const BLOCKS: isize = 10_000;
    let place = |block: isize| 8 * block - 2 * (block % 3);
    let field = |displacement, datatype| Field { length: 1, displacement, datatype };
    for is_appended in [true, false] {
        let mut all = Datatype::byte();
        for block in 1..BLOCKS {
            let mut fields = vec![field(0, all), field(place(block), Datatype::byte())];
            fields.rotate_left(usize::from(!is_appended));
            all = Datatype::new(Recipe::Struct(fields)).unwrap();
        }
        let mut places: Vec<_> = all.layout().runs(0..all.size()).map(|run| run.displacement).collect();
        if !is_appended {
            places.reverse();
        }
        assert!(places.into_iter().eq((0..BLOCKS).map(place)));
        assert!(all.layout().height() < 16, "{} levels", all.layout().height());
        assert_eq!(all.elements_in(5), Some(5));
    }
}
