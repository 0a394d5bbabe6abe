//! An open file, and every call on it that moves no data.
//!
//! Collective calls take their arguments as `Result`s: a rank with a bad one still takes part, and all get its error.

use super::breach::{BOTH_VENDORS, MPICH, OPEN_MPI, unless_under};
use super::failure::failure;
use super::hints::Hints;
use super::opening;
use super::party::{Party, all_same};
use super::pointer::SharedPointer;
use super::slots::Slots;
use super::transfer::Storage;
use super::{Mode, Permission, View};
use crate::comm::{Comm, Group, Info};
use crate::error::Result;
use crate::os::disk::Disk;
use crate::os::lock;
use crate::runtime::{settings, vendor};
use crate::{ensure, error, inspect, pml};
use std::cell::{Cell, RefCell};
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    Start,
    Current,
    End,
}

pub struct File {
    pub(super) party: Party,
    /// Gone once the file is closed.
    storage: RefCell<Option<Arc<Storage>>>,
    pub(super) mode: Mode,
    pub(super) hints: RefCell<Rc<Hints>>,
    view: RefCell<Rc<View>>,
    /// Both pointers count bytes of the view.
    pub(super) position: Cell<u64>,
    pub(super) shared: SharedPointer,
    pub(super) is_atomic: Cell<bool>,
    /// The data calls under way.
    pub(super) pending: Cell<usize>,
    pub(super) slots: RefCell<Option<Rc<Slots>>>,
    group: Group,
    /// Whether the leader deletes the file on closing.
    is_temporary: bool,
    /// What it deletes, whatever the working directory is by then.
    doomed: Option<PathBuf>,
}

impl File {
    /// Collective. The arguments are the file's name, the mode and the hints.
    pub fn open(comm: &Comm, arguments: Result<(&[u8], Mode, Info)>) -> Result<Rc<Self>> {
        comm.require_intra()?;
        let party = Party::new(comm)?;
        let amode = arguments.as_ref().map_err(Clone::clone).and_then(|(_, mode, _)| Ok(mode.check()?.amode));
        let amodes = party.gather(amode)?;
        let (name, mut mode, info) = arguments?;
        unless_under(OPEN_MPI, all_same("amode", &amodes))?;
        let (path, mut created) = (opening::path_of(name), None);
        let ((hints, start), is_temporary);
        ((hints, start), (is_temporary, mode.sequential)) = party.led(|| {
            let permissions = info.get("file_perm").and_then(|octal| u32::from_str_radix(octal, 8).ok());
            let disk = created.insert(mode.open(path, Some(permissions.unwrap_or(0o666)))?);
            let start = if mode.append { disk.size().map_err(|cause| failure("examine", path, cause))? } else { 0 };
            let hints = Hints::new(&party, disk.is_local()).updated(&party, &info);
            Ok(((hints, start), (mode.delete_on_close, mode.sequential)))
        })?;
        let disk = created.map_or_else(|| mode.open(path, None), Ok);
        let shared = SharedPointer::new(&party)?;
        if party.is_leader() {
            shared.set(start);
        }
        let disk = opening::protect(&party, name, disk)?;
        Ok(Rc::new(Self {
            storage: RefCell::new(Some(Arc::new(Storage { disk, path: path.into() }))),
            mode,
            hints: RefCell::new(Rc::new(hints)),
            view: RefCell::default(),
            position: Cell::new(start),
            shared,
            is_atomic: Cell::new(false),
            pending: Cell::new(0),
            slots: RefCell::new(None),
            group: comm.group(),
            is_temporary,
            doomed: (is_temporary && party.is_leader()).then(|| std::path::absolute(path).unwrap_or(path.into())),
            party,
        }))
    }

    /// Collective. The file is closed even if this fails.
    pub fn close(&self) -> Result<()> {
        let _turn = self.party.take_turn();
        self.drain();
        self.slots.take();
        let closed = self.storage.take().and_then(Arc::into_inner).map_or(Ok(()), |Storage { disk, path }| {
            lock::released(|| disk.close()).map_err(|cause| failure("close", &path, cause))
        });
        let agreed = self.party.agree(closed);
        if !self.is_temporary {
            return agreed;
        }
        agreed.and(self.party.led(|| self.doomed.as_deref().map_or(Ok(()), opening::remove).map(|()| true)).map(drop))
    }

    /// The standard has the user complete all requests first. Waiting for them is kinder than losing their data.
    fn drain(&self) {
        pml::wait_until(|| (self.pending.get() == 0).then_some(()));
    }

    pub(super) fn storage(&self) -> Result<Arc<Storage>> {
        self.storage.borrow().clone().ok_or_else(|| error!(File, "the file has been closed"))
    }

    /// Runs a system call that may be slow.
    fn on_disk<T>(&self, action: &str, call: impl FnOnce(&Disk) -> io::Result<T>) -> Result<T> {
        let storage = self.storage()?;
        lock::released(|| call(&storage.disk)).map_err(|cause| failure(action, &storage.path, cause))
    }

