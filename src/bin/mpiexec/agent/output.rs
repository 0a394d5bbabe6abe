//! The pipe on which a rank prints.
//!
//! Ranks write each line as it ends. Waking the reader costs a rank several times as much as the write itself, so a pipe
//! on which lines come in a flood is read only once in a while.

use crate::buffers::{CHUNK, read_available};
use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tutti::os::poll::{PollSet, nonblocking};
use tutti::os::spawn;

/// A flood is this many short reads in a row, each soon after the last.
const FLOOD_READS: u32 = 32;
const SHORT: usize = 2048;
const SOON: Duration = Duration::from_micros(200);
const REST: Duration = Duration::from_millis(1);
/// Holds what a rank prints during a rest.
const WIDE_PIPE: usize = 4 * CHUNK;

#[derive(Default)]
struct Pace {
    short_reads: u32,
    last_read: Option<Instant>,
    rests_until: Option<Instant>,
}

impl Pace {
    fn note(&mut self, bytes: usize, now: Instant) {
        let is_soon = self.last_read.replace(now).is_some_and(|last| now - last < SOON);
        self.short_reads = match self.short_reads {
            // The rest has gathered little, so the flood is over, or the rank waits for an answer to each line.
            FLOOD_READS if bytes < SHORT && self.rests_until.is_some() => 0,
            FLOOD_READS => FLOOD_READS,
            reads if is_soon && bytes < SHORT => reads + 1,
            _ => 0,
        };
        self.rests_until = (self.short_reads == FLOOD_READS && bytes < CHUNK).then(|| now + REST);
    }
}

pub struct Output {
    pipe: PipeReader,
    pace: Pace,
    is_wide: bool,
}

impl Output {
    pub fn new(pipe: PipeReader) -> io::Result<Self> {
        Ok(Self { pipe: nonblocking(pipe)?, pace: Pace::default(), is_wide: false })
    }

    /// Adds the pipe, or else returns when its rest ends.
    pub fn register<T>(&self, set: &mut PollSet<T>, token: T) -> Option<Instant> {
        let rest = self.pace.rests_until.filter(|&end| Instant::now() < end);
        if rest.is_none() {
            set.read(&self.pipe, token);
        }
        rest
    }

    /// As [`read_available`].
    pub fn read(&mut self, into: &mut Vec<u8>) -> Option<usize> {
        let count = read_available(&self.pipe, into)?;
        self.pace.note(count, Instant::now());
        if self.pace.rests_until.is_some() && !std::mem::replace(&mut self.is_wide, true) {
            spawn::widen(self.pipe.as_fd(), WIDE_PIPE);
        }
        Some(count)
    }

    /// Hands the pipe to a reader that outlives us, for a command that would die of printing to a pipe without one.
    pub fn discard(self) -> io::Result<()> {
        spawn::make_plain(self.pipe.as_fd())?;
        let mut reader = Command::new("cat");
        reader.stdin(self.pipe).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/").process_group(0);
        reader.spawn().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays reads that take 10 µs. `gathered` gives the bytes of one, by whether it follows a rest.
    fn rests_in_1000_reads(gathered: impl Fn(bool) -> usize) -> usize {
        let (mut pace, mut now) = (Pace::default(), Instant::now());
        let mut read = || {
            now = pace.rests_until.unwrap_or(now) + Duration::from_micros(10);
            pace.note(gathered(pace.rests_until.is_some()), now);
            pace.rests_until.is_some()
        };
        (0..1000).filter(|_| read()).count()
    }

    #[test]
    fn only_a_flood_of_lines_is_read_with_rests() {
        let flood = rests_in_1000_reads(|has_rested| if has_rested { 30_000 } else { 30 });
        assert_eq!(flood, 1000 - FLOOD_READS as usize);
        assert_eq!(rests_in_1000_reads(|_| 30), 1000 / (FLOOD_READS as usize + 1), "questions and answers");
        assert_eq!(rests_in_1000_reads(|_| 4096), 0, "blocks");
    }
}
