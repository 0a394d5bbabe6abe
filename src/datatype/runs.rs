//! Walking the contiguous runs of a layout from any packed offset.

use super::layout::{Form, Layout, part_at, step};
use std::ops::Range;

/// Contiguous bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub displacement: isize,
    pub length: usize,
}

/// `count` runs like `first`, `stride` bytes apart.
#[derive(Clone, Copy)]
struct Comb {
    first: Run,
    count: usize,
    stride: isize,
}

impl Layout {
    /// The runs that hold a range of the packed form, in its order. Runs that touch come as one.
    pub fn runs(&self, packed: Range<usize>) -> Runs {
        assert!(packed.end <= self.size, "bytes {packed:?} of a layout of {}", self.size);
        let comb = Comb { first: Run { displacement: 0, length: 0 }, count: 0, stride: 0 };
        Runs { layout: self.clone(), rest: packed, comb }
    }

    /// The displacement of the packed byte `position`.
    pub fn displacement_of(&self, position: usize) -> isize {
        self.comb_at(position).first.displacement
    }

    /// The equal runs that start at the packed byte `position`.
    fn comb_at(&self, mut position: usize) -> Comb {
        let (mut layout, mut origin) = (self, 0isize);
        loop {
            origin = origin.wrapping_add(layout.offset);
            match &layout.form {
                Form::Run => {
                    let first =
                        Run { displacement: origin.wrapping_add_unsigned(position), length: layout.size - position };
                    return Comb { first, count: 1, stride: 0 };
                }
                Form::Strided { count, stride, item } => {
                    let index = position / item.size;
                    origin = origin.wrapping_add(step(index, *stride));
                    (layout, position) = (item, position % item.size);
                    if position == 0 && item.is_run() {
                        let first = Run { displacement: origin, length: item.size };
                        return Comb { first, count: count - index, stride: *stride };
                    }
                }
                Form::Scattered { places, item } => {
                    origin = origin.wrapping_add(places[position / item.size]);
                    (layout, position) = (item, position % item.size);
                }
                Form::Mixed(parts, _) => {
                    let part = &parts[part_at(parts, position)];
                    (layout, position) = (&part.layout, position - part.start);
                }
            }
        }
    }
}

/// See [`Layout::runs`].
pub struct Runs {
    layout: Layout,
    rest: Range<usize>,
    /// The runs from `rest.start` on, unless its count is 0.
    comb: Comb,
}

impl Runs {
    #[inline]
    fn peek(&mut self) -> Option<Run> {
        if self.rest.is_empty() {
            return None;
        }
        if self.comb.count == 0 {
            self.comb = self.layout.comb_at(self.rest.start);
        }
        Some(Run { length: self.comb.first.length.min(self.rest.len()), ..self.comb.first })
    }

    #[inline]
    fn advance(&mut self) {
        self.rest.start += self.comb.first.length;
        self.comb.count -= 1;
        self.comb.first.displacement = self.comb.first.displacement.wrapping_add(self.comb.stride);
    }
}

impl Iterator for Runs {
    type Item = Run;

    #[inline]
    fn next(&mut self) -> Option<Run> {
        let mut run = self.peek()?;
        self.advance();
        while let Some(next) = self.peek()
            && next.displacement == run.displacement.wrapping_add_unsigned(run.length)
        {
            run.length += next.length;
            self.advance();
        }
        Some(run)
    }
}
