//! The handles of datatypes, and the conversion of a call's address, count and type into a buffer.

pub mod construct;
pub mod decode;
pub mod pack;
pub mod query;

use super::prelude::*;
use std::cell::{Cell, RefCell};
use std::ops::Deref;
use tutti::datatype::{Buffer, Datatype, FortranKind, Origin, Predefined, Recipe};
use tutti::os::call;
use tutti::os::lock::{Guarded, LaneKey};

/// A datatype, with the objects that it was built from, which `MPI_Type_get_contents` gives back.
pub struct Built {
    datatype: Datatype,
    olds: Vec<Rc<Object<MPI_Datatype>>>,
    /// Set once the type is committed, if it is short and one.
    array: Cell<Option<Array>>,
}

/// A type that is just so many items of a named one without gaps.
#[derive(Clone, Copy)]
struct Array {
    element: Predefined,
    elements: u32,
    bytes: u32,
}

impl Built {
    fn new(datatype: Datatype, olds: Vec<Rc<Object<MPI_Datatype>>>) -> Built {
        let built = Built { datatype, olds, array: Cell::new(None) };
        if built.is_committed() {
            built.commit();
        }
        built
    }

    fn commit(&self) {
        self.datatype.commit();
        let sizes = self.datatype.as_array().zip(u32::try_from(self.size()).ok());
        self.array.set(sizes.map(|((element, elements), bytes)| Array { element, elements: elements as u32, bytes }));
    }
}

/// The [`Array`] that a handle stands for, if the arguments of a buffer need no further check.
#[inline(always)]
fn array(address: *const c_void, count: i64, handle: MPI_Datatype) -> Option<Array> {
    // SAFETY: a lane is held, and the type is only read.
    let array = unsafe { MPI_Datatype::table().peek(handle) }?.array.get()?;
    ((0..=i32::MAX.into()).contains(&count) && !address.is_null() && !convert::is_in_place(address)).then_some(array)
}

/// Frees a long chain of types in a loop, as recursion would overflow the stack.
impl Drop for Built {
    fn drop(&mut self) {
        while let Some(old) = self.olds.pop() {
            if let Some(mut orphan) = Rc::into_inner(old) {
                self.olds.append(&mut orphan.core.olds);
            }
        }
    }
}

impl Deref for Built {
    type Target = Datatype;

    #[inline(always)]
    fn deref(&self) -> &Datatype {
        &self.datatype
    }
}

impl Kind for MPI_Datatype {
    type Core = Built;

    #[inline(always)]
    fn table() -> &'static Objects<Self> {
        static DATATYPES: Objects<MPI_Datatype> = Table::new(|handle| {
            let named = Predefined::ALL.iter().find(|named| Some(named.name()) == handle.name())?;
            Some(Object::predefined(handle, Built::new(Datatype::predefined(*named), Vec::new())))
        });
        &DATATYPES
    }
}

/// A new handle for a type that the library built.
pub fn create(datatype: Datatype) -> Result<MPI_Datatype> {
    Ok(Object::<MPI_Datatype>::create(Built::new(datatype, Vec::new()))?.handle())
}

pub fn handle_of(named: Predefined) -> Result<MPI_Datatype> {
    MPI_Datatype::named(named.name()).ok_or_else(|| error!(Type, "this ABI has no {}", named.name()))
}

/// The type of a Fortran kind. Like a named type, it has one handle and is never freed.
fn fortran_type(kind: FortranKind) -> Result<MPI_Datatype> {
    static MADE: Guarded<RefCell<Vec<(FortranKind, MPI_Datatype)>>> = Guarded::new(RefCell::new(Vec::new()));
    if let Some(&(_, handle)) = MADE.borrow().iter().find(|made| made.0 == kind) {
        return Ok(handle);
    }
    let handle = create(Datatype::new(Recipe::Fortran(kind, kind.select()?.into()))?)?;
    MADE.borrow_mut().push((kind, handle));
    Ok(handle)
}

/// Whether the user neither has to nor may free this type.
pub fn is_permanent(datatype: &Datatype) -> bool {
    matches!(datatype.origin(), Origin::Named(_) | Origin::Derived(Recipe::Fortran(..)))
}

/// A handle for a call to return, which the user frees unless the type is permanent.
pub fn hand_out(object: &Rc<Object<MPI_Datatype>>) -> MPI_Datatype {
    if is_permanent(object) { object.handle() } else { object.share() }
}

/// The type that a handle stands for, committed or not.
#[inline(always)]
pub fn any(handle: MPI_Datatype) -> Result<Datatype> {
    MPI_Datatype::table().with(handle, |object| object.core.datatype.clone())
}

