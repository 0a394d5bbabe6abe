//! Put, get and the accumulates.
//!
//! In mapped memory each is one copy or one reduction. On the other paths it is cut into pieces of the packed form,
//! each with the list of the target's extents that it touches.

use super::batch;
use super::memory::{Action, Memory, with_room};
use super::messages::outside;
use super::window::{Flavour, Path, Target, Window, failed};
use crate::datatype::{Buffer, Datatype, Format, Predefined};
use crate::error::{Error, Result};
use crate::op::{Builtin, Reduction};
use crate::os::process_memory::Extent;
use crate::pml::{self, Rank, Request, Status};
use crate::{bail, ensure, error};
use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::Acquire;

/// Of a piece that is sent, or that the kernel copies.
pub(super) const PIECE_BYTES: usize = 128 << 10;
/// Of the widest type that can be compared and swapped.
const WORD_BYTES: usize = 16;

/// The target side of an operation.
pub struct Place {
    pub rank: Rank,
    pub displacement: isize,
    pub count: usize,
    pub datatype: Datatype,
}

/// Says when an operation's buffers are the user's again: at once, or when its target has carried it out. That may
/// need an answer, if it fetches, or the end of a transfer.
pub struct Receipt(Option<(Rank, bool)>);

impl Receipt {
    pub const DONE: Self = Self(None);

    pub(super) fn target(&self) -> Option<Rank> {
        self.0.map(|(rank, _)| rank)
    }

    pub fn into_request(self, window: &Rc<Window>) -> Request {
        let Some((rank, fetches)) = self.0 else { return Request::done(Ok(Status::EMPTY)) };
        window.target(rank).dispatch();
        let batched = window.complete_batches(window.target(rank));
        if batched.is_err() || !fetches || !matches!(window.target(rank).path.get(), Path::Messages) {
            return Request::done(batched.map(|()| Status::EMPTY));
        }
        let (window, asked_so_far) = (window.clone(), window.target(rank).link.asked());
        let had_transfers = !window.target(rank).has_ended_transfers();
        let answered = async move {
            let target = window.target(rank);
            window.changed.until(|| target.has_ended_transfers().then_some(())).await;
            // A transfer that has failed is among the questions by now, as are any later ones.
            target.dispatch();
            let asked = if had_transfers { target.link.asked() } else { asked_so_far };
            let outcome = || match target.link.has_answered(asked) {
                true => Some(target.take_refusal()),
                false => matches!(target.path.get(), Path::Dead).then(|| Err(failed(rank))),
            };
            window.changed.until(outcome).await.map(|()| Status::EMPTY)
        };
        pml::spawn(answered).into()
    }
}

/// An operation that does not go through a mapping.
struct Operation<'a> {
    action: Action,
    operand: Option<&'a Buffer>,
    result: Option<&'a Buffer>,
    place: &'a Place,
    /// How much of the target's packed form it touches.
    bytes: usize,
}

impl Window {
    #[inline]
    pub fn put(&self, origin: &Buffer, place: &Place) -> Result<Receipt> {
        let bytes = origin.bytes();
        check_fit("origin", bytes, "target", place.bytes()?)?;
        if origin.is_on_device() {
            return self.mirrored(Some(origin), None, |host, _| self.put(host.unwrap_or(origin), place));
        }
        match self.resolve(place)? {
            Some(mapped) => mapped.copy_range(0, origin, 0, bytes),
            None => {
                return self.issue(&Operation {
                    action: Action::Write,
                    operand: Some(origin),
                    result: None,
                    place,
                    bytes,
                });
            }
        }
        Ok(Receipt::DONE)
    }

    #[inline]
    pub fn get(&self, origin: &Buffer, place: &Place) -> Result<Receipt> {
        let bytes = place.bytes()?;
        check_fit("target", bytes, "origin", origin.bytes())?;
        if origin.is_on_device() {
            return self.mirrored(None, Some((origin, bytes)), |_, host| self.get(host.unwrap_or(origin), place));
        }
        match self.resolve(place)? {
            Some(mapped) => origin.copy_range(0, &mapped, 0, bytes),
            None => {
                return self.issue(&Operation {
                    action: Action::Read,
                    operand: None,
                    result: Some(origin),
                    place,
                    bytes,
                });
            }
        }
        Ok(Receipt::DONE)
    }

