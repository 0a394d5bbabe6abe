//! The kernel that makes many short copies at once. It is PTX, which the driver compiles, so building needs no CUDA.

use super::context::{Block, Context};
use super::driver::{self, Handle};
use super::stream::{Copy2d, Side, Stream};
use crate::error::Result;
use std::ffi::c_void;

const SOURCE: &str = concat!(include_str!("copy.ptx"), "\0");
const THREADS: u32 = 256;
const MOST_GROUPS: u32 = 4096;
const WIDEST_UNIT: usize = 16;

/// A row of the kernel's table. See `copy.ptx`.
type Entry = [u64; 6];

impl Context {
    /// `None` if the driver cannot compile it, as in a container that was given no PTX compiler.
    fn kernel(&self) -> Option<Handle> {
        let (mut module, mut function) = (0, 0);
        // SAFETY: the places are valid, and both texts end in a zero.
        let load = || unsafe {
            driver::module_load(&mut module, SOURCE.as_ptr().cast())?;
            driver::module_function(&mut function, module, c"copy_rows".as_ptr()).map(|()| function)
        };
        *self.copy_kernel.get_or_init(|| self.enter(load).ok())
    }
}

impl Stream {
    /// Memory for [`Stream::copy_by_kernel`], if the kernel can be had.
    pub fn kernel_table(&self) -> Option<Block> {
        self.context.kernel().and_then(|_| self.context.block().ok())
    }

    /// Makes copies of under 4 GiB in all within the device, and waits for them. It uses the first half of `table`.
    ///
    /// # Safety
    /// Every row lies in memory that the context can reach. Unlike the driver, a kernel does not check.
    pub unsafe fn copy_by_kernel(&self, copies: &[Copy2d], table: &Block) -> Result<()> {
        let kernel = self.context.kernel().expect("there is a table");
        for copies in copies.chunks(Block::BYTES / 2 / size_of::<Entry>()) {
            let bits = |side: Side| side.address | side.pitch as usize;
            let all_bits = copies.iter().fold(WIDEST_UNIT, |all, it| all | it.width | bits(it.from) | bits(it.to));
            let (unit, mut units) = (1_u32 << all_bits.trailing_zeros(), 0_u32);
            let entry = |&Copy2d { from, to, width, rows }: &Copy2d| {
                let (first, in_row) = (units as usize, width / unit as usize);
                units += (in_row * rows) as u32;
                [first, in_row, from.address, from.pitch as usize, to.address, to.pitch as usize].map(|it| it as u64)
            };
            let entries: Vec<Entry> = copies.iter().map(entry).collect();
            let (address, count) = (table.address(), entries.len() as u32);
            let from = Side { address: entries.as_ptr().addr(), pitch: 0, is_on_device: false };
            let to = Side { address, pitch: 0, is_on_device: true };
            let parameters: [*const c_void; 4] = [
                (&raw const address).cast(),
                (&raw const count).cast(),
                (&raw const units).cast(),
                (&raw const unit).cast(),
            ];
            let groups = units.div_ceil(THREADS).min(MOST_GROUPS);
            // SAFETY: the entries outlast the wait, the parameters are the kernel's, and the caller vouches for the rows.
            let launched = unsafe {
                self.copy(Copy2d { from, to, width: size_of_val(&*entries), rows: 1 }).and_then(|()| {
                    self.context.enter(|| {
                        driver::launch(
                            kernel,
                            groups,
                            1,
                            1,
                            THREADS,
                            1,
                            1,
                            0,
                            self.handle,
                            parameters.as_ptr(),
                            std::ptr::null(),
                        )
                    })
                })
            };
            launched.and(self.wait())?;
        }
        Ok(())
    }
}
