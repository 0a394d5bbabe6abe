//! Our standard output and error. A slow reader holds the ranks back, but never blocks the head.

use super::lines::Lines;
use crate::messages::Stream;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::time::Instant;
use tutti::os::poll::{self, PollSet};
use tutti::runtime::ProcessId;

const MOST_BACKLOG: usize = 1 << 20;

/// Where one stream goes, or both.
struct Screen {
    file: File,
    identity: (u64, u64),
    /// The most that a write takes without blocking once `poll` allows it.
    burst: usize,
    lines: Lines,
    backlog: VecDeque<u8>,
    is_broken: bool,
}

impl Screen {
    fn new(fd: BorrowedFd) -> io::Result<Self> {
        let file = File::from(fd.try_clone_to_owned()?);
        let about = file.metadata()?;
        let (identity, burst) = ((about.dev(), about.ino()), if about.is_file() { usize::MAX } else { libc::PIPE_BUF });
        Ok(Self { file, identity, burst, lines: Lines::default(), backlog: VecDeque::new(), is_broken: false })
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut released = Vec::new();
        self.lines.release(Instant::now(), &mut released);
        self.backlog.extend(if self.is_broken { &[] } else { released.as_slice() });
        while !self.backlog.is_empty() && poll::is_writable(self.file.as_fd()) {
            let front = self.backlog.as_slices().0;
            match self.file.write(&front[..front.len().min(self.burst)]) {
                Ok(count) => drop(self.backlog.drain(..count)),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                Err(error) => {
                    (self.is_broken, self.backlog) = (true, VecDeque::new());
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}

/// One screen if both streams lead to the same place.
pub struct Console(Vec<Screen>);

impl Console {
    pub fn new() -> io::Result<Self> {
        let mut screens = vec![Screen::new(io::stdout().as_fd())?, Screen::new(io::stderr().as_fd())?];
        screens.dedup_by_key(|screen| screen.identity);
        Ok(Self(screens))
    }

    fn lines(&mut self, stream: Stream) -> &mut Lines {
        let last = self.0.len() - 1;
        &mut self.0[(stream as usize).min(last)].lines
    }

    /// Empty `bytes` end the rank's stream.
    pub fn print(&mut self, from: ProcessId, stream: Stream, bytes: &[u8], tag: String) {
        self.lines(stream).add((Some(from), stream), bytes, Instant::now(), tag);
    }

    /// Prints lines of our own.
    pub fn say(&mut self, text: &str) {
        self.lines(Stream::Error).add(
            (None, Stream::Error),
            format!("{text}\n").as_bytes(),
            Instant::now(),
            String::new(),
        );
    }

    /// Writes what it can. Each screen fails once, and swallows everything from then on.
    pub fn flush(&mut self) -> io::Result<()> {
        self.0.iter_mut().try_for_each(Screen::flush)
    }

    pub fn end_all(&mut self) {
        self.0.iter_mut().for_each(|screen| screen.lines.end_all());
    }

    pub fn has_room(&self) -> bool {
        self.0.iter().all(|screen| screen.backlog.len() < MOST_BACKLOG)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|screen| screen.backlog.is_empty() && screen.lines.is_empty())
    }

    /// Adds what the console waits for, and returns when it next needs [`Console::flush`] regardless.
    pub fn register<T: Copy>(&self, set: &mut PollSet<T>, token: T) -> Option<Instant> {
        self.0.iter().filter(|screen| !screen.backlog.is_empty()).for_each(|screen| set.write(&screen.file, token));
        self.0.iter().filter_map(|screen| screen.lines.deadline()).min()
    }
}
