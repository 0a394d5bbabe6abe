//! Attributes and their keys, with the standard's rules for passing values between C and Fortran.

use super::prelude::*;
use crate::flavour::ABI;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::{Cell, RefCell};
use std::mem::transmute;
use tutti::os::call;

/// A value, in the form in which it was set.
#[derive(Clone, Copy, PartialEq)]
pub enum Attribute {
    /// Set from C, or like `MPI_WIN_BASE`.
    Address(*mut c_void),
    /// Set by Fortran's `MPI_ATTR_PUT`, or like `MPI_TAG_UB`.
    Int(c_int),
    /// Set by Fortran's `MPI_COMM_SET_ATTR`, or like `MPI_WIN_SIZE`.
    Aint(MPI_Aint),
}

impl Attribute {
    /// C sees a pointer to an integer value, so `self` must be the stored one.
    pub fn for_c(&self) -> *mut c_void {
        match self {
            Self::Address(address) => *address,
            Self::Int(int) => std::ptr::from_ref(int).cast_mut().cast(),
            Self::Aint(aint) => std::ptr::from_ref(aint).cast_mut().cast(),
        }
    }

    pub fn for_fortran(&self) -> MPI_Aint {
        match *self {
            Self::Address(address) => address as MPI_Aint,
            Self::Int(int) => int as MPI_Aint,
            Self::Aint(aint) => aint,
        }
    }
}

/// How a key's callbacks take their arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    C,
    /// By reference, with values of kind `MPI_ADDRESS_KIND`.
    Fortran,
    /// By reference, with default integers, as `MPI_KEYVAL_CREATE` has it.
    FortranInt,
}

/// A key's functions, as addresses: their types depend on the convention and on the kind of object.
#[derive(Clone, Copy)]
pub struct Callbacks {
    pub convention: Convention,
    pub copy: usize,
    pub delete: usize,
    pub state: MPI_Aint,
}

/// The standard ABI's `MPI_COMM_DUP_FN` is this number, not a function.
const DUPLICATE: usize = 1;

type Reference = *mut c_void;
type FortranCopy = unsafe extern "C" fn(&c_int, &c_int, Reference, Reference, Reference, &mut c_int, &mut c_int);
type FortranDelete = unsafe extern "C" fn(&c_int, &c_int, Reference, Reference, &mut c_int);

// A Fortran callback that takes default integers reads and writes the first half of an address-sized one.
const _: () = assert!(cfg!(target_endian = "little"));

impl Callbacks {
    pub fn c<H>(copy: CopyFunction<H>, delete: DeleteFunction<H>, state: *mut c_void) -> Self {
        let (copy, delete) = (copy.map_or(0, |copy| copy as usize), delete.map_or(0, |delete| delete as usize));
        Self { convention: Convention::C, copy, delete, state: state as MPI_Aint }
    }

    /// The value that a duplicate of `handle` gets, if any.
    ///
    /// # Safety
    /// The callbacks were given for an `H`.
    unsafe fn copy<H: Handle>(mut self, handle: H, key: c_int, value: &Attribute) -> Result<Option<Attribute>> {
        let (mut copied, mut flag, mut code): (MPI_Aint, _, _) = (0, 0, MPI_SUCCESS);
        let place = (&raw mut copied).cast();
        match (self.copy, self.convention) {
            (0, _) => return Ok(None),
            (DUPLICATE, _) => return Ok(Some(*value)),
            // SAFETY: the caller's promise gives the function's type.
            (copy, Convention::C) => unsafe {
                let copy = transmute::<usize, CopyFunction<H>>(copy).expect("the address is not zero");
                code = copy(handle, key, self.state as _, value.for_c(), place, &mut flag);
            },
            // SAFETY: as above.
            (copy, _) => unsafe {
                let (copy, mut old) = (transmute::<usize, FortranCopy>(copy), value.for_fortran());
                let (state, old) = ((&raw mut self.state).cast(), (&raw mut old).cast());
                copy(&handle.to_int(), &key, state, old, place, &mut flag, &mut code);
            },
        }
        succeeded(code, "attribute's copy function")?;
        Ok((flag != 0).then_some(match self.convention {
            // A pointer to the stored integer would dangle once the original is deleted.
            Convention::C if copied == value.for_c() as MPI_Aint => *value,
            Convention::C => Attribute::Address(copied as _),
            Convention::Fortran => Attribute::Aint(copied),
            Convention::FortranInt => Attribute::Int(copied as c_int),
        }))
    }

