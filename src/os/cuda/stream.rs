//! A stream of our own, on which copies run in order while the host goes on.

use super::context::Context;
use super::driver::{self, DEVICE_MEMORY, HOST_MEMORY, Handle, Memcpy2d, Plane};
use crate::error::Result;
use std::cell::Cell;

/// The driver's `CU_DEVICE_ATTRIBUTE_MAX_PITCH` on every device.
const LONGEST_PITCH: isize = i32::MAX as isize;

/// Where rows lie.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub address: usize,
    pub pitch: isize,
    pub is_on_device: bool,
}

/// `rows` runs of `width` bytes. One side is on the device.
#[derive(Clone, Copy, Debug)]
pub struct Copy2d {
    pub from: Side,
    pub to: Side,
    pub width: usize,
    pub rows: usize,
}

impl Side {
    pub fn at_row(self, row: usize) -> Side {
        Side { address: self.address.wrapping_add_signed((row as isize).wrapping_mul(self.pitch)), ..self }
    }

    fn plane(self) -> Plane {
        let Side { address, pitch, is_on_device } = self;
        match is_on_device {
            true => Plane { memory_type: DEVICE_MEMORY, device: address, pitch: pitch as usize, ..Plane::default() },
            false => Plane { memory_type: HOST_MEMORY, host: address, pitch: pitch as usize, ..Plane::default() },
        }
    }
}

impl Copy2d {
    pub fn row(self, row: usize) -> Copy2d {
        Copy2d { from: self.from.at_row(row), to: self.to.at_row(row), rows: 1, ..self }
    }

    /// Whether the driver takes it in one call.
    pub fn is_regular(&self) -> bool {
        self.rows == 1
            || [self.from, self.to].iter().all(|it| (self.width as isize..=LONGEST_PITCH).contains(&it.pitch))
    }
}

/// Dropping it waits for its copies.
pub struct Stream {
    context: &'static Context,
    handle: Handle,
    is_busy: Cell<bool>,
}

impl Stream {
    /// If it `follows_default`, its copies wait for the work on the program's default stream. All of a process agree.
    pub fn new(context: &'static Context, follows_default: bool) -> Result<Stream> {
        let mut handle = context.idle_streams.lock().pop().unwrap_or(0);
        if handle == 0 {
            // SAFETY: the place is valid.
            context.enter(|| unsafe { driver::stream_create(&mut handle, (!follows_default).into()) })?;
        }
        Ok(Stream { context, handle, is_busy: Cell::new(false) })
    }

    pub fn context(&self) -> &'static Context {
        self.context
    }

    /// # Safety
    /// The host's side stays valid, and is left alone, until the next wait.
    pub unsafe fn copy(&self, copy: Copy2d) -> Result<()> {
        let Copy2d { from, to, width, rows } = copy;
        self.is_busy.set(true);
        // SAFETY: the caller's promise. The driver checks the device's side.
        self.context.enter(|| unsafe {
            if rows > 1 && copy.is_regular() {
                return driver::copy_2d(
                    &Memcpy2d { from: from.plane(), to: to.plane(), width, height: rows },
                    self.handle,
                );
            }
            let call = if from.is_on_device { driver::copy_to_host } else { driver::copy_to_device };
            (0..rows).try_for_each(|row| call(to.at_row(row).address, from.at_row(row).address, width, self.handle))
        })
    }

    pub fn wait(&self) -> Result<()> {
        if !self.is_busy.replace(false) {
            return Ok(());
        }
        // SAFETY: the stream is this context's.
        self.context.enter(|| unsafe { driver::stream_synchronize(self.handle) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // Whoever drops a busy stream has an error already, or no use for the data.
        _ = self.wait();
        self.context.idle_streams.lock().push(self.handle);
    }
}
