//! The form in which a datatype travels to another process, for one-sided and file access.
//!
//! What arrives has the same layout and bounds. It keeps its element type if it has only one, and is bytes otherwise.

use super::layout::{Form, Layout, Part};
use super::recipe::TypeMap;
use super::shape::Shape;
use super::{Datatype, Predefined, Recipe};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A layout without its offset. The sender borrows the pieces, and the receiver owns them.
#[derive(Serialize, Deserialize)]
enum SentForm<Item, Places, Parts> {
    Run { size: usize },
    Strided { count: usize, stride: isize, item: Item },
    Scattered { places: Places, item: Item },
    Mixed(Parts),
}

type ReceivedForm = SentForm<Layout, Vec<isize>, Vec<Layout>>;

/// Whether `count` copies of `item` have a size.
fn fits(item: &Layout, count: usize) -> bool {
    item.size.checked_mul(count).is_some_and(|size| (1..=isize::MAX as usize).contains(&size))
}

fn have_a_size(parts: &[Layout]) -> bool {
    parts.iter().try_fold(0isize, |sum, part| sum.checked_add_unsigned(part.size).filter(|_| part.size > 0)).is_some()
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.layout.serialize(out)
    }
}

impl Serialize for Layout {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let form: SentForm<&Layout, &[isize], &[Part]> = match &self.form {
            Form::Run => SentForm::Run { size: self.size },
            Form::Strided { count, stride, item } => SentForm::Strided { count: *count, stride: *stride, item },
            Form::Scattered { places, item } => SentForm::Scattered { places, item },
            Form::Mixed(parts, _) => SentForm::Mixed(parts),
        };
        (self.offset, form).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Layout {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let (offset, form) = <(isize, ReceivedForm)>::deserialize(input)?;
        let layout = match form {
            SentForm::Run { size } if isize::try_from(size).is_ok() => Self::run(0, size),
            SentForm::Strided { count, stride, item } if fits(&item, count) => item.repeated(count, stride),
            SentForm::Scattered { places, item } if fits(&item, places.len()) => item.scattered(places.into()),
            SentForm::Mixed(parts) if parts.len() >= 2 && have_a_size(&parts) => Self::mixed(parts),
            _ => return Err(de::Error::custom("no such layout")),
        };
        Ok(layout.shifted(offset))
    }
}

/// The element, and unless the type is named, its bounds and layout.
type SentType<L> = (u8, Option<([isize; 4], L)>);

impl Serialize for Datatype {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let element = self.named().or(self.element()).unwrap_or(Predefined::Byte);
        let bounds = [self.lb(), self.extent(), self.true_lb(), self.true_extent()];
        let sent: SentType<_> = (element as u8, self.named().is_none().then(|| (bounds, self.layout())));
        sent.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Datatype {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        rebuild(Deserialize::deserialize(input)?).ok_or_else(|| de::Error::custom("no such datatype"))
    }
}

fn rebuild((element, derived): SentType<Layout>) -> Option<Datatype> {
    let element = *Predefined::ALL.get(usize::from(element))?;
    let Some(([lb, extent, true_lb, true_extent], layout)) = derived else { return Some(element.into()) };
    let shape = Shape {
        size: layout.size,
        elements: layout.size.checked_div(element.size())? * element.shape().elements,
        true_lb,
        true_extent,
        is_one_run: layout.is_run(),
        ..*element.shape()
    };
    let map = TypeMap { shape, layout }.resized(lb, extent).ok()?;
    Datatype::new(Recipe::Laid(Box::new(map), element.into())).ok()
}