    /// Atomically for each element, fetches the target into `result` and combines `origin` into it.
    #[inline]
    pub fn accumulate(
        &self, origin: Option<&Buffer>, result: Option<&Buffer>, place: &Place, op: Builtin,
    ) -> Result<Receipt> {
        let bytes = place.bytes()?;
        // Programs pass any operation with an empty buffer of bytes.
        let reduction = Reduction::builtin(if bytes == 0 { Builtin::NoOp } else { op }, &place.datatype)?;
        if let Some(origin) = origin {
            check_fit("origin", origin.bytes(), "target", bytes)?;
            check_elements(origin, place)?;
        }
        if let Some(result) = result {
            check_fit("target", bytes, "result", result.bytes())?;
            check_elements(result, place)?;
        }
        let checked =
            |origin: Option<&Buffer>, result: Option<&Buffer>| self.combine(origin, result, place, op, &reduction);
        if origin.into_iter().chain(result).any(Buffer::is_on_device) {
            return self.mirrored(origin, result.map(|result| (result, bytes)), checked);
        }
        checked(origin, result)
    }

    #[inline]
    fn combine(
        &self, origin: Option<&Buffer>, result: Option<&Buffer>, place: &Place, op: Builtin, reduction: &Reduction,
    ) -> Result<Receipt> {
        let bytes = place.bytes()?;
        let Some(mapped) = self.resolve(place)? else {
            let element = place.datatype.element().unwrap_or(Predefined::Byte);
            return self.issue(&Operation {
                action: Action::accumulate(op, element),
                operand: origin,
                result,
                place,
                bytes,
            });
        };
        self.near_control(self.target(place.rank)).atomically(self.pid, || {
            if let Some(result) = result {
                result.copy_range(0, &mapped, 0, bytes);
            }
            if let Some(origin) = origin {
                reduction.apply(origin, &mapped);
            }
        });
        Ok(Receipt::DONE)
    }

    /// All three buffers and `place` hold one item of the same type.
    pub fn compare_and_swap(
        &self, origin: &Buffer, expected: &Buffer, result: &Buffer, place: &Place,
    ) -> Result<Receipt> {
        let (bytes, action) = (origin.bytes(), Action::CompareAndSwap);
        let is_exact = |format| matches!(format, Format::Signed | Format::Unsigned | Format::Logical | Format::Bits);
        let is_comparable = place.datatype.named().is_some_and(|named| is_exact(named.format()));
        ensure!(is_comparable, Type, "{} is not an integer, logical or byte type", place.datatype);
        if [origin, expected, result].into_iter().any(Buffer::is_on_device) {
            let expected = expected.packed_copy()?;
            return self.mirrored(Some(origin), Some((result, bytes)), |new, old| {
                self.compare_and_swap(new.unwrap_or(origin), &expected, old.unwrap_or(result), place)
            });
        }
        let mut operand = [0; 2 * WORD_BYTES];
        let operand = &mut operand[..2 * bytes];
        origin.pack(0, &mut operand[..bytes]);
        expected.pack(0, &mut operand[bytes..]);
        let Some(mapped) = self.resolve(place)? else {
            let operand = Some(&Buffer::from_bytes(operand.to_vec()));
            return self.issue(&Operation { action, operand, result: Some(result), place, bytes });
        };
        let current = &mut [0; WORD_BYTES][..bytes];
        self.near_control(self.target(place.rank)).atomically(self.pid, || {
            mapped.pack(0, current);
            result.unpack(0, current);
            if action.modify(operand, current) {
                mapped.unpack(0, current);
            }
        });
        Ok(Receipt::DONE)
    }

