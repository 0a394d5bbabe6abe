//! `mpiexec`: a head that decides, and on each host an agent that starts and watches the ranks.
//!
//! The agent of the head's own host runs in the head's process, and the others are this program again, reached by
//! ssh or srun. Each process is one thread around one `poll`.

// Rust's own start-up reads /proc/self/maps and sets up signal stacks, which every job would wait for.
#![cfg_attr(not(test), no_main)]

mod agent;
mod binding;
mod buffers;
mod deadlock;
mod head;
mod hosts;
mod limits;
mod messages;
mod mpir;
mod options;
mod pins;
mod ranges;
mod remote;

use options::Command;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::Write;
use tutti::runtime::symbols;

/// Exit statuses of our own. All others are a rank's.
mod status {
    pub const FAILURE: u8 = 1;
    pub const USAGE: u8 = 2;
    pub const TIMEOUT: u8 = 124;
    pub const CANNOT_RUN: u8 = 126;
    pub const NOT_FOUND: u8 = 127;

    pub fn of_signal(signal: i32) -> u8 {
        128 | signal as u8
    }
}

/// Why something did not start: one line for the user, and the status to exit with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub status: u8,
    pub why: String,
}

impl Failure {
    fn new(why: impl ToString) -> Self {
        Self { status: status::FAILURE, why: why.to_string() }
    }

    fn usage(why: String) -> Self {
        Self { status: status::USAGE, why }
    }
}

impl From<std::io::Error> for Failure {
    fn from(cause: std::io::Error) -> Self {
        Self::new(cause)
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn main() -> std::ffi::c_int {
    tutti::os::process::fill_standard_descriptors();
    tutti::os::spawn::allow_more_files();
    let status = run(std::env::args_os().skip(1).collect()).unwrap_or_else(|failure| {
        eprintln!("mpiexec: {}", failure.why);
        failure.status
    });
    status.into()
}

fn run(arguments: Vec<OsString>) -> Result<u8, Failure> {
    match arguments.as_slice() {
        [flag] if flag == remote::AGENT_FLAG => remote::serve(),
        [flag, adoption] if flag == tutti::runtime::ADOPT_FLAG => head::adopt(adoption),
        _ => match options::parse(arguments, std::env::vars_os().collect()).map_err(Failure::usage)? {
            Command::Print(text) => Ok(std::io::stdout().write_all(text.as_bytes()).map(|()| 0)?),
            Command::Launch(options) => head::launch(*options),
        },
    }
}
