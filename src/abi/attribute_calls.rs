//! The calls on attributes and names, for communicators, datatypes and windows.

use super::attribute::{self, Attribute, Callbacks};
use super::prelude::*;

/// # Safety
/// `place` is null or valid, and the callbacks take an `H`.
pub unsafe fn create_keyval<H: Handle>(name: &'static str, callbacks: Callbacks, place: *mut c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { answer(name, place, || attribute::create_key::<H>(callbacks)) }
}

unsafe fn free_keyval<H: Handle>(name: &'static str, keyval: *mut c_int) -> c_int {
    entry(name, || {
        // SAFETY: the caller provides the key's variable.
        let place = unsafe { out(keyval, "keyval")? };
        attribute::free_key::<H>(place.get())?;
        place.set(MPI_KEYVAL_INVALID);
        Ok(())
    })
}

unsafe fn get_attr<H: Kind>(name: &'static str, handle: H, key: c_int, value: *mut c_void, flag: *mut c_int) -> c_int {
    // SAFETY: the caller provides places for a pointer and a flag.
    unsafe {
        answer_on(name, handle, flag, |object| {
            let place = out(value.cast(), "attribute_val")?;
            Ok(object.attribute(key)?.map(|found| place.set(found.for_c())).is_some().into())
        })
    }
}

unsafe fn set_name<H: Kind>(name: &'static str, handle: H, text: *const c_char) -> c_int {
    on(name, handle, |object| {
        // SAFETY: the caller provides a string.
        let text = unsafe { convert::string(text, "the name")? };
        let fitting = text.char_indices().take_while(|(at, last)| at + last.len_utf8() < MPI_MAX_OBJECT_NAME as usize);
        object.set_name(fitting.map(|(_, character)| character).collect::<String>().trim_end_matches(' '));
        Ok(())
    })
}

