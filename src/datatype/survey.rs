//! Cutting a piece out of a layout, and finding how its runs lie. File access chooses its method by that.

use super::layout::{Form, Layout, part_at, step};
use super::recipe::TypeMap;
use super::shape::Shape;
use super::{Datatype, Recipe};
use std::ops::Range;

/// How the runs of a layout follow each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progression {
    /// Each starts at or after the end of those before.
    Ascending,
    /// None starts before the previous one does.
    Overlapping,
    Unordered,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survey {
    /// From the lowest displacement to just past the highest.
    pub span: Range<isize>,
    /// An upper bound: some of these may touch.
    pub runs: usize,
    pub progression: Progression,
    first_start: isize,
    last_start: isize,
}

impl Survey {
    fn shifted(&self, by: isize) -> Self {
        let shift = |displacement: isize| displacement.wrapping_add(by);
        let span = shift(self.span.start)..shift(self.span.end);
        Self { span, first_start: shift(self.first_start), last_start: shift(self.last_start), ..*self }
    }

    fn then(self, next: Self) -> Self {
        let joint = match next.first_start {
            start if start >= self.span.end => Progression::Ascending,
            start if start >= self.last_start => Progression::Overlapping,
            _ => Progression::Unordered,
        };
        Self {
            span: self.span.start.min(next.span.start)..self.span.end.max(next.span.end),
            runs: self.runs + next.runs,
            progression: self.progression.max(next.progression).max(joint),
            first_start: self.first_start,
            last_start: next.last_start,
        }
    }
}

impl Layout {
    /// Takes time in proportion to the layout's description, not to its number of runs.
    pub fn survey(&self) -> Survey {
        let from_origin = match &self.form {
            Form::Run => {
                let (span, runs) = (0..self.size as isize, self.size.min(1));
                Some(Survey { span, runs, progression: Progression::Ascending, first_start: 0, last_start: 0 })
            }
            Form::Strided { count, stride, item } => {
                let item = item.survey();
                let (start, last) = (item.clone().then(item.shifted(*stride)), item.shifted(step(count - 1, *stride)));
                Some(Survey { runs: item.runs * count, progression: start.progression, ..start.then(last) })
            }
            Form::Scattered { places, item } => {
                let item = item.survey();
                places.iter().map(|&place| item.shifted(place)).reduce(Survey::then)
            }
            Form::Mixed(parts, _) => parts.iter().map(|part| part.layout.survey()).reduce(Survey::then),
        };
        from_origin.expect("lists are never empty").shifted(self.offset)
    }

    /// The layout of a range of the packed form. Strides stay strides.
    pub fn clip(&self, packed: Range<usize>) -> Self {
        if packed.is_empty() {
            return Self::EMPTY;
        }
        if packed == (0..self.size) {
            return self.clone();
        }
        let from_origin = match &self.form {
            Form::Run => Self::run(packed.start as isize, packed.len()),
            Form::Strided { stride, item, .. } => item.clip_copies(
                packed,
                |index| step(index, *stride),
                |whole| Self::clone(item).repeated(whole.len(), *stride),
            ),
            Form::Scattered { places, item } => item.clip_copies(
                packed,
                |index| places[index],
                |whole| {
                    let first = places[whole.start];
                    Self::clone(item).scattered(places[whole].iter().map(|place| place.wrapping_sub(first)).collect())
                },
            ),
            Form::Mixed(parts, _) => {
                let touched = parts[part_at(parts, packed.start)..=part_at(parts, packed.end - 1)].iter();
                Self::sequence(touched.map(|part| {
                    part.layout
                        .clip(packed.start.saturating_sub(part.start)..part.layout.size.min(packed.end - part.start))
                }))
            }
        };
        from_origin.shifted(self.offset)
    }

    /// Clips a sequence of copies of `self`. `copies` lays out whole ones, counting from the first's place.
    fn clip_copies(
        &self, packed: Range<usize>, place: impl Fn(usize) -> isize, copies: impl FnOnce(Range<usize>) -> Self,
    ) -> Self {
        let (first, last) = (packed.start / self.size, (packed.end - 1) / self.size);
        let piece = |index: usize| {
            let start = index * self.size;
            self.clip(packed.start.saturating_sub(start)..self.size.min(packed.end - start)).shifted(place(index))
        };
        let whole = packed.start.div_ceil(self.size)..packed.end / self.size;
        let head = (first < whole.start || whole.is_empty()).then(|| piece(first));
        let tail = (last >= whole.end && (last > first || head.is_none())).then(|| piece(last));
        let middle = (!whole.is_empty()).then(|| copies(whole.clone()).shifted(place(whole.start)));
        Self::sequence([head, middle, tail].into_iter().flatten())
    }

    /// How many bytes of an ascending layout lie below `displacement`.
    pub fn bytes_below(&self, displacement: isize) -> usize {
        let (mut low, mut high) = (0, self.size);
        while low < high {
            let middle = low + (high - low) / 2;
            if self.displacement_of(middle) < displacement { low = middle + 1 } else { high = middle }
        }
        low
    }
}

impl From<Layout> for Datatype {
    /// A type of bytes that lie as in `layout`.
    fn from(layout: Layout) -> Self {
        let span = layout.survey().span;
        let (lb, extent) = (span.start, span.len() as isize);
        let shape = Shape {
            size: layout.size,
            elements: layout.size,
            lb,
            extent,
            true_lb: lb,
            true_extent: extent,
            is_one_run: layout.is_run(),
            ..*Self::byte().shape()
        };
        Self::new(Recipe::Laid(Box::new(TypeMap { shape, layout }), Self::byte())).expect("the type map is complete")
    }
}
