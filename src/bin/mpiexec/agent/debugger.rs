//! Finds a debugger among a rank's processes.

use std::fs;

/// With any prefix or suffix after a hyphen, as in `cuda-gdb` and `lldb-14`.
const NAMES: [&str; 3] = ["gdb", "rocgdb", "lldb"];

/// One that has a terminal of its own, as under `xterm`, is in another group.
pub fn in_group(leader: u32) -> Option<u32> {
    let mut pids = fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.find(|pid| {
        fs::read_to_string(format!("/proc/{pid}/stat")).ok().and_then(|it| debugger_group(&it)) == Some(leader)
    })
}

/// The process group, if this is the `stat` of a debugger.
fn debugger_group(stat: &str) -> Option<u32> {
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    name.split('-').find(|word| NAMES.contains(word))?;
    fields.split_whitespace().nth(2)?.parse().ok()
}
