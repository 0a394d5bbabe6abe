//! How the head and an agent show each other that they hold the launch's key, without revealing it.
//!
//! The head sends a challenge. The agent's greeting signs it, together with the address that the agent called, so that
//! a stranger at another address cannot pass it on. The head then signs the agent's own challenge.

use hmac_sha256::HMAC;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use tutti::runtime::wire::Wire;

pub type Challenge = [u8; 16];
pub type Proof = [u8; 32];

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    #[serde(with = "postcard::fixint::le")]
    pub host: u32,
    challenge: Challenge,
    proof: Proof,
}

impl Greeting {
    pub const BYTES: usize = size_of::<u32>() + size_of::<Challenge>() + size_of::<Proof>();

    pub fn new(key: &[u8; 32], host: u32, heads: Challenge, own: Challenge, called: SocketAddr) -> Self {
        Self { host, challenge: own, proof: HMAC::mac(claim(host, heads, called), key) }
    }

    /// The greeting in `bytes`, if it answers our challenge.
    pub fn verified(bytes: &[u8], key: &[u8; 32], ours: Challenge, called: SocketAddr) -> Option<Self> {
        Self::decode(bytes).filter(|greeting| HMAC::verify(claim(greeting.host, ours, called), key, &greeting.proof))
    }

    /// The head's answer.
    pub fn welcome(&self, key: &[u8; 32]) -> Proof {
        HMAC::mac(self.counterclaim(), key)
    }

    pub fn is_welcomed_by(&self, answer: &Proof, key: &[u8; 32]) -> bool {
        HMAC::verify(self.counterclaim(), key, answer)
    }

    fn counterclaim(&self) -> Vec<u8> {
        [b"head".as_slice(), &self.challenge].concat()
    }
}

fn claim(host: u32, challenge: Challenge, called: SocketAddr) -> Vec<u8> {
    format!("agent {} {host} {challenge:?} {} {}", env!("CARGO_PKG_VERSION"), called.ip().to_canonical(), called.port())
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_key_the_challenge_and_the_address_together_pass() {
        let (key, here, there) = ([7; 32], "127.0.0.1:9".parse().unwrap(), "127.0.0.2:9".parse().unwrap());
        let greeting = Greeting::new(&key, 3, [1; 16], [2; 16], here);
        let bytes = greeting.encode();
        let seen = Greeting::verified(&bytes, &key, [1; 16], here).unwrap();
        assert_eq!((bytes.len(), seen.host), (Greeting::BYTES, 3));
        assert!(
            greeting.is_welcomed_by(&seen.welcome(&key), &key)
                && !greeting.is_welcomed_by(&seen.welcome(&[8; 32]), &key)
        );
        for (key, challenge, address) in [([8; 32], [1; 16], here), (key, [0; 16], here), (key, [1; 16], there)] {
            assert!(Greeting::verified(&bytes, &key, challenge, address).is_none());
        }
    }
}
