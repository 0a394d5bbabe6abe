//! A lane: the matching queues, requests and transports of some communicators.
//!
//! Lanes share nothing, so threads on different ones run in parallel. Ordering and wildcards stay within one.
//! Its methods are in `transmit`, `rendezvous`, `step` and `requests`, and each calls only those named before it.

mod backlog;
mod bounce;
mod bundle;
mod device;
mod flow_control;
pub mod labels;
pub mod mail;
pub mod records;
mod rendezvous;
mod requests;
pub mod state;
mod step;
mod transmit;

use super::ids::{Peer, RequestId};
use super::protocol::select::{Path, Policy};
use super::transport::{Transports, shm};
use crate::error::Result;
use crate::runtime::{Job, settings};
use state::State;

pub struct Lane {
    pub transports: Transports,
    pub state: State,
    pub packets_sent: u64,
    /// See [`Policy::always_eager_below`]. Zero while each message needs a label.
    eager_below: usize,
    policy: Policy,
    me: Peer,
    /// Receives that have sent a CTS for data which they could also get.
    gettable: Vec<RequestId>,
    /// Whether the latest long send began with a receive under way, and no long receive has gone without a send since.
    expects_sends: bool,
    burst: bundle::Burst,
}

impl Lane {
    pub fn open(job: &'static Job, number: usize) -> Result<Lane> {
        let (transports, policy) = (Transports::open(job, number)?, Policy::new(settings::get()));
        let (state, eager_below, me) = (State::default(), policy.always_eager_below(), Peer(job.id().rank));
        Ok(Lane {
            transports,
            state,
            packets_sent: 0,
            eager_below,
            policy,
            me,
            gettable: Vec::new(),
            expects_sends: false,
            burst: Default::default(),
        })
    }

    pub fn label_all_messages(&mut self) {
        self.eager_below = 0;
    }

    fn path_to(&self, peer: Peer) -> Path {
        match self.transports.is_remote(peer) {
            _ if peer == self.me => Path::Own,
            true => Path::Fabric,
            false => Path::Shm { is_crowded: self.transports.shm.is_crowded(), swapped_payload: shm::MIGRATORY },
        }
    }
}
