//! Making a window: two exchanges, between which each rank maps what it can of its host's memory.

use super::control::Control;
use super::hints::{Hints, alignment_hint};
use super::memory::Memory;
use super::outbox::{OUTBOX_BYTES, Outbox};
use super::rdma::{self, RemoteMemory};
use super::window::{self, Access, Flavour, Path, Segment, Target, Window};
use super::{device, messages, regions};
use crate::coll::Team;
use crate::comm::{Comm, Info};
use crate::error::Result;
use crate::os::lock::Guarded;
use crate::os::memory::{self, Mapping, Ticket, page_size};
use crate::os::pid::Pid;
use crate::os::valgrind;
use crate::pml::{self, Channel, Key, Rank};
use crate::runtime::settings::{self, Transport};
use crate::runtime::wire::Wire;
use crate::{bail, ensure, error};
use postcard::fixint;
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::fs::File;
use std::io;
use std::rc::Rc;

/// Where a new window's memory comes from.
#[derive(Clone, Copy)]
pub enum Backing {
    /// The user's, which must stay valid until the window is freed.
    Given(*mut u8),
    Allocated,
    Shared,
    Dynamic,
}

/// What a rank tells the others before anything is mapped.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    #[serde(with = "fixint::le")]
    id: u64,
    #[serde(with = "fixint::le")]
    size: u64,
    #[serde(with = "fixint::le")]
    unit: u64,
    /// Nobody, if others must not write through the kernel.
    #[serde(with = "fixint::le")]
    pid: u64,
    /// Of the user's memory.
    #[serde(with = "fixint::le")]
    address: u64,
    /// The host's file, from its first rank.
    file: [u8; 16],
    #[serde(with = "fixint::le")]
    alignment: u64,
    scattered: bool,
    leads_host: bool,
    /// Whether its limits leave room to map the host's batches.
    has_room: bool,
}

/// And afterwards.
#[derive(Serialize, Deserialize)]
pub struct Report {
    mapped: bool,
    needs_service: bool,
    /// Of its allocated memory, in the host's file.
    #[serde(with = "fixint::le")]
    offset: u64,
    /// Where other hosts find its memory, and their key.
    #[serde(with = "fixint::le")]
    address: u64,
    #[serde(with = "fixint::le")]
    key: u64,
}

const NO_KEY: u64 = u64::MAX;

fn to_bytes(ticket: Ticket) -> [u8; 16] {
    let [high, low] = ticket.to_words();
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

fn to_ticket(bytes: [u8; 16]) -> Ticket {
    let bits = u128::from_le_bytes(bytes);
    Ticket::from_words([(bits >> 64) as u64, bits as u64])
}

/// All values of `T` must encode to one length.
fn exchange<T: Wire>(comm: &Comm, mine: &T) -> Result<Vec<T>> {
    let mine = mine.encode();
    let all = comm.team().allgather_bytes(&mine)?.chunks(mine.len()).map(T::decode).collect::<Option<_>>();
    all.ok_or_else(|| error!(Intern, "a rank described its window wrongly"))
}

fn next_id() -> u64 {
    static LAST: Guarded<Cell<u64>> = Guarded::new(Cell::new(0));
    if LAST.get() == 0 {
        pml::on_message(pml::Service::Window, messages::on_message);
        pml::on_message(pml::Service::Transfer, rdma::on_report);
        pml::on_death(window::on_death);
    }
    LAST.set(LAST.get() + 1);
    LAST.get()
}

impl Window {
    /// Collective. `size` is in bytes, and `unit` is the bytes in one step of a displacement.
    pub fn new(comm: &Comm, backing: Backing, size: usize, unit: usize, info: &Info) -> Result<Rc<Self>> {
        comm.require_intra()?;
        let plan = Plan { comm, backing, size, unit, info };
        let here = pml::host(pml::me());
        let on_host = |&rank: &usize| pml::host(comm.channel().local().peer(Rank(rank as u32))) == here;
        let neighbours: Vec<usize> = (0..comm.size()).filter(on_host).collect();
        let must_share = matches!(backing, Backing::Shared);
        if must_share && neighbours.len() < comm.size() {
            bail!(RmaShared, "only {} of the {} ranks are on this host", neighbours.len(), comm.size());
        }
        if must_share || settings::get().transport != Transport::Fabric {
            match plan.attempt(&neighbours)? {
                Some(window) => return Ok(window),
                None => ensure!(!must_share, NoMem, "the ranks could not map their shared memory ({size} bytes here)"),
            }
        }
        let alone = plan.attempt(&[comm.rank().index()])?;
        alone.ok_or_else(|| error!(NoMem, "a rank could not allocate its part of the window ({size} bytes here)"))
    }
}

struct Plan<'a> {
    comm: &'a Comm,
    backing: Backing,
    size: usize,
    unit: usize,
    info: &'a Info,
}

