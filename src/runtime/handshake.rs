//! How the two ends of a connection show each other that they hold a secret, without revealing it. An agent calls
//! `mpiexec` this way, and a job calls another's port.
//!
//! ```text
//! visitor   challenge, number, signature ->    <- challenge, signature    listener
//!           signature ->                       <- admission               when it wants the visitor
//! ```
//!
//! The first signature could be a replay, so it only keeps the listener from signing for strangers. A visitor that
//! tries several addresses at once can give its second signature on only one connection.

use super::frames::Connection;
use crate::os::process::random;
use hmac_sha256::HMAC;
use std::io::{self, ErrorKind, Read};
use std::time::Instant;

type Challenge = [u8; 16];
pub type Signature = [u8; 32];

const LONGEST_GREETING: usize = 64;
const HELLO: &str = "hello";
const LISTENER: &str = "listener";
const VISITOR: &str = "visitor";

pub struct HandshakeKey([u8; 32]);

impl HandshakeKey {
    /// The two ends must also agree on `scope`.
    pub fn new(secret: &[u8], scope: &str) -> Self {
        Self(HMAC::mac(scope, secret))
    }

    fn sign(&self, purpose: &str, subject: &[u8]) -> Signature {
        HMAC::mac([purpose.as_bytes(), subject].concat(), self.0)
    }

    /// Takes the same time wherever the signature is wrong.
    fn verify(&self, purpose: &str, subject: &[u8], signature: &[u8]) -> bool {
        let message = [purpose.as_bytes(), subject].concat();
        signature.try_into().is_ok_and(|signature| HMAC::verify(message, self.0, signature))
    }
}

/// The calling end.
pub struct Visit {
    pub connection: Connection,
    /// Our challenge and our number.
    opening: Vec<u8>,
    is_connected: bool,
}

impl Visit {
    /// `number` tells the listener which of those that it expects we are.
    pub fn new(connection: Connection, number: u32) -> io::Result<Self> {
        let challenge: Challenge = random()?;
        Ok(Self { connection, opening: [&challenge[..], &number.to_le_bytes()].concat(), is_connected: false })
    }

    pub fn is_connected(&self) -> bool {
        self.is_connected
    }

    /// Gives the signature to send, once the listener has proved itself.
    pub fn greet(&mut self, key: &HandshakeKey) -> io::Result<Option<Signature>> {
        let hello = || [&self.opening[..], &key.sign(HELLO, &self.opening)].concat();
        self.is_connected = self.is_connected || self.connection.try_send(&hello())?;
        if !self.is_connected {
            return Ok(None);
        }
        let Some(frame) = self.connection.try_receive(LONGEST_GREETING)? else { return Ok(None) };
        let (theirs, signature) = frame.split_at(size_of::<Challenge>().min(frame.len()));
        let both = [&self.opening, theirs].concat();
        if !key.verify(LISTENER, &both, signature) {
            return Err(io::Error::other("the listener does not know the port's secret"));
        }
        Ok(Some(key.sign(VISITOR, &both)))
    }

    pub fn is_admitted(&mut self) -> io::Result<bool> {
        Ok(self.connection.try_receive(0)?.is_some())
    }
}

/// The listening end. Its socket does not block, so a stranger that says nothing, or too much, delays nobody.
pub struct Visitor {
    pub connection: Connection,
    /// When it last became its turn to speak.
    pub since: Instant,
    stage: Stage,
}

enum Stage {
    New,
    /// Holds what the two sides sign.
    Challenged(u32, Vec<u8>),
    Proven(u32),
}

impl Visitor {
    pub fn new(connection: Connection) -> Self {
        Self { connection, since: Instant::now(), stage: Stage::New }
    }

    /// The number that it gave, once it has proved itself.
    pub fn proven(&self) -> Option<u32> {
        if let Stage::Proven(number) = self.stage { Some(number) } else { None }
    }

    /// Reads what has come. Fails for a stranger, and for a visitor that has given up.
    pub fn greet(&mut self, key: &HandshakeKey) -> io::Result<()> {
        self.listen(key).inspect_err(|_| _ = self.turn_away())
    }

