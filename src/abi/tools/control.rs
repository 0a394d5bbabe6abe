//! Control variables and their enumerations: the table of settings. A process reads its settings once, so they are
//! constant.

use super::*;
use tutti::runtime::settings::{Kind, Setting, TABLE};

pub static HANDLES: Registry<&Setting> = Registry::new(MPI_T_ERR_INVALID_HANDLE);

/// The names of a setting's values, which stand for 0, 1 and so on.
fn words(setting: &Setting) -> Option<&'static [&'static str]> {
    match setting.kind {
        Kind::Switch => Some(&["off", "on"]),
        Kind::OneOf(words) => Some(words),
        Kind::Number | Kind::Text | Kind::Ports => None,
    }
}

/// An enumeration's handle is the address of its setting.
fn enumeration_of(setting: &Setting) -> MPI_T_enum {
    words(setting).map_or(std::ptr::null(), |_| std::ptr::from_ref(setting)).cast_mut().cast()
}

fn enumeration(handle: MPI_T_enum) -> Outcome<(&'static str, &'static [&'static str])> {
    let setting = TABLE.iter().find(|setting| !handle.is_null() && enumeration_of(setting) == handle);
    setting.and_then(|setting| Some((setting.name, words(setting)?))).ok_or(Code(MPI_T_ERR_INVALID_HANDLE))
}

/// A setting's value, as C holds it.
fn value(setting: &Setting) -> Vec<u8> {
    let text = setting.current();
    match (words(setting), setting.kind) {
        (Some(words), _) => {
            let position = words.iter().position(|&word| word == text).expect("a setting shows one of its words");
            (position as c_int).to_ne_bytes().into()
        }
        (None, Kind::Number) => text.parse::<u64>().expect("a number shows as one").to_ne_bytes().into(),
        (None, _) => [text.as_bytes(), &[0]].concat(),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_enum_get_info(
    enumtype: MPI_T_enum, num: *mut c_int, name: *mut c_char, name_len: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results that it wants.
    tool_call("MPI_T_enum_get_info", || unsafe {
        let (title, words) = enumeration(enumtype)?;
        offer(num, words.len() as c_int);
        offer_text(title, name, name_len)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_enum_get_item(
    enumtype: MPI_T_enum, index: c_int, value: *mut c_int, name: *mut c_char, name_len: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results that it wants.
    tool_call("MPI_T_enum_get_item", || unsafe {
        let word = item(enumeration(enumtype)?.1, index)?;
        offer(value, index);
        offer_text(word, name, name_len)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_cvar_get_num(num_cvar: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_cvar_get_num", num_cvar, || Ok(TABLE.len() as c_int)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_cvar_get_info(
    cvar_index: c_int, name: *mut c_char, name_len: *mut c_int, verbosity: *mut c_int, datatype: *mut MPI_Datatype,
    enumtype: *mut MPI_T_enum, desc: *mut c_char, desc_len: *mut c_int, bind: *mut c_int, scope: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results that it wants.
    tool_call("MPI_T_cvar_get_info", || unsafe {
        let setting = item(TABLE, cvar_index)?;
        let element = match setting.kind {
            Kind::Switch | Kind::OneOf(_) => MPI_INT,
            Kind::Number => MPI_UNSIGNED_LONG_LONG,
            Kind::Text | Kind::Ports => MPI_CHAR,
        };
        offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
        offer(datatype, element);
        offer(enumtype, enumeration_of(setting));
        offer(bind, MPI_T_BIND_NO_OBJECT);
        offer(scope, MPI_T_SCOPE_CONSTANT);
        offer_text(setting.name, name, name_len)?;
        offer_text(setting.description, desc, desc_len)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_cvar_get_index(name: *const c_char, cvar_index: *mut c_int) -> c_int {
    // SAFETY: the caller provides a string and a place for the result.
    unsafe { look_up("MPI_T_cvar_get_index", name, cvar_index, TABLE, |setting, name| setting.name == name) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_cvar_handle_alloc(
    cvar_index: c_int, _obj_handle: *mut c_void, handle: *mut MPI_T_cvar_handle, count: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results.
    unsafe {
        tool_answer("MPI_T_cvar_handle_alloc", handle, || {
            let setting = item(TABLE, cvar_index)?;
            out(count, "count")?.set(if matches!(setting.kind, Kind::Text | Kind::Ports) {
                value(setting).len() as c_int
            } else {
                1
            });
            Ok(HANDLES.insert(setting))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_cvar_handle_free(handle: *mut MPI_T_cvar_handle) -> c_int {
    // SAFETY: the caller provides the handle's place.
    tool_call("MPI_T_cvar_handle_free", || unsafe { HANDLES.free(handle) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_cvar_read(handle: MPI_T_cvar_handle, buf: *mut c_void) -> c_int {
    tool_call("MPI_T_cvar_read", || {
        let value = HANDLES.with(handle, |setting| Ok(value(setting)))?;
        // SAFETY: the caller provides room for the count and type that it was told.
        unsafe { convert::array_mut(buf.cast(), value.len(), "buf")? }.copy_from_slice(&value);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_cvar_write(handle: MPI_T_cvar_handle, _buf: *const c_void) -> c_int {
    tool_call("MPI_T_cvar_write", || HANDLES.with(handle, |_| Err(Code(MPI_T_ERR_CVAR_SET_NEVER))))
}
