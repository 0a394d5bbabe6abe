//! The constructors: a datatype's arguments as the user gave them, and the type map that they make.

use super::array::{Darray, Subarray};
use super::kinds::FortranKind;
use super::shape::{Shape, Union, narrow};
use super::{Datatype, Layout, Predefined};
use crate::error::Result;

/// What a stride or displacement counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Extents of the old type.
    Items,
    Bytes,
}

/// The block lengths of an indexed type.
#[derive(Clone, Debug)]
pub enum Lengths {
    Same(usize),
    /// One for each displacement.
    Each(Vec<usize>),
}

/// A block of a struct type.
#[derive(Clone, Debug)]
pub struct Field {
    pub length: usize,
    pub displacement: isize,
    pub datatype: Datatype,
}

/// A constructor with its arguments.
#[derive(Clone, Debug)]
pub enum Recipe {
    Dup(Datatype),
    Contiguous {
        count: usize,
        old: Datatype,
    },
    Vector {
        count: usize,
        length: usize,
        stride: isize,
        unit: Unit,
        old: Datatype,
    },
    Indexed {
        lengths: Lengths,
        displacements: Vec<isize>,
        unit: Unit,
        old: Datatype,
    },
    Struct(Vec<Field>),
    Subarray(Subarray, Datatype),
    Darray(Darray, Datatype),
    Resized {
        lb: isize,
        extent: isize,
        old: Datatype,
    },
    /// The last field is the named type that [`FortranKind::select`] gives.
    Fortran(FortranKind, Datatype),
    /// A finished type map of the named type in the last field. Only the library makes these.
    Laid(Box<TypeMap>, Datatype),
}

impl Recipe {
    pub(super) fn type_map(&self) -> Result<TypeMap> {
        match self {
            Self::Dup(old) | Self::Fortran(_, old) => Ok(TypeMap::of(old)),
            Self::Laid(map, _) => Ok(TypeMap::clone(map)),
            Self::Contiguous { count, old } => TypeMap::of(old).repeated(*count, old.extent()),
            Self::Vector { count: 0, .. } => TypeMap::sequence([]),
            Self::Vector { count, length, stride, unit, old } => {
                let stride = if *count == 1 { 0 } else { unit.to_bytes(*stride, old)? };
                TypeMap::of(old).repeated(*length, old.extent())?.repeated(*count, stride)
            }
            Self::Indexed { lengths, displacements, unit, old } => {
                TypeMap::blocks(displacements.iter().enumerate().map(|(index, &displacement)| {
                    let length = lengths.get(index);
                    Ok((length, if length == 0 { 0 } else { unit.to_bytes(displacement, old)? }, old))
                }))
            }
            Self::Struct(fields) => {
                TypeMap::blocks(fields.iter().map(|field| Ok((field.length, field.displacement, &field.datatype))))
            }
            Self::Subarray(subarray, old) => subarray.type_map(TypeMap::of(old)),
            Self::Darray(darray, old) => darray.type_map(TypeMap::of(old)),
            Self::Resized { lb, extent, old } => TypeMap::of(old).resized(*lb, *extent),
        }
    }

    /// The old type of any constructor but struct.
    pub fn old(&self) -> Option<&Datatype> {
        match self {
            Self::Struct(_) => None,
            Self::Dup(old) | Self::Fortran(_, old) | Self::Subarray(_, old) | Self::Darray(_, old) => Some(old),
            Self::Contiguous { old, .. } | Self::Vector { old, .. } | Self::Laid(_, old) => Some(old),
            Self::Indexed { old, .. } | Self::Resized { old, .. } => Some(old),
        }
    }

    pub(super) fn olds_mut(&mut self) -> Vec<&mut Datatype> {
        match self {
            Self::Struct(fields) => fields.iter_mut().map(|field| &mut field.datatype).collect(),
            Self::Dup(old) | Self::Fortran(_, old) | Self::Subarray(_, old) | Self::Darray(_, old) => vec![old],
            Self::Contiguous { old, .. } | Self::Vector { old, .. } | Self::Laid(_, old) => vec![old],
            Self::Indexed { old, .. } | Self::Resized { old, .. } => vec![old],
        }
    }
}

impl Datatype {
    /// The type that the same constructors make when `replace` stands in for each named type.
    pub fn rebuilt(&self, replace: &mut dyn FnMut(Predefined) -> Result<Datatype>) -> Result<Datatype> {
        let mut recipe = match self.origin() {
            super::Origin::Named(named) => return replace(named),
            super::Origin::Derived(recipe) => recipe.clone(),
        };
        for old in recipe.olds_mut() {
            *old = old.rebuilt(replace)?;
        }
        Datatype::new(recipe)
    }
}

impl Unit {
    fn to_bytes(self, distance: isize, old: &Datatype) -> Result<isize> {
        match self {
            Self::Items => narrow(distance as i128 * old.extent() as i128),
            Self::Bytes => Ok(distance),
        }
    }
}

impl Lengths {
    pub fn get(&self, block: usize) -> usize {
        match self {
            Self::Same(length) => *length,
            Self::Each(lengths) => lengths[block],
        }
    }
}

/// A type map under construction. Every step checks for overflow.
#[derive(Clone, Debug)]
pub struct TypeMap {
    pub(super) shape: Shape,
    pub(super) layout: Layout,
}

impl TypeMap {
    fn of(datatype: &Datatype) -> Self {
        Self { shape: *datatype.shape(), layout: datatype.layout().into_owned() }
    }

    fn finish(union: Union, layout: Layout) -> Result<Self> {
        Ok(Self { shape: union.finish(layout.is_run())?, layout })
    }

    pub(super) fn repeated(self, count: usize, stride: isize) -> Result<Self> {
        let mut union = Union::default();
        union.add(&self.shape, 0, count, stride)?;
        Self::finish(union, self.layout.repeated(count, stride))
    }

    pub(super) fn resized(self, lb: isize, extent: isize) -> Result<Self> {
        Ok(Self { shape: self.shape.resized(lb, extent)?, ..self })
    }

    /// The given maps, each at its displacement.
    pub(super) fn sequence<const N: usize>(parts: [(isize, Self); N]) -> Result<Self> {
        let mut union = Union::default();
        for (displacement, part) in &parts {
            union.add(&part.shape, *displacement, 1, 0)?;
        }
        Self::finish(union, Layout::sequence(parts.map(|(displacement, part)| part.layout.shifted(displacement))))
    }

    /// Blocks given as length, displacement in bytes, and type.
    fn blocks<'a>(blocks: impl Iterator<Item = Result<(usize, isize, &'a Datatype)>>) -> Result<Self> {
        let mut union = Union::default();
        let mut layouts = Vec::with_capacity(blocks.size_hint().0);
        for block in blocks {
            let (length, displacement, old) = block?;
            union.add(old.shape(), displacement, length, old.extent())?;
            layouts.push(old.layout_of(length).shifted(displacement));
        }
        Self::finish(union, Layout::sequence(layouts))
    }
}
