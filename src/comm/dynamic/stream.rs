//! Two roots' exchanges over a socket that never blocks.

use crate::comm::bridge::Link;
use crate::error::{Error, Result};
use crate::runtime::frames::{Connection, framed, unless_blocked};
use crate::{error, pml};
use std::io::{self, Write};

/// Room for the cards of millions of processes.
const LONGEST_FRAME: usize = 1 << 30;

/// [`Link::swap`], which also ends when `check` fails.
///
/// Both leaders send first, so this reads as it writes: two long frames would otherwise block each other.
pub fn swap_while(connection: &mut Connection, message: &[u8], check: impl Fn() -> Result<()>) -> Result<Vec<u8>> {
    let frame = framed(message);
    let (mut unsent, mut received) = (&frame[..], None);
    let mut step = || {
        if received.is_none() {
            received = connection.try_receive(LONGEST_FRAME)?;
        }
        match unless_blocked(connection.write(unsent)) {
            Ok(sent) => unsent = &unsent[sent.unwrap_or(0)..],
            // What the other side said before it hung up explains more than a failed write does.
            Err(_) => unsent = &[],
        }
        Ok(received.take_if(|_| unsent.is_empty()))
    };
    pml::wait_outside(|| step().map_err(broken).transpose().or_else(|| check().err().map(Err)))
}

impl Link for Connection {
    fn swap(&mut self, message: &[u8]) -> Result<Vec<u8>> {
        swap_while(self, message, || Ok(()))
    }

    /// The other side sees the connection close.
    fn give_up(&mut self, message: &[u8]) {
        self.try_send(message).ok();
    }
}

fn broken(error: io::Error) -> Error {
    error!(Port, "the connection to the other group's root failed: {error}")
}
