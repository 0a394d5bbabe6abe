//! The most that a launch may ask for. Each limit is far above real use, so more is a slip, and is refused at once.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Of a job, and the slots of a list of hosts. No number on the command line is larger.
pub const RANKS: u32 = 1 << 22;
/// Running at once, of all jobs together.
pub const RANKS_PER_HOST: u32 = 1 << 13;
pub const HOSTS: usize = 1 << 16;
pub const HOST_NAME_BYTES: usize = 255;
pub const PROGRAMS: usize = 1 << 16;
pub const HOST_FILE_MIB: u64 = 64;
pub const CONFIG_FILE_MIB: u64 = 16;

pub fn positive(text: &str) -> Option<u32> {
    text.parse().ok().filter(|number| (1..=RANKS).contains(number))
}

/// Reads a file of the user's, which may be endless. It is UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path, kind: &str, most_mib: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((most_mib << 20) + 1).read_to_end(&mut bytes))
        .map_err(|cause| format!("cannot read the {kind} {}: {cause}", path.display()))?;
    if bytes.len() as u64 > most_mib << 20 {
        return Err(format!("the {kind} {} is larger than the limit of {most_mib} MiB", path.display()));
    }
    // Files that were joined have further marks.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace('\u{feff}', ""))
}

/// The lines of `text` with their numbers, trimmed, and without the empty ones. Any system's line ends will do.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// The start of a text of any length, for a message.
pub fn excerpt(text: &str) -> String {
    const SHOWN: usize = 80;
    let start: String = text.chars().take(SHOWN).collect();
    format!("\"{}{}\"", start.escape_debug(), if start.len() < text.len() { "..." } else { "" })
}
