//! The transport between hosts, on libfabric. It moves bytes, and knows nothing of matching.
//!
//! One reliable-datagram endpoint serves all peers, and the provider connects to each at the first send. Packets travel
//! in frames that show the receiver's password and carry a sequence number and credit. Long transfers are in `rdma`.

mod blocks;
mod cache;
mod closing;
mod datagrams;
mod descriptors;
mod domain;
mod endpoint;
mod frame;
mod library;
mod link;
mod networks;
mod probe;
mod provider;
mod rdma;
mod receive;
mod recovery;
mod route;
mod send;
mod sys;
mod upkeep;
mod window;

#[cfg(test)]
mod layout_test;
#[cfg(test)]
mod tests;

pub use domain::{Exposure, Place};
pub use endpoint::Sleep;
pub use link::Direction;
pub use networks::Survey;
pub use provider::{Offer, Offers};
pub use route::{Network, Reach, Route, Subnet};

use crate::error::{Error, Result};
use crate::pml::ids::Peer;
use crate::pml::packet::Token;
use crate::runtime::ProcessId;
use crate::{ensure, error, os};
use domain::{Block, Domain};
use endpoint::{Completion, Endpoint, Limits};
use frame::{Address, Header, Kind, Password};
use link::{Links, Posted, State, Target};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// Through the kernel, a round trip to ask for a message costs about as much as copying this many bytes twice.
const SOFTWARE_PAYLOAD: usize = 192 << 10;
/// On a network card that round trip is short, and every buffer is pinned.
const HARDWARE_PAYLOAD: usize = 16 << 10;
/// Room for the engine's header, so that the payloads above fit whole.
const PACKET_HEADER: usize = 64;
/// For this long after a frame, more are likely to follow.
const LULL: Duration = Duration::from_millis(5);
const INBOXES: usize = 32;
/// Inboxes are filled in turn, so few long ones stay in the cache. Each peer adds one, as it may stall in a frame.
/// Only TCP leaves frames with their sender while there is none. Other providers would copy them aside.
const FIRST_TCP_INBOXES: usize = 3;

/// What a poll reports. None of these may call back into the fabric.
pub trait Events {
    /// `None` if the process has not been introduced yet. Its frames are then held, and a later poll asks again.
    fn identify(&mut self, process: ProcessId) -> Option<Peer>;
    /// For answering a peer that we have never sent to.
    fn address_of(&mut self, peer: Peer) -> Result<Vec<u8>>;
    fn packet(&mut self, from: Peer, packet: &[u8]);
    /// The fabric has let go of the buffer. After a failure, any part of the data may have moved.
    fn transferred(&mut self, peer: Peer, token: Token, has_succeeded: bool);
    /// Nothing more can be sent to the peer. Its transfers stay unfinished until it is forgotten.
    fn unreachable(&mut self, peer: Peer, error: Error);
    /// No connection to the peer could be made for a good while. The attempts go on.
    fn delayed(&mut self, peer: Peer, error: Error);
    /// The provider has reported an error that belongs to no peer. What it may have lost is sent again.
    fn mishap(&mut self, error: Error);
    /// The endpoint itself no longer works.
    fn failed(&mut self, error: Error);
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Registers memory even if the provider could do without.
    pub always_register: bool,
    /// The process goes on when another of its own job dies.
    pub outlives_peers: bool,
    /// How long a peer may be out of reach before it is given up.
    pub patience: Duration,
    /// How many ranks of the job are reached through the fabric.
    pub peers: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub frames_sent: u64,
    pub frames_received: u64,
    /// Malformed, too long, cut short, or without the password.
    pub frames_refused: u64,
    pub frames_resent: u64,
    /// That the provider has reported as completions.
    pub errors: u64,
    /// Reads and writes that have succeeded.
    pub transfers: u64,
    /// Buffers that could not be registered, and transfers that failed.
    pub fallbacks: u64,
    pub registrations: u64,
    /// Peers whose address has been looked up.
    pub connections: u64,
}

/// Something for the next poll to hand on.
enum Notice {
    Arrived(Block, Option<usize>),
    Transferred(Peer, Token, bool),
    Unreachable(Peer, Error),
    Delayed(Peer, Error),
    Mishap(Error),
    Failed(Error),
}

