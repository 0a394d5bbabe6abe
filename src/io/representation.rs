//! Data representations: how elements are stored in a file when that is not as in memory.

use super::Direction;
use crate::datatype::{Buffer, Datatype, Format, Predefined, external};
use crate::error::Result;
use crate::os::lock::Guarded;
use crate::{ensure, error};
use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

/// The memory of a data call.
pub struct Memory {
    pub buffer: Buffer,
    /// What the caller knows the datatype by, for its own converters.
    pub token: Rc<dyn Any>,
}

pub trait Converter {
    /// The bytes that an element takes in the file.
    fn size_of(&self, element: Predefined) -> Result<usize>;

    /// Converts a range of the elements in `memory` to or from `stored`, which has exactly their size in the file.
    fn convert(&self, direction: Direction, memory: &Memory, elements: Range<usize>, stored: &mut [u8]) -> Result<()>;
}

struct External32;

impl Converter for External32 {
    fn size_of(&self, element: Predefined) -> Result<usize> {
        Ok(element.external_size())
    }

    fn convert(&self, direction: Direction, memory: &Memory, elements: Range<usize>, stored: &mut [u8]) -> Result<()> {
        match direction {
            Direction::Read => external::unpack(&memory.buffer, elements, stored),
            Direction::Write => external::pack(&memory.buffer, elements, stored),
        }
    }
}

#[derive(Clone)]
pub struct Representation {
    pub name: Rc<str>,
    /// None if the file holds the packed form.
    pub(super) converter: Option<Rc<dyn Converter>>,
}

static REGISTERED: Guarded<RefCell<Vec<Representation>>> = Guarded::new(RefCell::new(Vec::new()));

pub fn register(name: &str, converter: Rc<dyn Converter>) -> Result<()> {
    ensure!(Representation::named(name).is_err(), DupDatarep, "the data representation {name:?} is already defined");
    REGISTERED.borrow_mut().push(Representation { name: name.into(), converter: Some(converter) });
    Ok(())
}

impl Representation {
    pub fn native() -> Self {
        Self { name: "native".into(), converter: None }
    }

    pub fn named(name: &str) -> Result<Self> {
        // ROMIO takes the standard's names in capitals too.
        match &*name.to_ascii_lowercase() {
            name @ ("native" | "internal") => Ok(Self { name: name.into(), converter: None }),
            name @ "external32" => Ok(Self { name: name.into(), converter: Some(Rc::new(External32)) }),
            _ => (REGISTERED.borrow().iter().find(|known| *known.name == *name).cloned())
                .ok_or_else(|| error!(UnsupportedDatarep, "the data representation {name:?} is not registered")),
        }
    }

    /// `datatype` as it lies in a file: displacements in items are scaled, and those in bytes are not.
    pub fn stored(&self, datatype: &Datatype) -> Result<Datatype> {
        let Some(converter) = &self.converter else { return Ok(datatype.clone()) };
        datatype.rebuilt(&mut |named| match named.format() {
            Format::Marker => Ok(named.into()),
            _ => Datatype::contiguous(
                Datatype::from(named).weigh(&mut |part| converter.size_of(part))?,
                &Datatype::byte(),
            ),
        })
    }

    /// The bytes that the data of `buffer` takes in a file.
    pub(super) fn stored_size(&self, buffer: &Buffer) -> Result<usize> {
        let Some(converter) = &self.converter else { return Ok(buffer.bytes()) };
        Ok(buffer.datatype().weigh(&mut |element| converter.size_of(element))?.saturating_mul(buffer.count()))
    }
}

/// Cuts a sequence of elements into pieces of bounded size in the file.
pub(super) struct Cutter<'a> {
    datatype: &'a Datatype,
    sizes: [usize; Predefined::COUNT],
}

impl<'a> Cutter<'a> {
    pub fn new(datatype: &'a Datatype, converter: &dyn Converter) -> Result<Self> {
        let mut sizes = [0; Predefined::COUNT];
        datatype.weigh(&mut |element| converter.size_of(element).inspect(|&size| sizes[element as usize] = size))?;
        Ok(Self { datatype, sizes })
    }

    /// A number of elements that never takes more than `bytes`, unless it is 1.
    pub fn elements_within(&self, bytes: usize) -> usize {
        (bytes / self.sizes.into_iter().fold(1, usize::max)).max(1)
    }

    /// How many of `elements` lie wholly within their first `limit` bytes, and how many bytes those take.
    pub fn fit(&self, elements: Range<usize>, limit: usize) -> Result<(usize, usize)> {
        let (mut count, mut bytes, mut is_full) = (0, 0, false);
        self.datatype.visit(elements, &mut |element, stretch| {
            let size = self.sizes[element as usize];
            let fitting = if is_full { 0 } else { stretch.min((limit - bytes) / size) };
            (count, bytes, is_full) = (count + fitting, bytes + fitting * size, fitting < stretch);
            Ok(())
        })?;
        Ok((count, bytes))
    }
}
