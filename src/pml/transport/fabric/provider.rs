//! Asks libfabric what it offers, and the kernel what those interfaces and cards are.

use super::datagrams;
use super::library::{API_VERSION, Library, keeping_signal_handlers, text};
use super::route::{self, Reach, Route, SOFTWARE};
use super::sys::*;
use crate::error::Result;
use crate::os::memory_monitor::Monitor;
use crate::os::sockets::{self, Interface};
use crate::os::{cpu, environment, process};
use crate::runtime::settings;
use crate::{ensure, error};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::rc::Rc;
use std::{fs, ptr, slice};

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
            info.caps = u64::from(FI_MSG | FI_RMA);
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

/// A route, with libfabric's full description of it.
#[derive(Clone)]
pub struct Offer {
    pub route: Route,
    pub(super) info: Rc<Info>,
    tuning: Rc<Tuning>,
}

impl Offer {
    /// Providers read some of their variables only as a domain or an endpoint opens.
    pub(super) fn tuned<T>(&self, open: impl FnOnce() -> T) -> T {
        environment::with_defaults(&self.tuning, || keeping_signal_handlers(open))
    }

    pub fn libfabric_version(&self) -> String {
        self.info.library.version()
    }
}

/// What providers take only from the environment. The user's own values win.
type Tuning = Vec<(&'static str, String)>;

fn tuning(ranks: u32) -> Tuning {
    let mut values = vec![
        // `ofi_rxm` sizes its queue of completions by this, which a card limits.
        ("FI_UNIVERSE_SIZE", ranks.saturating_mul(2).clamp(32, 8192).to_string()),
        // It would send a longer frame by a handshake, and open that to reads under a key that it counts up.
        // A peer that fell silent could then hold all our receive buffers.
        ("FI_OFI_RXM_EAGER_LIMIT", (256 << 10).to_string()),
        ("FI_OFI_RXM_SAR_LIMIT", (256 << 10).to_string()),
        // Shared memory is ours to use, and that of `efa` has no descriptor to sleep on.
        ("FI_EFA_ENABLE_SHM_TRANSFER", "0".into()),
        // Jobs of one user may connect, so they share the key of `opx`.
        ("FI_OPX_UUID", format!("74757474-6900-4000-8000-{:012x}", process::user_id())),
    ];
    values.extend(datagrams::settings(ranks));
    if let Some(ports) = &settings::get().port_range {
        values.push(("FI_TCP_PORT_LOW_RANGE", ports.start().to_string()));
        values.push(("FI_TCP_PORT_HIGH_RANGE", ports.end().to_string()));
    }
    // The cache of `verbs` leaves all that it has seen open to reads and writes, for good.
    if has_verbs_card() && Monitor::is_possible() {
        values.push(("FI_MR_CACHE_MAX_COUNT", "0".into()));
    }
    values
}

/// The other cards of this class have providers of their own, which rely on libfabric's cache.
fn has_verbs_card() -> bool {
    let is_plain = |card: fs::DirEntry| {
        let driver = fs::read_link(card.path().join("device/driver")).unwrap_or_default();
        !driver.ends_with("efa") && !driver.ends_with("hfi1")
    };
    fs::read_dir("/sys/class/infiniband").into_iter().flatten().flatten().any(is_plain)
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
        let tuning = Rc::new(tuning(ranks));
        let result = environment::with_defaults(&tuning, || keeping_signal_handlers(ask));
        if result == -(FI_ENODATA as i32) {
            let filter = std::env::var("FI_PROVIDER").map(|name| format!(" under FI_PROVIDER={name}"));
            let (version, filter) = (library.version(), filter.unwrap_or_default());
            return Err(error!(Other, "libfabric {version} has no provider of reliable messages and RMA{filter}"));
        }
        library.check("fi_getinfo", result as isize)?;

        let (interfaces, default_interface) = (sockets::interfaces().unwrap_or_default(), default_interface());
        let (mut offers, mut next) = (Vec::<Offer>::new(), list.raw);
        // SAFETY: libfabric links whole entries, and `list` keeps them.
        unsafe {
            while let Some(entry) = next.as_ref() {
                let route = describe(entry, &interfaces, default_interface.as_deref());
                // That fabric of `efa` carries one packet of the card at a time, in no order.
                let is_bare = text((*entry.fabric_attr).name) == "efa-direct";
                if !is_bare && offers.iter().all(|earlier| earlier.route != route) {
                    offers.push(Offer { route, info: Rc::new(Info::copy(library, entry)?), tuning: tuning.clone() });
                }
                next = entry.next;
            }
        }
        Ok(Offers(offers))
    }

    /// Those that the settings allow, best first. There is at least one.
    pub fn ranked(&self, reach: Reach, local_index: usize) -> Result<Vec<Offer>> {
        let settings = settings::get();
        let mut offers = self.on(settings.fabric_interface.as_deref(), "TUTTI_FABRIC_INTERFACE", |_| false)?;
        if let Reach::OtherHosts(_) = reach {
            offers =
                offers.on(settings.ip_interface.as_deref(), "TUTTI_IP_INTERFACE (-iface)", |route| route.is_card)?;
        }
        let Offers(mut offers) = offers;
        route::rank(&mut offers, |offer| &offer.route, reach, local_index);
        let Route { provider, interface, .. } = offers[0].route.clone();
        let is_named = std::env::var("FI_PROVIDER").is_ok_and(|names| !names.is_empty() && !names.starts_with('^'));
        offers.retain(|offer| is_named || !offer.route.is_unsound());
        ensure!(
            !offers.is_empty(),
            Other,
            "the best provider that libfabric offers is {provider} on {interface}, which can lose data: make tcp or a \
             card's provider available, or name this one in FI_PROVIDER"
        );
        Ok(offers)
    }

    /// Those on the interface that a `setting` names, and those that it does not apply to.
    pub(super) fn on(&self, wanted: Option<&str>, setting: &str, is_exempt: fn(&Route) -> bool) -> Result<Offers> {
        let is_on = |route: &Route, name| route.interface == name || route.ip_interface.as_deref() == Some(name);
        let is_allowed =
            |offer: &&Offer| wanted.is_none_or(|name| is_on(&offer.route, name)) || is_exempt(&offer.route);
        let allowed: Vec<_> = self.0.iter().filter(is_allowed).cloned().collect();
        let mut names: Vec<_> = self.0.iter().map(|offer| offer.route.interface.as_str()).collect();
        names.sort();
        names.dedup();
        let (wanted, names) = (wanted.unwrap_or_default(), names.join(", "));
        ensure!(!allowed.is_empty(), Other, "{setting} is {wanted}, but libfabric offers only {names}");
        Ok(Offers(allowed))
    }

    #[cfg(test)]
    pub fn on_this_host(mut self, provider: Option<&str>) -> Offer {
        self.0.retain(|offer| provider.is_none_or(|name| offer.route.provider == name));
        route::rank(&mut self.0, |offer| &offer.route, Reach::ThisHost, 0);
        self.0.swap_remove(0)
    }
}

