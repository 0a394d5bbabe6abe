//! The sequence of basic elements in a datatype: counting and visiting it.
//!
//! Positions count along an endless array of the datatype. A pair is two elements.

use super::{Datatype, Format, Origin, Predefined, Recipe};
use crate::error::Result;
use std::ops::Range;

impl Datatype {
    /// The one type that all elements have, if they do.
    fn basic(&self) -> Option<Predefined> {
        self.element().filter(|element| !matches!(element.format(), Format::Pair(..)))
    }

    /// The members of one item, each a count and a type with data. A basic type has none.
    fn members(&self) -> impl Iterator<Item = (usize, Datatype)> {
        let (mut simple, mut fields) = ([None, None], &[][..]);
        match self.origin() {
            Origin::Named(named) => {
                if let Format::Pair(value, index) = named.format() {
                    simple = [Some((1, value.into())), Some((1, index.into()))];
                }
            }
            Origin::Derived(Recipe::Struct(all)) => fields = all,
            Origin::Derived(recipe) => {
                simple[0] = recipe.old().and_then(|old| Some((self.size().checked_div(old.size())?, old.clone())));
            }
        }
        let fields = fields.iter().map(|field| (field.length, field.datatype.clone()));
        simple.into_iter().flatten().chain(fields).filter(|(count, member)| *count > 0 && member.size() > 0)
    }

    /// The basic elements in one item.
    pub fn elements(&self) -> usize {
        self.shape().elements
    }

    /// Covers the start of the sequence with whole items of ever smaller members, up to a total `weight` of `limit`.
    /// Returns the weight that is left over because it ends inside an element.
    fn prefix(&self, mut rest: usize, weight: fn(&Self) -> usize, visit: &mut impl FnMut(usize, &Self)) -> usize {
        let mut next = Some(self.clone());
        while let Some(datatype) = next.take()
            && let Some(whole) = rest.checked_div(weight(&datatype))
        {
            visit(whole, &datatype);
            rest %= weight(&datatype);
            if rest == 0 {
                break;
            }
            for (count, member) in datatype.members() {
                if rest < count * weight(&member) {
                    next = Some(member);
                    break;
                }
                visit(count, &member);
                rest -= count * weight(&member);
            }
        }
        rest
    }

    /// The elements in the first `bytes` of the packed form, unless those end inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        let mut elements = 0;
        let rest = self.prefix(bytes, Self::size, &mut |count, member| elements += count * member.elements());
        (rest == 0).then_some(elements)
    }

    /// The packed size of the first `elements`, unless it overflows or the type has none.
    pub fn bytes_of(&self, elements: usize) -> Option<usize> {
        let mut bytes = 0u128;
        let rest = self.prefix(elements, Self::elements, &mut |count, member| {
            bytes += count as u128 * member.size() as u128;
        });
        isize::try_from(bytes).ok().filter(|_| rest == 0).map(|bytes| bytes as usize)
    }

    /// The sum of `weight` over the elements of one item. It saturates.
    pub fn weigh(&self, weight: &mut dyn FnMut(Predefined) -> Result<usize>) -> Result<usize> {
        if let Some(basic) = self.basic() {
            return Ok(weight(basic)?.saturating_mul(self.elements()));
        }
        self.members().try_fold(0usize, |sum, (count, member)| {
            Ok(sum.saturating_add(member.weigh(weight)?.saturating_mul(count)))
        })
    }

    /// Visits a range of elements in order, as stretches of one type: the type and how many.
    pub fn visit(&self, elements: Range<usize>, visit: &mut dyn FnMut(Predefined, usize) -> Result<()>) -> Result<()> {
        if elements.is_empty() {
            return Ok(());
        }
        if let Some(basic) = self.basic() {
            return visit(basic, elements.len());
        }
        let mut start = elements.start - elements.start % self.elements();
        while start < elements.end {
            for (count, member) in self.members() {
                let length = count * member.elements();
                member.visit(
                    elements.start.saturating_sub(start)..length.min(elements.end.saturating_sub(start)),
                    visit,
                )?;
                start += length;
                if start >= elements.end {
                    break;
                }
            }
        }
        Ok(())
    }
}