unsafe fn get_name<H: Kind>(name: &'static str, handle: H, text: *mut c_char, length: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the length, and `MPI_MAX_OBJECT_NAME` bytes.
    unsafe {
        let write = |found: &str| convert::write_string(found, text, MPI_MAX_OBJECT_NAME, "the name");
        if handle == H::NULL {
            return answer(name, length, || write(H::NAMED[0].name));
        }
        answer_on(name, handle, length, |object| write(&object.name()))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_create_keyval(
    comm_copy_attr_fn: MPI_Comm_copy_attr_function, comm_delete_attr_fn: MPI_Comm_delete_attr_function,
    comm_keyval: *mut c_int, extra_state: *mut c_void,
) -> c_int {
    let callbacks = Callbacks::c(comm_copy_attr_fn, comm_delete_attr_fn, extra_state);
    // SAFETY: the caller provides callbacks and a place for the result.
    unsafe { create_keyval::<MPI_Comm>("MPI_Comm_create_keyval", callbacks, comm_keyval) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_free_keyval(comm_keyval: *mut c_int) -> c_int {
    // SAFETY: the caller provides the key's variable.
    unsafe { free_keyval::<MPI_Comm>("MPI_Comm_free_keyval", comm_keyval) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_set_attr(
    comm: MPI_Comm, comm_keyval: c_int, attribute_val: *mut c_void,
) -> c_int {
    on("MPI_Comm_set_attr", comm, |comm| comm.set_attribute(comm_keyval, Attribute::Address(attribute_val)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_get_attr(
    comm: MPI_Comm, comm_keyval: c_int, attribute_val: *mut c_void, flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { get_attr("MPI_Comm_get_attr", comm, comm_keyval, attribute_val, flag) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_delete_attr(comm: MPI_Comm, comm_keyval: c_int) -> c_int {
    on("MPI_Comm_delete_attr", comm, |comm| comm.delete_attribute(comm_keyval))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_set_name(comm: MPI_Comm, comm_name: *const c_char) -> c_int {
    // SAFETY: the caller provides a string.
    unsafe { set_name("MPI_Comm_set_name", comm, comm_name) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Comm_get_name(
    comm: MPI_Comm, comm_name: *mut c_char, resultlen: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { get_name("MPI_Comm_get_name", comm, comm_name, resultlen) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_create_keyval(
    type_copy_attr_fn: MPI_Type_copy_attr_function, type_delete_attr_fn: MPI_Type_delete_attr_function,
    type_keyval: *mut c_int, extra_state: *mut c_void,
) -> c_int {
    let callbacks = Callbacks::c(type_copy_attr_fn, type_delete_attr_fn, extra_state);
    // SAFETY: the caller provides callbacks and a place for the result.
    unsafe { create_keyval::<MPI_Datatype>("MPI_Type_create_keyval", callbacks, type_keyval) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_free_keyval(type_keyval: *mut c_int) -> c_int {
    // SAFETY: the caller provides the key's variable.
    unsafe { free_keyval::<MPI_Datatype>("MPI_Type_free_keyval", type_keyval) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_set_attr(
    datatype: MPI_Datatype, type_keyval: c_int, attribute_val: *mut c_void,
) -> c_int {
    on("MPI_Type_set_attr", datatype, |datatype| datatype.set_attribute(type_keyval, Attribute::Address(attribute_val)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_attr(
    datatype: MPI_Datatype, type_keyval: c_int, attribute_val: *mut c_void, flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { get_attr("MPI_Type_get_attr", datatype, type_keyval, attribute_val, flag) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_delete_attr(datatype: MPI_Datatype, type_keyval: c_int) -> c_int {
    on("MPI_Type_delete_attr", datatype, |datatype| datatype.delete_attribute(type_keyval))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_set_name(datatype: MPI_Datatype, type_name: *const c_char) -> c_int {
    // SAFETY: the caller provides a string.
    unsafe { set_name("MPI_Type_set_name", datatype, type_name) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Type_get_name(
    datatype: MPI_Datatype, type_name: *mut c_char, resultlen: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { get_name("MPI_Type_get_name", datatype, type_name, resultlen) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_create_keyval(
    win_copy_attr_fn: MPI_Win_copy_attr_function, win_delete_attr_fn: MPI_Win_delete_attr_function,
    win_keyval: *mut c_int, extra_state: *mut c_void,
) -> c_int {
    let callbacks = Callbacks::c(win_copy_attr_fn, win_delete_attr_fn, extra_state);
    // SAFETY: the caller provides callbacks and a place for the result.
    unsafe { create_keyval::<MPI_Win>("MPI_Win_create_keyval", callbacks, win_keyval) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_free_keyval(win_keyval: *mut c_int) -> c_int {
    // SAFETY: the caller provides the key's variable.
    unsafe { free_keyval::<MPI_Win>("MPI_Win_free_keyval", win_keyval) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_set_attr(
    win: MPI_Win, win_keyval: c_int, attribute_val: *mut c_void,
) -> c_int {
    on("MPI_Win_set_attr", win, |win| win.set_attribute(win_keyval, Attribute::Address(attribute_val)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_get_attr(
    win: MPI_Win, win_keyval: c_int, attribute_val: *mut c_void, flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { get_attr("MPI_Win_get_attr", win, win_keyval, attribute_val, flag) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_delete_attr(win: MPI_Win, win_keyval: c_int) -> c_int {
    on("MPI_Win_delete_attr", win, |win| win.delete_attribute(win_keyval))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_set_name(win: MPI_Win, win_name: *const c_char) -> c_int {
    // SAFETY: the caller provides a string.
    unsafe { set_name("MPI_Win_set_name", win, win_name) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Win_get_name(win: MPI_Win, win_name: *mut c_char, resultlen: *mut c_int) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { get_name("MPI_Win_get_name", win, win_name, resultlen) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Keyval_create(
    copy_fn: MPI_Copy_function, delete_fn: MPI_Delete_function, keyval: *mut c_int, extra_state: *mut c_void,
) -> c_int {
    let callbacks = Callbacks::c(copy_fn, delete_fn, extra_state);
    // SAFETY: the caller provides callbacks and a place for the result.
    unsafe { create_keyval::<MPI_Comm>("MPI_Keyval_create", callbacks, keyval) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Keyval_free(keyval: *mut c_int) -> c_int {
    // SAFETY: the caller provides the key's variable.
    unsafe { free_keyval::<MPI_Comm>("MPI_Keyval_free", keyval) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Attr_put(comm: MPI_Comm, keyval: c_int, attribute_val: *mut c_void) -> c_int {
    on("MPI_Attr_put", comm, |comm| comm.set_attribute(keyval, Attribute::Address(attribute_val)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Attr_get(
    comm: MPI_Comm, keyval: c_int, attribute_val: *mut c_void, flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe { get_attr("MPI_Attr_get", comm, keyval, attribute_val, flag) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Attr_delete(comm: MPI_Comm, keyval: c_int) -> c_int {
    on("MPI_Attr_delete", comm, |comm| comm.delete_attribute(keyval))
}
