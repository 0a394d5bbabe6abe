//! Info objects. They work before `MPI_Init` and after `MPI_Finalize` too.

use super::environment;
use super::prelude::*;
use std::borrow::Cow;
use tutti::comm::Info;

pub static INFOS: Table<MPI_Info, Info> = Table::new(|_info_env| {
    let mut info = environment::start_up_info(None);
    if let Some(job) = tutti::runtime::joined_job() {
        info.set("maxprocs", job.size());
    }
    Some(info)
});

/// A copy of the hints that were passed to a call. `MPI_INFO_NULL` has none.
pub fn hints(info: MPI_Info) -> Result<Info> {
    if info == MPI_INFO_NULL { Ok(Info::new()) } else { INFOS.get(info) }
}

/// A new handle, for the user to free.
pub fn create(info: Info) -> Result<MPI_Info> {
    INFOS.insert(info)
}

/// MPICH's limits leave the terminator out; the others count it.
const TERMINATOR: c_int = pick(1, 0, 1);

/// # Safety
/// `key` is null or a C string.
unsafe fn checked_key<'a>(key: *const c_char) -> Result<Cow<'a, str>> {
    ensure!(!key.is_null(), InfoKey, "the key is a null pointer");
    // SAFETY: the caller's promise.
    let key = unsafe { convert::string(key, "key")? };
    let longest = (MPI_MAX_INFO_KEY - TERMINATOR) as usize;
    ensure!((1..=longest).contains(&key.len()), InfoKey, "the key \"{key}\" must have 1 to {longest} characters");
    Ok(key)
}

/// Runs a call that passes the value of `key` to `found`, and says in `flag` whether there is one.
///
/// # Safety
/// `key` is null or a C string, and `flag` is null or valid.
unsafe fn look_up(
    name: &'static str, info: MPI_Info, key: *const c_char, flag: *mut c_int, found: impl FnOnce(&str) -> Result<()>,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        answer(name, flag, || {
            INFOS.with(info, |info| Ok(info.get(&checked_key(key)?).map(found).transpose()?.is_some().into()))?
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_create(info: *mut MPI_Info) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Info_create", info, || create(Info::new())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_create_env(
    argc: c_int, argv: *mut *mut c_char, info: *mut MPI_Info,
) -> c_int {
    // SAFETY: the caller provides a place for the result, and either no arguments or `argc` strings.
    unsafe {
        answer("MPI_Info_create_env", info, || {
            let given = if argv.is_null() { &[] } else { convert::array(argv, argc.max(0) as usize, "argv")? };
            let words = given.iter().map(|&word| Ok(convert::string(word, "an item of argv")?.into_owned()));
            let words = words.collect::<Result<Vec<_>>>()?;
            create(environment::start_up_info((!words.is_empty()).then_some(words)))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_dup(info: MPI_Info, newinfo: *mut MPI_Info) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Info_dup", newinfo, || create(INFOS.get(info)?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_free(info: *mut MPI_Info) -> c_int {
    // SAFETY: the caller provides the handle's variable, which `answer` has checked by the time it is read.
    unsafe { answer("MPI_Info_free", info, || INFOS.remove(*info).map(|_| MPI_INFO_NULL)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_set(info: MPI_Info, key: *const c_char, value: *const c_char) -> c_int {
    entry("MPI_Info_set", || {
        ensure!(!value.is_null(), InfoValue, "the value is a null pointer");
        // SAFETY: the caller provides two strings.
        let (key, value) = unsafe { (checked_key(key)?, convert::string(value, "value")?) };
        let (length, longest) = (value.len(), (MPI_MAX_INFO_VAL - TERMINATOR) as usize);
        ensure!(
            length <= longest,
            InfoValue,
            "the value of \"{key}\" has {length} characters, but at most {longest} fit"
        );
        INFOS.with(info, |info| info.set(&key, value))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_delete(info: MPI_Info, key: *const c_char) -> c_int {
    entry("MPI_Info_delete", || {
        // SAFETY: the caller provides a string.
        let key = unsafe { checked_key(key)? };
        ensure!(INFOS.with(info, |info| info.remove(&key))?.is_some(), InfoNokey, "\"{key}\" is not set");
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_get(
    info: MPI_Info, key: *const c_char, valuelen: c_int, value: *mut c_char, flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides a key, a flag, and room for `valuelen` characters and a terminator.
    unsafe {
        look_up("MPI_Info_get", info, key, flag, |text| {
            convert::non_negative(valuelen, Class::Arg, "valuelen")?;
            convert::write_string(text, value, valuelen.saturating_add(1), "value").map(drop)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_get_string(
    info: MPI_Info, key: *const c_char, buflen: *mut c_int, value: *mut c_char, flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides a key, a flag, and `buflen` bytes.
    unsafe {
        look_up("MPI_Info_get_string", info, key, flag, |text| {
            convert::write_sized_string(text, value, out(buflen, "buflen")?, "value")
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_get_valuelen(
    info: MPI_Info, key: *const c_char, valuelen: *mut c_int, flag: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides a key and places for the results.
    unsafe {
        look_up("MPI_Info_get_valuelen", info, key, flag, |text| {
            out(valuelen, "valuelen").map(|place| place.set(text.len() as c_int))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_get_nkeys(info: MPI_Info, nkeys: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Info_get_nkeys", nkeys, || INFOS.with(info, |info| info.len() as c_int)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Info_get_nthkey(info: MPI_Info, n: c_int, key: *mut c_char) -> c_int {
    entry("MPI_Info_get_nthkey", || {
        INFOS.with(info, |info| {
            let Some((text, _)) = info.iter().nth(n as usize) else {
                bail!(Arg, "n is {n}, but the info object has {} keys", info.len());
            };
            // SAFETY: the caller provides room for the longest key.
            unsafe { convert::write_string(text, key, MPI_MAX_INFO_KEY - TERMINATOR + 1, "key").map(drop) }
        })?
    })
}