pub struct Fabric {
    /// First, so that it closes before any buffer is freed.
    endpoint: Endpoint<Posted>,
    route: Route,
    limits: Limits,
    options: Options,
    me: ProcessId,
    password: Password,
    address: Vec<u8>,
    /// Where this process listens, under a TCP provider.
    listener: Option<SocketAddr>,
    max_packet: usize,
    links: Links,
    /// The peers with something queued.
    listed: Vec<Peer>,
    /// Whether the provider has lately turned down a send for lack of a descriptor.
    lacks_descriptor: bool,
    shortage: descriptors::Shortage,
    kept_up: Instant,
    /// Whether anything has happened since the last idle poll, and when that last found so.
    has_moved: bool,
    moved: Instant,
    /// What `moved` was when the connections last got their keepalive.
    kept_alive: Instant,
    looks: u32,
    blocks: blocks::Blocks,
    /// Why a packet has found no block since the last survey, and for how many surveys in a row none has.
    lack_of_blocks: Option<Error>,
    surveys_without_blocks: u32,
    cache: cache::Cache,
    inboxes: usize,
    /// The ranks of this job that have spoken.
    heard: u32,
    /// The receive buffers that the provider does not hold.
    idle_inboxes: Vec<Posted>,
    /// Empty between polls; kept for its capacity.
    finished: Vec<Completion<Posted>>,
    notices: VecDeque<Notice>,
    unidentified: Vec<Vec<u8>>,
    /// The transfers of all links that have not ended.
    transferring: u32,
    counters: Counters,
}

impl Fabric {
    pub fn open(offer: &Offer, me: ProcessId, secret: &[u8; 16], options: Options) -> Result<Fabric> {
        Self::try_open(offer, me, secret, options).map_err(|error| {
            let Route { provider, interface, is_card, .. } = &offer.route;
            let limit = if *is_card { format!(", {}", domain::pinning_limit()) } else { String::new() };
            error.context(format_args!("opening {provider} on {interface}{limit}"))
        })
    }

    fn try_open(offer: &Offer, me: ProcessId, secret: &[u8; 16], options: Options) -> Result<Fabric> {
        let (route, info) = (offer.route.clone(), offer.info.clone());
        if route.listens_on_tcp() {
            // Connections must not use up what the program counts on. Each may have a probe beside it.
            descriptors::allow_more(2 * u64::from(options.peers));
        }
        let password = Password::of(me, secret);
        let open = || Endpoint::open(Domain::open(info, password, options.always_register)?, route.sleeps_cheaply());
        let endpoint = offer.tuned(open)?;
        let limits = endpoint.limits();
        let payload = if route.is_card { HARDWARE_PAYLOAD } else { SOFTWARE_PAYLOAD };
        let inboxes = if route.listens_on_tcp() { FIRST_TCP_INBOXES } else { INBOXES };
        let name = endpoint.name()?;
        let mut fabric = Fabric {
            address: Address { password, provider: &route.provider, name: &name }.to_bytes(),
            listener: provider::socket_address(&name).filter(|_| route.listens_on_tcp()),
            max_packet: (PACKET_HEADER + payload).min(limits.message_bytes - Header::BYTES),
            endpoint,
            route,
            limits,
            options,
            me,
            password,
            links: Links::default(),
            listed: Vec::new(),
            lacks_descriptor: false,
            shortage: Default::default(),
            kept_up: Instant::now(),
            has_moved: false,
            moved: Instant::now(),
            kept_alive: Instant::now(),
            looks: 0,
            blocks: Default::default(),
            lack_of_blocks: None,
            surveys_without_blocks: 0,
            cache: Default::default(),
            inboxes: 0,
            heard: 0,
            idle_inboxes: Vec::new(),
            finished: Vec::new(),
            notices: VecDeque::new(),
            unidentified: Vec::new(),
            transferring: 0,
            counters: Counters::default(),
        };
        (0..inboxes).try_for_each(|_| fabric.add_inbox())?;
        fabric.post_inboxes()?;
        Ok(fabric)
    }

    /// Lets whoever has it send to this process, so it must be kept as private as the job's secret.
    pub fn address(&self) -> &[u8] {
        &self.address
    }

    pub fn route(&self) -> &Route {
        &self.route
    }

    #[inline]
    pub fn max_packet(&self) -> usize {
        self.max_packet
    }

    pub fn counters(&self) -> Counters {
        Counters { registrations: self.endpoint.domain().registrations(), ..self.counters }
    }

    /// The packets sent to each peer, and received from it.
    pub fn traffic(&self) -> impl Iterator<Item = (Peer, u64, u64)> {
        self.links.iter().map(|(peer, link)| (peer, link.sent, link.received))
    }

    #[inline]
    pub fn is_connected(&self, peer: Peer) -> bool {
        self.links.get(peer).is_some_and(|link| link.target.is_some())
    }

    /// Starts to connect. Packets are turned down until the provider has taken a first, empty frame: one that was left
    /// waiting for the connection would not leave before this process's next call.
    pub fn connect(&mut self, peer: Peer, address: impl FnOnce() -> Result<Vec<u8>>) {
        self.send_control(peer, Kind::Credit, address);
    }

    /// Finds out if a peer has died, when it is called now and then. With `patience`, nobody else would tell.
    pub fn knock(&mut self, peer: Peer, patience: Option<Duration>, address: impl FnOnce() -> Result<Vec<u8>>) {
        let link = self.links.entry(peer);
        link.patience = patience;
        if link.state == State::Open && link.is_idle() {
            self.send_control(peer, Kind::Credit, address);
        }
    }

