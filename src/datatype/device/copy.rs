//! Copying between a device buffer and its packed form, in few calls of the driver, and never into a gap.

use crate::datatype::Buffer;
use crate::error::Result;
use crate::os::cuda::{Allocation, Block, Copy2d, Kernel, Side, Stream};
use crate::{ensure, error};
use std::ops::Range;

/// A call of the driver takes as long as its copy engine does for this many rows.
const ROWS_PER_CALL: usize = 256;
/// The kernel takes as long as this many calls.
const CALLS_PER_KERNEL: usize = 8;
/// The copy engine moves rows this wide at its full speed.
const WIDE_ROW: usize = 512;

/// Out of the buffer, or into it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Out,
    In,
}

/// The start of contiguous memory.
#[derive(Clone, Copy)]
pub struct Packed {
    pub address: usize,
    pub is_on_device: bool,
}

/// Some rows of the buffer, and their place in the packed form.
#[derive(Clone, Copy)]
struct Rows {
    buffer: Side,
    packed: Side,
    width: usize,
    count: usize,
}

impl Rows {
    fn copy(self, way: Way) -> Copy2d {
        let (from, to) = if way == Way::Out { (self.buffer, self.packed) } else { (self.packed, self.buffer) };
        Copy2d { from, to, width: self.width, rows: self.count }
    }

    fn row(self, row: usize) -> Rows {
        Rows { buffer: self.buffer.at_row(row), packed: self.packed.at_row(row), count: 1, ..self }
    }

    fn addresses(self) -> Range<usize> {
        let (first, last) = (self.buffer.address, self.buffer.at_row(self.count - 1).address);
        first.min(last)..first.max(last).saturating_add(self.width)
    }

    /// In rows of the copy engine's time.
    fn cost(self) -> usize {
        match self.copy(Way::Out).is_regular() {
            true => ROWS_PER_CALL + if self.width < WIDE_ROW { self.count } else { 0 },
            false => ROWS_PER_CALL * self.count,
        }
    }
}

/// Starts to copy a range of the packed form of `buffer`.
///
/// # Safety
/// `packed` is valid for that length until the stream has been waited for.
pub unsafe fn start(stream: &Stream, buffer: &Buffer, range: Range<usize>, way: Way, packed: Packed) -> Result<()> {
    let (layout, home) = (buffer.layout(), buffer.allocation().expect("the buffer is on a device"));
    // Half of a block holds what the kernel packs.
    let longest = if layout.is_run() { range.len().max(1) } else { Block::BYTES / 2 };
    for start in range.clone().step_by(longest) {
        let piece = start..range.end.min(start + longest);
        let packed = Packed { address: packed.address + (start - range.start), ..packed };
        let place = |it: crate::datatype::rectangles::Rectangle| Rows {
            buffer: Side {
                address: buffer.base().addr().wrapping_add_signed(it.displacement),
                pitch: it.stride,
                is_on_device: true,
            },
            packed: Side {
                address: packed.address + it.position,
                pitch: it.pitch as isize,
                is_on_device: packed.is_on_device,
            },
            width: it.width,
            count: it.rows,
        };
        let all: Vec<Rows> = layout.clip(piece.clone()).rectangles().into_iter().map(place).collect();
        let is_slow = all.iter().map(|rows| rows.cost()).sum::<usize>() > CALLS_PER_KERNEL * ROWS_PER_CALL;
        let wants_kernel = is_slow && all.iter().all(|rows| home.holds(&rows.addresses()));
        let kernel = wants_kernel.then(|| stream.context().kernel(None)).flatten();
        // SAFETY: the caller vouches for the packed side, and the kernel gets only rows within the allocation.
        unsafe {
            match kernel.and_then(|kernel| Some((kernel, stream.context().block().ok()?))) {
                Some((kernel, table)) => by_kernel(stream, kernel, &table, &all, way, packed, piece.len())?,
                None => all.into_iter().try_for_each(|rows| by_driver(stream, home, rows, way))?,
            }
        }
    }
    Ok(())
}

