//! Type maps, packing and external32.
//!
//! A [`Datatype`] keeps three things apart: its size and bounds, the [`Layout`] of its bytes, which is all that copying
//! needs, and the [`Recipe`] that made it, which answers every question about the types of its elements.

mod array;
mod buffer;
mod copy;
mod device;
pub mod external;
mod kinds;
mod layout;
mod predefined;
mod raw_bytes;
mod recipe;
mod rectangles;
mod runs;
mod shape;
mod signature;
mod survey;
#[cfg(test)]
mod tests;
mod wire;

pub use array::{Darray, DarrayAxis, Distribution, Order, Subarray, SubarrayAxis};
pub use buffer::Buffer;
pub use device::{Download, Mirror, Upload};
pub use kinds::{FortranKind, TypeClass};
pub use layout::Layout;
pub use predefined::{Format, Predefined};
pub use raw_bytes::RawBytes;
pub use recipe::{Field, Lengths, Recipe, Unit};
pub use runs::{Run, Runs};
pub use survey::{Progression, Survey};

use crate::error;
use crate::error::Result;
use recipe::TypeMap;
use shape::Shape;
use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A type map, which threads on different lanes may share. A named type is only an index into constant tables, so it
/// costs nothing to make, clone or drop.
#[derive(Clone, Debug)]
pub struct Datatype(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Named(Predefined),
    Derived(Arc<Derived>),
}

#[derive(Debug)]
struct Derived {
    shape: Shape,
    layout: Layout,
    recipe: Recipe,
    committed: AtomicBool,
    large_counts: bool,
}

/// Frees a long chain of types in a loop, as recursion would overflow the stack.
impl Drop for Derived {
    fn drop(&mut self) {
        fn take_olds(recipe: &mut Recipe, orphans: &mut Vec<Derived>) {
            for old in recipe.olds_mut() {
                if let Kind::Derived(old) = std::mem::replace(old, Datatype::byte()).0 {
                    orphans.extend(Arc::into_inner(old));
                }
            }
        }
        let is_named = |old: &Datatype| matches!(old.0, Kind::Named(_));
        if self.recipe.old().is_some_and(is_named) {
            return;
        }
        let mut orphans = Vec::new();
        take_olds(&mut self.recipe, &mut orphans);
        while let Some(mut orphan) = orphans.pop() {
            take_olds(&mut orphan.recipe, &mut orphans);
        }
    }
}

/// How a datatype came to be.
#[derive(Clone, Copy, Debug)]
pub enum Origin<'a> {
    Named(Predefined),
    Derived(&'a Recipe),
}

impl Datatype {
    /// See [`Buffer::discard`].
    #[inline(always)]
    fn discard(self) {
        if let Kind::Derived(derived) = self.0 {
            drop(derived);
        }
    }

    #[inline]
    pub const fn predefined(named: Predefined) -> Self {
        Self(Kind::Named(named))
    }

    #[inline]
    pub const fn byte() -> Self {
        Self::predefined(Predefined::Byte)
    }

    /// Builds a derived type. Only the C interface asks whether it is committed: the core can use it at once.
    pub fn new(recipe: Recipe) -> Result<Self> {
        Self::construct(recipe, false)
    }

    /// Builds a derived type for a constructor that takes `MPI_Count`s, if `large_counts`.
    pub fn construct(recipe: Recipe, large_counts: bool) -> Result<Self> {
        let TypeMap { shape, layout } = recipe.type_map()?;
        let committed = AtomicBool::new(match &recipe {
            Recipe::Dup(old) | Recipe::Fortran(_, old) => old.is_committed(),
            _ => false,
        });
        Ok(Self(Kind::Derived(Arc::new(Derived { shape, layout, recipe, committed, large_counts }))))
    }

    pub fn contiguous(count: usize, old: &Self) -> Result<Self> {
        Self::new(Recipe::Contiguous { count, old: old.clone() })
    }

    /// `count` blocks of `length` items, whose starts are `stride` items apart.
    pub fn vector(count: usize, length: usize, stride: isize, old: &Self) -> Result<Self> {
        Self::new(Recipe::Vector { count, length, stride, unit: Unit::Items, old: old.clone() })
    }

    pub fn resized(lb: isize, extent: isize, old: &Self) -> Result<Self> {
        Self::new(Recipe::Resized { lb, extent, old: old.clone() })
    }

