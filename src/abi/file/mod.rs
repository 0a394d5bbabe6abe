//! Files: opening them, and the calls that move no data.

pub mod access;
mod check;
pub mod datarep;
pub mod read;
pub mod view;
pub mod write;

use super::prelude::*;
use super::{errhandler, group, info};
use std::cell::RefCell;
use tutti::inspect::forgive_under;
use tutti::io::{self, BOTH_VENDORS, File, Mode, Permission, Whence};

/// An open file, with what only the C interface knows of it.
pub struct Open {
    file: Rc<File>,
    /// For reports.
    name: String,
    /// The view's etype and filetype, as the user gave them.
    types: RefCell<[Rc<Object<MPI_Datatype>>; 2]>,
    split: RefCell<Option<access::Split>>,
}

type FileObject = Rc<Object<MPI_File>>;

impl Kind for MPI_File {
    type Core = Open;

    fn table() -> &'static Objects<Self> {
        static FILES: Objects<MPI_File> = Table::new(|_| None);
        &FILES
    }
}

/// Runs the body of a call whose errors go to the handler of `MPI_FILE_NULL`.
fn without_file(name: &'static str, body: impl FnOnce() -> Result<()>) -> c_int {
    entry_blaming(name, |blamed| {
        *blamed = errhandler::for_bad_handle::<MPI_File>();
        body()
    })
}

