//! The calls that open and close a window's epochs.

use super::{check, target};
use crate::abi::group;
use crate::abi::prelude::*;
use tutti::pml::Rank;
use tutti::rma::{LockKind, Window};

fn check_assertions(assertions: c_int, allowed: c_int) -> Result<()> {
    ensure!(assertions & !allowed == 0, Assert, "assert is {assertions:#x}, but this call takes only {allowed:#x}");
    Ok(())
}

/// The lock to take, unless it is asserted that none is needed.
fn needed(kind: LockKind, assertions: c_int) -> Result<Option<LockKind>> {
    check_assertions(assertions, MPI_MODE_NOCHECK).map(|()| (assertions == 0).then_some(kind))
}

/// A call on one target, which does nothing for `MPI_PROC_NULL`.
#[inline(always)]
fn on_target(name: &'static str, win: MPI_Win, rank: c_int, body: impl FnOnce(&Window, Rank) -> Result<()>) -> c_int {
    on(name, win, |window| target(window, rank)?.map_or(Ok(()), |rank| body(window, rank)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_fence(assert: c_int, win: MPI_Win) -> c_int {
    on("MPI_Win_fence", win, |window| {
        check_assertions(assert, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED)?;
        check::fence(window, assert)?;
        window.fence(assert & MPI_MODE_NOSUCCEED != 0)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_post(group: MPI_Group, assert: c_int, win: MPI_Win) -> c_int {
    on("MPI_Win_post", win, |window| {
        check_assertions(assert, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT)?;
        window.post(&group::GROUPS.get(group)?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_start(group: MPI_Group, assert: c_int, win: MPI_Win) -> c_int {
    on("MPI_Win_start", win, |window| {
        check_assertions(assert, MPI_MODE_NOCHECK)?;
        window.start(&group::GROUPS.get(group)?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_complete(win: MPI_Win) -> c_int {
    on("MPI_Win_complete", win, |window| window.complete())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_wait(win: MPI_Win) -> c_int {
    on("MPI_Win_wait", win, |window| window.wait_for_origins())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_test(win: MPI_Win, flag: *mut c_int) -> c_int {
    // SAFETY: the caller keeps to the standard.
    unsafe { answer_on("MPI_Win_test", win, flag, |window| window.test_origins().map(c_int::from)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_lock(lock_type: c_int, rank: c_int, assert: c_int, win: MPI_Win) -> c_int {
    on_target("MPI_Win_lock", win, rank, |window, rank| {
        let kind = match lock_type {
            MPI_LOCK_SHARED => LockKind::Shared,
            MPI_LOCK_EXCLUSIVE => LockKind::Exclusive,
            _ => bail!(Locktype, "{lock_type} is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE"),
        };
        window.lock(rank, needed(kind, assert)?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_unlock(rank: c_int, win: MPI_Win) -> c_int {
    on_target("MPI_Win_unlock", win, rank, Window::unlock)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_lock_all(assert: c_int, win: MPI_Win) -> c_int {
    on("MPI_Win_lock_all", win, |window| window.lock_all(needed(LockKind::Shared, assert)?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_unlock_all(win: MPI_Win) -> c_int {
    on("MPI_Win_unlock_all", win, |window| window.unlock_all())
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_flush(rank: c_int, win: MPI_Win) -> c_int {
    on_target("MPI_Win_flush", win, rank, |window, rank| window.flush(Some(rank)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_flush_all(win: MPI_Win) -> c_int {
    on("MPI_Win_flush_all", win, |window| window.flush(None))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_flush_local(rank: c_int, win: MPI_Win) -> c_int {
    on_target("MPI_Win_flush_local", win, rank, |window, rank| window.flush_local(Some(rank)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_flush_local_all(win: MPI_Win) -> c_int {
    on("MPI_Win_flush_local_all", win, |window| window.flush_local(None))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_sync(win: MPI_Win) -> c_int {
    on("MPI_Win_sync", win, |window| window.sync())
}