    #[inline]
    fn shape(&self) -> &Shape {
        match &self.0 {
            Kind::Named(named) => named.shape(),
            Kind::Derived(derived) => &derived.shape,
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.shape().size
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.shape().extent
    }

    #[inline]
    pub fn lb(&self) -> isize {
        self.shape().lb
    }

    #[inline]
    pub fn ub(&self) -> isize {
        self.lb() + self.extent()
    }

    #[inline]
    pub fn true_lb(&self) -> isize {
        self.shape().true_lb
    }

    #[inline]
    pub fn true_extent(&self) -> isize {
        self.shape().true_extent
    }

    /// Which named type this is, if it is one.
    #[inline]
    pub fn named(&self) -> Option<Predefined> {
        match self.0 {
            Kind::Named(named) => Some(named),
            Kind::Derived(_) => None,
        }
    }

    /// The one named type that all the data has, if there is data and it has only one.
    #[inline]
    pub fn element(&self) -> Option<Predefined> {
        self.shape().element
    }

    pub fn origin(&self) -> Origin<'_> {
        match &self.0 {
            Kind::Named(named) => Origin::Named(*named),
            Kind::Derived(derived) => Origin::Derived(&derived.recipe),
        }
    }

    pub fn has_large_counts(&self) -> bool {
        matches!(&self.0, Kind::Derived(derived) if derived.large_counts)
    }

    #[inline]
    pub fn is_committed(&self) -> bool {
        match &self.0 {
            Kind::Named(_) => true,
            Kind::Derived(derived) => derived.committed.load(Relaxed),
        }
    }

    pub fn commit(&self) {
        if let Kind::Derived(derived) = &self.0 {
            derived.committed.store(true, Relaxed);
        }
    }

    /// The packed size of `count` items, unless it overflows.
    #[inline]
    pub fn packed_size(&self, count: usize) -> Result<usize> {
        match count.checked_mul(self.size()) {
            Some(bytes) if bytes <= isize::MAX as usize => Ok(bytes),
            _ => Err(self.overflow(count)),
        }
    }

    #[cold]
    fn overflow(&self, count: usize) -> error::Error {
        error!(Count, "the size of {count} x {self} overflows MPI_Count")
    }

    /// The displacements from the lowest byte of `count` items to just past the highest, unless they overflow.
    pub fn span(&self, count: usize) -> Option<Range<isize>> {
        if count == 0 || self.size() == 0 {
            return Some(0..0);
        }
        let reach = isize::try_from(count - 1).ok()?.checked_mul(self.extent())?;
        let end = (self.true_lb() + self.true_extent()).checked_add(reach.max(0))?;
        Some(self.true_lb().checked_add(reach.min(0))?..end)
    }

    /// The displacement of the first byte of `count` items, if they form one run.
    #[inline]
    pub fn contiguous_from(&self, count: usize) -> Option<isize> {
        if matches!(self.0, Kind::Named(named) if named.is_gapless()) {
            return Some(0);
        }
        let shape = self.shape();
        let items_touch = count == 1 || shape.extent == shape.size as isize || shape.size == 0;
        (count == 0 || shape.is_one_run && items_touch).then_some(shape.true_lb)
    }

    /// The named type without gaps, and the count of it, that have this type's map and extent, if there are any.
    pub fn as_array(&self) -> Option<(Predefined, usize)> {
        let &Shape { size, extent, true_lb, is_one_run, element, .. } = self.shape();
        let element = self.named().or(element).filter(|element| element.is_gapless() && element.size() > 0)?;
        (is_one_run && true_lb == 0 && extent == size as isize).then(|| (element, size / element.size()))
    }

    /// Where the bytes of one item lie.
    pub fn layout(&self) -> Cow<'_, Layout> {
        match &self.0 {
            Kind::Derived(derived) => Cow::Borrowed(&derived.layout),
            Kind::Named(named) => Cow::Owned(match named.format() {
                Format::Pair(value, index) if !named.shape().is_one_run => Layout::mixed(vec![
                    Layout::run(0, value.size()),
                    Layout::run(value.offset_of_index(index) as isize, index.size()),
                ]),
                _ => Layout::run(0, named.size()),
            }),
        }
    }

    /// Where the bytes of `count` items lie. Their packed size must not overflow.
    pub fn layout_of(&self, count: usize) -> Layout {
        self.layout().into_owned().repeated(count, self.extent())
    }
}

impl From<Predefined> for Datatype {
    fn from(named: Predefined) -> Self {
        Self::predefined(named)
    }
}

impl fmt::Display for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.named(), self.element()) {
            (Some(named), _) => f.write_str(named.name()),
            (None, Some(element)) => write!(f, "a derived type of {} {}", self.size() / element.size(), element.name()),
            (None, None) => write!(f, "a derived type of {} bytes", self.size()),
        }
    }
}
