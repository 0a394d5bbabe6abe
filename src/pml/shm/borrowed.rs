//! Reading the memory of another process of this host in a single copy.

use super::segment::Porch;
use crate::os::arena;
use crate::os::memory::Ticket;
use memmap2::MmapRaw;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;

/// Marks an offset in the owner's arena. No address of a process has this bit.
const IN_ARENA: u64 = 1 << 63;
/// An arena is mapped in aligned windows of this size, as its file only ever grows.
const WINDOW: usize = 64 << 20;
const MOST_WINDOWS: usize = 64;

/// Where another process finds contiguous data of ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The data has gaps.
    Nowhere,
    /// Only the kernel can read it for another process.
    Private(u64),
    /// At this offset in the file of [`arena`], which the other process can map.
    Arena(u64),
}

impl Source {
    /// Also shows on our `porch` how to open the arena, if the data lies there.
    pub fn of(start: Option<*mut u8>, bytes: usize, porch: &Porch) -> Source {
        let Some(start) = start else { return Source::Nowhere };
        let Some((ticket, offset)) = arena::locate(start, bytes) else { return Source::Private(start as u64) };
        for (word, value) in porch.arena.iter().zip(ticket.to_words()) {
            if word.load(Relaxed) != value {
                word.store(value, Relaxed);
            }
        }
        Source::Arena(offset)
    }

    pub fn to_word(self) -> u64 {
        match self {
            Source::Nowhere => 0,
            Source::Private(address) => address,
            Source::Arena(offset) => offset | IN_ARENA,
        }
    }

    pub fn from_word(word: u64) -> Source {
        match word {
            0 => Source::Nowhere,
            IN_ARENA.. => Source::Arena(word - IN_ARENA),
            _ => Source::Private(word),
        }
    }
}

/// The parts of one other process's arena that are mapped here.
#[derive(Default)]
pub struct Windows {
    mapped: FxHashMap<u64, MmapRaw>,
    is_refused: bool,
}

impl Windows {
    /// Shows `take` the `bytes` at `offset`, in parts, each with its distance from the first. False if some part
    /// cannot be mapped.
    pub fn read(&mut self, owner: &Porch, offset: u64, bytes: usize, mut take: impl FnMut(usize, &[u8])) -> bool {
        let mut done = 0;
        while done < bytes {
            let at = offset + done as u64;
            let Some(window) = self.window(owner, at / WINDOW as u64) else { return false };
            let skip = at as usize % WINDOW;
            let length = (bytes - done).min(WINDOW - skip);
            // SAFETY: the part is inside the window, and inside a block of the file, which never shrinks.
            take(done, unsafe { std::slice::from_raw_parts(window.add(skip), length) });
            done += length;
        }
        true
    }

    fn window(&mut self, owner: &Porch, number: u64) -> Option<*const u8> {
        if !self.mapped.contains_key(&number) && !self.is_refused {
            if self.mapped.len() == MOST_WINDOWS {
                self.mapped.clear();
            }
            let ticket = Ticket::from_words(owner.arena.each_ref().map(|word| word.load(Relaxed)));
            match arena::map(ticket, number * WINDOW as u64, WINDOW) {
                Ok(mapping) => drop(self.mapped.insert(number, mapping)),
                Err(_) => self.is_refused = true,
            }
        }
        self.mapped.get(&number).map(MmapRaw::as_ptr)
    }
}