    /// # Safety
    /// The callbacks were given for an `H`.
    unsafe fn delete<H: Handle>(mut self, handle: H, key: c_int, value: &Attribute) -> Result<()> {
        let mut code = MPI_SUCCESS;
        match (self.delete, self.convention) {
            (0, _) => {}
            // SAFETY: the caller's promise gives the function's type.
            (delete, Convention::C) => unsafe {
                let delete = transmute::<usize, DeleteFunction<H>>(delete).expect("the address is not zero");
                code = delete(handle, key, value.for_c(), self.state as _);
            },
            // SAFETY: as above.
            (delete, _) => unsafe {
                let (delete, mut old) = (transmute::<usize, FortranDelete>(delete), value.for_fortran());
                delete(&handle.to_int(), &key, (&raw mut old).cast(), (&raw mut self.state).cast(), &mut code);
            },
        }
        succeeded(code, "attribute's delete function")
    }
}

fn succeeded(code: c_int, callback: &str) -> Result<()> {
    if code == MPI_SUCCESS { Ok(()) } else { Err(Error::from_callback(code, callback)) }
}

/// Exports the predefined callbacks that the older ABIs have as real functions.
#[allow(unused_macros, reason = "the standard ABI has numbers in their place")]
macro_rules! export_callbacks {
    (duplicate: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(_: Raw, _: c_int, _: usize, old: usize, new: *mut usize, flag: *mut c_int) -> c_int {
            // SAFETY: a copy function is given places for its results.
            unsafe { (*new, *flag) = (old, 1) };
            0
        }
    )*};
    (skip: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(_: Raw, _: c_int, _: usize, _: usize, _: *mut usize, flag: *mut c_int) -> c_int {
            // SAFETY: a copy function is given places for its results.
            unsafe { *flag = 0 };
            0
        }
    )*};
    (forget: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: Raw, _: c_int, _: usize, _: usize) -> c_int {
            0
        }
    )*};
}
#[allow(unused_imports, reason = "as for the macro")]
pub(crate) use export_callbacks;

/// A key is an `int` in every ABI.
#[derive(Clone, Copy, PartialEq)]
pub struct Keyval(c_int);

impl Handle for Keyval {
    const KIND: u32 = 11;
    const CLASS: Class = Class::Keyval;
    const NOUN: &'static str = "attribute key";
    const NAMED: &'static [Named<Self>] =
        &[Named { handle: Self(MPI_KEYVAL_INVALID), name: "MPI_KEYVAL_INVALID", int: 0 }];

    fn bits(self) -> usize {
        self.0 as u32 as usize
    }

    fn from_bits(bits: usize) -> Self {
        Self(bits as c_int)
    }

    fn issued(self) -> Option<u32> {
        (self.0 as u32 & ISSUED != 0).then_some(self.0 as u32)
    }

    fn from_issued(int: u32) -> Self {
        Self(int as c_int)
    }
}

pub struct Key {
    kind: u32,
    callbacks: Callbacks,
    is_freed: Cell<bool>,
}

impl Kind for Keyval {
    type Core = Key;

    fn table() -> &'static Objects<Self> {
        static KEYS: Objects<Keyval> = Table::new(|_| None);
        &KEYS
    }
}

/// The kind of object that a predefined key belongs to, and the key's value in C.
fn predefined_key(key: c_int) -> Option<(u32, c_int)> {
    let of_comms = [MPI_TAG_UB, MPI_HOST, MPI_IO, MPI_WTIME_IS_GLOBAL, MPI_APPNUM, MPI_LASTUSEDCODE, MPI_UNIVERSE_SIZE];
    let of_windows = [MPI_WIN_BASE, MPI_WIN_SIZE, MPI_WIN_DISP_UNIT, MPI_WIN_CREATE_FLAVOR, MPI_WIN_MODEL];
    // MPICH's Fortran keys are one more than its C keys.
    let find = |keys: &[c_int]| keys.iter().copied().find(|&c| c == key || (ABI == Abi::Mpich && c + 1 == key));
    let of_comm = find(&of_comms).or(find(&[MPIX_FT])).map(|key| (MPI_Comm::KIND, key));
    of_comm.or(find(&of_windows).map(|key| (MPI_Win::KIND, key)))
}

fn user_key<H: Handle>(key: c_int) -> Result<Rc<Object<Keyval>>> {
    ensure!(predefined_key(key).is_none(), Keyval, "key {key} is predefined, and cannot be used in this way");
    let found = Keyval(key).object()?;
    ensure!(found.kind == H::KIND, Keyval, "key {key} was not created for a {}", H::NOUN);
    Ok(found)
}

pub fn create_key<H: Handle>(callbacks: Callbacks) -> Result<c_int> {
    Ok(Object::<Keyval>::create(Key { kind: H::KIND, callbacks, is_freed: Cell::new(false) })?.handle().0)
}

/// The key stays valid while attributes use it. Their delete callbacks often free it again, which is harmless.
pub fn free_key<H: Handle>(key: c_int) -> Result<()> {
    let found = user_key::<H>(key)?;
    if !found.is_freed.replace(true) {
        found.release();
    }
    Ok(())
}