/// A packed form on the host goes by way of the second half of `table`.
unsafe fn by_kernel(
    stream: &Stream, kernel: Kernel, table: &Block, all: &[Rows], way: Way, packed: Packed, bytes: usize,
) -> Result<()> {
    let near = if packed.is_on_device { packed.address } else { table.address() + Block::BYTES / 2 };
    let moved = |side: Side| Side { address: side.address - packed.address + near, is_on_device: true, ..side };
    let copies: Vec<_> = all.iter().map(|&rows| Rows { packed: moved(rows.packed), ..rows }.copy(way)).collect();
    let host = Side { address: packed.address, pitch: 0, is_on_device: false };
    // SAFETY: passed on from the caller.
    let cross = |when| unsafe {
        let whole = Rows { buffer: moved(host), packed: host, width: bytes, count: 1 };
        if way == when && !packed.is_on_device { stream.copy(whole.copy(way)) } else { Ok(()) }
    };
    // SAFETY: passed on from the caller.
    let result = cross(Way::In).and_then(|()| unsafe { stream.copy_by_kernel(kernel, &copies, table) });
    result.and_then(|()| cross(Way::Out)).and(stream.wait())
}

/// A datatype may join several allocations, and host memory too. The driver takes one at a time.
unsafe fn by_driver(stream: &Stream, home: &Allocation, rows: Rows, way: Way) -> Result<()> {
    let addresses = rows.addresses();
    let found =
        if home.addresses.contains(&addresses.start) { Some(home.clone()) } else { Allocation::at(addresses.start) };
    // SAFETY: passed on from the caller.
    unsafe {
        match found {
            Some(it) if it.holds(&addresses) && rows.buffer.pitch < 0 && rows.count > 1 => {
                descending(stream, rows, way)
            }
            Some(it) if it.holds(&addresses) => stream.copy(rows.copy(way)),
            _ if rows.count > 1 => (0..rows.count).try_for_each(|row| by_driver(stream, home, rows.row(row), way)),
            Some(it) => {
                let (head, end) = (it.addresses.end - addresses.start, it.addresses.end);
                let next = Allocation::at(end).ok_or_else(|| {
                    error!(
                        Buffer,
                        "the buffer reaches {} bytes beyond its device allocation at {:#x}",
                        addresses.end - end,
                        it.addresses.start
                    )
                })?;
                let rest = |side: Side| Side { address: side.address + head, ..side };
                stream.copy(Rows { width: head, ..rows }.copy(way))?;
                by_driver(
                    stream,
                    &next,
                    Rows { buffer: rest(rows.buffer), packed: rest(rows.packed), width: rows.width - head, count: 1 },
                    way,
                )
            }
            None => on_host(rows.copy(way), rows.packed),
        }
    }
}

/// The driver takes no negative pitch, so the host turns the rows round.
unsafe fn descending(stream: &Stream, rows: Rows, way: Way) -> Result<()> {
    let mut turned = vec![0_u8; rows.width * rows.count];
    let middle =
        Side { address: turned.as_mut_ptr().expose_provenance(), pitch: rows.width as isize, is_on_device: false };
    let backwards = |side: Side| Side { pitch: -side.pitch, ..side.at_row(rows.count - 1) };
    let (far, near) =
        (Rows { buffer: backwards(rows.buffer), packed: middle, ..rows }, Rows { buffer: backwards(middle), ..rows });
    // SAFETY: the caller vouches for both ends, and the middle outlasts the wait.
    unsafe {
        let cross = || stream.copy(far.copy(way)).and(stream.wait());
        match way {
            Way::Out => cross().and_then(|()| on_host(near.copy(way), rows.packed)),
            Way::In => on_host(near.copy(way), rows.packed).and_then(|()| cross()),
        }
    }
}

unsafe fn on_host(copy: Copy2d, packed: Side) -> Result<()> {
    ensure!(!packed.is_on_device, Intern, "this layout must be packed by way of the host");
    for Copy2d { from, to, width, .. } in (0..copy.rows).map(|row| copy.row(row)) {
        // SAFETY: the caller vouches for both sides.
        unsafe { std::ptr::copy_nonoverlapping(from.address as *const u8, to.address as *mut u8, width) };
    }
    Ok(())
}