impl Plan<'_> {
    fn flavour(&self) -> Flavour {
        match self.backing {
            Backing::Given(_) => Flavour::Create,
            Backing::Allocated => Flavour::Allocate,
            Backing::Shared => Flavour::Shared,
            Backing::Dynamic => Flavour::Dynamic,
        }
    }

    fn allocates(&self) -> bool {
        matches!(self.backing, Backing::Allocated | Backing::Shared)
    }

    fn given(&self) -> *mut u8 {
        if let Backing::Given(base) = self.backing { base } else { std::ptr::null_mut() }
    }

    fn is_on_device(&self) -> bool {
        !self.allocates() && device::is_on_device(self.given(), self.size)
    }

    /// Makes the window with one memory file among `neighbours`, or returns `None` on all ranks if one cannot map it.
    fn attempt(&self, neighbours: &[usize]) -> Result<Option<Rc<Window>>> {
        let (rank, hints) = (self.comm.rank().index(), Hints::new(self.info));
        let file = (neighbours[0] == rank).then(memory::create_file).and_then(io::Result::ok);
        let offers = exchange(self.comm, &self.offer(file.as_ref(), &hints, neighbours))?;
        let (starts, bytes) = self.lay_out(&offers, neighbours);
        let shared = map_host_file(file.as_ref(), to_ticket(offers[neighbours[0]].file), neighbours.len(), bytes);
        let Ok(shared) = shared else {
            let report = Report { mapped: false, needs_service: false, offset: 0, address: 0, key: NO_KEY };
            return exchange(self.comm, &report).map(|_| None);
        };
        let start = shared.base().wrapping_add(starts[neighbours.partition_point(|&other| other < rank)]);
        let offset = start.addr().next_multiple_of(self.alignment(&offers, rank)) - shared.base().addr();
        let base = if self.allocates() { shared.base().wrapping_add(offset) } else { self.given() };
        if self.allocates() {
            shared.include_in_core_file(offset..offset + self.size);
        }

        let window = Rc::new(self.assemble(&offers, neighbours, shared, base, hints));
        window.register();
        if self.is_on_device() {
            window.admit_device_memory();
        }
        let needs_service = window.targets.iter().any(|target| matches!(target.path.get(), Path::Messages));
        let far = || window.targets.iter().filter(|target| target.control.is_none());
        // SAFETY: the memory is the window's until that is dropped, and the exposure with it.
        let expose = || unsafe { pml::expose(far().map(|target| target.peer), base, self.size) };
        let exposure = if self.is_on_device() { None } else { expose() };
        let (key, address) = (exposure.as_ref().map_or(NO_KEY, |it| it.key.get()), base.addr() as u64);
        window.exposure.set(exposure);
        let reports =
            exchange(self.comm, &Report { mapped: true, needs_service, offset: offset as u64, address, key })?;
        if !reports.iter().all(|report| report.mapped) {
            return Ok(None);
        }
        for &rank in neighbours.iter().filter(|_| self.allocates()) {
            let base = window.shared.base().wrapping_add(reports[rank].offset as usize);
            window.targets[rank].path.set(Path::Direct(Memory::Mapped(base)));
        }
        if reports.iter().any(|report| report.key != NO_KEY) {
            window.has_exposures.set(true);
            let shortest = RemoteMemory::shortest();
            for (target, report) in far().map(|target| (target, &reports[target.rank.index()])) {
                target.remote.set(Key::new(report.key).map(|key| RemoteMemory {
                    start: report.address,
                    key,
                    shortest,
                }));
            }
        }
        if reports.iter().any(|report| report.needs_service) {
            pml::serve_others();
        }
        Ok(Some(window))
    }

    fn offer(&self, file: Option<&File>, hints: &Hints, neighbours: &[usize]) -> Offer {
        Offer {
            id: next_id(),
            size: self.size as u64,
            unit: self.unit as u64,
            pid: if valgrind::is_watching() || self.is_on_device() { Pid::default() } else { Pid::own() }.to_bits(),
            address: self.given().expose_provenance() as u64,
            file: to_bytes(file.and_then(|file| Ticket::of(file).ok()).unwrap_or_default()),
            alignment: alignment_hint(self.info) as u64,
            scattered: self.flavour() != Flavour::Shared || hints.allows_gaps(),
            leads_host: neighbours[0] == self.comm.rank().index(),
            has_room: !self.allocates()
                && memory::is_within_limits(page_size() + neighbours.len() * (page_size() + OUTBOX_BYTES)),
        }
    }

    fn has_batches(offers: &[Offer], neighbours: &[usize]) -> bool {
        neighbours.len() > 1 && neighbours.iter().all(|&rank| offers[rank].has_room)
    }

    /// Shared memory has no gaps between ranks unless all of them allow it, so only its first byte can be aligned.
    fn alignment(&self, offers: &[Offer], rank: usize) -> usize {
        let scattered = offers.iter().all(|offer| offer.scattered);
        if scattered { (offers[rank].alignment as usize).max(page_size()) } else { 1 }
    }

    /// Where each neighbour's room starts in the host's file, and the file's size.
    fn lay_out(&self, offers: &[Offer], neighbours: &[usize]) -> (Vec<usize>, usize) {
        let batches = if Self::has_batches(offers, neighbours) { neighbours.len() * OUTBOX_BYTES } else { 0 };
        let mut end = control_bytes(neighbours) + batches;
        let mut place = |rank: usize| {
            let (size, alignment) = (offers[rank].size as usize, self.alignment(offers, rank));
            // A rank aligns its memory beyond a page by itself, because its mapping's address is its own.
            let room =
                size.next_multiple_of(alignment.min(page_size())).saturating_add(alignment.saturating_sub(page_size()));
            let next = end.saturating_add(if self.allocates() { room } else { 0 });
            std::mem::replace(&mut end, next)
        };
        (neighbours.iter().map(|&rank| place(rank)).collect(), end)
    }

    fn assemble(&self, offers: &[Offer], neighbours: &[usize], shared: Mapping, base: *mut u8, hints: Hints) -> Window {
        let (channel, me) = (self.comm.channel(), self.comm.rank());
        let target = |(index, offer): (usize, &Offer)| {
            let (rank, control) = (Rank(index as u32), neighbours.binary_search(&index).ok());
            let path = match control {
                None => Path::Messages,
                Some(_) if rank == me || self.allocates() => Path::Direct(Memory::Mapped(base)),
                Some(_) => {
                    Memory::of_process(Pid::from_bits(offer.pid), offer.address).map_or(Path::Messages, Path::Direct)
                }
            };
            Target {
                rank,
                peer: channel.local().peer(rank),
                id: offer.id,
                size: offer.size as usize,
                unit: offer.unit as usize,
                path: Cell::new(path),
                control,
                leads_host: offer.leads_host,
                queue: Default::default(),
                access: Cell::new(Access::None),
                posts: Cell::new(0),
                link: messages::Link::default(),
                remote: Cell::new(None),
                regions: regions::Regions::default().into(),
            }
        };
        let label = format!("window {}", offers[0].id);
        Window {
            id: offers[me.index()].id,
            pid: Pid::own(),
            flavour: self.flavour(),
            own: Segment { base, size: self.size, unit: self.unit },
            group: self.comm.group(),
            team: Team::new(Channel::within(channel, &label, channel.local().clone())),
            targets: offers.iter().enumerate().map(target).collect(),
            exposure: Cell::new(None),
            has_exposures: Cell::new(false),
            has_queued: Cell::new(false),
            shared,
            outbox: Self::has_batches(offers, neighbours).then(|| Outbox::at(control_bytes(neighbours))),
            epochs: Default::default(),
            server: Default::default(),
            hints,
            first_death: Cell::new(None),
            changed: Default::default(),
        }
    }
}

fn control_bytes(neighbours: &[usize]) -> usize {
    (neighbours.len() * size_of::<Control>()).next_multiple_of(page_size())
}

fn map_host_file(own: Option<&File>, ticket: Ticket, ranks: usize, bytes: usize) -> io::Result<Mapping> {
    if !memory::is_plausible(bytes) {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    let mapping = match own {
        Some(file) => Mapping::new(file, bytes)?,
        None => Mapping::new(&ticket.open()?, bytes)?,
    };
    mapping.reserve(0..ranks * size_of::<Control>())?;
    Ok(mapping)
}
