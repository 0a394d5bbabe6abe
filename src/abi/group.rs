//! Groups.

use super::prelude::*;
use tutti::comm::{Group, Likeness, RankRange};
use tutti::pml::Rank;

pub static GROUPS: Table<MPI_Group, Group> = Table::new(|_| Some(Group::empty()));

/// A new handle, for the user to free.
pub fn create(group: Group) -> Result<MPI_Group> {
    if group.is_empty() { Ok(MPI_GROUP_EMPTY) } else { GROUPS.insert(group) }
}

pub fn rank_or(rank: Option<Rank>, absent: c_int) -> c_int {
    rank.map_or(absent, |rank| rank.0 as c_int)
}

pub fn likeness(likeness: Likeness) -> c_int {
    match likeness {
        Likeness::Identical => MPI_IDENT,
        Likeness::Congruent => MPI_CONGRUENT,
        Likeness::Similar => MPI_SIMILAR,
        Likeness::Unequal => MPI_UNEQUAL,
    }
}

/// # Safety
/// `result` is null or valid.
unsafe fn combine(
    name: &'static str, [one, other]: [MPI_Group; 2], result: *mut MPI_Group, operation: fn(&Group, &Group) -> Group,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { answer(name, result, || create(operation(&GROUPS.get(one)?, &GROUPS.get(other)?))) }
}

/// # Safety
/// `items` is null or has `n` items, and `result` is null or valid.
unsafe fn select<T>(
    name: &'static str, group: MPI_Group, n: c_int, items: *const T, result: *mut MPI_Group,
    operation: fn(&Group, &[T]) -> Result<Group>,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        answer(name, result, || {
            let group = GROUPS.get(group)?;
            create(operation(&group, convert::array(items, convert::non_negative(n, Class::Arg, "n")?, "ranks")?)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_size(group: MPI_Group, size: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Group_size", size, || Ok(GROUPS.get(group)?.size() as c_int)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_rank(group: MPI_Group, rank: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Group_rank", rank, || Ok(rank_or(GROUPS.get(group)?.rank(), MPI_UNDEFINED))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_translate_ranks(
    group1: MPI_Group, n: c_int, ranks1: *const c_int, group2: MPI_Group, ranks2: *mut c_int,
) -> c_int {
    entry("MPI_Group_translate_ranks", || {
        let (from, to, n) = (GROUPS.get(group1)?, GROUPS.get(group2)?, convert::non_negative(n, Class::Arg, "n")?);
        let translate = |&rank| match rank {
            MPI_PROC_NULL => Ok(MPI_PROC_NULL),
            rank => Ok(rank_or(from.translate(from.checked_rank(rank)?, &to), MPI_UNDEFINED)),
        };
        // SAFETY: the caller provides `n` ranks. They are read whole first, as programs translate in place.
        let ranks =
            unsafe { convert::array(ranks1, n, "ranks1")? }.iter().map(translate).collect::<Result<Vec<_>>>()?;
        // SAFETY: the caller provides room for `n` ranks.
        unsafe { convert::array_mut(ranks2, n, "ranks2")? }.copy_from_slice(&ranks);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_compare(group1: MPI_Group, group2: MPI_Group, result: *mut c_int) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { answer("MPI_Group_compare", result, || Ok(likeness(GROUPS.get(group1)?.compare(&GROUPS.get(group2)?)))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_union(
    group1: MPI_Group, group2: MPI_Group, newgroup: *mut MPI_Group,
) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { combine("MPI_Group_union", [group1, group2], newgroup, Group::union) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_intersection(
    group1: MPI_Group, group2: MPI_Group, newgroup: *mut MPI_Group,
) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { combine("MPI_Group_intersection", [group1, group2], newgroup, Group::intersection) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_difference(
    group1: MPI_Group, group2: MPI_Group, newgroup: *mut MPI_Group,
) -> c_int {
    // SAFETY: the caller provides a place for the result.
    unsafe { combine("MPI_Group_difference", [group1, group2], newgroup, Group::difference) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_incl(
    group: MPI_Group, n: c_int, ranks: *const c_int, newgroup: *mut MPI_Group,
) -> c_int {
    // SAFETY: the caller provides `n` ranks and a place for the result.
    unsafe { select("MPI_Group_incl", group, n, ranks, newgroup, Group::include) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_range_incl(
    group: MPI_Group, n: c_int, ranges: *mut [c_int; 3], newgroup: *mut MPI_Group,
) -> c_int {
    // SAFETY: the caller provides `n` ranges and a place for the result.
    unsafe { select::<RankRange>("MPI_Group_range_incl", group, n, ranges, newgroup, Group::include_ranges) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_excl(
    group: MPI_Group, n: c_int, ranks: *const c_int, newgroup: *mut MPI_Group,
) -> c_int {
    // SAFETY: the caller provides `n` ranks and a place for the result.
    unsafe { select("MPI_Group_excl", group, n, ranks, newgroup, Group::exclude) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_range_excl(
    group: MPI_Group, n: c_int, ranges: *mut [c_int; 3], newgroup: *mut MPI_Group,
) -> c_int {
    // SAFETY: the caller provides `n` ranges and a place for the result.
    unsafe { select::<RankRange>("MPI_Group_range_excl", group, n, ranges, newgroup, Group::exclude_ranges) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PMPI_Group_free(group: *mut MPI_Group) -> c_int {
    entry("MPI_Group_free", || {
        // SAFETY: the caller provides a handle to overwrite.
        let group = unsafe { out(group, "group")? };
        // Constructors return the empty group, so the user cannot know that it is predefined.
        if group.get() != MPI_GROUP_EMPTY {
            GROUPS.remove(group.get())?;
        }
        group.set(MPI_GROUP_NULL);
        Ok(())
    })
}
