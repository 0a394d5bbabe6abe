//! Categories: one root, and below it a group for each part of the library. They never change.

use super::*;
use tutti::runtime::settings::TABLE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Root,
    Settings,
    Messages,
    Fabric,
    Failures,
}

const CATEGORIES: &[(Category, &str, &str)] = &[
    (Category::Root, "tutti", "Everything that Tutti shows to tools."),
    (Category::Settings, "settings", "The TUTTI_ environment variables."),
    (Category::Messages, "messages", "Traffic between processes."),
    (Category::Fabric, "fabric", "The transport between hosts."),
    (Category::Failures, "failures", "The deaths of other processes."),
];

/// The kinds of thing that a category holds.
#[derive(Clone, Copy)]
enum Member {
    ControlVariable,
    PerformanceVariable,
    Event,
    Category,
}

fn members(category: c_int, kind: Member) -> Outcome<Vec<c_int>> {
    let category = item(CATEGORIES, category)?.0;
    let parents: Vec<_> = match kind {
        Member::ControlVariable => vec![Some(Category::Settings); TABLE.len()],
        Member::PerformanceVariable => performance::VARIABLES.iter().map(|variable| Some(variable.category)).collect(),
        Member::Event => events::EVENTS.iter().map(|event| Some(event.category)).collect(),
        Member::Category => CATEGORIES.iter().map(|row| (row.0 != Category::Root).then_some(Category::Root)).collect(),
    };
    Ok((0..).zip(parents).filter(|&(_, parent)| parent == Some(category)).map(|(index, _)| index).collect())
}

fn count(category: c_int, kind: Member) -> Outcome<c_int> {
    Ok(members(category, kind)?.len() as c_int)
}

/// Runs a call that lists at most `room` members.
///
/// # Safety
/// `indices` is null or has that room.
unsafe fn list(name: &'static str, category: c_int, kind: Member, room: c_int, indices: *mut c_int) -> c_int {
    tool_call(name, || {
        let mut members = members(category, kind)?;
        members.truncate(convert::count(room)?);
        // SAFETY: the caller's promise.
        unsafe { convert::array_mut(indices, members.len(), "indices")? }.copy_from_slice(&members);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_category_get_num(num_cat: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_category_get_num", num_cat, || Ok(CATEGORIES.len() as c_int)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_category_get_info(
    cat_index: c_int, name: *mut c_char, name_len: *mut c_int, desc: *mut c_char, desc_len: *mut c_int,
    num_cvars: *mut c_int, num_pvars: *mut c_int, num_categories: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides places for the results that it wants.
    tool_call("MPI_T_category_get_info", || unsafe {
        let (_, title, description) = item(CATEGORIES, cat_index)?;
        offer(num_cvars, count(cat_index, Member::ControlVariable)?);
        offer(num_pvars, count(cat_index, Member::PerformanceVariable)?);
        offer(num_categories, count(cat_index, Member::Category)?);
        offer_text(title, name, name_len)?;
        offer_text(description, desc, desc_len)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_category_get_num_events(cat_index: c_int, num_events: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_category_get_num_events", num_events, || count(cat_index, Member::Event)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_category_get_index(name: *const c_char, cat_index: *mut c_int) -> c_int {
    // SAFETY: the caller provides a string and a place for the result.
    unsafe { look_up("MPI_T_category_get_index", name, cat_index, CATEGORIES, |row, name| row.1 == name) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_category_get_cvars(cat_index: c_int, len: c_int, indices: *mut c_int) -> c_int {
    // SAFETY: the caller provides room for `len` indices.
    unsafe { list("MPI_T_category_get_cvars", cat_index, Member::ControlVariable, len, indices) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_category_get_pvars(cat_index: c_int, len: c_int, indices: *mut c_int) -> c_int {
    // SAFETY: the caller provides room for `len` indices.
    unsafe { list("MPI_T_category_get_pvars", cat_index, Member::PerformanceVariable, len, indices) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_category_get_events(cat_index: c_int, len: c_int, indices: *mut c_int) -> c_int {
    // SAFETY: the caller provides room for `len` indices.
    unsafe { list("MPI_T_category_get_events", cat_index, Member::Event, len, indices) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_category_get_categories(
    cat_index: c_int, len: c_int, indices: *mut c_int,
) -> c_int {
    // SAFETY: the caller provides room for `len` indices.
    unsafe { list("MPI_T_category_get_categories", cat_index, Member::Category, len, indices) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_T_category_changed(update_number: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { tool_answer("MPI_T_category_changed", update_number, || Ok(0)) }
}
