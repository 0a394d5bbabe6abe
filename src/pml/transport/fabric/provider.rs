//! Asks libfabric what it offers, and chooses a provider and an interface.

use super::datagrams;
use super::library::{API_VERSION, Library, keeping_signal_handlers, text};
use super::sys::*;
use crate::error::Result;
use crate::os::environment;
use crate::runtime::settings;
use crate::{ensure, error};
use std::cmp::Reverse;
use std::net::{IpAddr, SocketAddr};
use std::{fs, ptr, slice};

/// Providers that need no special hardware, best first. Any other provider is better than these.
const SOFTWARE: [&str; 9] =
    ["tcp", "tcp;ofi_rxm", "net", "net;ofi_rxm", "psm3", "sockets", "udp;ofi_rxd", "shm", "sm2"];

/// Who must be able to reach the endpoint.
#[derive(Clone, Copy, Debug)]
pub enum Reach<'a> {
    ThisHost,
    /// With the addresses of one of the other hosts, where they are known.
    OtherHosts(&'a [IpAddr]),
}

/// An owned `fi_info`, and the list behind it.
pub struct Info {
    library: &'static Library,
    raw: *mut fi_info,
}

impl Info {
    /// # Safety
    /// `original` is a valid `fi_info`, or null for an empty one.
    unsafe fn copy(library: &'static Library, original: *const fi_info) -> Result<Info> {
        // SAFETY: the caller's promise.
        let raw = unsafe { (library.dupinfo)(original) };
        ensure!(!raw.is_null(), NoMem, "libfabric's fi_dupinfo is out of memory");
        Ok(Info { library, raw })
    }

    /// What Tutti needs of a provider, and which of a provider's demands it can meet.
    fn hints(library: &'static Library) -> Result<Info> {
        // SAFETY: null is allowed.
        let hints = unsafe { Info::copy(library, ptr::null())? };
        // SAFETY: `fi_dupinfo` has allocated all of the attributes.
        unsafe {
            let info = &mut *hints.raw;
            info.caps = u64::from(FI_MSG | FI_TAGGED);
            info.mode = FI_CONTEXT | FI_CONTEXT2;
            (*info.ep_attr).type_ = FI_EP_RDM;
            let domain = &mut *info.domain_attr;
            domain.threading = FI_THREAD_DOMAIN;
            domain.control_progress = FI_PROGRESS_MANUAL;
            domain.data_progress = FI_PROGRESS_MANUAL;
            domain.resource_mgmt = FI_RM_ENABLED;
            domain.mr_mode = (FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ENDPOINT) as _;
        }
        Ok(hints)
    }

    pub fn library(&self) -> &'static Library {
        self.library
    }

    pub fn as_ptr(&self) -> *mut fi_info {
        self.raw
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the list is ours, or null.
        unsafe { (self.library.freeinfo)(self.raw) }
    }
}

/// A provider on one interface.
#[derive(Clone, Debug, Default)]
pub struct Route {
    pub provider: String,
    pub interface: String,
    pub address: Option<IpAddr>,
    /// The length of the subnet's prefix.
    prefix: Option<u32>,
    megabits: u32,
    is_default: bool,
}

impl Route {
    pub fn is_software(&self) -> bool {
        SOFTWARE.contains(&self.provider.as_str())
    }

    /// Whether an endpoint's address is that of a listening TCP socket.
    pub fn listens_on_tcp(&self) -> bool {
        matches!(self.provider.split(';').next(), Some("tcp" | "net"))
    }

    fn stays_on_host(&self) -> bool {
        matches!(self.provider.as_str(), "shm" | "sm2") || self.address.is_some_and(|address| address.is_loopback())
    }

    fn is_link_local(&self) -> bool {
        match self.address {
            Some(IpAddr::V4(address)) => address.is_link_local(),
            Some(IpAddr::V6(address)) => address.is_unicast_link_local(),
            None => false,
        }
    }

