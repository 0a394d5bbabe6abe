//! Names the frames of stacks: from where MPI was called, and where a rank crashed.

use super::protocol::Caller;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Command, Stdio};

/// Far below the limit on a command's length.
const ADDRESSES_AT_ONCE: usize = 4096;

/// For each frame, its function and line and those that it is inlined in, as far as the file's symbols and binutils'
/// `addr2line` tell; else the file and address.
pub struct Symbols<'a>(BTreeMap<&'a Caller, Vec<String>>);

impl<'a> Symbols<'a> {
    pub fn of(stacks: impl IntoIterator<Item = &'a [Caller]>) -> Self {
        let frames = Vec::from_iter(stacks.into_iter().flat_map(without_start_up).collect::<BTreeSet<_>>());
        let batches = frames.chunk_by(|one, next| one.file == next.file).flat_map(|it| it.chunks(ADDRESSES_AT_ONCE));
        Self(batches.flat_map(|batch| batch.iter().copied().zip(look_up(batch))).collect())
    }

    /// One of the stacks, innermost first. A function that calls itself is counted.
    pub fn describe(&self, stack: &[Caller]) -> Vec<String> {
        let places: Vec<_> = without_start_up(stack).iter().flat_map(|frame| &self.0[frame]).collect();
        let count = |run: &[&String]| match run.len() {
            1 => run[0].clone(),
            times => format!("{}, {times} times", run[0]),
        };
        places.chunk_by(|one, next| one == next).map(count).collect()
    }
}

/// The innermost place of each frame. They need not be of one stack.
pub fn describe_all(frames: &[Caller]) -> Vec<String> {
    let symbols = Symbols::of(frames.chunks(1));
    frames.iter().map(|frame| symbols.0[frame][0].clone()).collect()
}

pub fn file_name(frame: &Caller) -> &str {
    Path::new(&frame.file).file_name().and_then(|name| name.to_str()).unwrap_or("?")
}

/// Leaves out the C library's frames at the bottom, and the program's entry point below those.
fn without_start_up(stack: &[Caller]) -> &[Caller] {
    let is_of_libc = |frame: &Caller| ["libc.so", "libpthread.so"].iter().any(|it| file_name(frame).starts_with(it));
    match stack {
        [above @ .., below, _] if is_of_libc(below) => {
            above.iter().rposition(|frame| !is_of_libc(frame)).map_or(stack, |last| &stack[..=last])
        }
        _ => stack,
    }
}

/// The frames are of one file.
fn look_up(frames: &[&Caller]) -> Vec<Vec<String>> {
    let mut command = Command::new("addr2line");
    command.args(["--addresses", "--inlines", "--functions", "--demangle", "--basenames", "--exe"]);
    command.arg(&frames[0].file).args(frames.iter().map(|frame| format!("{:#x}", frame.address)));
    // What puts Tutti into a rank has no business in the tool.
    command.env_remove("LD_AUDIT").env_remove("LD_PRELOAD");
    // It would otherwise ask a server for debugging information, and keep the user waiting.
    let output = command.env_remove("DEBUGINFOD_URLS").stdin(Stdio::null()).output();
    let text = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    let mut answers = lines.split(|line| line.starts_with("0x")).skip(1);
    let describe = |frame: &&Caller| {
        let pairs = answers.next().filter(|lines| lines.len() > 1).unwrap_or(&["?", "?"]).chunks_exact(2);
        pairs.map(|pair| place(frame, pair[0], pair[1])).collect()
    };
    frames.iter().map(describe).collect()
}

fn place(frame: &Caller, function: &str, line: &str) -> String {
    let is_known = |text: &str| !text.contains('?') && !text.ends_with(":0");
    match (is_known(function), is_known(line)) {
        (true, true) => format!("{function} ({})", line.split(" (").next().unwrap_or(line)),
        (true, false) => format!("{function} ({})", file_name(frame)),
        (false, _) => format!("{}+{:#x}", file_name(frame), frame.address),
    }
}
