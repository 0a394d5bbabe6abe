//! The PMI-1 wire protocol: lines of `key=value` words over a socket. Hydra, Slurm and Tutti's `mpiexec` serve it.

use super::launcher::Exchange;
use super::protocol::{Reply, Request};
use super::wire::{Wire, from_hex, to_hex};
use super::{Placement, wire};
use crate::error::Result;
use crate::{bail, ensure, error};
use std::cell::{OnceCell, RefCell};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

/// Room for a spawn request with the longest arguments and environment that Linux takes, in hexadecimal.
pub const LONGEST_LINE: usize = 16 << 20;

/// One command or answer, without its newline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line(pub String);

impl Line {
    /// Wraps one of Tutti's own messages.
    pub fn carrying(message: &impl Wire) -> Self {
        Self(format!("cmd=tutti data={}", wire::to_hex(&message.encode())))
    }

    /// Unwraps one of Tutti's own messages.
    pub fn carried<T: Wire>(&self) -> Option<T> {
        T::decode(&from_hex(self.0.strip_prefix("cmd=tutti data=")?)?)
    }

    pub fn field(&self, key: &str) -> Option<&str> {
        self.0.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.field(key)?.parse().ok()
    }

    fn is_success(&self) -> bool {
        self.field("rc").is_none_or(|code| code == "0")
    }
}

/// What the server says of its store.
struct Store {
    name: String,
    longest_value: usize,
}

pub struct Client {
    socket: Arc<UnixStream>,
    reader: RefCell<Option<BufReader<UnixStream>>>,
    rank: u32,
    /// Empty until something needs the opening exchange.
    store: OnceCell<Store>,
}

impl Client {
    pub fn new(socket: UnixStream, rank: u32) -> Self {
        Self { socket: Arc::new(socket), reader: RefCell::new(None), rank, store: OnceCell::new() }
    }

    pub(super) fn socket(&self) -> Arc<UnixStream> {
        self.socket.clone()
    }

    fn send(&self, line: &str) -> Result<()> {
        (&*self.socket).write_all(format!("{line}\n").as_bytes()).map_err(lost)
    }

    fn receive(&self) -> Result<Line> {
        let mut reader = self.reader.borrow_mut();
        let reader = match &mut *reader {
            Some(reader) => reader,
            empty => empty.insert(BufReader::new(self.socket.try_clone().map_err(lost)?)),
        };
        let mut line = String::new();
        reader.take(LONGEST_LINE as u64).read_line(&mut line).map_err(lost)?;
        ensure!(line.pop() == Some('\n'), Other, "the launcher closed its connection");
        Ok(Line(line))
    }

    fn try_call(&self, command: &str) -> Result<Line> {
        self.send(command)?;
        self.receive()
    }

    fn call(&self, command: &str) -> Result<Line> {
        let answer = self.try_call(command)?;
        ensure!(answer.is_success(), Other, "the launcher answered `{command:.60}` with `{:.200}`", answer.0);
        Ok(answer)
    }

    fn store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        self.call("cmd=init pmi_version=1 pmi_subversion=1")?;
        let longest_value = self.call("cmd=get_maxes")?.number("vallen_max").filter(|&longest| longest >= 16);
        let name = self.call("cmd=get_my_kvsname")?.field("kvsname").map(str::to_owned);
        let (Some(name), Some(longest_value)) = (name, longest_value) else {
            bail!(Other, "the launcher does not speak PMI-1");
        };
        Ok(self.store.get_or_init(|| Store { name, longest_value }))
    }

    fn get_text(&self, key: &str) -> Result<Option<String>> {
        let answer = self.try_call(&format!("cmd=get kvsname={} key={key}", self.store()?.name))?;
        Ok(answer.field("value").filter(|_| answer.is_success()).map(str::to_owned))
    }

    fn get_number(&self, command: &str, key: &str) -> Result<Option<u32>> {
        self.store()?;
        Ok(self.try_call(command)?.number(key))
    }

    /// Sends one of Tutti's own requests that has no reply.
    pub fn tell(&self, request: &Request) -> Result<()> {
        self.send(&Line::carrying(request).0)
    }

    pub fn ask(&self, request: &Request) -> Result<Reply> {
        self.tell(request)?;
        self.receive()?.carried().ok_or_else(|| error!(Intern, "mpiexec and this library are of different versions"))
    }
}

/// Ends each part of a value but its last.
const MORE: char = '+';

impl Exchange for Client {
    fn placement(&self, size: u32) -> Result<Option<Placement>> {
        Ok(self.get_text("PMI_process_mapping")?.and_then(|text| Placement::from_process_mapping(&text, size)))
    }

    fn appnum(&self) -> Result<Option<u32>> {
        self.get_number("cmd=get_appnum", "appnum")
    }

    fn universe_size(&self) -> Result<Option<u32>> {
        self.get_number("cmd=get_universe_size", "size")
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let store = self.store()?;
        // Servers count a command's other words against the line's length, so half the stated room is used.
        let parts: Vec<_> =
            if value.is_empty() { vec![value] } else { value.chunks(store.longest_value / 4).collect() };
        for (index, part) in parts.iter().enumerate() {
            let (name, rank, end) = (&store.name, self.rank, if index + 1 < parts.len() { MORE } else { '.' });
            self.call(&format!("cmd=put kvsname={name} key={key}-{rank}-{index} value={}{end}", to_hex(part)))?;
        }
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        self.store()?;
        self.call("cmd=barrier_in").map(drop)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>> {
        let mut value = Vec::new();
        for index in 0.. {
            let Some(mut text) = self.get_text(&format!("{key}-{rank}-{index}"))? else { return Ok(None) };
            let end = text.pop();
            value.extend(from_hex(&text).ok_or_else(|| error!(Other, "the launcher garbled the value of {key}"))?);
            if end != Some(MORE) {
                break;
            }
        }
        Ok(Some(value))
    }

    fn finalize(&self) -> Result<()> {
        self.call("cmd=finalize").map(drop)
    }

    fn abort(&self, status: u8) {
        // The process ends next, which tells the launcher as much if this does not.
        let _ = self.send(&format!("cmd=abort exitcode={status}"));
    }
}

fn lost(cause: std::io::Error) -> crate::error::Error {
    error!(Other, "the connection to the launcher failed: {cause}")
}