    /// What its collective calls go by.
    pub fn channel(&self) -> &Rc<pml::Channel> {
        self.party.channel()
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn group(&self) -> Group {
        self.group.clone()
    }

    pub fn size(&self) -> Result<u64> {
        self.on_disk("examine", Disk::size)
    }

    pub fn set_size(&self, size: Result<u64>) -> Result<()> {
        self.resize("resize", self.require_seekable().and(size), Disk::set_size)
    }

    pub fn preallocate(&self, size: Result<u64>) -> Result<()> {
        self.resize("preallocate", unless_under(BOTH_VENDORS, self.check_seekable()).and(size), Disk::preallocate)
    }

    fn resize(&self, action: &str, size: Result<u64>, call: fn(&Disk, u64) -> io::Result<()>) -> Result<()> {
        let _turn = self.party.take_turn();
        let size = self.party.same("size", self.require_writable().and(size))?;
        self.party.led(|| self.on_disk(action, |disk| call(disk, size)).map(|()| true)).map(drop)
    }

    pub fn sync(&self) -> Result<()> {
        let _turn = self.party.take_turn();
        self.drain();
        let synced = self.on_disk("sync", Disk::sync);
        // MPICH's call waits for no other rank, so its programs make it on some ranks only.
        if vendor::is_among(MPICH) && !settings::get().check {
            return synced.and(self.party.channel().check_members());
        }
        self.party.agree(synced)
    }

    pub fn info(&self) -> Info {
        self.hints.borrow().report()
    }

    pub fn set_info(&self, info: Result<Info>) -> Result<()> {
        let _turn = self.party.take_turn();
        self.party.agree(info.as_ref().map(drop).map_err(Clone::clone))?;
        self.adopt_hints(&info?, || ())
    }

    /// The leader does `also` while all ranks are in the call.
    fn adopt_hints(&self, info: &Info, also: impl FnOnce()) -> Result<()> {
        let hints = self.party.led(|| {
            also();
            Ok(Hints::clone(&self.hints.borrow()).updated(&self.party, info))
        })?;
        self.hints.replace(Rc::new(hints));
        Ok(())
    }

    pub fn is_atomic(&self) -> bool {
        self.is_atomic.get()
    }

    pub fn set_atomicity(&self, is_atomic: bool) -> Result<()> {
        let _turn = self.party.take_turn();
        if self.party.same("flag", Ok(is_atomic))? {
            let Storage { disk, path } = &*self.storage()?;
            let must_be_seen = !disk.is_local() && self.mode.permission != Permission::ReadOnly;
            let locks = opening::try_locks(&self.party, disk, must_be_seen)?;
            locks.map_err(|error| error.context(format_args!("atomic mode on {path:?} needs range locks")))?;
        }
        self.is_atomic.set(is_atomic);
        Ok(())
    }

    pub fn view(&self) -> Rc<View> {
        self.view.borrow().clone()
    }

    /// `describe` gets the byte offset of the shared pointer, if the file is sequential.
    ///
    /// Some faults are reported with the view in effect, as programs that ignore errors expect.
    pub fn set_view(&self, describe: impl FnOnce(Option<i64>) -> Result<(View, Info)>) -> Result<()> {
        let _turn = self.party.take_turn();
        let current = self.mode.sequential.then(|| {
            self.party.team.barrier()?;
            self.view().offset_of(self.party.led(|| pml::block_on(self.shared.advance(0)))?)
        });
        let described = current.transpose().and_then(describe);
        let summary = described.as_ref().map(|(view, _)| (view.common_part(), view.fault().map(|()| true)));
        let (views, faults): (Vec<_>, Vec<_>) = self.party.gather(summary.map_err(Clone::clone))?.into_iter().unzip();
        all_same("the view", &views).or_else(|breach| inspect::forgive(|| breach.to_string()))?;
        let (view, info) = described?;
        self.adopt_hints(&info, || self.shared.set(0))?;
        self.view.replace(Rc::new(view));
        self.position.set(0);
        faults.into_iter().try_for_each(|fault| fault.map(drop))
    }

    pub fn position(&self) -> Result<u64> {
        self.require_seekable().map(|()| self.view().etypes_below(self.position.get()))
    }

    pub fn shared_position(&self) -> Result<u64> {
        pml::block_on(self.shared.advance(0)).map(|position| self.view().etypes_below(position))
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.position.set(self.destination(self.position()?, offset, whence)?);
        Ok(())
    }

    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        let _turn = self.party.take_turn();
        let whence = self.require_seekable().and(whence);
        let destinations = self.party.gather(whence.clone().map(|whence| format!("{offset} from {whence:?}")))?;
        unless_under(OPEN_MPI, all_same("the destination", &destinations))?;
        let seek = || self.destination(self.shared_position()?, offset, whence?).inspect(|&to| self.shared.set(to));
        self.party.led(seek)?;
        // Until all have the result, none may move the pointer again: each expects to find it where it was put.
        self.party.team.barrier()
    }

    /// From etypes to bytes of the view.
    fn destination(&self, current: u64, offset: i64, whence: Whence) -> Result<u64> {
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.view().end(self.size()?)?,
        };
        let position = origin.checked_add_signed(offset).map(|etypes| self.view().bytes_of(etypes));
        (position.filter(|&position| position <= i64::MAX as u64))
            .ok_or_else(|| error!(Arg, "an offset of {offset} from position {origin} leads outside the view"))
    }

    pub(super) fn require_writable(&self) -> Result<()> {
        ensure!(
            self.mode.permission != Permission::ReadOnly,
            ReadOnly,
            "{:?} was opened with MPI_MODE_RDONLY",
            self.storage()?.path
        );
        Ok(())
    }

    pub(super) fn require_readable(&self) -> Result<()> {
        ensure!(
            self.mode.permission != Permission::WriteOnly,
            Access,
            "{:?} was opened with MPI_MODE_WRONLY",
            self.storage()?.path
        );
        Ok(())
    }

    pub(super) fn require_seekable(&self) -> Result<()> {
        unless_under(OPEN_MPI, self.check_seekable())
    }

    fn check_seekable(&self) -> Result<()> {
        ensure!(
            !self.mode.sequential,
            UnsupportedOperation,
            "{:?} was opened with MPI_MODE_SEQUENTIAL",
            self.storage()?.path
        );
        Ok(())
    }
}
