//! Array sections as buffers in `mpi_f08`.
//!
//! A contiguous array is passed on by its address. Any other stands for a buffer of its elements in array order. If a
//! count and a datatype describe that buffer as a whole, a new datatype describes the same items in place. If not,
//! as in most collectives, the call works on a copy.

use super::Ref;
use super::argument::{finish, handle, set, value};
use super::descriptor::{Axis, Descriptor};
use crate::abi::prelude::*;
use crate::abi::request;
use smallvec::SmallVec;
use std::mem::replace;
use tutti::datatype::{Buffer, Datatype, Field, Recipe, Unit};

#[derive(Clone, Copy)]
struct Section(Descriptor);

impl Section {
    fn is_contiguous(&self) -> bool {
        let (mut bytes, mut has_gaps) = (self.0.element_bytes() as isize, false);
        for axis in self.0.axes() {
            has_gaps |= axis.length > 1 && axis.stride_bytes != bytes;
            bytes *= axis.length as isize;
        }
        !has_gaps || bytes == 0
    }

    fn bytes(&self) -> usize {
        self.0.element_bytes() * self.0.axes().map(|axis| axis.length).product::<usize>()
    }

    /// The first `count` items, where they lie. There is none if an item does not fit into one element.
    fn datatype(&self, count: usize, item: &Datatype) -> Result<Option<Datatype>> {
        let (element, extent) = (self.0.element_bytes(), item.extent());
        let is_inside = item.true_lb() >= 0 && item.true_lb() + item.true_extent() <= extent;
        if extent <= 0 || !is_inside || !element.is_multiple_of(extent as usize) {
            return Ok(None);
        }
        let bytes = self.bytes();
        ensure!(count <= bytes / extent as usize, Count, "{count} items do not fit an array section of {bytes} bytes");
        // In the mixed radix of the axes, each digit of `count` is a number of whole rows, planes and so on.
        let within_element = Axis { length: element / extent as usize, stride_bytes: extent };
        let (mut digits, mut whole, mut rest) = (Vec::new(), item.clone(), count);
        for Axis { length, stride_bytes } in std::iter::once(within_element).chain(self.0.axes()) {
            digits.push((rest % length, stride_bytes, whole.clone()));
            whole = repeated(length, stride_bytes, whole)?;
            rest /= length;
        }
        digits.push((rest, 0, whole));
        let (mut fields, mut displacement) = (Vec::new(), 0);
        for (digit, stride, part) in digits.into_iter().rev().filter(|digit| digit.0 > 0) {
            fields.push(Field { length: 1, displacement, datatype: repeated(digit, stride, part)? });
            displacement += digit as isize * stride;
        }
        let datatype = Datatype::new(Recipe::Struct(fields))?;
        datatype.commit();
        Ok(Some(datatype))
    }

    /// All of the section, as bytes.
    fn buffer(&self) -> Result<Buffer> {
        let datatype = self.datatype(self.bytes(), &Datatype::byte())?.expect("a byte fits any element");
        // SAFETY: the datatype covers just the section, which the program keeps while the operation lasts.
        Ok(unsafe { Buffer::from_raw(self.0.base().cast(), 1, datatype) })
    }
}

fn repeated(count: usize, stride: isize, old: Datatype) -> Result<Datatype> {
    Datatype::new(Recipe::Vector { count, length: 1, stride, unit: Unit::Bytes, old })
}

/// A buffer argument.
pub struct Choice {
    pub position: usize,
    pub is_written: bool,
    /// Whether the next two arguments are a count and a datatype that describe the whole buffer.
    pub is_described: bool,
}

/// For how long a call uses its buffers.
pub enum Use {
    /// It only takes their addresses.
    Never,
    UntilReturn,
    /// Until the request completes, which is the argument before `ierror`.
    UntilCompletion,
    /// Until some later call.
    Open,
}

/// What its wrapper needs to know of a Fortran procedure that takes array sections.
pub struct Procedure {
    pub name: &'static str,
    pub choices: &'static [Choice],
    pub has_large_counts: bool,
    pub lasts: Use,
    /// The position of the communicator, window or file whose handler gets errors, and how to blame it.
    pub owner: Option<(usize, Blame)>,
}

type Blame = fn(c_int) -> Blamed;

pub fn blame<H: Kind>(handle: c_int) -> Blamed {
    H::from_int(handle).object().ok().map(|object| object as _)
}

/// Runs `plain` with an address in place of each descriptor. The last argument is `ierror`.
///
/// # Safety
/// The arguments are those of `procedure`.
pub unsafe fn resolve(procedure: &Procedure, arguments: &mut [Ref], plain: &dyn Fn(&[Ref])) {
    let mut scattered = SmallVec::<[_; 3]>::new();
    for choice in procedure.choices {
        // SAFETY: a buffer arrives as a descriptor, and is used during this call.
        let section = Section(unsafe { Descriptor::new(arguments[choice.position]) });
        arguments[choice.position] = section.0.base();
        if !matches!(procedure.lasts, Use::Never) && (section.0.unknown_version().is_some() || !section.is_contiguous())
        {
            scattered.push((choice, section));
        }
    }
    if scattered.is_empty() {
        return plain(arguments);
    }
    // SAFETY: the caller's promise.
    unsafe { with_scattered(procedure, &scattered, arguments, plain) }
}

