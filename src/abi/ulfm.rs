//! User-level failure mitigation: the `MPIX_` calls that revoke, agree, shrink and acknowledge deaths.

use super::communicator::{CommObject, adopt};
use super::prelude::*;
use super::{group, request};
use tutti::comm::Agreed;
use tutti::pml::{self, Status};

/// The agreed flag is written even when the agreement ends in an error.
fn report(agreed: Agreed, flag: Out<c_int>) -> Result<()> {
    flag.set(agreed.flag);
    agreed.verdict
}

/// Votes at once.
fn agree(comm: &CommObject, flag: Out<c_int>) -> impl Future<Output = Result<Status>> + use<> {
    let agreement = comm.start_agreeing(flag.get());
    async move { report(agreement.await, flag).map(|()| Status::EMPTY) }
}

/// Votes at once. The future writes the new handle.
fn shrink(comm: &CommObject, newcomm: Out<MPI_Comm>) -> impl Future<Output = Result<Status>> + use<> {
    newcomm.set(MPI_COMM_NULL);
    let (parent, shrinking) = (comm.clone(), comm.shrink());
    async move {
        if let Some(child) = shrinking.await {
            newcomm.set(adopt(&parent, child)?.handle());
        }
        Ok(Status::EMPTY)
    }
}

fn request_for(comm: &CommObject, work: impl Future<Output = Result<Status>> + 'static) -> Result<MPI_Request> {
    request::create(pml::spawn(work).into(), comm.clone())
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_revoke(comm: MPI_Comm) -> c_int {
    on("MPIX_Comm_revoke", comm, |comm| {
        comm.revoke();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_Comm_is_revoked(comm: MPI_Comm, flag: *mut c_int) -> c_int {
    let is_revoked = |comm: &CommObject| {
        // A program may poll with this call alone.
        pml::progress();
        Ok(comm.channel().is_revoked().into())
    };
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPIX_Comm_is_revoked", comm, flag, is_revoked) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_Comm_agree(comm: MPI_Comm, flag: *mut c_int) -> c_int {
    on("MPIX_Comm_agree", comm, |comm| {
        // SAFETY: the caller provides a flag to read and overwrite.
        let flag = unsafe { out(flag, "flag") }?;
        report(comm.agree(flag.get()), flag)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_Comm_iagree(
    comm: MPI_Comm, flag: *mut c_int, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller provides a place for the request, and a flag that stays valid until the request completes.
    unsafe { answer_on("MPIX_Comm_iagree", comm, request, |comm| request_for(comm, agree(comm, out(flag, "flag")?))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_Comm_shrink(comm: MPI_Comm, newcomm: *mut MPI_Comm) -> c_int {
    // SAFETY: the caller provides a place for the result.
    on("MPIX_Comm_shrink", comm, |comm| pml::block_on(shrink(comm, unsafe { out(newcomm, "newcomm") }?)).map(drop))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_Comm_ishrink(
    comm: MPI_Comm, newcomm: *mut MPI_Comm, request: *mut MPI_Request,
) -> c_int {
    // SAFETY: the caller provides a place for the request, and one that stays valid until the request completes.
    unsafe {
        answer_on("MPIX_Comm_ishrink", comm, request, |comm| request_for(comm, shrink(comm, out(newcomm, "newcomm")?)))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_Comm_get_failed(comm: MPI_Comm, failedgrp: *mut MPI_Group) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPIX_Comm_get_failed", comm, failedgrp, |comm| group::create(comm.failed())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_Comm_ack_failed(
    comm: MPI_Comm, num_to_ack: c_int, num_acked: *mut c_int,
) -> c_int {
    let acknowledge =
        |comm: &CommObject| Ok(comm.acknowledge(convert::non_negative(num_to_ack, Class::Arg, "num_to_ack")?) as c_int);
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPIX_Comm_ack_failed", comm, num_acked, acknowledge) }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPIX_Comm_failure_ack(comm: MPI_Comm) -> c_int {
    on("MPIX_Comm_failure_ack", comm, |comm| {
        comm.acknowledge(usize::MAX);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPIX_Comm_failure_get_acked(comm: MPI_Comm, failedgrp: *mut MPI_Group) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer_on("MPIX_Comm_failure_get_acked", comm, failedgrp, |comm| group::create(comm.acknowledged())) }
}
