//! Finds the processes that a rank's command has started.

use std::collections::BTreeMap;
use std::fs;

/// With any prefix or suffix after a hyphen, as in `cuda-gdb` and `lldb-14`.
const DEBUGGERS: [&str; 3] = ["gdb", "rocgdb", "lldb"];

struct Process {
    pid: u32,
    name: String,
    parent: u32,
    group: u32,
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        let mut numbers = fields.split_whitespace().skip(1).map(|field| field.parse().ok());
        Some(Self { pid, name: name.to_owned(), parent: numbers.next()??, group: numbers.next()?? })
    }
}

fn all() -> impl Iterator<Item = Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| Process::read(entry.ok()?.file_name().to_str()?.parse().ok()?))
}

/// One that has a terminal of its own, as under `xterm`, is in another group.
pub fn debugger_in_group(leader: u32) -> Option<u32> {
    let is_debugger = |process: &Process| process.name.split('-').any(|word| DEBUGGERS.contains(&word));
    all().find(|process| process.group == leader && is_debugger(process)).map(|process| process.pid)
}

/// A process and its descendants.
pub fn tree(root: u32) -> Vec<u32> {
    let mut children: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    all().for_each(|process| children.entry(process.parent).or_default().push(process.pid));
    let (mut tree, mut next) = (vec![root], 0);
    while let Some(pid) = tree.get(next) {
        tree.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    tree
}
