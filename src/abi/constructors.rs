//! The calls that make communicators from other communicators.

use super::communicator::{CommObject, adopt};
use super::group::GROUPS;
use super::info::{self, INFOS};
use super::prelude::*;
use super::request;
use crate::flavour::ABI;
use tutti::comm::{Comm, Creation, Info, Locality, RESOURCE_KEY};
use tutti::inspect;
use tutti::inspect::forgive_under;
use tutti::pml::{Request, Status};
use tutti::runtime::vendor::Vendor;

/// Runs a call that makes a child of `parent`, or none. `place` holds `MPI_COMM_NULL` after a failure.
///
/// # Safety
/// `place` is null or valid.
#[inline]
pub unsafe fn make_child(
    name: &'static str, parent: MPI_Comm, place: *mut MPI_Comm,
    make: impl FnOnce(&CommObject) -> Result<Option<Rc<Comm>>>,
) -> c_int {
    on(name, parent, |parent| {
        // The other members wait for this one's part, whether or not it has a place for the result.
        let child = make(parent).and_then(|child| child.map(|child| adopt(parent, child)).transpose());
        // SAFETY: the caller's promise.
        unsafe { deliver(child, place) }
    })
}

/// `make_child` for a call that all members of `parent` make.
///
/// # Safety
/// `place` is null or valid.
#[inline]
pub unsafe fn construct(
    name: &'static str, parent: MPI_Comm, place: *mut MPI_Comm, make: impl FnOnce(Creation) -> Result<Option<Rc<Comm>>>,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { make_child(name, parent, place, |parent| make(inspect::creating(parent).creation())) }
}

/// # Safety
/// `place` is null or valid.
pub unsafe fn deliver(child: Result<Option<CommObject>>, place: *mut MPI_Comm) -> Result<()> {
    let made = child.as_ref().ok().and_then(Option::as_ref);
    // SAFETY: the caller's promise.
    let place = unsafe { out(place, "the argument for the new communicator") };
    place
        .inspect_err(|_| made.iter().for_each(|made| made.release()))?
        .set(made.map_or(MPI_COMM_NULL, |made| made.handle()));
    child.map(drop)
}

pub fn with_hints(comm: Rc<Comm>, hints: &Info) -> Rc<Comm> {
    comm.hints().update(hints);
    comm
}

