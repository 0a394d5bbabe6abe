//! Sends `mpiexec` the stack of a rank that crashes or runs out of time, a line for each frame. A
//! [`super::protocol::Request`] would need the heap.

use super::pmi::Line;
use super::protocol::Caller;
use super::wire::from_hex;
use crate::os::crash;
use std::ffi::OsString;
use std::io::{self, Cursor, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

/// The line after the frames of a rank that has not crashed, but was asked for them.
pub const END_OF_SAMPLE: &str = "cmd=tutti_sampled\n";

pub(super) fn report_to(socket: Arc<UnixStream>, has_time_limit: bool) {
    let for_frames = socket.clone();
    crash::watch(Box::new(move |file, address| _ = send_frame(&for_frames, file, address)));
    if has_time_limit {
        crash::allow_sample(Box::new(move || _ = (&*socket).write_all(END_OF_SAMPLE.as_bytes())));
    }
}

fn send_frame(mut socket: &UnixStream, file: &[u8], address: u64) -> io::Result<()> {
    let mut line = Cursor::new([0; 2048]);
    write!(line, "cmd=tutti_frame address={address} file=")?;
    file.iter().try_for_each(|byte| write!(line, "{byte:02x}"))?;
    writeln!(line)?;
    socket.write_all(&line.get_ref()[..line.position() as usize])
}

pub fn frame_in(line: &Line) -> Option<Caller> {
    line.field("cmd").filter(|&command| command == "tutti_frame")?;
    Some(Caller { file: OsString::from_vec(from_hex(line.field("file")?)?), address: line.number("address")? })
}