    /// An address that both hosts have belongs to a private bridge, such as Docker's.
    fn shares_subnet(&self, others: &[IpAddr]) -> bool {
        let (Some(own), Some(prefix)) = (self.address, self.prefix) else { return false };
        let common_bits = |other| match (own, other) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => 0,
        };
        !others.contains(&own) && others.iter().any(|&other| common_bits(other) >= prefix)
    }

    /// Whether the provider is known to lose or misplace data at times: `ofi_rxd` (see [`datagrams`]) over anything,
    /// and `shm` after a peer's death.
    fn is_unsound(&self) -> bool {
        datagrams::carry(&self.provider) || self.provider == "shm"
    }

    /// The least is the best. Among equals, libfabric's own order decides.
    fn preference(&self, reach: Reach) -> impl Ord + use<> {
        let provider = SOFTWARE.iter().position(|&name| name == self.provider);
        let is_ipv6 = self.address.is_some_and(|address| address.is_ipv6());
        let (is_misplaced, is_shared) = match reach {
            Reach::ThisHost => (!self.stays_on_host(), false),
            Reach::OtherHosts(others) => (self.stays_on_host() || self.is_link_local(), self.shares_subnet(others)),
        };
        let shared_speed = is_shared.then_some(self.megabits);
        (is_misplaced, self.is_unsound(), provider, is_ipv6, Reverse(shared_speed), !self.is_default)
    }
}

/// A route, with libfabric's full description of it.
pub struct Offer {
    pub route: Route,
    pub(super) info: Info,
}

impl Offer {
    pub fn libfabric_version(&self) -> String {
        self.info.library.version()
    }
}

/// Everything that meets Tutti's needs on this host. libfabric has already applied `FI_PROVIDER`.
pub struct Offers(Vec<Offer>);

impl Offers {
    /// `ranks` is the size of the job.
    pub fn query(ranks: u32) -> Result<Offers> {
        let library = Library::load()?;
        let hints = Info::hints(library)?;
        let mut list = Info { library, raw: ptr::null_mut() };
        // SAFETY: the hints are valid, and `list` takes over the result.
        let ask = || unsafe { (library.getinfo)(API_VERSION, ptr::null(), ptr::null(), 0, hints.raw, &mut list.raw) };
        let result = environment::with_defaults(&datagrams::settings(ranks), || keeping_signal_handlers(ask));
        if result == -(FI_ENODATA as i32) {
            let filter = std::env::var("FI_PROVIDER").map(|name| format!(" under FI_PROVIDER={name}"));
            let (version, filter) = (library.version(), filter.unwrap_or_default());
            return Err(error!(Other, "libfabric {version} has no provider of reliable, tagged messages{filter}"));
        }
        library.check("fi_getinfo", result as isize)?;

        let default_interface = default_interface();
        let (mut offers, mut next) = (Vec::new(), list.raw);
        // SAFETY: libfabric links whole entries, and `list` keeps them.
        unsafe {
            while let Some(entry) = next.as_ref() {
                let route = describe(entry, default_interface.as_deref());
                offers.push(Offer { route, info: Info::copy(library, entry)? });
                next = entry.next;
            }
        }
        Ok(Offers(offers))
    }

    /// The addresses at which other hosts might reach this one.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let routes = self.0.iter().map(|offer| &offer.route);
        let routes = routes.filter(|route| !route.stays_on_host() && !route.is_link_local());
        let mut addresses: Vec<_> = routes.filter_map(|route| route.address).collect();
        addresses.sort();
        addresses.dedup();
        addresses
    }

    /// The best offer that the settings allow.
    pub fn chosen(self, reach: Reach) -> Result<Offer> {
        let offer = self.best(reach, settings::get().fabric_interface.as_deref())?;
        let Route { provider, interface, .. } = &offer.route;
        let is_named = std::env::var("FI_PROVIDER").is_ok_and(|names| !names.is_empty() && !names.starts_with('^'));
        ensure!(
            is_named || !offer.route.is_unsound(),
            Other,
            "the best provider that libfabric offers is {provider} on {interface}, which can lose data: make tcp or a \
             card's provider available, or name this one in FI_PROVIDER"
        );
        Ok(offer)
    }

    pub(super) fn best(self, reach: Reach, interface: Option<&str>) -> Result<Offer> {
        let mut names: Vec<_> = self.0.iter().map(|offer| offer.route.interface.clone()).collect();
        names.sort();
        names.dedup();
        let allowed = self.0.into_iter().filter(|offer| interface.is_none_or(|name| offer.route.interface == name));
        allowed.min_by_key(|offer| offer.route.preference(reach)).ok_or_else(|| {
            let (wanted, names) = (interface.unwrap_or_default(), names.join(", "));
            error!(Other, "TUTTI_FABRIC_INTERFACE is {wanted}, but libfabric offers only {names}")
        })
    }

    #[cfg(test)]
    pub fn of_provider(mut self, provider: &str) -> Offers {
        self.0.retain(|offer| offer.route.provider == provider);
        self
    }
}

