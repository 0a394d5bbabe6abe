//! Ranks' output that goes to files. Several ranks may share one, so only whole lines are written.

use crate::messages::Stream;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tutti::runtime::ProcessId;

const LONGEST_HELD_LINE: usize = 64 << 10;

struct Sink {
    path: PathBuf,
    /// An unfinished line.
    held: Vec<u8>,
    is_within_line: bool,
}

/// A file is open only while it is written, since there may be more than a process can hold.
#[derive(Default)]
pub struct Files {
    sinks: BTreeMap<(ProcessId, Stream), Sink>,
    created: BTreeSet<PathBuf>,
}

fn explain(path: &Path, cause: io::Error) -> String {
    format!("cannot write {}: {cause}", path.display())
}

impl Files {
    pub fn create(&mut self, writer: (ProcessId, Stream), path: PathBuf) -> Result<(), String> {
        if self.created.insert(path.clone()) {
            let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
            folder.and_then(|()| File::create(&path)).map_err(|cause| explain(&path, cause))?;
        }
        self.sinks.insert(writer, Sink { path, held: Vec::new(), is_within_line: false });
        Ok(())
    }

    /// Returns false if the writer has no file. Empty `bytes` end its stream.
    pub fn write(&mut self, writer: (ProcessId, Stream), bytes: &[u8], tag: &str) -> Result<bool, String> {
        self.sinks.get_mut(&writer).map_or(Ok(false), |sink| sink.write(bytes, tag).map(|()| true))
    }

    /// Nothing more will come from anyone.
    pub fn end_all(&mut self) -> Result<(), String> {
        std::mem::take(&mut self.sinks).values_mut().try_for_each(|sink| sink.write(&[], ""))
    }
}

impl Sink {
    fn write(&mut self, bytes: &[u8], tag: &str) -> Result<(), String> {
        let mut ready = 0;
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.held.extend(if self.is_within_line { "" } else { tag }.as_bytes());
            self.held.extend(piece);
            self.is_within_line = !piece.ends_with(b"\n");
            ready = if self.is_within_line { ready } else { self.held.len() };
        }
        if bytes.is_empty() || self.held.len() - ready > LONGEST_HELD_LINE {
            ready = self.held.len();
        }
        if ready == 0 {
            return Ok(());
        }
        let lines: Vec<u8> = self.held.drain(..ready).collect();
        let file = File::options().append(true).create(true).open(&self.path);
        file.and_then(|mut file| file.write_all(&lines)).map_err(|cause| explain(&self.path, cause))
    }
}
