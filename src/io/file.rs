//! An open file, and every call on it that moves no data.
//!
//! Collective calls take their arguments as `Result`s: a rank with a bad one still takes part, and all get its error.

use super::View;
use super::failure::failure;
use super::hints::Hints;
use super::party::Party;
use super::pointer::SharedPointer;
use super::slots::Slots;
use super::transfer::Storage;
use crate::comm::{Comm, Group, Info};
use crate::error::Result;
use crate::os::disk::Disk;
use crate::os::lock;
use crate::{ensure, error, pml};
use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

/// ROMIO's users name a driver in front of a file's name. All of these are reached through the same system calls.
const DRIVER_PREFIXES: [&str; 7] = ["ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:", "beegfs:"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

#[derive(Clone, Copy, Debug)]
pub struct Mode {
    /// The number that the user passed.
    pub amode: i32,
    pub permission: Permission,
    pub create: bool,
    pub exclusive: bool,
    pub append: bool,
    pub sequential: bool,
    pub delete_on_close: bool,
}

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
    pub(super) position: Cell<u64>,
    pub(super) shared: SharedPointer,
    pub(super) is_atomic: Cell<bool>,
    /// The data calls under way.
    pub(super) pending: Cell<usize>,
    pub(super) slots: RefCell<Option<Rc<Slots>>>,
    group: Group,
    /// What to delete on closing, whatever the working directory is by then.
    doomed: Option<PathBuf>,
}

fn path_of(name: &[u8]) -> &Path {
    let bare = DRIVER_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix.as_bytes()));
    Path::new(OsStr::from_bytes(bare.unwrap_or(name)))
}

pub fn delete(name: &[u8]) -> Result<()> {
    remove(path_of(name))
}

fn remove(path: &Path) -> Result<()> {
    lock::released(|| fs::remove_file(path)).map_err(|cause| failure("delete", path, cause))
}

impl Mode {
    fn check(self) -> Result<Self> {
        let creates = self.create || self.exclusive;
        ensure!(
            self.permission != Permission::ReadOnly || !creates,
            Amode,
            "MPI_MODE_RDONLY excludes MPI_MODE_CREATE and MPI_MODE_EXCL"
        );
        ensure!(
            self.permission != Permission::ReadWrite || !self.sequential,
            Amode,
            "MPI_MODE_RDWR excludes MPI_MODE_SEQUENTIAL"
        );
        Ok(self)
    }

    /// `permissions` are given only on the rank that creates the file.
    fn open(self, path: &Path, permissions: Option<u32>) -> Result<Disk> {
        let mut options = OpenOptions::new();
        options.read(true).write(self.permission != Permission::ReadOnly);
        if let Some(permissions) = permissions.filter(|_| self.create) {
            options.create(true).create_new(self.exclusive).mode(permissions);
        }
        let opened = lock::released(|| match options.open(path) {
            // Reading is asked for only because a mapping needs it.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied && self.permission == Permission::WriteOnly =>
            {
                options.read(false).open(path)
            }
            Ok(file) if file.metadata()?.is_dir() => Err(io::Error::from_raw_os_error(libc::EISDIR)),
            opened => opened,
        });
        opened.map(Disk::new).map_err(|cause| failure("open", path, cause))
    }
}

