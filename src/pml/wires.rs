//! The transports, and which of them leads to each peer.

use super::directory::Directory;
use super::engine::State;
use super::packet::Header;
use super::receive::Reach;
use super::remote::Remote;
use super::shm::{self, Shm};
use super::{Peer, engine};
use crate::error::Result;
use crate::runtime::Job;
use crate::runtime::settings::{self, Transport};

pub struct Wires {
    pub shm: Shm,
    /// Opened when a peer is off this host.
    pub remote: Option<Box<Remote>>,
    pub directory: Directory,
    /// The setting that sends everything through the fabric.
    pub fabric_only: bool,
    pub packets_sent: u64,
}

impl Wires {
    pub fn open(job: &'static Job) -> Result<Wires> {
        let fabric_only = settings::get().transport == Transport::Fabric;
        let shm = Shm::open(job)?;
        let spread = job.local_ranks().len() < job.size() as usize;
        let remote = if spread || (fabric_only && job.size() > 1) { Some(Remote::open_for_job(job)?) } else { None };
        Ok(Wires { shm, remote, directory: Directory::new(job), fabric_only, packets_sent: 0 })
    }

    pub fn close(&mut self) {
        if let Some(remote) = self.remote.take() {
            remote.close(&self.directory);
        }
        self.shm.set_closed(true);
    }

    pub fn shares_memory(&self, peer: Peer) -> bool {
        self.shm.has_outlet(peer) || peer == engine::me() || (!self.fabric_only && self.shm.reaches(peer))
    }

    /// The fabric, if that is the way to `peer`.
    pub fn remote_for(&mut self, peer: Peer) -> Option<&mut Remote> {
        if self.shares_memory(peer) { None } else { self.remote.as_deref_mut() }
    }

    /// The longest payload of one packet to `peer`.
    pub fn max_payload(&mut self, peer: Peer) -> usize {
        self.remote_for(peer).map_or(shm::MAX_PAYLOAD, |remote| remote.max_payload())
    }

    /// False if there is no room now. An error means that `peer` cannot be reached.
    pub fn try_send(&mut self, peer: Peer, header: Header, bytes: usize, fill: impl FnOnce(&mut [u8])) -> Result<bool> {
        let local = self.shares_memory(peer);
        let sent = match &mut self.remote {
            Some(remote) if !local => remote.try_send(&self.directory, peer, header, bytes, fill),
            _ => {
                if !self.shm.has_outlet(peer) {
                    self.shm.open_outlet(peer)?;
                }
                self.shm.try_send(peer, header, bytes, fill)
            }
        };
        self.packets_sent += u64::from(sent);
        Ok(sent)
    }

    #[inline]
    pub fn poll(&mut self, reach: Reach, state: &mut State) -> bool {
        let moved = self.shm.poll(&mut state.deliverer(reach));
        moved | self.remote.as_mut().is_some_and(|remote| remote.poll(&self.directory, state))
    }

    pub fn is_flushed(&self) -> bool {
        self.remote.as_ref().is_none_or(|remote| remote.is_flushed())
    }
}
