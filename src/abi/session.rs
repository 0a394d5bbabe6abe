//! Sessions, their process sets, and the communicators that are made from groups alone.

use super::constructors::{deliver, with_hints};
use super::errhandler::{self, Errhandler};
use super::group::{self, GROUPS};
use super::info;
use super::prelude::*;
use tutti::comm::{Comm, PROCESS_SETS, Session};

impl Kind for MPI_Session {
    type Core = Rc<Session>;

    fn table() -> &'static Objects<Self> {
        static SESSIONS: Objects<MPI_Session> = Table::new(|_| None);
        &SESSIONS
    }
}

/// Runs a call that makes an `H` with the given error handler, which also gets the call's own errors.
fn with_handler<H: Handle>(
    name: &'static str, handler: MPI_Errhandler, body: impl FnOnce(Option<Errhandler>) -> Result<()>,
) -> c_int {
    entry_blaming(name, |blamed| {
        let handler = (handler != MPI_ERRHANDLER_NULL).then(|| errhandler::suitable::<H>(handler)).transpose()?;
        if handler.is_some() {
            *blamed = errhandler::unattached::<H>(handler.clone());
        }
        body(handler)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_init(
    info: MPI_Info, errhandler: MPI_Errhandler, session: *mut MPI_Session,
) -> c_int {
    with_handler::<MPI_Session>("MPI_Session_init", errhandler, |handler| {
        // SAFETY: the caller provides a place for the result.
        let place = unsafe { out(session, "session")? };
        super::other_abi::refuse()?;
        let session = Object::<MPI_Session>::create(Session::open(&info::hints(info)?)?)?;
        session.set_errhandler(handler);
        declare_vendor();
        tutti::inspect::start();
        place.set(session.handle());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_finalize(session: *mut MPI_Session) -> c_int {
    const NAME: &str = "MPI_Session_finalize";
    // SAFETY: the caller provides a handle to overwrite.
    match unsafe { out(session, "session") } {
        Err(error) => entry(NAME, || Err(error)),
        Ok(place) => on(NAME, place.get(), |session| {
            session.free()?;
            place.set(MPI_SESSION_NULL);
            super::buffered::release_session(session.id());
            session.close();
            Ok(())
        }),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_get_info(session: MPI_Session, info_used: *mut MPI_Info) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Session_get_info", session, info_used, |session| info::create(session.info())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_get_num_psets(
    session: MPI_Session, info: MPI_Info, npset_names: *mut c_int,
) -> c_int {
    let count = |_: &_| info::hints(info).map(|_| PROCESS_SETS.len() as c_int);
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Session_get_num_psets", session, npset_names, count) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_get_nth_pset(
    session: MPI_Session, info: MPI_Info, n: c_int, pset_len: *mut c_int, pset_name: *mut c_char,
) -> c_int {
    on("MPI_Session_get_nth_pset", session, |_| {
        info::hints(info)?;
        let Some(name) = PROCESS_SETS.get(n as usize) else {
            bail!(Arg, "n is {n}, but there are {} process sets", PROCESS_SETS.len());
        };
        // SAFETY: the caller provides a length, and room for that many bytes.
        unsafe { convert::write_sized_string(name, pset_name, out(pset_len, "pset_len")?, "pset_name") }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Session_get_pset_info(
    session: MPI_Session, pset_name: *const c_char, info: *mut MPI_Info,
) -> c_int {
    // SAFETY: the caller provides a string and a place for the result.
    unsafe {
        answer_on("MPI_Session_get_pset_info", session, info, |session| {
            info::create(session.process_set_info(&convert::string(pset_name, "pset_name")?)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_from_session_pset(
    session: MPI_Session, pset_name: *const c_char, newgroup: *mut MPI_Group,
) -> c_int {
    // SAFETY: the caller provides a string and a place for the result.
    unsafe {
        answer_on("MPI_Group_from_session_pset", session, newgroup, |session| {
            group::create(session.group(&convert::string(pset_name, "pset_name")?)?)
        })
    }
}

/// Runs a call that makes a communicator with no parent.
///
/// # Safety
/// `tag` is null or a C string, and `place` is null or valid.
unsafe fn from_groups(
    name: &'static str, tag: *const c_char, info: MPI_Info, handler: MPI_Errhandler, place: *mut MPI_Comm,
    make: impl FnOnce(&str) -> Result<Option<Rc<Comm>>>,
) -> c_int {
    with_handler::<MPI_Comm>(name, handler, |handler| {
        // SAFETY: the caller's promise.
        let (tag, hints) = (unsafe { convert::string(tag, "stringtag")? }, info::hints(info)?);
        ensure!(tag.len() <= MPI_MAX_STRINGTAG_LEN as usize, Arg, "stringtag has {} characters, too many", tag.len());
        let adopt =
            |comm| Object::<MPI_Comm>::create(with_hints(comm, &hints)).inspect(|comm| comm.set_errhandler(handler));
        // SAFETY: the caller's promise.
        unsafe { deliver(make(&tag).and_then(|comm| comm.map(adopt).transpose()), place) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_create_from_group(
    group: MPI_Group, stringtag: *const c_char, info: MPI_Info, errhandler: MPI_Errhandler, newcomm: *mut MPI_Comm,
) -> c_int {
    let make = |tag: &str| Comm::from_group(&GROUPS.get(group)?, tag);
    // SAFETY: the caller provides a string and a place for the result.
    unsafe { from_groups("MPI_Comm_create_from_group", stringtag, info, errhandler, newcomm, make) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Intercomm_create_from_groups(
    local_group: MPI_Group, local_leader: c_int, remote_group: MPI_Group, remote_leader: c_int,
    stringtag: *const c_char, info: MPI_Info, errhandler: MPI_Errhandler, newintercomm: *mut MPI_Comm,
) -> c_int {
    let make = |tag: &str| {
        Comm::from_groups(&GROUPS.get(local_group)?, local_leader, GROUPS.get(remote_group), remote_leader, tag)
    };
    // SAFETY: the caller provides a string and a place for the result.
    unsafe { from_groups("MPI_Intercomm_create_from_groups", stringtag, info, errhandler, newintercomm, make) }
}