impl File {
    /// Collective. The arguments are the file's name, the mode and the hints.
    pub fn open(comm: &Comm, arguments: Result<(&[u8], Mode, Info)>) -> Result<Rc<Self>> {
        comm.require_intra()?;
        let party = Party::new(comm)?;
        party
            .same("amode", arguments.as_ref().map_err(Clone::clone).and_then(|(_, mode, _)| Ok(mode.check()?.amode)))?;
        let (name, mode, info) = arguments?;
        let (path, mut created) = (path_of(name), None);
        let (hints, start) = party.led(|| {
            let permissions = info.get("file_perm").and_then(|octal| u32::from_str_radix(octal, 8).ok());
            let disk = created.insert(mode.open(path, Some(permissions.unwrap_or(0o666)))?);
            let start = if mode.append { disk.size().map_err(|cause| failure("examine", path, cause))? } else { 0 };
            Ok((Hints::new(&party, disk.is_local()).updated(&party, &info), start))
        })?;
        let disk = created.map_or_else(|| mode.open(path, None), Ok);
        let shared = SharedPointer::new(&party)?;
        if party.is_leader() {
            shared.set(start);
        }
        party.agree(disk.as_ref().map(drop).map_err(Clone::clone))?;
        Ok(Rc::new(Self {
            storage: RefCell::new(Some(Arc::new(Storage { disk: disk?, path: path.into() }))),
            mode,
            hints: RefCell::new(Rc::new(hints)),
            view: RefCell::default(),
            position: Cell::new(start),
            shared,
            is_atomic: Cell::new(false),
            pending: Cell::new(0),
            slots: RefCell::new(None),
            group: comm.group(),
            doomed: (mode.delete_on_close && party.is_leader())
                .then(|| std::path::absolute(path).unwrap_or(path.into())),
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
        if !self.mode.delete_on_close {
            return agreed;
        }
        agreed.and(self.party.led(|| self.doomed.as_deref().map_or(Ok(()), remove).map(|()| true)).map(drop))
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
        self.resize("resize", size, Disk::set_size)
    }

    pub fn preallocate(&self, size: Result<u64>) -> Result<()> {
        self.resize("preallocate", size, Disk::preallocate)
    }

    fn resize(&self, action: &str, size: Result<u64>, call: fn(&Disk, u64) -> io::Result<()>) -> Result<()> {
        let _turn = self.party.take_turn();
        let size = self.party.same("size", self.require_writable().and(self.require_seekable()).and(size))?;
        self.party.led(|| self.on_disk(action, |disk| call(disk, size)).map(|()| true)).map(drop)
    }

    pub fn sync(&self) -> Result<()> {
        let _turn = self.party.take_turn();
        self.drain();
        self.party.agree(self.on_disk("sync", Disk::sync))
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
        let has_locks = if is_atomic { self.on_disk("lock, as atomic mode needs,", Disk::check_locks) } else { Ok(()) };
        self.is_atomic.set(self.party.same("flag", has_locks.map(|()| is_atomic))?);
        Ok(())
    }

    pub fn view(&self) -> Rc<View> {
        self.view.borrow().clone()
    }

    /// `describe` gets the byte offset of the shared pointer, if the file is sequential.
    pub fn set_view(&self, describe: impl FnOnce(Option<i64>) -> Result<(View, Info)>) -> Result<()> {
        let _turn = self.party.take_turn();
        let current = self.mode.sequential.then(|| {
            self.party.team.barrier()?;
            self.view().byte_offset(self.party.led(|| self.shared_position())?)
        });
        let described = current.transpose().and_then(describe);
        self.party.same("the view", described.as_ref().map(|(view, _)| view.common_part()).map_err(Clone::clone))?;
        let (view, info) = described?;
        self.adopt_hints(&info, || self.shared.set(0))?;
        self.view.replace(Rc::new(view));
        self.position.set(0);
        Ok(())
    }

    pub fn position(&self) -> Result<u64> {
        self.require_seekable().map(|()| self.position.get())
    }

    pub fn shared_position(&self) -> Result<u64> {
        pml::block_on(self.shared.advance(0))
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.position.set(self.destination(self.position()?, offset, whence)?);
        Ok(())
    }

    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        let _turn = self.party.take_turn();
        let whence = self.require_seekable().and(whence);
        self.party.same("the destination", whence.clone().map(|whence| format!("{offset} from {whence:?}")))?;
        let seek = || self.destination(self.shared_position()?, offset, whence?).inspect(|&to| self.shared.set(to));
        self.party.led(seek)?;
        // Until all have the result, none may move the pointer again: each expects to find it where it was put.
        self.party.team.barrier()
    }

    fn destination(&self, current: u64, offset: i64, whence: Whence) -> Result<u64> {
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.view().end(self.size()?)?,
        };
        let position = origin.checked_add_signed(offset).filter(|&position| position <= i64::MAX as u64);
        position.ok_or_else(|| error!(Arg, "an offset of {offset} from position {origin} leads outside the view"))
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
        ensure!(
            !self.mode.sequential,
            UnsupportedOperation,
            "{:?} was opened with MPI_MODE_SEQUENTIAL",
            self.storage()?.path
        );
        Ok(())
    }
}
