//! Copying between a device buffer and its packed form, in few calls of the driver, and never into a gap.

use crate::datatype::{Buffer, Layout};
use crate::error;
use crate::error::Result;
use crate::os::cuda::{Allocation, Copy2d, Pinned, Side, Stream};
use std::ops::Range;

/// A call of the driver takes longer than copying this much.
const BYTES_PER_CALL: usize = 16 << 10;
const LONGEST_SIEVED: usize = 128 << 20;

/// Out of the buffer, or into it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Out,
    In,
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
}

/// Starts to copy a range of the packed form of `buffer`.
///
/// # Safety
/// `packed` is host memory, valid for that length until the stream has been waited for.
pub unsafe fn start(stream: &Stream, buffer: &Buffer, range: Range<usize>, way: Way, packed: *mut u8) -> Result<()> {
    let home = buffer.allocation().expect("the buffer is on a device");
    let layout = buffer.layout().clip(range);
    let rectangles = layout.rectangles();
    if way == Way::Out && rectangles.len() > 2 {
        let span = layout.survey().span;
        let first = buffer.base().addr().wrapping_add_signed(span.start);
        let addresses = first..first + span.len();
        let is_dense = span.len() <= (rectangles.len() * BYTES_PER_CALL).min(LONGEST_SIEVED) && home.holds(&addresses);
        // Where the program maps device memory by hand, a gap may have none. Any other error comes again below.
        // SAFETY: passed on from the caller.
        if is_dense && unsafe { sieve(stream, addresses, layout.shifted(-span.start), packed) }.is_ok() {
            return Ok(());
        }
    }
    for it in rectangles {
        let address = buffer.base().addr().wrapping_add_signed(it.displacement);
        let rows = Rows {
            buffer: Side { address, pitch: it.stride, is_on_device: true },
            packed: Side {
                address: packed.expose_provenance() + it.position,
                pitch: it.pitch as isize,
                is_on_device: false,
            },
            width: it.width,
            count: it.rows,
        };
        // SAFETY: the caller vouches for the packed side.
        unsafe { by_driver(stream, home, rows, way)? };
    }
    Ok(())
}

/// Reads many runs that lie close together with their gaps, and packs them on the host. `layout` counts from the first address.
unsafe fn sieve(stream: &Stream, addresses: Range<usize>, layout: Layout, packed: *mut u8) -> Result<()> {
    let pinned = Pinned::new(stream.context(), addresses.len().next_power_of_two())?;
    let from = Side { address: addresses.start, pitch: 0, is_on_device: true };
    let to = Side { address: pinned.start().expose_provenance(), pitch: 0, is_on_device: false };
    // SAFETY: the memory outlasts the wait, and holds all of the layout. The caller vouches for `packed`.
    unsafe {
        stream.copy(Copy2d { from, to, width: addresses.len(), rows: 1 }).and(stream.wait())?;
        let runs = Buffer::from_raw(pinned.start(), 1, layout.into());
        runs.pack_raw(0, packed, runs.bytes());
    }
    Ok(())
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
            None => on_host(rows.copy(way)),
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
            Way::Out => cross().and_then(|()| on_host(near.copy(way))),
            Way::In => on_host(near.copy(way)).and_then(|()| cross()),
        }
    }
}

unsafe fn on_host(copy: Copy2d) -> Result<()> {
    for Copy2d { from, to, width, .. } in (0..copy.rows).map(|row| copy.row(row)) {
        // SAFETY: the caller vouches for both sides.
        unsafe { std::ptr::copy_nonoverlapping(from.address as *const u8, to.address as *mut u8, width) };
    }
    Ok(())
}
