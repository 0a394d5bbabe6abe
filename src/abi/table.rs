//! The table from handles of one kind to what they stand for.
//!
//! The integer form of a handle is a generation (6 bits), the `ISSUED` bit and a position (24 bits). Each kind
//! counts positions from its own origin. A slot remembers its whole handle, so one comparison rejects freed
//! handles, garbage, and handles of another kind.

use super::handles::{Handle, ISSUED};
use crate::flavour::shortcut;
use std::cell::RefCell;
use tutti::ensure;
use tutti::error::{Error, Result};
use tutti::inspect::HandleKey;
use tutti::os::lock::Guarded;

const POSITION: u32 = ISSUED - 1;
pub const GENERATION: u32 = ISSUED << 1;

struct Slot<H, T> {
    handle: H,
    value: Option<T>,
}

/// The handles that have been given out. A handle that is used again has `STEP` added.
pub struct Issued<H, T, const STEP: u32, const MOST: u32> {
    slots: Vec<Slot<H, T>>,
    vacant: Vec<u32>,
}

struct Slots<H, T> {
    issued: Issued<H, T, GENERATION, ISSUED>,
    predefined: Vec<Slot<H, T>>,
    /// Where in `predefined` a handle was last found, by its `shortcut`.
    shortcuts: [u8; 256],
}

pub struct Table<H, T> {
    slots: Guarded<RefCell<Slots<H, T>>>,
    make_predefined: fn(H) -> Option<T>,
}

#[inline(always)]
fn position<H: Handle>(int: u32) -> usize {
    (int.wrapping_sub(H::KIND << 20) & POSITION) as usize
}

impl<H: Handle, T, const STEP: u32, const MOST: u32> Issued<H, T, STEP, MOST> {
    pub const fn empty() -> Self {
        Self { slots: Vec::new(), vacant: Vec::new() }
    }

    #[inline(always)]
    fn slot(&mut self, handle: H) -> Option<&mut Slot<H, T>> {
        self.slots.get_mut(position::<H>(handle.issued()?)).filter(|slot| slot.handle == handle)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, handle: H) -> Option<&mut T> {
        self.slot(handle)?.value.as_mut()
    }

    /// Inserts a value that may know its own handle. A new slot starts at the generation `first`.
    #[inline(always)]
    pub fn insert_with(&mut self, first: u32, make: impl FnOnce(H) -> T) -> Result<H> {
        let position = match self.vacant.pop() {
            Some(position) => position,
            None => self.grow(first)?,
        };
        tutti::inspect::issuing(|| self.key(position as usize));
        let slot = &mut self.slots[position as usize];
        // A vacant slot holds nothing, so there is nothing to drop.
        std::mem::forget(slot.value.replace(make(slot.handle)));
        Ok(slot.handle)
    }

    #[cold]
    fn grow(&mut self, first: u32) -> Result<u32> {
        let position = self.slots.len() as u32;
        ensure!(position < MOST, NoMem, "{position} handles of this kind ({}) are in use", H::NOUN);
        let handle = H::from_issued(first | ISSUED | position.wrapping_add(H::KIND << 20) & POSITION);
        self.slots.push(Slot { handle, value: None });
        Ok(position)
    }

    /// Ends a handle's life. Predefined handles are refused.
    #[inline(always)]
    pub fn remove(&mut self, handle: H) -> Result<T> {
        let value = self.slot(handle).and_then(|slot| slot.value.take()).ok_or_else(|| not_removable(handle))?;
        self.vacate(handle);
        Ok(value)
    }

    /// Ends the life of a live or reserved handle, and drops its value where it lies.
    #[inline(always)]
    pub fn vacate(&mut self, handle: H) {
        let Some(int) = handle.issued() else { return };
        let slot = &mut self.slots[position::<H>(int)];
        slot.value = None;
        slot.handle = H::from_issued(int.wrapping_add(STEP) & i32::MAX as u32);
        self.vacant.push(position::<H>(int) as u32);
    }

    pub fn handles(&self) -> impl Iterator<Item = H> {
        self.slots.iter().filter(|slot| slot.value.is_some()).map(|slot| slot.handle)
    }

    fn key(&self, position: usize) -> HandleKey {
        (std::ptr::from_ref(self).addr(), position)
    }

    /// The live handles, as `--check` knows them.
    pub fn keys(&self) -> Vec<HandleKey> {
        (0..self.slots.len()).filter(|&position| self.slots[position].value.is_some()).map(|it| self.key(it)).collect()
    }
}

impl<H: Handle, T> Slots<H, T> {
    #[inline(always)]
    fn get(&self, handle: H) -> Option<&T> {
        match handle.issued() {
            Some(int) => self.issued.slots.get(position::<H>(int)),
            None => self.predefined.get(self.shortcuts[shortcut(handle.bits()) as usize] as usize),
        }
        .filter(|slot| slot.handle == handle)?
        .value
        .as_ref()
    }

    #[inline(always)]
    fn slot(&mut self, handle: H) -> Option<&mut Slot<H, T>> {
        if handle.issued().is_some() {
            return self.issued.slot(handle);
        }
        let position = self.shortcuts[shortcut(handle.bits()) as usize];
        self.predefined.get_mut(usize::from(position)).filter(|slot| slot.handle == handle)
    }