/// # Safety
/// `place` is null or valid.
unsafe fn duplicate(parent: &CommObject, info: MPI_Info, place: *mut MPI_Comm) -> Result<()> {
    let child = inspect::creating(parent).dup().and_then(|child| {
        let child = adopt(parent, if info == MPI_INFO_NULL { child } else { with_hints(child, &INFOS.get(info)?) })?;
        parent.copy_attributes_to(&child)?;
        Ok(Some(child))
    });
    // SAFETY: the caller's promise.
    unsafe { deliver(child, place) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_dup(comm: MPI_Comm, newcomm: *mut MPI_Comm) -> c_int {
    // SAFETY: the caller provides a place for the result.
    on("MPI_Comm_dup", comm, |comm| unsafe { duplicate(comm, MPI_INFO_NULL, newcomm) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_dup_with_info(
    comm: MPI_Comm, info: MPI_Info, newcomm: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the caller provides a place for the result.
    on("MPI_Comm_dup_with_info", comm, |comm| unsafe { duplicate(comm, info, newcomm) })
}

/// A duplicate needs no message, so the request is complete from the start.
///
/// # Safety
/// `place` and `request` are null or valid.
unsafe fn start_duplicate(
    name: &'static str, parent: MPI_Comm, info: MPI_Info, place: *mut MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller's promise.
    on(name, parent, |parent| unsafe {
        let request = out(request, "request").inspect_err(|_| _ = parent.creation())?;
        // As in every nonblocking call, a death or a revocation is reported on completion.
        let outcome = match duplicate(parent, info, place) {
            Err(error) if !matches!(error.class(), Class::ProcFailed | Class::Revoked) => return Err(error),
            outcome => outcome.map(|()| Status::EMPTY),
        };
        request::create(Request::done(outcome), parent.clone()).map(|handle| request.set(handle))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_idup(
    comm: MPI_Comm, newcomm: *mut MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { start_duplicate("MPI_Comm_idup", comm, MPI_INFO_NULL, newcomm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_idup_with_info(
    comm: MPI_Comm, info: MPI_Info, newcomm: *mut MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { start_duplicate("MPI_Comm_idup_with_info", comm, info, newcomm, request) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_create(comm: MPI_Comm, group: MPI_Group, newcomm: *mut MPI_Comm) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { construct("MPI_Comm_create", comm, newcomm, |creation| creation.create(&GROUPS.get(group)?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_create_group(
    comm: MPI_Comm, group: MPI_Group, tag: c_int, newcomm: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { make_child("MPI_Comm_create_group", comm, newcomm, |comm| comm.create_group(&GROUPS.get(group)?, tag)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_split(
    comm: MPI_Comm, color: c_int, key: c_int, newcomm: *mut MPI_Comm,
) -> c_int {
    let split = |creation: Creation| {
        // A rank with a bad colour still takes part, so that the others do not hang.
        let checked = match color >= 0 || color == MPI_UNDEFINED {
            true => Ok(()),
            false => forgive_under(&[Vendor::Mpich], || error!(Arg, "color is {color}, but must not be negative")),
        };
        let child = creation.split((color != MPI_UNDEFINED && checked.is_ok()).then_some(color as u32), key)?;
        checked?;
        Ok(child)
    };
    // SAFETY: the caller provides a place for the result.
    unsafe { construct("MPI_Comm_split", comm, newcomm, split) }
}

/// Open MPI's own split types, from 1 on. Boards, hosts, compute units and clusters all count as one machine.
const OPEN_MPI_TYPES: [&str; 11] =
    ["PU", "Core", "L1Cache", "L2Cache", "L3Cache", "Package", "NUMANode", "Machine", "Machine", "Machine", "Machine"];

fn locality(split_type: c_int, hints: &Info) -> Result<Option<Locality>> {
    Ok(match split_type {
        MPI_UNDEFINED => None,
        MPI_COMM_TYPE_SHARED => Some(Locality::Memory),
        MPI_COMM_TYPE_HW_GUIDED => hints.get(RESOURCE_KEY).and_then(Locality::named),
        MPI_COMM_TYPE_RESOURCE_GUIDED => Locality::requested(hints),
        1..=11 if ABI == Abi::OpenMpi => Locality::named(OPEN_MPI_TYPES[split_type as usize - 1]),
        _ => bail!(Arg, "{split_type} is not a split type"),
    })
}

fn split_by_type(creation: Creation, split_type: c_int, key: c_int, info: MPI_Info) -> Result<Option<Rc<Comm>>> {
    let hints = info::hints(info)?;
    let child = if split_type == MPI_COMM_TYPE_HW_UNGUIDED {
        let Some((child, resource)) = creation.split_unguided(key)? else { return Ok(None) };
        if info != MPI_INFO_NULL {
            INFOS.with(info, |info| info.set(RESOURCE_KEY, resource))?;
        }
        Some(child)
    } else {
        creation.split_by(locality(split_type, &hints)?, key)?
    };
    Ok(child.map(|child| with_hints(child, &hints)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_split_type(
    comm: MPI_Comm, split_type: c_int, key: c_int, info: MPI_Info, newcomm: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe {
        construct("MPI_Comm_split_type", comm, newcomm, |creation| split_by_type(creation, split_type, key, info))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Get_hw_resource_info(hw_info: *mut MPI_Info) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Get_hw_resource_info", hw_info, || info::create(tutti::comm::hardware_resources())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Intercomm_create(
    local_comm: MPI_Comm, local_leader: c_int, peer_comm: MPI_Comm, remote_leader: c_int, tag: c_int,
    newintercomm: *mut MPI_Comm,
) -> c_int {
    let create = |local: &CommObject| {
        let peers = peer_comm.object().map(|peers| peers.core.clone());
        local.create_inter(local_leader, peers, remote_leader, tag).map(Some)
    };
    // SAFETY: the caller provides a place for the result.
    unsafe { make_child("MPI_Intercomm_create", local_comm, newintercomm, create) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Intercomm_merge(
    intercomm: MPI_Comm, high: c_int, newintracomm: *mut MPI_Comm,
) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { construct("MPI_Intercomm_merge", intercomm, newintracomm, |creation| creation.merge(high != 0).map(Some)) }
}