/// # Safety
/// `entry` comes from `fi_getinfo`.
unsafe fn describe(entry: &fi_info, interfaces: &[Interface], default_interface: Option<&str>) -> Route {
    // SAFETY: every entry has these attributes and strings.
    let (provider, interface) = unsafe { (text((*entry.fabric_attr).prov_name), text((*entry.domain_attr).name)) };
    let has_socket_address = matches!(entry.addr_format, FI_SOCKADDR | FI_SOCKADDR_IN | FI_SOCKADDR_IN6);
    // SAFETY: the address has the stated length.
    let source = (has_socket_address && !entry.src_addr.is_null())
        .then(|| unsafe { slice::from_raw_parts(entry.src_addr.cast(), entry.src_addrlen) });
    let address = source.and_then(socket_address).map(|address| address.ip());
    let owner = interfaces.iter().find(|owner| Some(owner.address) == address);
    // SAFETY: both pointers are null or valid.
    let link = unsafe { entry.nic.as_ref().and_then(|nic| nic.link_attr.as_ref()) };
    let speed_of = |owner: &Interface| fs::read_to_string(format!("/sys/class/net/{}/speed", owner.name)).ok();
    let stated_speed = link.map(|link| link.speed as u64 / 1_000_000).filter(|&speed| speed > 0);
    // `efa` adds the kind of endpoint to a card's name.
    let device = interface.strip_suffix("-rdm").unwrap_or(&interface);
    let card = ["infiniband", "cxi"].map(|class| Path::new("/sys/class").join(class).join(device));
    let card = card.iter().find(|folder| folder.exists());
    let near_cpus = card.and_then(|card| cpu::parse_list(&fs::read_to_string(card.join("device/local_cpulist")).ok()?));
    Route {
        is_card: !SOFTWARE.contains(&provider.as_str()) || (provider == "psm3" && card.is_some()),
        is_far: near_cpus.zip(cpu::current()).is_some_and(|(near, own)| !near.contains(&own)),
        megabits: stated_speed.or_else(|| speed_of(owner?)?.trim().parse().ok()).unwrap_or(0),
        is_default: owner.is_some_and(|owner| default_interface == Some(&owner.name)),
        ip_interface: owner.map(|owner| owner.name.clone()),
        prefix: owner.map(|owner| owner.prefix),
        provider,
        interface,
        address,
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