fn mode(amode: c_int) -> Result<Mode> {
    const PERMISSIONS: c_int = MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR;
    const OPTIONS: c_int = MPI_MODE_CREATE
        | MPI_MODE_EXCL
        | MPI_MODE_APPEND
        | MPI_MODE_SEQUENTIAL
        | MPI_MODE_DELETE_ON_CLOSE
        | MPI_MODE_UNIQUE_OPEN;
    if amode & !(PERMISSIONS | OPTIONS) != 0 {
        forgive_under(BOTH_VENDORS, || error!(Amode, "amode is {amode:#x}, which has bits of no file mode"))?;
    }
    let permission = match amode & PERMISSIONS {
        MPI_MODE_RDONLY => Permission::ReadOnly,
        MPI_MODE_WRONLY => Permission::WriteOnly,
        MPI_MODE_RDWR => Permission::ReadWrite,
        _ => bail!(
            Amode,
            "amode is {amode:#x}, but needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        ),
    };
    let has = |flag| amode & flag != 0;
    Ok(Mode {
        amode,
        permission,
        create: has(MPI_MODE_CREATE),
        exclusive: has(MPI_MODE_EXCL),
        append: has(MPI_MODE_APPEND),
        sequential: has(MPI_MODE_SEQUENTIAL),
        delete_on_close: has(MPI_MODE_DELETE_ON_CLOSE),
    })
}

unsafe fn open(
    comm: MPI_Comm, filename: *const c_char, amode: c_int, hints: MPI_Info, fh: *mut MPI_File,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (name, fh) = unsafe { (convert::c_string(filename, "filename"), out(fh, "fh")) };
    let arguments = fh.clone().and_then(|fh| {
        fh.set(MPI_FILE_NULL);
        Ok((name?.to_bytes(), mode(amode)?, info::hints(hints)?))
    });
    let (comm, name) = (comm.object()?, arguments.as_ref().ok().map(|&(name, ..)| name));
    check::opening(&comm, name, amode);
    let name = String::from_utf8_lossy(name.unwrap_or_default()).into_owned();
    let file = File::open(&comm.core, arguments)?;
    let types = RefCell::new([MPI_BYTE.object()?, MPI_BYTE.object()?]);
    let object = Object::<MPI_File>::create(Open { file, name, types, split: RefCell::new(None) })?;
    object.set_errhandler(errhandler::file_default());
    fh.map(|fh| fh.set(object.handle()))
}

/// The handle is gone even if closing fails, as the descriptor is.
fn close(fh: Out<MPI_File>, blamed: &mut Blamed) -> Result<()> {
    let object = fh.get().object()?;
    *blamed = Some(object.clone());
    let closed = object.together(&[]).close();
    object.free()?;
    fh.set(MPI_FILE_NULL);
    closed
}

unsafe fn delete(filename: *const c_char, hints: MPI_Info) -> Result<()> {
    info::hints(hints)?;
    // SAFETY: the caller's promise.
    io::delete(unsafe { convert::c_string(filename, "filename")? }.to_bytes())
}

fn unsigned(value: MPI_Offset, name: &str) -> Result<u64> {
    convert::non_negative(value, Class::Arg, name).map(|value| value as u64)
}

fn origin(whence: c_int) -> Result<Whence> {
    match whence {
        MPI_SEEK_SET => Ok(Whence::Start),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        _ => Err(error!(Arg, "whence is {whence}, which is no MPI_SEEK_ constant")),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_open(
    comm: MPI_Comm, filename: *const c_char, amode: c_int, info: MPI_Info, fh: *mut MPI_File,
) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { without_file("MPI_File_open", || open(comm, filename, amode, info, fh)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_close(fh: *mut MPI_File) -> c_int {
    entry_blaming("MPI_File_close", |blamed| {
        *blamed = errhandler::for_bad_handle::<MPI_File>();
        // SAFETY: the standard makes the caller pass a valid pointer.
        close(unsafe { out(fh, "fh")? }, blamed)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_delete(filename: *const c_char, info: MPI_Info) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { without_file("MPI_File_delete", || delete(filename, info)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_set_size(fh: MPI_File, size: MPI_Offset) -> c_int {
    on("MPI_File_set_size", fh, |open| open.together(&[("size", &size)]).set_size(unsigned(size, "size")))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_preallocate(fh: MPI_File, size: MPI_Offset) -> c_int {
    on("MPI_File_preallocate", fh, |open| open.together(&[("size", &size)]).preallocate(unsigned(size, "size")))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_size(fh: MPI_File, size: *mut MPI_Offset) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer_on("MPI_File_get_size", fh, size, |open| Ok(open.file.size()? as MPI_Offset)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_group(fh: MPI_File, group: *mut MPI_Group) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer_on("MPI_File_get_group", fh, group, |open| group::create(open.file.group())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_amode(fh: MPI_File, amode: *mut c_int) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer_on("MPI_File_get_amode", fh, amode, |open| Ok(open.file.mode().amode)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_set_info(fh: MPI_File, info: MPI_Info) -> c_int {
    on("MPI_File_set_info", fh, |open| open.together(&[]).set_info(info::hints(info)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_info(fh: MPI_File, info_used: *mut MPI_Info) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer_on("MPI_File_get_info", fh, info_used, |open| info::create(open.file.info())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_set_atomicity(fh: MPI_File, flag: c_int) -> c_int {
    on("MPI_File_set_atomicity", fh, |open| open.together(&[("flag", &(flag != 0))]).set_atomicity(flag != 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_atomicity(fh: MPI_File, flag: *mut c_int) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer_on("MPI_File_get_atomicity", fh, flag, |open| Ok(open.file.is_atomic().into())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_sync(fh: MPI_File) -> c_int {
    on("MPI_File_sync", fh, |open| open.together(&[]).sync())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_seek(fh: MPI_File, offset: MPI_Offset, whence: c_int) -> c_int {
    on("MPI_File_seek", fh, |open| open.file.seek(offset, origin(whence)?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_seek_shared(fh: MPI_File, offset: MPI_Offset, whence: c_int) -> c_int {
    on("MPI_File_seek_shared", fh, |open| {
        open.together(&[("offset", &offset), ("whence", &check::Whence(whence))]).seek_shared(offset, origin(whence))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_position(fh: MPI_File, offset: *mut MPI_Offset) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe { answer_on("MPI_File_get_position", fh, offset, |open| Ok(open.file.position()? as MPI_Offset)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_File_get_position_shared(fh: MPI_File, offset: *mut MPI_Offset) -> c_int {
    // SAFETY: the standard makes the caller pass valid pointers.
    unsafe {
        answer_on("MPI_File_get_position_shared", fh, offset, |open| Ok(open.file.shared_position()? as MPI_Offset))
    }
}
