//! Names the place in a program from which MPI was called.

use std::path::Path;
use std::process::{Command, Stdio};
use tutti::runtime::protocol::Caller;

/// The function and line, as far as the file's symbols and binutils' `addr2line` tell; else the file and address.
pub fn describe(caller: &Caller) -> String {
    let address = format!("{:#x}", caller.address);
    let mut command = Command::new("addr2line");
    command.args(["--functions", "--demangle", "--basenames", "--exe"]).arg(&caller.file).arg(&address);
    // It would otherwise ask a server for debugging information, and keep the user waiting.
    let output = command.env_remove("DEBUGINFOD_URLS").stdin(Stdio::null()).output();
    let text = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let mut known = text.lines().map(|line| Some(line).filter(|line| !line.contains('?') && !line.ends_with(":0")));
    let file = Path::new(&caller.file).file_name().unwrap_or_default().display();
    match (known.next().flatten(), known.next().flatten()) {
        (Some(function), Some(line)) => format!("{function} ({})", line.split(" (").next().unwrap_or(line)),
        (Some(function), None) => format!("{function} ({file})"),
        (None, _) => format!("{file}+{address}"),
    }
}