    /// Checks the epoch and the range, and returns the place as a buffer if it is mapped here.
    #[inline]
    fn resolve(&self, place: &Place) -> Result<Option<Buffer>> {
        let target = self.target(place.rank);
        self.admit(target)?;
        if self.flavour == Flavour::Dynamic {
            return Ok(None);
        }
        let offset = place.offset_within(target)?;
        let Path::Direct(Memory::Mapped(base)) = target.path.get() else { return Ok(None) };
        // SAFETY: the place lies in the target's memory, which stays mapped while the window lives.
        Ok(Some(unsafe { Buffer::from_raw(base.wrapping_offset(offset), place.count, place.datatype.clone()) }))
    }

    #[inline(never)]
    fn issue(&self, operation: &Operation) -> Result<Receipt> {
        let (place, target) = (operation.place, self.target(operation.place.rank));
        let (start, first) =
            (place.displacement.wrapping_mul(target.unit as isize), place.datatype.contiguous_from(place.count));
        let layout = first.is_none().then(|| place.datatype.layout_of(place.count).shifted(start));
        if let (Some(first), Some(origin), Path::Messages) =
            (first, operation.operand.or(operation.result), target.path.get())
        {
            let extent = Extent { start: start.wrapping_add(first) as u64, length: operation.bytes as u64 };
            if self.begin_transfer(target, operation.action, origin, extent) {
                return Ok(Receipt(Some((place.rank, true))));
            }
        }
        let (mut done, mut scattered) = (0, Vec::new());
        while done < operation.bytes {
            let is_batched = self.is_batched(target, operation.bytes - done, layout.is_none());
            let piece = done..operation.bytes.min(done + operation.piece_bytes(is_batched, layout.is_none()));
            let extent = |start: isize, length: usize| Extent { start: start as u64, length: length as u64 };
            let extents = match &layout {
                None => &[extent(start.wrapping_add(first.unwrap_or(0)).wrapping_add_unsigned(done), piece.len())][..],
                Some(layout) => {
                    scattered.clear();
                    scattered.extend(layout.runs(piece.clone()).map(|run| extent(run.displacement, run.length)));
                    &scattered
                }
            };
            if operation.with_operand(piece.clone(), |data| {
                self.issue_piece(operation, extents, data, piece.clone(), is_batched)
            })? {
                done = piece.end;
            }
        }
        Ok(Receipt(Some((place.rank, operation.result.is_some()))))
    }

    /// Returns false if the piece must be tried again, on the path that the target now has.
    fn issue_piece(
        &self, operation: &Operation, extents: &[Extent], data: &[u8], piece: Range<usize>, is_batched: bool,
    ) -> Result<bool> {
        let (target, landing) =
            (self.target(operation.place.rank), operation.result.map(|result| (result, piece.start)));
        let memory = match target.path.get() {
            Path::Direct(memory) => memory,
            Path::Dead => return Err(failed(target.rank)),
            Path::Messages => {
                target.send_operation(operation.action, extents, data, landing);
                self.has_queued.set(true);
                return self.limit_backlog(target).map(|()| true);
            }
        };
        if self.flavour == Flavour::Dynamic {
            let is_foreign = matches!(memory, Memory::Process { .. });
            let refreshed = match is_foreign && self.near_control(target).has_device_memory.load(Acquire) != 0 {
                true => Err(io::ErrorKind::Unsupported.into()),
                false => self.refresh_regions(target, memory),
            };
            if let Err(error) = refreshed {
                return self
                    .complete_batches(target)
                    .and_then(|()| self.leave_direct_path(target, error))
                    .map(|()| false);
            }
            if let Some(extent) = self.first_outside(target, extents) {
                return Err(outside(target.rank, extent));
            }
        }
        if is_batched && self.add_to_batch(target, operation.action, extents, data, landing)? {
            return Ok(true);
        }
        self.complete_batches(target)?;
        if self.outbox.is_some() {
            // Others' offers must not lie for as long as a long copy takes.
            pml::progress();
        }
        if !matches!(target.path.get(), Path::Direct(_)) {
            return Ok(false);
        }
        let mutex = (self.near_control(target), self.pid);
        let act = |fetched: &mut [u8]| memory.act(mutex, operation.action, extents, data, fetched);
        match operation.result.map_or_else(|| act(&mut []), |result| with_room(result, piece, act)) {
            Ok(()) => Ok(true),
            Err(error) => self.leave_direct_path(target, error).map(|()| false),
        }
    }

