//! A layout as few sets of evenly spaced runs, each of which a device copies in one go.

use super::layout::{Form, Layout, step};

/// `rows` runs of `width` bytes, in memory and in the packed form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rectangle {
    pub displacement: isize,
    pub stride: isize,
    pub position: usize,
    pub pitch: usize,
    pub width: usize,
    pub rows: usize,
}

impl Rectangle {
    fn moved(self, displacement: isize, position: usize) -> Rectangle {
        Rectangle {
            displacement: self.displacement.wrapping_add(displacement),
            position: self.position + position,
            ..self
        }
    }
}

impl Layout {
    /// They hold every byte once, in no particular order. A field of an array of records is one rectangle.
    pub(super) fn rectangles(&self) -> Vec<Rectangle> {
        let mut all = Vec::new();
        self.add_rectangles(0, 0, &mut all);
        all
    }

    fn add_rectangles(&self, origin: isize, position: usize, all: &mut Vec<Rectangle>) {
        let origin = origin.wrapping_add(self.offset);
        match &self.form {
            Form::Run if self.size == 0 => {}
            Form::Run => {
                all.push(Rectangle { displacement: origin, stride: 0, position, pitch: 0, width: self.size, rows: 1 })
            }
            &Form::Strided { count, stride, ref item } => {
                for inner in item.rectangles().into_iter().map(|inner| inner.moved(origin, position)) {
                    // The longer of the two dimensions becomes the rows.
                    if inner.rows < count {
                        let across = Rectangle { stride, pitch: item.size, rows: count, ..inner };
                        all.extend((0..inner.rows).map(|row| across.moved(step(row, inner.stride), row * inner.pitch)));
                    } else {
                        all.extend((0..count).map(|index| inner.moved(step(index, stride), index * item.size)));
                    }
                }
            }
            Form::Scattered { places, item } => {
                let inner = item.rectangles();
                for (index, &place) in places.iter().enumerate() {
                    all.extend(
                        inner.iter().map(|it| it.moved(origin.wrapping_add(place), position + index * item.size)),
                    );
                }
            }
            Form::Mixed(parts, _) => {
                parts.iter().for_each(|part| part.layout.add_rectangles(origin, position + part.start, all))
            }
        }
    }
}
