//! Agents on other hosts: how they are started, how they prove themselves, and the connection to them.

mod call;
mod door;
mod link;
mod relay;
mod serve;
mod shell;

use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use tutti::runtime::handshake::HandshakeKey;

pub use door::{Door, DoorToken, Gate};
pub use link::{Link, Loss};
pub use serve::serve;
pub use shell::{Login, Shell};

/// Makes this program an agent, which reads its summons from standard input.
pub const AGENT_FLAG: &str = "--tutti-agent";

/// What an agent needs to call the head. It travels through ssh, and never on a command line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summons {
    pub key: [u8; 32],
    /// The names of the hosts that get this summons, and the head's numbers for them.
    pub hosts: Vec<(String, u32)>,
    /// All of the head's addresses, each with the port.
    pub addresses: Vec<String>,
    pub timeout_seconds: u64,
    pub gate: Gate,
}

/// Holds only at the address that the agent called, so that a stranger at another cannot pass the handshake on.
fn handshake_key(launch_key: &[u8; 32], called: SocketAddr) -> HandshakeKey {
    let scope = format!("agent {} {} {}", env!("CARGO_PKG_VERSION"), called.ip().to_canonical(), called.port());
    HandshakeKey::new(launch_key, &scope)
}
