//! The handles of datatypes, and the conversion of a call's address, count and type into a buffer.

pub mod construct;
pub mod decode;
pub mod pack;
pub mod query;

use super::prelude::*;
use std::cell::RefCell;
use std::ops::Deref;
use tutti::datatype::RawBytes;
use tutti::datatype::{Buffer, Datatype, FortranKind, Origin, Predefined, Recipe};
use tutti::os::call;
use tutti::os::lock::{Guarded, LaneKey};

/// A datatype, with the objects that it was built from, which `MPI_Type_get_contents` gives back.
pub struct Built {
    datatype: Datatype,
    olds: Vec<Rc<Object<MPI_Datatype>>>,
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
            Some(Object::predefined(handle, Built { datatype: Datatype::predefined(*named), olds: Vec::new() }))
        });
        &DATATYPES
    }
}

/// A new handle for a type that the library built.
pub fn create(datatype: Datatype) -> Result<MPI_Datatype> {
    Ok(Object::<MPI_Datatype>::create(Built { datatype, olds: Vec::new() })?.handle())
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
    // SAFETY: the caller's promise.
    unsafe { checked_buffer(address, convert::count(count)?, committed(datatype)?) }
}

#[inline(always)]
unsafe fn checked_buffer(address: *const c_void, count: usize, datatype: Datatype) -> Result<Buffer> {
    if datatype.packed_size(count)? > 0 && (address.is_null() || convert::is_in_place(address)) {
        check_special_address(address, count, &datatype)?;
    }
    // SAFETY: the caller's promise; the size has been checked.
    Ok(unsafe { Buffer::from_raw(address.cast_mut().cast(), count, datatype) })
}

/// [`buffer`] for a message, whose caller may hold a lane alone. Contiguous items of one named type become so many of
/// that, which spares the lanes a count of references in common.
///
/// # Safety
/// As for [`buffer`].
#[inline(always)]
pub unsafe fn message_buffer(key: LaneKey, address: *const c_void, count: i64, handle: MPI_Datatype) -> Result<Buffer> {
    // SAFETY: a lane is held, and the type is only read.
    let datatype = unsafe { MPI_Datatype::table().peek(handle) }.filter(|datatype| datatype.is_committed());
    let named = datatype.zip(u32::try_from(count).ok()).and_then(|(datatype, count)| datatype.as_named(count as usize));
    // SAFETY: the caller's promise. So few items of a named type cannot overflow.
    unsafe {
        match named
            .filter(|&(_, count)| count <= u32::MAX as usize && !(address.is_null() || convert::is_in_place(address)))
        {
            Some((named, count)) => Ok(Buffer::from_raw(address.cast_mut().cast(), count, named.into())),
            None => any_message_buffer(key, address, count, handle),
        }
    }
}

#[inline(never)]
unsafe fn any_message_buffer(key: LaneKey, address: *const c_void, count: i64, handle: MPI_Datatype) -> Result<Buffer> {
    let count = convert::count(count)?;
    // SAFETY: a lane is held, the type counts its references atomically, and the rest is the caller's promise.
    unsafe {
        let known =
            MPI_Datatype::table().peek(handle).filter(|it| it.is_committed()).map(|it| it.core.datatype.clone());
        let look_up = || {
            call::widen(key);
            committed(handle)
        };
        checked_buffer(address, count, known.map_or_else(look_up, Ok)?)
    }
}

/// The type that a handle stands for, if it is a named one without gaps that has been used before.
#[inline(always)]
pub fn gapless(handle: MPI_Datatype) -> Option<Predefined> {
    // SAFETY: the table does not change within this line.
    unsafe { MPI_Datatype::table().peek(handle) }?.named().filter(|named| named.is_gapless())
}

/// [`buffer`] for the paths that take only valid arguments and contiguous data.
///
/// # Safety
/// As for [`buffer`].
#[inline(always)]
pub unsafe fn plain(address: *const c_void, count: i64, datatype: MPI_Datatype) -> Option<RawBytes> {
    // SAFETY: the table does not change within this line.
    let datatype = unsafe { MPI_Datatype::table().peek(datatype) }.filter(|datatype| datatype.is_committed())?;
    let (named, count) = datatype.as_named(u32::try_from(count).ok()? as usize)?;
    let bytes = u32::try_from(count).ok().filter(|_| named.is_gapless())? as usize * named.size();
    let has_memory = bytes == 0 || !(address.is_null() || convert::is_in_place(address));
    // SAFETY: the caller's promise.
    has_memory.then(|| unsafe { RawBytes::new(address.cast_mut().cast(), bytes) })
}

/// A null pointer is `MPI_BOTTOM`, which needs a type with absolute addresses.
#[cold]
fn check_special_address(address: *const c_void, count: usize, datatype: &Datatype) -> Result<()> {
    ensure!(address.is_null(), Buffer, "MPI_IN_PLACE is not allowed for this buffer");
    ensure!(datatype.true_lb() != 0, Buffer, "the buffer of {count} x {datatype} is a null pointer");
    Ok(())
}