/// A type that data may be moved with.
#[inline(always)]
pub fn committed(handle: MPI_Datatype) -> Result<Datatype> {
    let datatype = any(handle)?;
    if datatype.is_committed() { Ok(datatype) } else { Err(uncommitted(&datatype)) }
}

#[cold]
fn uncommitted(datatype: &Datatype) -> Error {
    error!(Type, "the datatype ({datatype}) has not been committed: call MPI_Type_commit")
}

/// # Safety
/// `address` is null, or `count` items lie there for as long as the buffer is used.
#[inline(always)]
pub unsafe fn buffer(address: *const c_void, count: impl Int, datatype: MPI_Datatype) -> Result<Buffer> {
    let (count, datatype) = (convert::count(count)?, committed(datatype)?);
    check_memory(address, count, &datatype)?;
    // SAFETY: the caller's promise; the size has been checked.
    Ok(unsafe { Buffer::from_raw(address.cast_mut().cast(), count, datatype) }.located())
}

#[inline(always)]
fn check_memory(address: *const c_void, count: usize, datatype: &Datatype) -> Result<()> {
    let is_special = datatype.packed_size(count)? > 0 && (address.is_null() || convert::is_in_place(address));
    if is_special { check_special_address(address, count, datatype) } else { Ok(()) }
}

/// [`buffer`] for a message, whose caller may hold a lane alone. Contiguous items of one named type become so many of
/// that, which spares the lanes a count of references in common. It is not located yet.
///
/// # Safety
/// As for [`buffer`].
#[inline(always)]
pub unsafe fn message_buffer(key: LaneKey, address: *const c_void, count: i64, handle: MPI_Datatype) -> Result<Buffer> {
    let (datatype, count, bytes) = match array(address, count, handle) {
        Some(Array { element, elements, bytes }) => {
            (element.into(), count as usize * elements as usize, count as usize * bytes as usize)
        }
        None => checked_type(key, address, count, handle)
            .map(|it| (count as usize * it.size(), it))
            .map(|(bytes, it)| (it, count as usize, bytes))?,
    };
    // SAFETY: the caller's promise. An array is too short to overflow, and any other type has been checked.
    Ok(unsafe { Buffer::of_size(address.cast_mut().cast(), count, datatype, bytes) })
}

/// Programs written for MPICH name no type for an empty message.
#[inline(never)]
fn checked_type(key: LaneKey, address: *const c_void, count: i64, handle: MPI_Datatype) -> Result<Datatype> {
    let (count, handle) =
        (convert::count(count)?, if count == 0 && handle == MPI_DATATYPE_NULL { MPI_BYTE } else { handle });
    // SAFETY: a lane is held, and the type counts its references atomically.
    let known =
        unsafe { MPI_Datatype::table().peek(handle) }.filter(|it| it.is_committed()).map(|it| it.core.datatype.clone());
    let look_up = || {
        call::widen(key);
        committed(handle)
    };
    let datatype = known.map_or_else(look_up, Ok)?;
    check_memory(address, count, &datatype).map(|()| datatype)
}

/// Valid arguments that describe contiguous items of one named type. Unlike a [`Buffer`], they stay in registers.
#[derive(Clone, Copy)]
pub struct Plain {
    pub first: *mut u8,
    pub bytes: usize,
    pub element: Predefined,
    pub elements: usize,
}

impl Plain {
    /// # Safety
    /// As for [`buffer`].
    #[inline(always)]
    pub unsafe fn new(address: *const c_void, count: i64, handle: MPI_Datatype) -> Option<Self> {
        let Array { element, elements, bytes } = array(address, count, handle)?;
        let [bytes, elements] = [count as usize * bytes as usize, count as usize * elements as usize];
        Some(Self { first: address.cast_mut().cast(), bytes, element, elements })
    }

    #[inline(always)]
    pub fn buffer(self) -> Buffer {
        // SAFETY: the maker's promise.
        unsafe { Buffer::of_size(self.first, self.elements, self.element.into(), self.bytes) }
    }
}

/// A null pointer is `MPI_BOTTOM`, which needs a type with absolute addresses.
#[cold]
fn check_special_address(address: *const c_void, count: usize, datatype: &Datatype) -> Result<()> {
    ensure!(address.is_null(), Buffer, "MPI_IN_PLACE is not allowed for this buffer");
    ensure!(datatype.true_lb() != 0, Buffer, "the buffer of {count} x {datatype} is a null pointer");
    Ok(())
}
