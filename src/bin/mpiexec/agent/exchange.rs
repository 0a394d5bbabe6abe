//! The values that the ranks of a job publish to each other. Each host has them all, so a look-up stays there.

use crate::messages::Share;
use serde_bytes::{ByteBuf, Bytes};
use std::collections::BTreeMap;
use tutti::runtime::Placement;
use tutti::runtime::wire::Wire;

#[derive(Default)]
pub struct Exchange {
    placement: Placement,
    /// The rank, the key and the value of each put since the last fence.
    fresh: Vec<(u32, String, ByteBuf)>,
    /// The ranks that wait in the fence.
    waiting: Vec<u32>,
    is_reported: bool,
    /// Each host's shares of the fences so far, which are decoded only to answer.
    shares: BTreeMap<u32, Vec<Vec<u8>>>,
}

impl Exchange {
    pub fn new(placement: Placement) -> Self {
        Self { placement, ..Self::default() }
    }

    pub fn put(&mut self, rank: u32, key: String, value: Vec<u8>) {
        self.fresh.push((rank, key, value.into()));
    }

    pub fn get(&self, rank: u32, key: &str) -> Option<Vec<u8>> {
        let shares = self.shares.get(&(rank < self.placement.size()).then(|| self.placement.host_of(rank))?)?;
        let values = shares.iter().filter_map(|share| postcard::from_bytes::<Vec<(u32, &str, &Bytes)>>(share).ok());
        values.flatten().find(|value| (value.0, value.1) == (rank, key)).map(|(.., value)| value.to_vec())
    }

    pub fn enter_fence(&mut self, rank: u32) {
        self.waiting.push(rank);
    }

    pub fn leave_fence(&mut self, rank: u32) {
        self.waiting.retain(|&other| other != rank);
    }

    /// Once for each fence, when all `running` ranks of the host wait in it.
    pub fn take_share(&mut self, running: impl FnOnce() -> usize) -> Option<Share> {
        let first = *self.waiting.first().filter(|_| !self.is_reported && self.waiting.len() >= running())?;
        self.is_reported = true;
        Some(Share { host: self.placement.host_of(first), values: std::mem::take(&mut self.fresh).encode() })
    }

    /// Gives the ranks that may go on.
    pub fn release(&mut self, shares: Vec<Share>) -> Vec<u32> {
        shares.into_iter().for_each(|share| self.shares.entry(share.host).or_default().push(share.values));
        self.is_reported = false;
        std::mem::take(&mut self.waiting)
    }
}
