//! The ways out of a host, and which of them a rank prefers.

use super::datagrams;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::net::IpAddr;

/// Providers that need no special hardware, best first.
pub const SOFTWARE: [&str; 9] =
    ["tcp", "tcp;ofi_rxm", "net", "net;ofi_rxm", "psm3", "sockets", "udp;ofi_rxd", "shm", "sm2"];

/// A subnet: its first address, and the length of its prefix.
pub type Subnet = (IpAddr, u32);

/// What all hosts of a job use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub provider: String,
    /// `None` if the hosts share none.
    pub subnet: Option<Subnet>,
}

/// Who must be able to reach the endpoint.
#[derive(Clone, Copy, Debug)]
pub enum Reach<'a> {
    ThisHost,
    /// On the network that they have agreed on, if they have.
    OtherHosts(Option<&'a Network>),
}

/// A provider on one interface.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub provider: String,
    /// libfabric's name for the interface or the card.
    pub interface: String,
    /// The kernel's name for the interface that has the address.
    pub ip_interface: Option<String>,
    pub address: Option<IpAddr>,
    /// The length of the subnet's prefix.
    pub prefix: Option<u32>,
    /// Zero if it is not known.
    pub megabits: u64,
    pub is_card: bool,
    /// Whether the card is attached to other processors than this process runs on.
    pub is_far: bool,
    /// Whether it has the default route.
    pub is_default: bool,
}

impl Route {
    /// Whether an endpoint's address is that of a listening TCP socket.
    pub fn listens_on_tcp(&self) -> bool {
        matches!(self.provider.split(';').next(), Some("tcp" | "net"))
    }

    /// A descriptor to sleep on adds to the latency of every message under `cxi`.
    pub fn sleeps_cheaply(&self) -> bool {
        self.provider != "cxi"
    }

    pub fn subnet(&self) -> Option<Subnet> {
        let prefix = self.prefix?;
        let first = match self.address? {
            IpAddr::V4(address) => IpAddr::V4((address.to_bits() & !u32::MAX.unbounded_shr(prefix)).into()),
            IpAddr::V6(address) => IpAddr::V6((address.to_bits() & !u128::MAX.unbounded_shr(prefix)).into()),
        };
        Some((first, prefix))
    }

    fn stays_on_host(&self) -> bool {
        matches!(self.provider.as_str(), "shm" | "sm2") || self.address.is_some_and(|address| address.is_loopback())
    }

    pub fn leads_to_other_hosts(&self) -> bool {
        let is_link_local = |address| match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        !self.stays_on_host() && !self.address.is_some_and(is_link_local)
    }

    /// Whether the provider is known to lose or misplace data at times: `ofi_rxd` (see [`datagrams`]) over anything,
    /// and `shm` after a peer's death.
    pub fn is_unsound(&self) -> bool {
        datagrams::carry(&self.provider) || self.provider == "shm"
    }

    /// The least is the best. Among equals, libfabric's own order decides.
    pub fn preference(&self, reach: Reach) -> impl Ord + use<> {
        let (is_misplaced, is_other_provider, is_other_subnet) = match reach {
            Reach::ThisHost => (!self.stays_on_host(), false, false),
            Reach::OtherHosts(None) => (!self.leads_to_other_hosts(), false, false),
            Reach::OtherHosts(Some(Network { provider, subnet })) => {
                (!self.leads_to_other_hosts(), self.provider != *provider, subnet.is_some() && self.subnet() != *subnet)
            }
        };
        let provider = (!self.is_card, SOFTWARE.iter().position(|&name| name == self.provider));
        let family = self.address.map_or(2, |address| u8::from(address.is_ipv6()));
        let merit = if self.is_card { (self.is_far, Reverse(self.megabits)) } else { (!self.is_default, Reverse(0)) };
        (is_other_provider, is_misplaced, is_other_subnet, self.is_unsound(), provider, family, merit)
    }
}

/// Puts the best first. The ranks of a host, by their `local_index`, spread over the cards that are equally good.
pub fn rank<T>(choices: &mut [T], route: impl Fn(&T) -> &Route, reach: Reach, local_index: usize) {
    choices.sort_by_key(|choice| route(choice).preference(reach));
    let Some(best) = choices.first().map(&route) else { return };
    // Without an agreement, cards on other subnets may lead elsewhere.
    let is_agreed = matches!(reach, Reach::OtherHosts(Some(_)));
    let is_equal = |other: &Route| {
        let is_alike = other.provider == best.provider && other.preference(reach) == best.preference(reach);
        best.is_card && is_alike && (is_agreed || other.subnet() == best.subnet())
    };
    let equals = choices.iter().take_while(|choice| is_equal(route(choice))).count().max(1);
    // The quotient spreads them also where every second rank is near the same cards.
    choices[..equals].rotate_left((local_index + local_index / equals) % equals);
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn route(provider: &str, interface: &str, subnet: &str, megabits: u64) -> Route {
        let (address, prefix) = subnet.split_once('/').map(|(a, p)| (a.parse().unwrap(), p.parse().unwrap())).unzip();
        Route {
            provider: provider.into(),
            interface: interface.into(),
            address,
            prefix,
            megabits,
            is_card: !SOFTWARE.contains(&provider),
            is_default: interface == "public",
            ..Route::default()
        }
    }

    fn host() -> Vec<Route> {
        vec![
            route("shm", "shm", "", 0),
            route("udp;ofi_rxd", "datagrams", "10.2.0.1/24", 100_000),
            route("verbs;ofi_rxd", "mlx5_0-dgram", "", 0),
            route("tcp", "docker0", "172.17.0.1/16", 200_000),
            route("tcp", "link", "fe80::1/64", 1000),
            route("tcp", "six", "fd00::1/64", 1000),
            route("tcp", "public", "192.0.2.1/24", 1000),
            route("tcp", "fast", "10.2.0.1/24", 100_000),
            route("tcp", "lo", "127.0.0.1/32", 0),
        ]
    }

    fn best(mut routes: Vec<Route>, reach: Reach, local_index: usize) -> String {
        rank(&mut routes, |route| route, reach, local_index);
        routes.swap_remove(0).interface
    }

    #[test]
    fn the_reach_decides_among_interfaces() {
        let agreed = Network { provider: "tcp".into(), subnet: Some(("10.2.0.0".parse().unwrap(), 24)) };
        assert_eq!(best(host(), Reach::ThisHost, 1), "lo");
        assert_eq!(best(host(), Reach::OtherHosts(None), 1), "public");
        assert_eq!(best(host(), Reach::OtherHosts(Some(&agreed)), 1), "fast");
    }

    #[test]
    fn ranks_spread_over_the_fastest_near_cards() {
        let card = |name, megabits, is_far| Route { is_far, ..route("efa", name, "", megabits) };
        let cards = [card("slow", 25, false), card("far", 400, true), card("a", 100, false), card("b", 100, false)];
        let taken = |index| best([host(), cards.to_vec()].concat(), Reach::OtherHosts(None), index);
        assert_eq!([0, 1, 2, 3].map(taken), ["a", "b", "b", "a"]);
        assert_eq!([0, 2, 4, 6].map(taken), ["a", "b", "a", "b"]);
    }

    #[test]
    fn psm3_beats_tcp_only_on_its_own_hardware() {
        for (is_card, expected) in [(true, "hfi"), (false, "public")] {
            let psm3 = Route { is_card, ..route("psm3", "hfi", "", 0) };
            assert_eq!(best([host(), vec![psm3]].concat(), Reach::OtherHosts(None), 0), expected);
        }
    }
}
