//! Chooses the network that all hosts of a job use, from what each says of itself.

use super::route::{Network, Route, Subnet};
use crate::os::poll::{PollSet, is_writable};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};
use std::cmp::Reverse;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

/// The kernel repeats a lost SYN once in this time.
const LONGEST_TRIAL: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// Those that may lead to other hosts, best first.
    pub routes: Vec<Route>,
    /// Where the host accepts trial connections, if it has several subnets.
    pub port: Option<u16>,
    /// Why it has left out a card.
    pub trouble: Option<String>,
}

impl Survey {
    fn ip_routes(&self) -> impl Iterator<Item = (&Route, Subnet)> {
        self.routes.iter().filter(|route| !route.is_card).filter_map(|route| Some((route, route.subnet()?)))
    }

    pub fn has_several_subnets(&self) -> bool {
        self.ip_routes().map(|(_, subnet)| subnet).collect::<FxHashSet<_>>().len() > 1
    }

    /// The subnets that two hosts seem to share, though no connection leads from this one to the `other`. Each may have
    /// a private bridge there.
    pub fn dead_ends(&self, other: &Survey) -> Vec<Subnet> {
        let Some(port) = other.port else { return Vec::new() };
        let mut trials: Vec<(Subnet, Option<Socket>)> = Vec::new();
        for (theirs, subnet) in other.ip_routes() {
            let is_shared = self.ip_routes().any(|(ours, own)| own == subnet && ours.address != theirs.address);
            if is_shared && trials.iter().all(|(tried, _)| *tried != subnet) {
                trials.push((subnet, theirs.address.and_then(|address| dial(SocketAddr::new(address, port)))));
            }
        }
        let deadline = Instant::now() + LONGEST_TRIAL;
        let has_connected = |socket: &Socket| {
            while !is_writable(socket.as_fd()) && Instant::now() < deadline {
                let mut set = PollSet::default();
                set.write(socket, ());
                set.wait(Some(deadline.saturating_duration_since(Instant::now()))).for_each(drop);
            }
            socket.peer_addr().is_ok()
        };
        trials.iter().filter(|(_, socket)| !socket.as_ref().is_some_and(has_connected)).map(|trial| trial.0).collect()
    }

    /// The best provider that all `hosts` have, on the fastest subnet that joins them.
    pub fn agree(hosts: &[Survey], dead_ends: &FxHashSet<Subnet>) -> Option<Network> {
        let own = &hosts.first()?.routes;
        let has = |host: &Survey, provider| host.routes.iter().any(|route| route.provider == provider);
        let provider = &own.iter().find(|route| hosts.iter().all(|host| has(host, route.provider.as_str())))?.provider;
        let merit = |route: &Route| {
            let subnet = route.subnet().filter(|subnet| route.is_card || !dead_ends.contains(subnet))?;
            let is_on_it = |other: &&Route| other.provider == *provider && other.subnet() == Some(subnet);
            let all: Vec<_> = hosts.iter().map(|host| host.routes.iter().find(is_on_it)).collect::<Option<_>>()?;
            // An address that two hosts have belongs to a private bridge, such as Docker's.
            let addresses: FxHashSet<_> = all.iter().map(|other| other.address).collect();
            let slowest = all.iter().map(|other| other.megabits).min();
            let merit = (subnet.0.is_ipv6(), Reverse(slowest), !route.is_default);
            (route.is_card || addresses.len() == hosts.len()).then_some((merit, subnet))
        };
        let candidates = own.iter().filter(|route| route.provider == *provider).filter_map(merit);
        let subnet = candidates.min_by_key(|(merit, _)| *merit).map(|(_, subnet)| subnet);
        Some(Network { provider: provider.clone(), subnet })
    }
}

fn dial(address: SocketAddr) -> Option<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None).ok()?;
    let outcome = socket.connect(&address.into());
    outcome.err().is_none_or(|why| why.raw_os_error() == Some(libc::EINPROGRESS)).then_some(socket)
}

#[cfg(test)]
mod tests {
    use super::super::route::tests::route;
    use super::*;

    /// Three hosts, of which the first `with_extra` have `extra`. An `N` in an address stands for the host's number.
    fn agreed(extra: (&str, &str), with_extra: usize, dead_ends: &[&str]) -> String {
        let host = |number: usize| {
            let own = |provider, name, address: &str, speed| {
                route(provider, name, &address.replace('N', &(number + 1).to_string()), speed)
            };
            let extra = (number < with_extra).then(|| own(extra.0, "extra", extra.1, 100_000));
            let routes = extra.into_iter().chain([own("tcp", "public", "192.0.2.N/24", 1000)]).collect();
            Survey { routes, ..Survey::default() }
        };
        let dead_ends = dead_ends.iter().map(|subnet| route("tcp", "", subnet, 0).subnet().unwrap()).collect();
        let Network { provider, subnet } = Survey::agree(&[0, 1, 2].map(host), &dead_ends).unwrap();
        format!("{provider} {}", subnet.map_or("routed".into(), |subnet| subnet.0.to_string()))
    }

    #[test]
    fn the_fastest_subnet_that_joins_all_hosts_wins() {
        assert_eq!(agreed(("tcp", "10.2.0.N/24"), 3, &[]), "tcp 10.2.0.0");
        assert_eq!(agreed(("tcp", "10.2.0.N/24"), 2, &[]), "tcp 192.0.2.0");
        assert_eq!(agreed(("tcp", "172.17.0.1/16"), 3, &[]), "tcp 192.0.2.0");
        assert_eq!(agreed(("tcp", "172.17.0.N/16"), 3, &["172.17.0.0/16"]), "tcp 192.0.2.0");
        assert_eq!(agreed(("tcp", "10.N.0.1/24"), 3, &["192.0.2.0/24"]), "tcp routed");
    }

    #[test]
    fn a_card_serves_only_if_every_host_has_one() {
        assert_eq!(agreed(("verbs;ofi_rxm", "10.2.0.N/24"), 3, &[]), "verbs;ofi_rxm 10.2.0.0");
        assert_eq!(agreed(("verbs;ofi_rxm", "10.N.0.0/31"), 3, &[]), "verbs;ofi_rxm routed");
        assert_eq!(agreed(("cxi", ""), 2, &[]), "tcp 192.0.2.0");
    }
}
