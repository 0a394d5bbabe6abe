//! The form in which a datatype travels to another process, for one-sided and file access.
//!
//! What arrives has the same layout and bounds. It keeps its element type if it has only one, and is bytes otherwise.

use super::layout::{Form, Layout};
use super::recipe::TypeMap;
use super::shape::Shape;
use super::{Datatype, Predefined, Recipe};
use crate::runtime::wire::Wire;

const RUN: u8 = 0;
const STRIDED: u8 = 1;
const SCATTERED: u8 = 2;
const MIXED: u8 = 3;

fn put_words(words: impl IntoIterator<Item = isize>, out: &mut Vec<u8>) {
    words.into_iter().for_each(|word| (word as u64).put(out));
}

fn take_word(input: &mut &[u8]) -> Option<isize> {
    u64::take(input).map(|word| word as isize)
}

fn take_size(input: &mut &[u8]) -> Option<usize> {
    take_word(input)?.try_into().ok()
}

/// Whether `count` copies of `item` have a size.
fn fits(item: &Layout, count: usize) -> bool {
    item.size.checked_mul(count).is_some_and(|size| (1..=isize::MAX as usize).contains(&size))
}

impl Wire for Layout {
    fn put(&self, out: &mut Vec<u8>) {
        put_words([self.offset], out);
        match &self.form {
            Form::Run => {
                out.push(RUN);
                put_words([self.size as isize], out);
            }
            Form::Strided { count, stride, item } => {
                out.push(STRIDED);
                put_words([*count as isize, *stride], out);
                item.put(out);
            }
            Form::Scattered { places, item } => {
                out.push(SCATTERED);
                put_words([places.len() as isize].into_iter().chain(places.iter().copied()), out);
                item.put(out);
            }
            Form::Mixed(parts, _) => {
                out.push(MIXED);
                put_words([parts.len() as isize], out);
                parts.iter().for_each(|part| part.layout.put(out));
            }
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (offset, form, count) = (take_word(input)?, u8::take(input)?, take_size(input)?);
        let layout = match form {
            RUN => Self::run(0, count),
            STRIDED => {
                let stride = take_word(input)?;
                Self::take(input).filter(|item| fits(item, count))?.repeated(count, stride)
            }
            SCATTERED => {
                let places = (0..count).map(|_| take_word(input)).collect::<Option<_>>()?;
                Self::take(input).filter(|item| fits(item, count))?.scattered(places)
            }
            MIXED if count >= 2 => {
                let parts = Self::take_many(count, input)?;
                parts
                    .iter()
                    .try_fold(0isize, |sum, part| sum.checked_add_unsigned(part.size).filter(|_| part.size > 0))?;
                Self::mixed(parts)
            }
            _ => return None,
        };
        Some(layout.shifted(offset))
    }
}

impl Wire for Datatype {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(self.named().or(self.element()).unwrap_or(Predefined::Byte) as u8);
        self.named().is_some().put(out);
        if self.named().is_none() {
            put_words([self.lb(), self.extent(), self.true_lb(), self.true_extent()], out);
            self.layout().put(out);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let element = *Predefined::ALL.get(usize::from(u8::take(input)?))?;
        if bool::take(input)? {
            return Some(element.into());
        }
        let (lb, extent) = (take_word(input)?, take_word(input)?);
        let (true_lb, true_extent) = (take_word(input)?, take_word(input)?);
        let layout = Layout::take(input)?;
        let shape = Shape {
            size: layout.size,
            elements: layout.size.checked_div(element.size())? * element.shape().elements,
            true_lb,
            true_extent,
            is_one_run: layout.is_run(),
            ..*element.shape()
        };
        let map = TypeMap { shape, layout }.resized(lb, extent).ok()?;
        Self::new(Recipe::Laid(Box::new(map), element.into())).ok()
    }
}
