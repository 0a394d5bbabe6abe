//! Acting on scattered bytes of a target's memory, in this process or in another of its host.

use super::control::Control;
use crate::datatype::{Buffer, Datatype, Layout, Predefined, RawBytes};
use crate::op::{Builtin, Reduction};
use crate::os::copy;
use crate::os::pid::Pid;
use crate::os::process_memory::{self, Extent};
use crate::runtime::settings::{self, Choice};
use serde::{Deserialize, Serialize};
use std::io;
use std::ops::Range;

/// The start of a target's window. Callers check every extent against the window before they come here.
#[derive(Clone, Copy)]
pub enum Memory {
    Mapped(*mut u8),
    /// This process's own, of which some or all is on a device. An error of the driver's is wrapped.
    Device(*mut u8),
    Process {
        pid: u32,
        base: u64,
    },
}

/// What happens to the target's bytes. An operation may also fetch what they held before.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Read,
    Write,
    Accumulate { op: u8, element: u8 },
    // The operand is the new value, then the expected one.
    CompareAndSwap,
}

impl Action {
    pub fn accumulate(op: Builtin, element: Predefined) -> Self {
        Self::Accumulate { op: op as u8, element: element as u8 }
    }

    pub fn to_bytes(self) -> [u8; 3] {
        match self {
            Self::Read => [0; 3],
            Self::Write => [1, 0, 0],
            Self::Accumulate { op, element } => [2, op, element],
            Self::CompareAndSwap => [3, 0, 0],
        }
    }

    pub fn from_bytes([kind, op, element]: [u8; 3]) -> Self {
        [Self::Read, Self::Write, Self::Accumulate { op, element }, Self::CompareAndSwap][usize::from(kind) % 4]
    }

    /// Whether an operand of this many bytes fits a target of `bytes`, and the action names things that exist.
    pub fn accepts(self, operand: usize, bytes: usize) -> bool {
        match self {
            Self::Read => operand == 0,
            Self::Write => operand == bytes,
            Self::Accumulate { op, element } => operand <= bytes && reduction(op, element).is_some(),
            Self::CompareAndSwap => operand == 2 * bytes,
        }
    }

    /// Changes the packed `current` value. Returns false if it stays as it was.
    pub fn modify(self, operand: &[u8], current: &mut [u8]) -> bool {
        match self {
            Self::Accumulate { op, element } if !operand.is_empty() => {
                let (kernel, size) = reduction(op, element).and_then(|it| it.packed_kernel()).expect("an accepted op");
                let (count, current) = (operand.len().min(current.len()) / size, current.as_mut_ptr());
                // SAFETY: both slices hold `count` packed elements.
                unsafe { kernel(operand.as_ptr(), current, current, count) };
                true
            }
            Self::CompareAndSwap if operand[current.len()..] == *current => {
                current.copy_from_slice(&operand[..current.len()]);
                true
            }
            _ => false,
        }
    }
}

#[inline(always)]
fn reduction(op: u8, element: u8) -> Option<Reduction> {
    let element = *Predefined::ALL.get(usize::from(element))?;
    let op = *Builtin::ALL.get(usize::from(op))?;
    Reduction::on_named(op, element).or_else(|| Reduction::builtin(op, &element.into()).ok())
}

impl Memory {
    /// The memory of another process, if the settings and the kernel allow this one in.
    pub fn of_process(pid: Pid, base: u64) -> Option<Self> {
        let pid = pid.local()?;
        let allowed = settings::get().single_copy != Choice::Off && process_memory::is_open(pid);
        allowed.then_some(Self::Process { pid, base })
    }

    /// Carries out `action`. `fetched` is empty or gets the former bytes; a read needs it.
    pub fn act(
        self, (control, pid): (&Control, Pid), action: Action, extents: &[Extent], operand: &[u8], fetched: &mut [u8],
    ) -> io::Result<()> {
        let mut apply = || self.apply(action, extents, operand, fetched);
        if matches!(action, Action::Read | Action::Write) { apply() } else { control.atomically(pid, apply) }
    }

    /// [`Memory::act`] for a caller that sees to the mutex.
    pub fn apply(self, action: Action, extents: &[Extent], operand: &[u8], fetched: &mut [u8]) -> io::Result<()> {
        self.change(action, extents, operand, fetched).map(drop)
    }