/// An attribute that the user has set.
struct Entry {
    owner: Rc<Object<Keyval>>,
    value: Rc<Attribute>,
    /// Higher for one that was set later.
    order: u64,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.owner.release();
    }
}

pub struct Attributes {
    by_key: RefCell<FxHashMap<c_int, Entry>>,
    settings: Cell<u64>,
    /// Every value that a predefined key has had. They are stored only so that C can point to them.
    predefined: RefCell<Vec<(c_int, Rc<Attribute>)>>,
}

impl Attributes {
    pub(super) const fn new() -> Self {
        let by_key = RefCell::new(FxHashMap::with_hasher(FxBuildHasher));
        Self { by_key, settings: Cell::new(0), predefined: RefCell::new(Vec::new()) }
    }

    fn find(&self, key: c_int) -> Option<Rc<Attribute>> {
        self.by_key.borrow().get(&key).map(|entry| entry.value.clone())
    }

    fn push(&self, owner: Rc<Object<Keyval>>, value: Attribute) {
        let (key, order) = (owner.share().0, self.settings.replace(self.settings.get() + 1));
        self.by_key.borrow_mut().insert(key, Entry { owner, value: Rc::new(value), order });
    }

    #[inline]
    fn has_users_keys(&self) -> bool {
        !self.by_key.borrow().is_empty()
    }

    /// In the order in which they were set.
    fn users_keys(&self) -> Vec<Rc<Object<Keyval>>> {
        let by_key = self.by_key.borrow();
        let mut entries: Vec<_> = by_key.values().collect();
        entries.sort_unstable_by_key(|entry| entry.order);
        entries.into_iter().map(|entry| entry.owner.clone()).collect()
    }

    fn remember_predefined(&self, key: c_int, value: Attribute) -> Rc<Attribute> {
        let mut known = self.predefined.borrow_mut();
        let same = known.iter().find(|(other, stored)| *other == key && **stored == value).map(|(_, it)| it.clone());
        same.unwrap_or_else(|| {
            let new = Rc::new(value);
            known.push((key, new.clone()));
            new
        })
    }
}

impl<H: Kind> Object<H> {
    pub fn attribute(&self, key: c_int) -> Result<Option<Rc<Attribute>>> {
        if let Some((_, key)) = predefined_key(key).filter(|(kind, _)| *kind == H::KIND) {
            return Ok(H::predefined_attribute(self, key).map(|value| self.attributes.remember_predefined(key, value)));
        }
        user_key::<H>(key)?;
        Ok(self.attributes.find(key))
    }

    pub fn set_attribute(&self, key: c_int, value: Attribute) -> Result<()> {
        let owner = user_key::<H>(key)?;
        self.delete(&owner)?;
        self.attributes.push(owner, value);
        Ok(())
    }

    pub fn delete_attribute(&self, key: c_int) -> Result<()> {
        self.delete(&*user_key::<H>(key)?)
    }

    /// Deletes the user's attributes, newest first, and any that their callbacks set.
    #[inline]
    pub fn delete_attributes(&self) -> Result<()> {
        while self.attributes.has_users_keys() {
            self.attributes.users_keys().iter().rev().try_for_each(|owner| self.delete(owner))?;
        }
        Ok(())
    }

    /// If the callback fails, the attribute stays.
    fn delete(&self, owner: &Object<Keyval>) -> Result<()> {
        let (handle, key, callbacks) = (self.handle(), owner.handle().0, owner.callbacks);
        let Some(value) = self.attributes.find(key) else { return Ok(()) };
        // SAFETY: only keys made for an `H` are set on one.
        call::user(|| unsafe { callbacks.delete(handle, key, &value) })?;
        self.attributes.by_key.borrow_mut().remove(&key);
        Ok(())
    }

    /// Runs the copy callbacks for a new `duplicate`. If one fails, the duplicate is freed.
    pub fn copy_attributes_to(&self, duplicate: &Object<H>) -> Result<()> {
        if !self.attributes.has_users_keys() {
            return Ok(());
        }
        let copied = self.attributes.users_keys().into_iter().try_for_each(|owner| {
            let (handle, key, callbacks) = (self.handle(), owner.handle().0, owner.callbacks);
            let Some(value) = self.attributes.find(key) else { return Ok(()) };
            // SAFETY: only keys made for an `H` are set on one.
            if let Some(copy) = call::user(|| unsafe { callbacks.copy(handle, key, &value) })? {
                duplicate.attributes.push(owner, copy);
            }
            Ok(())
        });
        if copied.is_err() {
            // The first failure is the one to report.
            let _ = duplicate.delete_attributes();
            duplicate.release();
        }
        copied
    }
}
