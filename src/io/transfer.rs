//! Moving one process's data between memory and a file, with as few system calls as pay.
//!
//! A long run of the file takes one call. Short runs that lie close are read together with their gaps (sieving), and
//! written by one vectored copy into a mapping. No write ever stores a byte of a gap, so none must lock for that.

use super::failure::failure;
use crate::datatype::{Buffer, Datatype, Layout, Progression, Run};
use crate::error::Result;
use crate::os::disk::{self, Disk, Intent};
use crate::os::memory::MIN_PAGE;
use crate::os::{copy, lock, processor, skew};
use crate::pml;
use crate::runtime::wire::Wire;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

/// The most that is staged for a file system that wants few, large requests.
const REMOTE_STAGING: usize = 4 << 20;
/// A system call costs about as much as copying this much from the page cache.
const LOCAL_CALL_BYTES: usize = 8 << 10;
const REMOTE_CALL_BYTES: usize = 256 << 10;
/// Mapping a page costs about as much as four writes, and making the mapping as much as this many.
const FEWEST_MAPPED_RUNS: usize = 32;
const LONGEST_MAPPED_PITCH: usize = MIN_PAGE / 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// Which thread makes the system calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// The caller's, which has nothing else to do.
    Blocking,
    /// The worker thread.
    Background,
}

/// The open file, shared with the worker thread.
pub struct Storage {
    pub disk: Disk,
    pub path: PathBuf,
}

#[derive(Clone, Copy)]
pub struct Method {
    pub direction: Direction,
    /// Whether to lock the whole range meanwhile.
    pub is_atomic: bool,
    /// Whether short runs may be merged.
    pub sieves: bool,
    /// Whether ranks on other cores are known to use the file at the same time.
    pub is_contended: bool,
}

/// The packed form of `memory`, and the file offsets of its bytes.
pub struct Transfer {
    pub method: Method,
    pub places: Layout,
    pub memory: Buffer,
}

impl Transfer {
    /// Returns the bytes moved, which are fewer than all only at the end of the file. Must be polled to its end.
    pub async fn perform(self, storage: &Arc<Storage>, pace: Pace) -> Result<usize> {
        match pace {
            _ if self.places.size() == 0 => Ok(0),
            Pace::Blocking if !(lock::is_threaded() || lock::expects_threads() || pml::has_progress_thread()) => {
                self.run(storage)
            }
            Pace::Blocking => lock::released(self.detach(storage)),
            Pace::Background => pml::offload(self.detach(storage)).await,
        }
    }

    /// The transfer as work that shares no reference count with the library. `self` must outlive it.
    fn detach(&self, storage: &Arc<Storage>) -> impl FnOnce() -> Result<usize> + Send + use<> {
        let (storage, method, places) = (storage.clone(), self.method, self.places.encode());
        let (address, memory) = (self.memory.base().expose_provenance(), self.memory.layout().encode());
        move || {
            let [places, memory] = [places, memory].map(|layout| Layout::decode(&layout).expect("we encoded it"));
            // SAFETY: this is the memory of the original buffer, which is still alive.
            let memory = unsafe { Buffer::from_raw(std::ptr::with_exposed_provenance_mut(address), 1, memory.into()) };
            Transfer { method, places, memory }.run(&storage)
        }
    }

    fn run(&self, Storage { disk, path }: &Storage) -> Result<usize> {
        let (survey, is_write) = (self.places.survey(), self.method.direction == Direction::Write);
        let span = offsets(survey.span);
        let sieves = self.method.sieves && survey.runs > 1 && survey.progression == Progression::Ascending;
        let mut mover = Mover { transfer: self, disk, staging: Vec::new(), end: span.end };
        let moved = disk.access(Intent { span, is_write, is_atomic: self.method.is_atomic }, || {
            if is_write {
                disk::check_size_limit(mover.end)?;
            }
            if sieves { mover.by_windows() } else { mover.by_runs(0..self.places.size()) }
        });
        moved.map_err(|cause| failure(if is_write { "write to" } else { "read from" }, path, cause))
    }
}

fn offsets(displacements: Range<isize>) -> Range<u64> {
    displacements.start as u64..displacements.end as u64
}

fn offsets_of(run: Run) -> Range<u64> {
    offsets(run.displacement..run.displacement + run.length as isize)
}

/// A transfer under way. Each function returns how many bytes of its range it moved.
struct Mover<'a> {
    transfer: &'a Transfer,
    disk: &'a Disk,
    staging: Vec<u8>,
    /// Just past the highest offset.
    end: u64,
}

