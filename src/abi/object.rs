//! What the C interface adds to an object of the core: a handle, a name, an error handler and attributes.
//!
//! The user's references keep the handle valid. Operations hold an `Rc<Object>`, which keeps the handle reserved
//! after the user has freed it, so that callbacks can still be given it.

use super::attribute::{Attribute, Attributes};
use super::errhandler::Errhandler;
use super::handles::Handle;
use super::table::{self, Table};
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::ops::Deref;
use std::rc::Rc;
use tutti::error::Result;
use tutti::os::call;

pub type Objects<H> = Table<H, Rc<Object<H>>>;

/// A kind of handle that stands for an `Object`.
pub trait Kind: Handle {
    type Core;

    fn table() -> &'static Objects<Self>;

    /// The value of a predefined attribute key, if it has one on this object.
    fn predefined_attribute(_object: &Object<Self>, _key: c_int) -> Option<Attribute> {
        None
    }

    /// Tells the core that the object has a new name.
    fn renamed(_core: &Self::Core, _name: &str) {}

    /// The object that this handle stands for.
    #[inline(always)]
    fn object(self) -> Result<Rc<Object<Self>>> {
        Self::table().get(self)
    }
}

pub struct Object<H: Kind> {
    pub core: H::Core,
    handle: H,
    references: Cell<u32>,
    name: RefCell<Box<str>>,
    /// `None` stands for the kind's default.
    errhandler: RefCell<Option<Errhandler>>,
    pub(super) attributes: Attributes,
}

impl<H: Kind> Object<H> {
    fn new(handle: H, core: H::Core, name: &str) -> Rc<Self> {
        let (name, references) = (RefCell::new(name.into()), Cell::new(1));
        Rc::new(Self { core, handle, references, name, errhandler: RefCell::new(None), attributes: Attributes::new() })
    }

    /// Gives `core` a new handle, with one reference for the user.
    pub fn create(core: H::Core) -> Result<Rc<Self>> {
        H::table().insert_with(|handle| Self::new(handle, core, ""))?.object()
    }

    /// The object of a predefined handle, named after it. The table's `make_predefined` returns this.
    pub fn predefined(handle: H, core: H::Core) -> Rc<Self> {
        let name = handle.name().unwrap_or_default();
        H::renamed(&core, name);
        Self::new(handle, core, name)
    }

    #[inline]
    pub fn handle(&self) -> H {
        self.handle
    }

    pub fn is_predefined(&self) -> bool {
        self.handle.issued().is_none()
    }

    /// Adds a reference for the user, which makes a freed handle valid again.
    pub fn share(self: &Rc<Self>) -> H {
        if !self.is_predefined() && self.references.replace(self.references.get() + 1) == 0 {
            H::table().put(self.handle, self.clone());
        }
        self.handle
    }

    /// Takes back one of the user's references, without running attribute callbacks.
    pub fn release(&self) {
        if !self.is_predefined() && self.references.replace(self.references.get().saturating_sub(1)) == 1 {
            H::table().take(self.handle);
        }
    }

    /// What `MPI_Comm_free` and its like do. If a delete callback fails, the handle stays valid.
    pub fn free(self: &Rc<Self>) -> Result<()> {
        if self.is_predefined() {
            return Err(table::not_removable(self.handle));
        }
        if self.references.get() == 1 {
            self.delete_attributes()?;
        }
        self.release();
        Ok(())
    }

    /// Runs a user's function without the engine lock. The handle is valid meanwhile, even if it was freed.
    pub fn lend<T>(self: &Rc<Self>, callback: impl FnOnce(H) -> T) -> T {
        let handle = self.share();
        let result = call::user(|| callback(handle));
        self.release();
        result
    }

    pub fn name(&self) -> String {
        self.name.borrow().to_string()
    }

    pub fn set_name(&self, name: &str) {
        H::renamed(&self.core, name);
        self.name.replace(name.into());
    }

    /// The error handler, unless it is still the default.
    pub fn errhandler(&self) -> Option<Errhandler> {
        self.errhandler.borrow().clone()
    }

    pub fn set_errhandler(&self, errhandler: Option<Errhandler>) {
        self.errhandler.replace(errhandler);
    }
}

impl<H: Kind> Deref for Object<H> {
    type Target = H::Core;

    #[inline(always)]
    fn deref(&self) -> &H::Core {
        &self.core
    }
}

impl<H: Kind> Drop for Object<H> {
    fn drop(&mut self) {
        H::table().recycle(self.handle);
    }
}
