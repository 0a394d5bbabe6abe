//! Handles and statuses in the forms that other languages keep them in.

use super::prelude::*;
use super::sentinel;

/// # Safety
/// Each pointer is null or a status. Its layout is the same in all languages.
unsafe fn copy_status(name: &'static str, from: *const MPI_Status, to: *mut MPI_Status) -> c_int {
    entry(name, || {
        let is_ignored = |status: *const MPI_Status| status == MPI_STATUS_IGNORE || sentinel::ignores_status(status);
        ensure!(!is_ignored(from) && !is_ignored(to), Arg, "a status is MPI_STATUS_IGNORE");
        // SAFETY: the caller's promise.
        unsafe { out(to, "the new status")?.set(out(from.cast_mut(), "the status")?.get()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_c2f(c_status: *const MPI_Status, f_status: *mut MPI_Fint) -> c_int {
    // SAFETY: the caller provides two statuses.
    unsafe { copy_status("MPI_Status_c2f", c_status, f_status.cast()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_c2f08(
    c_status: *const MPI_Status, f08_status: *mut MPI_F08_status,
) -> c_int {
    // SAFETY: the caller provides two statuses.
    unsafe { copy_status("MPI_Status_c2f08", c_status, f08_status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_f2c(f_status: *const MPI_Fint, c_status: *mut MPI_Status) -> c_int {
    // SAFETY: the caller provides two statuses.
    unsafe { copy_status("MPI_Status_f2c", f_status.cast(), c_status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_f2f08(f_status: *const MPI_Fint, f08_status: *mut MPI_F08_status) -> c_int {
    // SAFETY: the caller provides two statuses.
    unsafe { copy_status("MPI_Status_f2f08", f_status.cast(), f08_status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_f082c(
    f08_status: *const MPI_F08_status, c_status: *mut MPI_Status,
) -> c_int {
    // SAFETY: the caller provides two statuses.
    unsafe { copy_status("MPI_Status_f082c", f08_status, c_status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Status_f082f(f08_status: *const MPI_F08_status, f_status: *mut MPI_Fint) -> c_int {
    // SAFETY: the caller provides two statuses.
    unsafe { copy_status("MPI_Status_f082f", f08_status, f_status.cast()) }
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_c2f(comm: MPI_Comm) -> MPI_Fint {
    comm.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_toint(comm: MPI_Comm) -> c_int {
    comm.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_f2c(comm: MPI_Fint) -> MPI_Comm {
    Handle::from_int(comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Comm_fromint(comm: c_int) -> MPI_Comm {
    Handle::from_int(comm)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_c2f(errhandler: MPI_Errhandler) -> MPI_Fint {
    errhandler.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_toint(errhandler: MPI_Errhandler) -> c_int {
    errhandler.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_f2c(errhandler: MPI_Fint) -> MPI_Errhandler {
    Handle::from_int(errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Errhandler_fromint(errhandler: c_int) -> MPI_Errhandler {
    Handle::from_int(errhandler)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_c2f(file: MPI_File) -> MPI_Fint {
    file.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_toint(file: MPI_File) -> c_int {
    file.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_f2c(file: MPI_Fint) -> MPI_File {
    Handle::from_int(file)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_File_fromint(file: c_int) -> MPI_File {
    Handle::from_int(file)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_c2f(group: MPI_Group) -> MPI_Fint {
    group.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_toint(group: MPI_Group) -> c_int {
    group.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_f2c(group: MPI_Fint) -> MPI_Group {
    Handle::from_int(group)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Group_fromint(group: c_int) -> MPI_Group {
    Handle::from_int(group)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_c2f(info: MPI_Info) -> MPI_Fint {
    info.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_toint(info: MPI_Info) -> c_int {
    info.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_f2c(info: MPI_Fint) -> MPI_Info {
    Handle::from_int(info)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Info_fromint(info: c_int) -> MPI_Info {
    Handle::from_int(info)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Message_c2f(message: MPI_Message) -> MPI_Fint {
    message.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Message_toint(message: MPI_Message) -> c_int {
    message.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Message_f2c(message: MPI_Fint) -> MPI_Message {
    Handle::from_int(message)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Message_fromint(message: c_int) -> MPI_Message {
    Handle::from_int(message)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_c2f(op: MPI_Op) -> MPI_Fint {
    op.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_toint(op: MPI_Op) -> c_int {
    op.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_f2c(op: MPI_Fint) -> MPI_Op {
    Handle::from_int(op)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Op_fromint(op: c_int) -> MPI_Op {
    Handle::from_int(op)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_c2f(request: MPI_Request) -> MPI_Fint {
    request.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_toint(request: MPI_Request) -> c_int {
    request.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_f2c(request: MPI_Fint) -> MPI_Request {
    Handle::from_int(request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Request_fromint(request: c_int) -> MPI_Request {
    Handle::from_int(request)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_c2f(session: MPI_Session) -> MPI_Fint {
    session.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_toint(session: MPI_Session) -> c_int {
    session.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_f2c(session: MPI_Fint) -> MPI_Session {
    Handle::from_int(session)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Session_fromint(session: c_int) -> MPI_Session {
    Handle::from_int(session)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_c2f(datatype: MPI_Datatype) -> MPI_Fint {
    datatype.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_toint(datatype: MPI_Datatype) -> c_int {
    datatype.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_f2c(datatype: MPI_Fint) -> MPI_Datatype {
    Handle::from_int(datatype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Type_fromint(datatype: c_int) -> MPI_Datatype {
    Handle::from_int(datatype)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_c2f(win: MPI_Win) -> MPI_Fint {
    win.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_toint(win: MPI_Win) -> c_int {
    win.to_int()
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_f2c(win: MPI_Fint) -> MPI_Win {
    Handle::from_int(win)
}

#[unsafe(no_mangle)]
pub extern "C-unwind" fn PMPI_Win_fromint(win: c_int) -> MPI_Win {
    Handle::from_int(win)
}
