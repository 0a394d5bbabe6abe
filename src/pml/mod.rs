//! Messages: matching, requests and progress, over shared memory and the fabric.
//!
//! Layers above see a [`Channel`], start [`Transfer`]s on it, and wait through [`wait_until`]. Progress reaches them
//! only as [`Task`]s and as handlers of active messages and deaths.
//!
//! Each group of modules below imports only from the groups before it, and no files import each other.

// Values.
mod ids;
mod members;
mod packet;
mod tuner;
mod wake;

// Contexts and matching.
mod barriers;
mod channel;
mod closed;
mod matching;

// Carrying packets; and choosing and following a protocol, without I/O.
mod protocol;
mod transport;

// One of each of the above.
mod lane;

// All lanes, with tasks, active messages and failures.
mod progress;

// Spinning, yielding and sleeping; the library's threads.
mod wait;

// What the layers above call.
mod buffered;
mod lifecycle;
mod partitioned;
mod peers;
mod probe;
mod rdma;
mod request;
mod ticket;
mod transfer;

pub use buffered::Allowance;
pub use channel::{Channel, channel_of, failure_epoch};
pub use closed::has_closed;
pub use ids::{Context, Mode, Outcome, Peer, Rank, Status, Tag};
pub use lane::labels::Watcher;
pub use lane::records::Owner;
pub use lifecycle::{
    direct_sends, fabric_counters, flush, messages_received, open_channel, open_lanes, packets_received, packets_sent,
    start, stop, watch,
};
pub use members::Members;
pub use packet::Key;
pub use partitioned::{PartitionedReceive, PartitionedSend};
pub use peers::{
    adopt, adopted_peers, card, fingerprint, host, is_reachable, peer_of, place_of, process_id, shares_memory,
    sleeper_of, wake,
};
pub use probe::{Message, await_message, claim, probe, recv_bytes};
pub use progress::active::{Service, on_message, post};
pub use progress::failure::{deaths, declare_dead, is_dead, on_death, revoke};
pub use progress::lanes::{has_own_core, is_started, me};
pub use progress::snapshot::{Awaited, unmatched_labels, unmatched_messages};
pub use progress::task::{Signal, Task, poll_again, poll_until, spawn, spawn_in_background};
pub use progress::{keep_moving, keep_moving_now, progress, progress_on};
pub use protocol::select::{EAGER_LIMIT, Protocol};
pub use rdma::{begin_transfer, expose, fabric_route, report_of};
pub use request::Request;
pub use ticket::{Ticket, Ticketed, clock, issue_receive, issue_send, tick, with_ticketed};
pub use transfer::{Transfer, irecv, is_quiet, isend, send_failure};
pub use transport::fabric;
pub use transport::shm::{LONG_PIECE, Reading, Stores, Writing, unpack_long};
pub use wait::background::{LeftRunning, has_progress_thread, serve_others};
pub use wait::worker::offload;
pub use wait::{
    Attention, block_on, linger_until, progress_once, spin_until, test_on, wait_for, wait_on, wait_outside, wait_until,
};