    /// [`Memory::apply`], which tells whether it has written.
    pub fn change(self, action: Action, extents: &[Extent], operand: &[u8], fetched: &mut [u8]) -> io::Result<bool> {
        let mut update = |current: &mut [u8]| {
            copy_bytes(&current[..fetched.len()], fetched);
            action.modify(operand, current)
        };
        match (action, self, extents) {
            (Action::Read, ..) => self.read(extents, fetched).map(|()| false),
            (Action::Write, ..) => self.write(extents, operand).map(|()| true),
            (_, Self::Mapped(base), &[Extent { start, length }]) => {
                // SAFETY: the extent lies in the window.
                Ok(update(unsafe {
                    std::slice::from_raw_parts_mut(base.wrapping_add(start as usize), length as usize)
                }))
            }
            _ => {
                let mut current = smallvec::SmallVec::<[u8; 64]>::from_elem(0, total_length(extents));
                self.read(extents, &mut current)?;
                if update(&mut current) { self.write(extents, &current).map(|()| true) } else { Ok(false) }
            }
        }
    }

    pub fn read(self, extents: &[Extent], out: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Process { pid, base } => return process_memory::read(pid, base, extents, out),
            Self::Device(base) => {
                // SAFETY: the slice outlasts the copy.
                let out = Buffer::from(unsafe { RawBytes::new(out.as_mut_ptr(), out.len()) });
                return out.copy_from(&located(base, extents)).map_err(io::Error::other);
            }
            Self::Mapped(base) => each_run(base, extents, |address, packed| {
                let out = &mut out[packed];
                // SAFETY: the extent lies in the window.
                unsafe { copy::short(address, out.as_mut_ptr(), out.len()) }
            }),
        }
        Ok(())
    }

    pub fn write(self, extents: &[Extent], data: &[u8]) -> io::Result<()> {
        match self {
            Self::Process { pid, base } => return process_memory::write(pid, base, extents, data),
            Self::Device(base) => return located(base, extents).store(0, data).map_err(io::Error::other),
            Self::Mapped(base) => each_run(base, extents, |address, packed| {
                let data = &data[packed];
                // SAFETY: the extent lies in the window.
                unsafe { copy::short(data.as_ptr(), address, data.len()) }
            }),
        }
        Ok(())
    }
}

fn located(base: *mut u8, extents: &[Extent]) -> Buffer {
    let runs = extents.iter().map(|extent| Layout::run(extent.start as isize, extent.length as usize));
    // SAFETY: the extents lie in the window.
    unsafe { Buffer::from_raw(base, 1, Datatype::from(Layout::sequence(runs))) }.located()
}

/// Some processors' string moves are slow at the distances that a batch's data tends to have from the user's.
#[inline]
pub fn copy_bytes(from: &[u8], to: &mut [u8]) {
    assert!(from.len() == to.len());
    // SAFETY: both are that long.
    unsafe { copy::short(from.as_ptr(), to.as_mut_ptr(), to.len()) }
}

pub fn total_length(extents: &[Extent]) -> usize {
    extents.iter().fold(0, |total, extent| total.saturating_add(extent.length as usize))
}

/// Visits each extent's address, and its range in the packed form.
fn each_run(base: *mut u8, extents: &[Extent], mut visit: impl FnMut(*mut u8, Range<usize>)) {
    let mut done = 0;
    for extent in extents {
        let end = done + extent.length as usize;
        visit(base.wrapping_add(extent.start as usize), done..end);
        done = end;
    }
}

/// Has `work` fill `range` of a buffer's packed form.
pub fn with_room(
    buffer: &Buffer, range: Range<usize>, work: impl FnOnce(&mut [u8]) -> io::Result<()>,
) -> io::Result<()> {
    assert!(range.end <= buffer.bytes());
    match buffer.contiguous() {
        _ if range.is_empty() => work(&mut []),
        // SAFETY: the range lies in the buffer, which the user leaves alone during the call.
        Some(first) => work(unsafe { std::slice::from_raw_parts_mut(first.add(range.start), range.len()) }),
        None => {
            let mut packed = vec![0; range.len()];
            work(&mut packed).map(|()| buffer.unpack(range.start, &packed))
        }
    }
}
