//! The engine's view of the fabric: peers on other hosts.

use super::Peer;
use super::directory::Directory;
use super::engine::State;
use super::ledger::Id;
use super::packet::Header;
use crate::bail;
use crate::error::Result;
use crate::runtime::Job;
use crate::runtime::protocol::Traffic;
use std::os::fd::RawFd;

#[expect(dead_code, reason = "no fabric can be opened yet")]
pub enum Sleep {
    No,
    OnFd(RawFd),
    Briefly,
}

pub enum Remote {}

#[expect(unused_variables, reason = "no fabric can be opened yet")]
impl Remote {
    /// Opens the fabric and publishes its address to the job. All ranks call this together.
    pub fn open_for_job(job: &'static Job) -> Result<Box<Remote>> {
        Self::open(job)
    }

    /// Opens the fabric, to reach processes of other jobs.
    pub fn open(job: &'static Job) -> Result<Box<Remote>> {
        bail!(UnsupportedOperation, "this build cannot reach other hosts")
    }

    pub fn address(&self) -> Vec<u8> {
        match *self {}
    }

    pub fn max_payload(&self) -> usize {
        match *self {}
    }

    pub fn try_send(
        &mut self, directory: &Directory, peer: Peer, header: Header, bytes: usize, fill: impl FnOnce(&mut [u8]),
    ) -> Result<bool> {
        match *self {}
    }

    pub unsafe fn expect_bulk(&mut self, peer: Peer, start: *mut u8, bytes: usize, receive: Id) -> Result<u64> {
        match *self {}
    }

    pub unsafe fn send_bulk(&mut self, peer: Peer, start: *const u8, bytes: usize, key: u64, send: Id) -> Result<()> {
        match *self {}
    }

    /// Reports to `State::deliver`, `State::on_bulk_done` and `Failures::report`.
    pub fn poll(&mut self, directory: &Directory, state: &mut State) -> bool {
        match *self {}
    }

    pub fn forget(&mut self, peer: Peer) {
        match *self {}
    }

    pub fn is_flushed(&self) -> bool {
        match *self {}
    }

    pub fn prepare_sleep(&mut self) -> Sleep {
        match *self {}
    }

    /// Packets and bulk transfers exchanged with each peer.
    pub fn traffic(&self, directory: &Directory) -> Vec<Traffic> {
        match *self {}
    }
}