    /// Turns to messages if the kernel has stopped letting this process in.
    #[cold]
    pub(super) fn leave_direct_path(&self, target: &Target, error: io::Error) -> Result<()> {
        let error = match error.downcast::<Error>() {
            Ok(of_device) => return Err(of_device),
            Err(of_kernel) => of_kernel,
        };
        match error.raw_os_error() {
            Some(libc::EFAULT) => {
                bail!(RmaRange, "the origin's buffer or the memory of rank {} is not mapped", target.rank)
            }
            Some(libc::ESRCH) => self.wait(Some(target), || false),
            _ => {
                target.path.set(Path::Messages);
                target.send(super::messages::Message::Serve, &[]);
                Ok(())
            }
        }
    }
}

impl Operation<'_> {
    /// A piece holds whole elements, so that each is updated atomically.
    fn piece_bytes(&self, is_batched: bool, is_run: bool) -> usize {
        let is_swap = self.action == Action::CompareAndSwap;
        let copies = usize::from(self.operand.is_some()) + usize::from(self.result.is_some()) + usize::from(is_swap);
        let most = if is_batched { batch::longest_piece(is_run, copies) } else { PIECE_BYTES };
        if self.bytes <= most { most } else { most - most % self.place.datatype.element().map_or(1, Predefined::size) }
    }

    /// Lends the part of the operand that belongs to `piece`.
    fn with_operand<T>(&self, piece: Range<usize>, work: impl FnOnce(&[u8]) -> T) -> T {
        match self.operand {
            None => work(&[]),
            Some(both) if self.action == Action::CompareAndSwap => both.with_packed(0..both.bytes(), work),
            Some(operand) => {
                operand.with_packed(piece.start.min(operand.bytes())..piece.end.min(operand.bytes()), work)
            }
        }
    }
}

impl Place {
    #[inline]
    fn bytes(&self) -> Result<usize> {
        self.datatype.packed_size(self.count)
    }

    /// The displacement in bytes, if all the data lies in the target's memory.
    #[inline]
    fn offset_within(&self, target: &Target) -> Result<isize> {
        let within = || {
            let offset = self.displacement.checked_mul(target.unit as isize).filter(|&offset| offset >= 0)?;
            let span = self.datatype.span(self.count)?;
            let (start, end) = (offset.checked_add(span.start)?, offset.checked_add(span.end)?);
            (span.is_empty() || (start >= 0 && end as usize <= target.size)).then_some(offset)
        };
        within().ok_or_else(|| self.out_of_range(target))
    }

    #[cold]
    fn out_of_range(&self, target: &Target) -> Error {
        let Self { rank, displacement, count, datatype } = self;
        if *displacement < 0 {
            return error!(Disp, "the displacement {displacement} is negative");
        }
        error!(
            RmaRange,
            "{count} x {datatype} at displacement {displacement} (in units of {}) is outside the {} bytes of rank {rank}",
            target.unit,
            target.size
        )
    }
}

#[inline]
fn check_fit(source: &str, bytes: usize, destination: &str, room: usize) -> Result<()> {
    ensure!(bytes <= room, Truncate, "the {source} has {bytes} bytes, but the {destination} holds {room}");
    Ok(())
}

/// Types of different names pass if they are the same numbers, as `MPI_INT` and `MPI_INT32_T` are.
#[inline]
fn check_elements(buffer: &Buffer, place: &Place) -> Result<()> {
    let (ours, theirs) = (buffer.datatype(), &place.datatype);
    let numbers = |datatype: &Datatype| datatype.element().map(|element| (element.format(), element.size()));
    let agree = ours.element() == theirs.element() || numbers(ours) == numbers(theirs) || buffer.bytes() == 0;
    ensure!(agree || theirs.size() == 0, Type, "{ours} and the target's {theirs} are made of different types");
    Ok(())
}
