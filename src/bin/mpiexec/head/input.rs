//! Forwards standard input to a rank that cannot have the descriptor itself: a terminal's, or one on another host.

use super::fleet::{Fleet, HostId};
use crate::buffers::CHUNK;
use crate::messages::Order;
use std::io::{self, ErrorKind, Read};
use std::time::{Duration, Instant};
use tutti::os::poll::PollSet;
use tutti::os::signals;

/// Nothing tells a running job that the shell has brought it to the foreground.
const FOREGROUND_CHECK: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Feed {
    /// None once the input has ended.
    host: Option<HostId>,
    is_waiting: bool,
}

impl Feed {
    pub fn to(host: HostId) -> Self {
        Self { host: Some(host), is_waiting: false }
    }

    pub fn register<T>(&self, set: &mut PollSet<T>, token: T) -> Option<Instant> {
        self.host.filter(|_| !self.is_waiting)?;
        if !signals::is_in_foreground() {
            return Some(Instant::now() + FOREGROUND_CHECK);
        }
        set.read(io::stdin(), token);
        None
    }

    pub fn forward(&mut self, fleet: &mut Fleet) {
        let Some(host) = self.host.filter(|_| signals::is_in_foreground()) else { return };
        // Larger than the buffer of `Stdin`, which therefore keeps nothing from `poll`.
        let mut bytes = vec![0; CHUNK];
        match io::stdin().read(&mut bytes) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return,
            outcome => bytes.truncate(outcome.unwrap_or(0)),
        }
        (self.host, self.is_waiting) = (self.host.filter(|_| !bytes.is_empty()), true);
        fleet.send(host, Order::Input { bytes });
    }

    pub fn taken(&mut self) {
        self.is_waiting = false;
    }
}