    /// Points the handle's shortcut at its slot, which is added if need be.
    fn predefined_slot(&mut self, handle: H) -> &mut Slot<H, T> {
        let position = self.predefined.iter().position(|slot| slot.handle == handle).unwrap_or_else(|| {
            self.predefined.push(Slot { handle, value: None });
            self.predefined.len() - 1
        });
        self.shortcuts[shortcut(handle.bits()) as usize] = position as u8;
        &mut self.predefined[position]
    }
}

impl<H: Handle, T> Table<H, T> {
    /// `make_predefined` is asked for the value of a predefined handle at its first use.
    pub const fn new(make_predefined: fn(H) -> Option<T>) -> Self {
        let slots = Slots { issued: Issued::empty(), predefined: Vec::new(), shortcuts: [0; 256] };
        Self { slots: Guarded::new(RefCell::new(slots)), make_predefined }
    }

    #[inline(always)]
    pub fn get(&self, handle: H) -> Result<T>
    where
        T: Clone,
    {
        self.with(handle, |value| value.clone())
    }

    /// Lends the value to `access`, which must not wait, call the user, or use this table.
    #[inline(always)]
    pub fn with<R>(&self, handle: H, access: impl FnOnce(&mut T) -> R) -> Result<R> {
        loop {
            if let Some(Slot { value: Some(value), .. }) = self.slots.borrow_mut().slot(handle) {
                return Ok(access(value));
            }
            self.find_predefined(handle)?;
        }
    }

    /// The value, if it is there without further work.
    ///
    /// # Safety
    /// A lane is held for as long as the result is used, with the table unchanged. See [`Guarded::read`].
    #[inline(always)]
    pub unsafe fn peek(&self, handle: H) -> Option<&T> {
        // SAFETY: the caller's promise.
        unsafe { (*self.slots.read().as_ptr()).get(handle) }
    }

    #[cold]
    #[inline(never)]
    fn find_predefined(&self, handle: H) -> Result<()> {
        if handle == H::NULL || handle.name().is_none() {
            return Err(invalid(handle));
        }
        if self.slots.borrow_mut().predefined_slot(handle).value.is_none() {
            self.put(handle, (self.make_predefined)(handle).ok_or_else(|| invalid(handle))?);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn insert(&self, value: T) -> Result<H> {
        self.insert_with(|_| value)
    }

    /// Inserts a value that knows its own handle. `make` must not use this table.
    #[inline(always)]
    pub fn insert_with(&self, make: impl FnOnce(H) -> T) -> Result<H> {
        self.slots.borrow_mut().issued.insert_with(0, make)
    }

    /// Ends a handle's life. Predefined handles are refused.
    #[inline(always)]
    pub fn remove(&self, handle: H) -> Result<T> {
        self.slots.borrow_mut().issued.remove(handle)
    }

    /// Makes a handle invalid, but keeps it reserved for `put` or `recycle`.
    pub fn take(&self, handle: H) -> Option<T> {
        let mut slots = self.slots.borrow_mut();
        if handle.issued().is_some() { slots.slot(handle)? } else { slots.predefined_slot(handle) }.value.take()
    }

    /// Gives a value to a predefined or reserved handle.
    pub fn put(&self, handle: H, value: T) {
        let mut slots = self.slots.borrow_mut();
        let slot = if handle.issued().is_some() { slots.slot(handle) } else { Some(slots.predefined_slot(handle)) };
        let previous = slot.expect("the handle is reserved").value.replace(value);
        // Dropping a value may use this table.
        drop(slots);
        drop(previous);
    }

    /// Ends the reservation of a handle whose value was taken.
    pub fn recycle(&self, handle: H) {
        if handle.issued().is_some() {
            self.slots.borrow_mut().issued.vacate(handle);
        }
    }

    /// The live handles, other than predefined ones.
    pub fn handles(&self) -> Vec<H> {
        self.slots.borrow().issued.handles().collect()
    }

    pub fn keys(&self) -> Vec<HandleKey> {
        self.slots.borrow().issued.keys()
    }
}

#[cold]
#[inline(never)]
pub fn invalid<H: Handle>(handle: H) -> Error {
    let (noun, bits) = (H::NOUN, handle.bits());
    let message = match handle.name() {
        Some(name) if handle == H::NULL => format!("the {noun} is {name}"),
        Some(name) if H::CLASS == tutti::error::Class::Comm => {
            format!("{name} exists only between MPI_Init and MPI_Finalize")
        }
        Some(name) => format!("{name} cannot be used here"),
        None => format!("{bits:#x} is not the handle of a live {noun}: it was freed, or never created"),
    };
    Error::new(H::CLASS, message)
}

/// The error for freeing a handle that no table gave out.
#[cold]
#[inline(never)]
pub fn not_removable<H: Handle>(handle: H) -> Error {
    match handle.name() {
        Some(name) if handle != H::NULL => {
            Error::new(H::CLASS, format_args!("{name} is predefined: it cannot be freed"))
        }
        _ => invalid(handle),
    }
}
