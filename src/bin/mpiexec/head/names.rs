//! The name service: for this launch, and through abstract sockets for the user's other jobs on this host.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::net::UnixListener;
use tutti::os::poll::{PollSet, nonblocking};
use tutti::os::sockets;
use tutti::runtime::protocol::Reply;
use tutti::runtime::{ProcessId, service_address};

struct Entry {
    port: String,
    publisher: ProcessId,
    /// None if another launch offers the same name.
    listener: Option<UnixListener>,
}

#[derive(Default)]
pub struct Names(BTreeMap<String, Entry>);

impl Names {
    pub fn publish(&mut self, publisher: ProcessId, service: String, port: String) -> Reply {
        if self.0.contains_key(&service) {
            return Reply::Refused { why: format!("\"{service}\" is published already") };
        }
        let listener =
            service_address(&service).and_then(|address| UnixListener::bind_addr(&address)).and_then(nonblocking);
        self.0.insert(service, Entry { port, publisher, listener: listener.ok() });
        Reply::Done
    }

    pub fn unpublish(&mut self, service: &str) -> Reply {
        self.0.remove(service).map_or_else(|| unpublished(service), |_| Reply::Done)
    }

    pub fn lookup(&self, service: &str) -> Reply {
        self.0.get(service).map_or_else(|| unpublished(service), |entry| Reply::Found { port: entry.port.clone() })
    }

    /// Frees a dead process's names for its replacement.
    pub fn withdraw(&mut self, dead: ProcessId) {
        self.0.retain(|_, entry| entry.publisher != dead);
    }

    pub fn register<T: Copy>(&self, set: &mut PollSet<T>, token: T) {
        self.0.values().filter_map(|entry| entry.listener.as_ref()).for_each(|listener| set.read(listener, token));
    }

    /// Tells the port to whoever has connected, if it is our own user.
    pub fn answer_callers(&self) {
        for entry in self.0.values() {
            let caller = entry.listener.as_ref().and_then(|listener| nonblocking(listener.accept().ok()?.0).ok());
            if let Some(mut stream) = caller.filter(sockets::is_own_user) {
                // A caller that has gone needs no answer.
                let _ = stream.write_all(entry.port.as_bytes());
            }
        }
    }
}

fn unpublished(service: &str) -> Reply {
    Reply::Refused { why: format!("this job has not published \"{service}\"") }
}