    /// Whether a packet has been meant for the peer, or it has been reached or heard. It then says goodbye if it closes.
    pub fn has_met(&self, peer: Peer) -> bool {
        self.links.get(peer).is_some_and(|link| link.has_spoken || link.was_connected || link.is_wanted)
    }

    pub fn has_departed(&self, peer: Peer) -> bool {
        self.links.get(peer).is_some_and(|link| link.state == State::Departed)
    }

    /// Sends a frame without a body. False if it cannot.
    fn send_control(&mut self, to: Peer, kind: Kind, address: impl FnOnce() -> Result<Vec<u8>>) -> bool {
        self.is_ready_for(to, address) && self.send_frame(to, kind, 0, |_| {})
    }

    /// Whether frames can go to a peer, whose address may not have been needed before.
    fn is_ready_for(&mut self, peer: Peer, address: impl FnOnce() -> Result<Vec<u8>>) -> bool {
        let is_given_up = |link: &link::Link| matches!(link.state, State::Broken | State::Forgotten);
        if !is_given_up(self.links.entry(peer))
            && !self.is_connected(peer)
            && let Err(error) = address().and_then(|address| self.resolve(peer, &address))
        {
            self.break_link(peer, error);
        }
        !is_given_up(self.links.entry(peer)) && self.is_connected(peer)
    }

    fn resolve(&mut self, peer: Peer, address: &[u8]) -> Result<()> {
        let Address { password, provider, name } =
            Address::parse(address).ok_or_else(|| error!(Other, "its fabric address is malformed"))?;
        let own = &self.route.provider;
        ensure!(provider == own, Other, "it uses the provider {provider}, and this process {own}: set FI_PROVIDER");
        os::descriptors::reserve_standard();
        let destination = self.endpoint.resolve(name)?;
        let socket = provider::socket_address(name).filter(|_| self.route.listens_on_tcp());
        self.links.entry(peer).target = Some(Target { destination, password, socket });
        self.counters.connections += 1;
        Ok(())
    }

    /// To be called before a poll, which may open or accept a socket. That must not take the number of a standard stream
    /// that the program has closed. Once all ranks have connected, the idle looks will do.
    #[inline]
    pub fn guard_standard_streams(&self, knows_other_jobs: bool) {
        if self.listener.is_some() && (knows_other_jobs || self.heard < self.options.peers) {
            os::descriptors::reserve_standard();
        }
    }

    /// True if anything happened.
    pub fn poll(&mut self, events: &mut impl Events) -> bool {
        let mut has_moved = !self.unidentified.is_empty() && self.readmit_unidentified(events);
        has_moved |= self.harvest() || !self.notices.is_empty();
        while let Some(notice) = self.notices.pop_front() {
            match notice {
                Notice::Arrived(block, bytes) => self.empty_inbox(block, bytes, events),
                Notice::Transferred(peer, ..) | Notice::Unreachable(peer, _) if self.is_gone(peer, &notice) => {}
                Notice::Transferred(peer, token, has_succeeded) => events.transferred(peer, token, has_succeeded),
                Notice::Mishap(error) => events.mishap(error),
                Notice::Unreachable(peer, error) => events.unreachable(peer, error),
                Notice::Delayed(peer, error) => events.delayed(peer, error),
                Notice::Failed(error) => events.failed(error),
            }
        }
        if let Err(error) = self.post_inboxes() {
            events.failed(error);
        }
        has_moved |= !self.listed.is_empty() && self.resume_sending();
        self.has_moved |= has_moved;
        if !has_moved {
            self.keep_up(events);
        }
        has_moved
    }

    /// Nothing is reported of the dead, and it is no fault that a peer which has said goodbye cannot be reached.
    fn is_gone(&mut self, peer: Peer, notice: &Notice) -> bool {
        let state = self.links.entry(peer).state;
        state == State::Forgotten || (state == State::Departed && matches!(notice, Notice::Unreachable(..)))
    }

    /// Drops all traffic with a dead peer.
    pub fn forget(&mut self, peer: Peer) {
        self.drop_queues(peer);
        if std::mem::replace(&mut self.links.entry(peer).state, State::Forgotten) != State::Departed {
            self.replace_inbox();
        }
    }

    /// Whether all data has left this process.
    pub fn is_flushed(&self) -> bool {
        self.links.iter().all(|(_, link)| link.is_flushed())
    }

    pub fn is_transferring(&self) -> bool {
        self.transferring > 0
    }

    /// To be called after a poll in which nothing happened.
    pub fn prepare_sleep(&mut self) -> Sleep {
        if !self.notices.is_empty() {
            return Sleep::No;
        }
        match self.endpoint.prepare_sleep() {
            Sleep::OnFd(_) if !self.listed.is_empty() || !self.idle_inboxes.is_empty() => Sleep::Briefly,
            Sleep::Briefly if self.is_transferring() || self.moved.elapsed() < LULL => Sleep::Reluctantly,
            sleep => sleep,
        }
    }
}