impl Mover<'_> {
    fn staging_size(&self) -> usize {
        if self.disk.is_local() { processor::caches().l2 / 2 } else { REMOTE_STAGING }
    }

    /// Memory for the `length` bytes at a file offset, placed so that neither copy takes the slow string move.
    fn staging(&mut self, offset: u64, length: usize) -> io::Result<&mut [u8]> {
        let size = self.staging.len().max(length + MIN_PAGE);
        self.staging.try_reserve_exact(size - self.staging.len())?;
        self.staging.resize(size, 0);
        let start = (offset as usize + MIN_PAGE / 2).wrapping_sub(self.staging.as_ptr().addr()) % MIN_PAGE;
        Ok(&mut self.staging[start..start + length])
    }

    /// Takes an ascending layout a staging area's worth of the file at a time.
    fn by_windows(&mut self) -> io::Result<usize> {
        let (places, reach) = (&self.transfer.places, self.staging_size());
        let call_bytes = if self.disk.is_local() { LOCAL_CALL_BYTES } else { REMOTE_CALL_BYTES };
        let mut done = 0;
        while done < places.size() {
            let mut range = done..places.bytes_below(places.displacement_of(done).saturating_add_unsigned(reach));
            let window = places.clip(range.clone());
            let survey = window.survey();
            let pitch = survey.span.len() / survey.runs;
            let moved = match self.transfer.method.direction {
                Direction::Read if survey.runs > 2 && pitch <= call_bytes => self.sieve(done, window, survey.span)?,
                Direction::Write
                    if self.disk.is_local() && survey.runs >= FEWEST_MAPPED_RUNS && pitch <= LONGEST_MAPPED_PITCH =>
                {
                    self.scatter(range.clone(), offsets(survey.span))?
                }
                _ => {
                    // The last run goes whole, wherever the window ends.
                    range.end += places.runs(range.end - 1..places.size()).next().map_or(0, |run| run.length - 1);
                    self.by_runs(range.clone())?
                }
            };
            done += moved;
            if done < range.end {
                break;
            }
        }
        Ok(done)
    }

    fn sieve(&mut self, position: usize, window: Layout, span: Range<isize>) -> io::Result<usize> {
        let (disk, memory) = (self.disk, &self.transfer.memory);
        let staging = self.staging(span.start as u64, span.len())?;
        let length = disk.read(span.start as u64, staging)?;
        let wanted = window.bytes_below(span.start + length as isize);
        // SAFETY: the window's span is the staging area.
        let pieces = unsafe { Buffer::from_raw(staging.as_mut_ptr(), 1, Datatype::from(window.shifted(-span.start))) };
        memory.copy_range(position, &pieces, 0, wanted);
        Ok(wanted)
    }

    fn scatter(&mut self, range: Range<usize>, span: Range<u64>) -> io::Result<usize> {
        let (disk, Transfer { places, memory, .. }) = (self.disk, self.transfer);
        // A mapping cannot grow the file, and truncating it upwards could undo another process's write.
        if disk.size()? < span.end {
            self.by_runs(places.size() - 1..places.size())?;
        }
        let data = self.staging(0, range.len())?;
        memory.pack(range.start, data);
        match disk.scatter(span, places.runs(range.clone()).map(offsets_of), data) {
            Ok(()) => Ok(range.len()),
            Err(_) => self.by_runs(range),
        }
    }

    fn by_runs(&mut self, range: Range<usize>) -> io::Result<usize> {
        let mut done = 0;
        for run in self.transfer.places.runs(range.clone()) {
            let moved = self.one_run(range.start + done, run)?;
            done += moved;
            if moved < run.length {
                break;
            }
        }
        Ok(done)
    }

    fn one_run(&mut self, position: usize, run: Run) -> io::Result<usize> {
        let Some(data) = self.transfer.memory.contiguous().map(|first| first.wrapping_add(position)) else {
            return self.staged(position, run);
        };
        let offset = run.displacement as u64;
        match self.transfer.method.direction {
            // A direct read may spill the padding of the server's reply behind the end of the file.
            Direction::Read if self.disk.is_direct() => self.staged(position, run),
            // SAFETY: the run's bytes lie in the buffer, which is writable if it is read into.
            Direction::Read => self.disk.read(offset, unsafe { std::slice::from_raw_parts_mut(data, run.length) }),
            Direction::Write if run.length > MIN_PAGE && skew::is_slow(data.addr(), offset as usize) => {
                self.staged(position, run)
            }
            Direction::Write => {
                // SAFETY: the run's bytes lie in the buffer.
                self.write(offset, unsafe { std::slice::from_raw_parts(data, run.length) }).map(|()| run.length)
            }
        }
    }

    /// Writers take turns at a local file's lock. One that fetches its data while it waits has a shorter turn.
    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        if !(self.transfer.method.is_contended && self.disk.is_local()) {
            return self.disk.write(offset, data);
        }
        let piece = self.staging_size();
        for (offset, data) in (offset..).step_by(piece).zip(data.chunks(piece)) {
            copy::fetch(data);
            self.disk.write(offset, data)?;
        }
        Ok(())
    }

    fn staged(&mut self, position: usize, run: Run) -> io::Result<usize> {
        let (disk, Transfer { memory, method, .. }, piece) = (self.disk, self.transfer, self.staging_size());
        for done in (0..run.length).step_by(piece) {
            let offset = run.displacement as u64 + done as u64;
            let staging = self.staging(offset, piece.min(run.length - done))?;
            if method.direction == Direction::Write {
                memory.pack(position + done, staging);
                disk.write(offset, staging)?;
                continue;
            }
            let length = disk.read(offset, staging)?;
            memory.unpack(position + done, &staging[..length]);
            if length < staging.len() {
                return Ok(done + length);
            }
        }
        Ok(run.length)
    }
}
