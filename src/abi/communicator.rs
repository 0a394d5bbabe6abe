//! The handles of communicators, and the calls that ask about one or free it.

use super::attribute::Attribute;
use super::lanes::answer_on_lane;
use super::prelude::*;
use super::{error_code, group, info};
use tutti::comm::{self, Comm};

pub type CommObject = Rc<Object<MPI_Comm>>;

impl Kind for MPI_Comm {
    type Core = Rc<Comm>;

    #[inline(always)]
    fn table() -> &'static Objects<Self> {
        static COMMS: Objects<MPI_Comm> = Table::new(|handle| {
            let core = if handle == MPI_COMM_WORLD { comm::world() } else { comm::own() };
            Some(Object::predefined(handle, core.ok()?))
        });
        &COMMS
    }

    /// Libraries ask their own duplicates of `MPI_COMM_WORLD`, so every communicator answers.
    fn predefined_attribute(_comm: &Object<Self>, key: c_int) -> Option<Attribute> {
        let job = tutti::runtime::joined_job()?;
        Some(Attribute::Int(match key {
            MPI_TAG_UB => c_int::MAX,
            MPI_HOST => MPI_PROC_NULL,
            MPI_IO => MPI_ANY_SOURCE,
            MPI_WTIME_IS_GLOBAL => 0,
            MPI_APPNUM => job.appnum()?,
            MPI_UNIVERSE_SIZE => job.universe_size()?.try_into().ok()?,
            MPI_LASTUSEDCODE => error_code::last_used_code(),
            MPIX_FT => job.survives_failures().into(),
            _ => return None,
        }))
    }

    fn renamed(comm: &Rc<Comm>, name: &str) {
        comm.channel().name.replace(name.to_owned());
    }
}

/// Gives a new communicator its handle, and the error handler of its parent.
pub fn adopt(parent: &Object<MPI_Comm>, child: Rc<Comm>) -> Result<CommObject> {
    let child = Object::<MPI_Comm>::create(child)?;
    child.set_errhandler(parent.errhandler());
    Ok(child)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_rank(comm: MPI_Comm, rank: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on_lane("MPI_Comm_rank", comm, rank, |comm| Ok(comm.rank().0 as c_int)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_size(comm: MPI_Comm, size: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on_lane("MPI_Comm_size", comm, size, |comm| Ok(comm.size() as c_int)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_remote_size(comm: MPI_Comm, size: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Comm_remote_size", comm, size, |comm| Ok(comm.remote_group()?.size() as c_int)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_test_inter(comm: MPI_Comm, flag: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Comm_test_inter", comm, flag, |comm| Ok(comm.is_inter().into())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_group(comm: MPI_Comm, group: *mut MPI_Group) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Comm_group", comm, group, |comm| group::create(comm.group())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_remote_group(comm: MPI_Comm, group: *mut MPI_Group) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Comm_remote_group", comm, group, |comm| group::create(comm.remote_group()?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_compare(comm1: MPI_Comm, comm2: MPI_Comm, result: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe {
        answer_on("MPI_Comm_compare", comm1, result, |comm| Ok(group::likeness(comm.compare(&comm2.object()?.core))))
    }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_set_info(comm: MPI_Comm, info: MPI_Info) -> c_int {
    on("MPI_Comm_set_info", comm, |comm| info::hints(info).map(|info| comm.hints().update(&info)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_get_info(comm: MPI_Comm, info_used: *mut MPI_Info) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPI_Comm_get_info", comm, info_used, |comm| info::create(comm.hints().report())) }
}

/// Runs a call that frees the communicator at `place`, and then `last`.
///
/// # Safety
/// `place` is null or valid.
#[inline]
pub unsafe fn free_with(name: &'static str, place: *mut MPI_Comm, last: impl FnOnce(&Comm) -> Result<()>) -> c_int {
    // SAFETY: the caller's promise.
    match unsafe { out(place, "comm") } {
        Err(error) => entry(name, || Err(error)),
        Ok(place) => on(name, place.get(), |comm| {
            comm.free()?;
            place.set(MPI_COMM_NULL);
            super::buffered::release_comm(comm);
            last(comm)
        }),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_free(comm: *mut MPI_Comm) -> c_int {
    // SAFETY: the caller provides a handle to overwrite.
    unsafe { free_with("MPI_Comm_free", comm, |_| Ok(())) }
}
