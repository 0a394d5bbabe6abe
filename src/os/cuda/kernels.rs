//! The kernels: one that makes many short copies at once, and those that reduce. They are PTX, which the driver compiles
//! when each is first needed, so building needs no CUDA.

use super::context::{Block, Context};
use super::driver::{self, Handle};
use super::stream::{Copy2d, Side, Stream};
use crate::error::Result;
use std::ffi::{CString, c_void};
use std::ptr::{from_ref, null};

const THREADS: u32 = 256;
const MOST_GROUPS: usize = 4096;
const WIDEST_UNIT: usize = 16;

/// A row of the copy's table. See `copy.ptx`.
type Entry = [u64; 6];

/// It belongs to the context that has compiled it.
#[derive(Clone, Copy)]
pub struct Kernel(Handle);

/// A reduction, in PTX's words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Combination {
    /// `s`, `u`, `f` or `b`.
    pub letter: char,
    pub bytes: usize,
    /// Leaves `%a op %b` in `%a`. It may use `%is`, and `<type>`.
    pub operation: &'static str,
}

impl Combination {
    fn source(self) -> String {
        let source = include_str!("combine.ptx").replace("<operation>", self.operation);
        source
            .replace("<type>", &format!("{}{}", self.letter, 8 * self.bytes))
            .replace("<bytes>", &self.bytes.to_string())
    }
}

impl Context {
    /// The copy's, or a reduction's. `None` if the driver cannot compile it, as in a container with no PTX compiler.
    pub fn kernel(&self, combination: Option<Combination>) -> Option<Kernel> {
        let compile = || {
            let source = combination.map_or_else(|| include_str!("copy.ptx").into(), Combination::source);
            let (source, mut module, mut function) = (CString::new(source).expect("PTX is text"), 0, 0);
            // SAFETY: the places are valid, and both texts end in a zero.
            unsafe {
                driver::module_load(&mut module, source.as_ptr())?;
                driver::module_function(&mut function, module, c"kernel".as_ptr()).map(|()| Kernel(function))
            }
        };
        *self.kernels.lock().entry(combination).or_insert_with(|| self.enter(compile).ok())
    }
}

impl Stream {
    unsafe fn launch(&self, Kernel(kernel): Kernel, items: usize, parameters: [*const c_void; 4]) -> Result<()> {
        let groups = items.div_ceil(THREADS as usize).clamp(1, MOST_GROUPS) as u32;
        self.is_busy.set(true);
        // SAFETY: the caller gives the kernel's parameters.
        self.context.enter(|| unsafe {
            driver::launch(kernel, groups, 1, 1, THREADS, 1, 1, 0, self.handle, parameters.as_ptr(), null())
        })
    }

    /// Starts to reduce `count` elements at the first two addresses into the third, which may be one of them.
    ///
    /// # Safety
    /// All are aligned, and in memory that the context can reach. Unlike the driver, a kernel does not check.
    pub unsafe fn combine(&self, kernel: Kernel, [left, right, result]: [usize; 3], count: usize) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.launch(kernel, count, [&left, &right, &result, &count].map(|it| from_ref(it).cast())) }
    }

    /// Makes copies of under 4 GiB in all within the device, and waits for them. It uses the first half of `table`.
    ///
    /// # Safety
    /// Every row lies in memory that the context can reach.
    pub unsafe fn copy_by_kernel(&self, kernel: Kernel, copies: &[Copy2d], table: &Block) -> Result<()> {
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
            let from = Side { address: entries.as_ptr().expose_provenance(), pitch: 0, is_on_device: false };
            let to = Side { address, pitch: 0, is_on_device: true };
            let [count, total, unit] = [&count, &units, &unit].map(|it| from_ref(it).cast());
            // SAFETY: the entries outlast the wait, and the caller vouches for the rows.
            let launched = unsafe {
                self.copy(Copy2d { from, to, width: size_of_val(&*entries), rows: 1 })
                    .and_then(|()| self.launch(kernel, units as usize, [from_ref(&address).cast(), count, total, unit]))
            };
            launched.and(self.wait())?;
        }
        Ok(())
    }
}