/// # Safety
/// `entry` comes from `fi_getinfo`.
unsafe fn describe(entry: &fi_info, default_interface: Option<&str>) -> Route {
    // SAFETY: every entry has these attributes and strings.
    let (provider, network, interface) = unsafe {
        (text((*entry.fabric_attr).prov_name), text((*entry.fabric_attr).name), text((*entry.domain_attr).name))
    };
    let has_socket_address = matches!(entry.addr_format, FI_SOCKADDR | FI_SOCKADDR_IN | FI_SOCKADDR_IN6);
    // SAFETY: the address has the stated length.
    let source = (has_socket_address && !entry.src_addr.is_null())
        .then(|| unsafe { slice::from_raw_parts(entry.src_addr.cast(), entry.src_addrlen) });
    let speed = fs::read_to_string(format!("/sys/class/net/{interface}/speed"));
    Route {
        provider,
        address: source.and_then(socket_address).map(|address| address.ip()),
        prefix: network.rsplit_once('/').and_then(|(_, bits)| bits.parse().ok()),
        megabits: speed.ok().and_then(|speed| speed.trim().parse().ok()).unwrap_or(0),
        is_default: default_interface == Some(&interface),
        interface,
    }
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
pub fn socket_address(raw: &[u8]) -> Option<SocketAddr> {
    let ([family_0, family_1, port_0, port_1], rest) = raw.split_first_chunk().map(|(head, rest)| (*head, rest))?;
    let address = match i32::from(u16::from_ne_bytes([family_0, family_1])) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes([port_0, port_1])))
}

/// The interface of the default route.
fn default_interface() -> Option<String> {
    fs::read_to_string("/proc/net/route").ok()?.lines().find_map(|line| {
        let mut fields = line.split_whitespace();
        let interface = fields.next()?;
        (fields.next()? == "00000000").then(|| interface.to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(provider: &str, interface: &str, subnet: &str, megabits: u32) -> Route {
        let (address, prefix) = subnet.split_once('/').map(|(a, p)| (a.parse().unwrap(), p.parse().unwrap())).unzip();
        let is_default = interface == "public";
        Route { provider: provider.into(), interface: interface.into(), address, prefix, megabits, is_default }
    }

    fn host() -> Vec<Route> {
        vec![
            route("shm", "shm", "", 0),
            route("udp;ofi_rxd", "datagrams", "10.2.0.1/24", 100_000),
            route("tcp", "docker0", "172.17.0.1/16", 200_000),
            route("tcp", "link", "fe80::1/64", 1000),
            route("tcp", "six", "fd00::1/64", 1000),
            route("tcp", "public", "192.0.2.1/24", 1000),
            route("tcp", "slow", "10.1.0.1/24", 1000),
            route("tcp", "fast", "10.2.0.1/24", 100_000),
            route("tcp", "lo", "127.0.0.1/32", 0),
        ]
    }

    fn best(routes: Vec<Route>, reach: Reach) -> String {
        routes.into_iter().min_by_key(|route| route.preference(reach)).unwrap().interface
    }

    fn best_towards(others: &[&str]) -> String {
        let others: Vec<IpAddr> = others.iter().map(|address| address.parse().unwrap()).collect();
        best(host(), Reach::OtherHosts(&others))
    }

    #[test]
    fn one_host_stays_on_loopback() {
        assert_eq!(best(host(), Reach::ThisHost), "lo");
    }

    #[test]
    fn the_fastest_common_subnet_wins() {
        assert_eq!(best_towards(&["172.17.0.1", "10.1.0.2"]), "slow");
        assert_eq!(best_towards(&["172.17.0.1", "10.1.0.2", "10.2.0.2", "192.0.2.2"]), "fast");
    }

    #[test]
    fn the_default_route_serves_without_a_common_subnet() {
        assert_eq!(best_towards(&[]), "public");
        assert_eq!(best_towards(&["172.17.0.1", "10.9.0.2"]), "public");
    }

    #[test]
    fn datagrams_on_a_card_come_after_tcp() {
        let routes = [route("verbs;ofi_rxd", "mlx5_0-dgram", "", 0)].into_iter().chain(host()).collect();
        assert_eq!(best(routes, Reach::OtherHosts(&["10.2.0.2".parse().unwrap()])), "fast");
    }

    #[test]
    fn hardware_comes_before_tcp() {
        let routes = host().into_iter().chain([route("verbs;ofi_rxm", "mlx5_0", "", 0)]).collect();
        assert_eq!(best(routes, Reach::OtherHosts(&["10.2.0.2".parse().unwrap()])), "mlx5_0");
    }
}