    fn listen(&mut self, key: &HandshakeKey) -> io::Result<()> {
        while let Some(frame) = self.connection.try_receive(LONGEST_GREETING)? {
            let (opening, signature) = frame.split_at(frame.len().saturating_sub(size_of::<Signature>()));
            self.stage = match (&self.stage, opening.last_chunk()) {
                (Stage::New, Some(&number)) if key.verify(HELLO, opening, signature) => {
                    let ours: Challenge = random()?;
                    let both = [opening, &ours].concat();
                    self.connection.try_send(&[&ours[..], &key.sign(LISTENER, &both)].concat())?;
                    self.since = Instant::now();
                    Stage::Challenged(u32::from_le_bytes(number), both)
                }
                (Stage::Challenged(number, both), _) if key.verify(VISITOR, both, &frame) => Stage::Proven(*number),
                _ => return Err(ErrorKind::PermissionDenied.into()),
            };
        }
        Ok(())
    }

    /// A challenge without a signature lets a visitor with another secret tell that from a listener that has gone.
    fn turn_away(&mut self) -> io::Result<()> {
        if let Stage::New = self.stage {
            self.connection.try_send(&(random()? as Challenge))?;
            // Closing with bytes unread would reset the connection, which may lose the answer.
            (&self.connection.socket).read(&mut [0; 8 << 10]).map(drop)?;
        }
        Ok(())
    }

    /// None if it has gone meanwhile.
    pub fn admit(mut self) -> Option<Connection> {
        self.connection.try_send(&[]).ok()?.then_some(self.connection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use socket2::{Domain, Socket, Type};

    fn pair() -> (Visit, Visitor) {
        let (calling, listening) = Socket::pair(Domain::UNIX, Type::STREAM.nonblocking(), None).unwrap();
        (Visit::new(Connection::new(calling), 3).unwrap(), Visitor::new(Connection::new(listening)))
    }

    /// Up to where the visitor has its second signature.
    fn greeted(key: &HandshakeKey, mut visit: Visit, mut visitor: Visitor) -> (Visit, Visitor, Signature) {
        assert_eq!(visit.greet(key).unwrap(), None);
        visitor.greet(key).unwrap();
        let signature = visit.greet(key).unwrap().unwrap();
        assert_eq!(visitor.proven(), None);
        (visit, visitor, signature)
    }

    #[test]
    fn a_holder_of_the_key_is_admitted_under_its_number() {
        let (key, (visit, visitor)) = (HandshakeKey::new(b"secret", "here"), pair());
        let (mut visit, mut visitor, signature) = greeted(&key, visit, visitor);
        visit.connection.try_send(&signature).unwrap();
        visitor.greet(&key).unwrap();
        assert_eq!((visitor.proven(), visit.is_admitted().unwrap()), (Some(3), false));
        let _open = visitor.admit().unwrap();
        assert!(visit.is_admitted().unwrap());
    }

    #[test]
    fn another_secret_or_scope_fails_at_both_ends() {
        for wrong in [HandshakeKey::new(b"guess", "here"), HandshakeKey::new(b"secret", "there")] {
            let (mut visit, mut visitor) = pair();
            assert_eq!(visit.greet(&wrong).unwrap(), None);
            assert!(visitor.greet(&HandshakeKey::new(b"secret", "here")).is_err());
            assert!(visit.greet(&wrong).unwrap_err().to_string().contains("secret"));
        }
    }

    #[test]
    fn a_signature_answers_only_its_own_challenge() {
        let (key, (first, visitor)) = (HandshakeKey::new(b"secret", "here"), pair());
        let (first, _, old_signature) = greeted(&key, first, visitor);
        let (second, visitor) = pair();
        let (mut second, mut visitor, _) = greeted(&key, Visit { opening: first.opening, ..second }, visitor);
        second.connection.try_send(&old_signature).unwrap();
        assert!(visitor.greet(&key).is_err());
    }
}
