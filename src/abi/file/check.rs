//! Shows `--check` the calls on files.

use super::Open;
use crate::abi::datatype;
use crate::abi::prelude::*;
use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};
use std::iter::successors;
use std::path::PathBuf;
use tutti::datatype::Buffer;
use tutti::inspect::{self, Alike};
use tutti::io::{self, File};

macro_rules! named {
    ($($constant:ident)*) => { [$(($constant, stringify!($constant))),*] };
}

struct Amode(c_int);

pub struct Whence(pub c_int);

impl Display for Amode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let modes = named!(MPI_MODE_RDONLY MPI_MODE_WRONLY MPI_MODE_RDWR MPI_MODE_CREATE MPI_MODE_EXCL MPI_MODE_APPEND
            MPI_MODE_SEQUENTIAL MPI_MODE_DELETE_ON_CLOSE MPI_MODE_UNIQUE_OPEN);
        let names: Vec<_> = modes.iter().filter(|(bit, _)| self.0 & bit != 0).map(|&(_, name)| name).collect();
        if names.is_empty() { self.0.fmt(f) } else { f.write_str(&names.join(" | ")) }
    }
}

impl Display for Whence {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match named!(MPI_SEEK_SET MPI_SEEK_CUR MPI_SEEK_END).iter().find(|(whence, _)| *whence == self.0) {
            Some((_, name)) => f.write_str(name),
            None => self.0.fmt(f),
        }
    }
}

/// `name` is `None` if an argument is invalid.
pub fn opening(comm: &Object<MPI_Comm>, name: Option<&[u8]>, amode: c_int) {
    if inspect::is_checking() {
        let (amode, file) = (Amode(amode), name.map(file_name));
        let alike: Vec<Alike> = file.iter().flat_map(|file| [("amode", &amode as _), ("file", file as _)]).collect();
        inspect::collective_on(comm.channel(), || inspect::name_of(comm.channel()), &alike, true);
    }
}

/// Ranks may reach one file by different paths and links, so only its own name within its folder counts.
fn file_name(name: &[u8]) -> String {
    const MOST_LINKS: usize = 40;
    let follow = |path: &PathBuf| Some(path.parent()?.join(path.read_link().ok()?));
    let target = successors(Some(io::path_of(name).to_owned()), follow).take(MOST_LINKS).last().unwrap_or_default();
    format!("{:?}", target.file_name().unwrap_or_default())
}

impl Open {
    fn describe(&self) -> String {
        format!("file {:?}", self.name)
    }

    pub(super) fn check_collective(&self, alike: &[Alike], is_blocking: bool) {
        inspect::collective_on(self.file.channel(), || self.describe(), alike, is_blocking);
    }

    /// The file, for a blocking collective call whose ranks must pass `alike`.
    pub(super) fn together(&self, alike: &[Alike]) -> &File {
        self.check_collective(alike, true);
        &self.file
    }

    pub(super) fn check_view(&self, etype: MPI_Datatype, datarep: &Result<Cow<str>>) {
        if !inspect::is_checking() {
            return;
        }
        match (datatype::committed(etype), datarep) {
            (Ok(etype), Ok(datarep)) => {
                let (datarep, etype) = (format!("{datarep:?}"), format!("one of {} bytes", etype.size()));
                self.check_collective(&[("datarep", &datarep), ("etype", &etype)], true);
            }
            _ => self.check_collective(&[], true),
        }
    }

    /// Under `--check`.
    pub(super) fn check_types(&self, buffer: &Buffer) {
        inspect::check_access(buffer, "the view's etype", &self.types.borrow()[0].datatype, || self.describe());
    }
}
