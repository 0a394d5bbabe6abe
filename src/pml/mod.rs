//! Messages: matching, requests and progress, over shared memory and the fabric.
//!
//! Layers above see a [`Channel`], start [`Transfer`]s on it, and wait through [`wait_until`]. Progress reaches them
//! only as [`Task`]s and as handlers of active messages and deaths.

mod active;
mod buffered;
mod channel;
mod closed;
mod directory;
mod engine;
pub mod express;
pub mod fabric;
mod failure;
mod fetch;
mod head;
mod ids;
mod ledger;
mod matching;
mod members;
mod outbox;
mod overtaking;
mod packet;
mod partitioned;
mod picture;
mod receive;
mod remote;
mod request;
mod send;
mod shm;
mod sleep;
mod stash;
mod task;
mod threads;
mod throttle;
mod transfer;
mod wait;
mod watch;
mod wires;
mod yielding;

pub use active::{Service, is_congested, on_message, post};
pub use buffered::Allowance;
pub use channel::{Channel, channel_of};
pub use closed::has_closed;
pub use directory::{
    adopt, adopted_peers, alarm, card, card_of, host, is_reachable, peer_of, process_id, shares_memory, wake,
};
pub use engine::{
    flush, is_started, keep_moving, keep_moving_now, me, packets_received, packets_sent, progress, start, stop,
};
pub use failure::{check_members, deaths, declare_dead, has_anything_failed, is_dead, on_death, strikes};
pub use fetch::{unpack_long, with_single_copies};
pub use ids::{Context, Mode, Peer, Rank, Status, Tag};
pub use ledger::Outcome;
pub use members::Members;
pub use overtaking::has_overtaken;
pub use partitioned::{PartitionedReceive, PartitionedSend};
pub use picture::{Awaited, unmatched_messages};
pub use receive::{Message, claim, irecv, probe, recv, recv_bytes};
pub use remote::fabric_counters;
pub use request::Request;
pub use send::{EAGER_LIMIT, isend, send};
pub use shm::{Alarm, LONG_PIECE, Reading, Route, Writing};
pub use task::{Signal, Task, block_on, poll_until, spawn, yield_now};
pub use threads::{offload, start_progress_thread};
pub use transfer::{Transfer, is_quiet};
pub use wait::{
    has_own_core, linger_until, progress_once, spin_until, test, test_for, wait_for, wait_outside, wait_until,
};
pub use watch::{Watcher, is_off as is_unwatched, watch};