/// What stands in for the sections of one call.
#[derive(Default)]
struct Substitutes {
    /// A count of 1, which serves as either size of integer, and a datatype.
    #[expect(clippy::vec_box, reason = "the arguments point into each box while the vector grows")]
    described: Vec<Box<(MPI_Count, c_int)>>,
    copies: Vec<Copied>,
}

struct Copied {
    section: Buffer,
    copy: Buffer,
    is_written: bool,
}

impl Substitutes {
    unsafe fn add(
        &mut self, procedure: &Procedure, choice: &Choice, section: Section, arguments: &mut [Ref],
    ) -> Result<()> {
        if let Some(version) = section.0.unknown_version() {
            bail!(
                Buffer,
                "this flang's array descriptors have the unknown version {version}; update Tutti, or `use mpi`"
            );
        }
        if choice.is_described {
            let [_, count, datatype, ..] = &mut arguments[choice.position..] else { unreachable!("they follow it") };
            // SAFETY: the arguments are a count and a handle.
            let (items, item) = unsafe {
                let items = if procedure.has_large_counts { value(*count) } else { value::<c_int>(*count).wide() };
                (convert::count(items)?, handle::<MPI_Datatype>(*datatype).object()?)
            };
            if let Some(described) = section.datatype(items, &item)? {
                let mut pair = Box::new((1, crate::abi::datatype::create(described)?.to_int()));
                (*count, *datatype) = ((&raw mut pair.0).cast(), (&raw mut pair.1).cast());
                self.described.push(pair);
                return Ok(());
            }
        }
        ensure!(!matches!(procedure.lasts, Use::Open), Buffer, "argument {} must be contiguous", choice.position + 1);
        let copy = Buffer::scratch(section.bytes(), &Datatype::byte())?;
        arguments[choice.position] = copy.base().cast();
        self.copies.push(Copied { section: section.buffer()?.located(), copy, is_written: choice.is_written });
        Ok(())
    }

    fn copy_in(&self) -> Result<()> {
        self.copies.iter().try_for_each(|it| it.copy.copy_from(&it.section))
    }

    fn copy_out(&self) -> Result<()> {
        self.copies.iter().filter(|it| it.is_written).try_for_each(|it| it.section.copy_from(&it.copy))
    }

    /// Copies out whenever the request completes, and in whenever it is started again.
    fn follow(self, request: MPI_Request) -> Result<MPI_Request> {
        let before = Rc::new(self);
        let after = before.clone();
        request::wrap(request, |plain| {
            plain.bracketed(Rc::new(move || before.copy_in()), Rc::new(move || after.copy_out()))
        })
    }

    fn release_datatypes(&mut self) {
        for pair in self.described.drain(..) {
            MPI_Datatype::from_int(pair.1).object().iter().for_each(|datatype| datatype.release());
        }
    }
}

#[cold]
unsafe fn with_scattered(
    procedure: &Procedure, sections: &[(&Choice, Section)], arguments: &mut [Ref], plain: &dyn Fn(&[Ref]),
) {
    let last = arguments.len() - 1;
    let mut code = MPI_SUCCESS;
    let ierror = replace(&mut arguments[last], (&raw mut code).cast());
    let mut substitutes = Substitutes::default();
    // SAFETY: the arguments are those of the call, and the last one now points to `code`.
    unsafe {
        let prepared = entry_blaming(procedure.name, |blamed| {
            *blamed = procedure.owner.and_then(|(position, blame)| blame(value(arguments[position])));
            sections
                .iter()
                .try_for_each(|&(choice, section)| substitutes.add(procedure, choice, section, arguments))?;
            substitutes.copy_in()
        });
        if prepared == MPI_SUCCESS {
            plain(arguments)
        } else {
            set(arguments[last], prepared)
        }
        let code = value(arguments[last]);
        let concluded = entry(procedure.name, move || {
            substitutes.release_datatypes();
            if !matches!(procedure.lasts, Use::UntilCompletion) {
                // Even a call that fails may deliver data.
                if prepared == MPI_SUCCESS {
                    substitutes.copy_out()?;
                }
            } else if code == MPI_SUCCESS && !substitutes.copies.is_empty() {
                set(arguments[last - 1], substitutes.follow(handle(arguments[last - 1]))?.to_int());
            }
            Ok(())
        });
        finish(ierror, if code == MPI_SUCCESS { concluded } else { code });
    }
}
