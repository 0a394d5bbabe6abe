//! Names places in a program: from where MPI was called, and where a rank crashed.

use super::protocol::Caller;
use std::path::Path;
use std::process::{Command, Stdio};

/// The function and line, as far as the file's symbols and binutils' `addr2line` tell; else the file and address.
pub fn describe(caller: &Caller) -> String {
    describe_all(std::slice::from_ref(caller)).concat()
}

pub fn describe_all(callers: &[Caller]) -> Vec<String> {
    callers.chunk_by(|one, next| one.file == next.file).flat_map(describe_in_one_file).collect()
}

fn describe_in_one_file(callers: &[Caller]) -> Vec<String> {
    let addresses = || callers.iter().map(|caller| format!("{:#x}", caller.address));
    let mut command = Command::new("addr2line");
    command.args(["--functions", "--demangle", "--basenames", "--exe"]).arg(&callers[0].file).args(addresses());
    // What puts Tutti into a rank has no business in the tool.
    command.env_remove("LD_AUDIT").env_remove("LD_PRELOAD");
    // It would otherwise ask a server for debugging information, and keep the user waiting.
    let output = command.env_remove("DEBUGINFOD_URLS").stdin(Stdio::null()).output();
    let text = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let mut known = text.lines().map(|line| Some(line).filter(|line| !line.contains('?') && !line.ends_with(":0")));
    let file = Path::new(&callers[0].file).file_name().unwrap_or_default().display();
    let places = addresses().map(|address| match (known.next().flatten(), known.next().flatten()) {
        (Some(function), Some(line)) => format!("{function} ({})", line.split(" (").next().unwrap_or(line)),
        (Some(function), None) => format!("{function} ({file})"),
        (None, _) => format!("{file}+{address}"),
    });
    places.collect()
}
