//! The standard's C types other than handles, and the addresses that have a special meaning.
//!
//! A callback type here stands for a pointer to the C type of the same name.
#![allow(dead_code, reason = "the list is complete, whatever the chapters use")]

use super::constants::pick;
use super::handles::*;
pub use crate::flavour::{MPI_Status, MPI_T_PVAR_ALL_HANDLES, MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY};
use std::ffi::{c_int, c_void};

pub type MPI_Aint = isize;
pub type MPI_Count = i64;
pub type MPI_Offset = i64;
pub type MPI_Fint = c_int;
pub type MPI_F08_status = MPI_Status;

pub const MPI_BOTTOM: *mut c_void = std::ptr::null_mut();
pub const MPI_IN_PLACE: *mut c_void = pick(1, -1isize, 1) as _;
pub const MPI_BUFFER_AUTOMATIC: *mut c_void = pick(2, -2isize, 4) as _;
/// Also `MPI_STATUSES_IGNORE`.
pub const MPI_STATUS_IGNORE: *mut MPI_Status = pick(0, 1usize, 0) as _;

pub type MPI_T_enum = *mut c_void;
pub type MPI_T_cvar_handle = *mut c_void;
pub type MPI_T_pvar_handle = *mut c_void;
pub type MPI_T_pvar_session = *mut c_void;
pub type MPI_T_event_registration = *mut c_void;
pub type MPI_T_event_instance = *mut c_void;
pub type MPI_T_cb_safety = c_int;
pub type MPI_T_source_order = c_int;

type State = *mut c_void;

pub type CopyFunction<H> = Option<unsafe extern "C" fn(H, c_int, State, *mut c_void, *mut c_void, *mut c_int) -> c_int>;
pub type MPI_Copy_function = CopyFunction<MPI_Comm>;
pub type MPI_Comm_copy_attr_function = CopyFunction<MPI_Comm>;
pub type MPI_Type_copy_attr_function = CopyFunction<MPI_Datatype>;
pub type MPI_Win_copy_attr_function = CopyFunction<MPI_Win>;

pub type DeleteFunction<H> = Option<unsafe extern "C" fn(H, c_int, *mut c_void, State) -> c_int>;
pub type MPI_Delete_function = DeleteFunction<MPI_Comm>;
pub type MPI_Comm_delete_attr_function = DeleteFunction<MPI_Comm>;
pub type MPI_Type_delete_attr_function = DeleteFunction<MPI_Datatype>;
pub type MPI_Win_delete_attr_function = DeleteFunction<MPI_Win>;

/// The first argument points to a handle.
pub type ErrhandlerFunction = Option<unsafe extern "C-unwind" fn(*mut c_void, *mut c_int, ...)>;
pub type MPI_Comm_errhandler_function = ErrhandlerFunction;
pub type MPI_File_errhandler_function = ErrhandlerFunction;
pub type MPI_Session_errhandler_function = ErrhandlerFunction;
pub type MPI_Win_errhandler_function = ErrhandlerFunction;

pub type UserFunction<N> = Option<unsafe extern "C" fn(*mut c_void, *mut c_void, *mut N, *mut MPI_Datatype)>;
pub type MPI_User_function = UserFunction<c_int>;
pub type MPI_User_function_c = UserFunction<MPI_Count>;

pub type MPI_Grequest_query_function = Option<unsafe extern "C" fn(State, *mut MPI_Status) -> c_int>;
pub type MPI_Grequest_free_function = Option<unsafe extern "C" fn(State) -> c_int>;
pub type MPI_Grequest_cancel_function = Option<unsafe extern "C" fn(State, c_int) -> c_int>;

pub type ConversionFunction<N> =
    Option<unsafe extern "C" fn(*mut c_void, MPI_Datatype, N, *mut c_void, MPI_Offset, State) -> c_int>;
pub type MPI_Datarep_conversion_function = ConversionFunction<c_int>;
pub type MPI_Datarep_conversion_function_c = ConversionFunction<MPI_Count>;
pub type MPI_Datarep_extent_function = Option<unsafe extern "C" fn(MPI_Datatype, *mut MPI_Aint, State) -> c_int>;

pub type MPI_T_event_cb_function =
    Option<unsafe extern "C" fn(MPI_T_event_instance, MPI_T_event_registration, MPI_T_cb_safety, State)>;
pub type MPI_T_event_free_cb_function = Option<unsafe extern "C" fn(MPI_T_event_registration, MPI_T_cb_safety, State)>;
pub type MPI_T_event_dropped_cb_function =
    Option<unsafe extern "C" fn(MPI_Count, MPI_T_event_registration, c_int, MPI_T_cb_safety, State)>;
