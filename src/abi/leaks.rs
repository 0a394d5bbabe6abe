//! Lists the handles that a program has not freed, for `--check`.

use super::prelude::*;
use super::{group::GROUPS, info::INFOS, op::OPS, request};

const MOST_NAMES: usize = 5;

/// A line for each kind.
pub fn list() -> Vec<String> {
    let objects = [named::<MPI_Comm>, named::<MPI_Datatype>, named::<MPI_Win>, named::<MPI_File>].map(|line| line());
    let plain = [leaked::<MPI_Request>(request::count()), counted(&GROUPS), counted(&OPS), counted(&INFOS)];
    objects.into_iter().chain(plain).flatten().collect()
}

fn counted<H: Handle, T>(table: &Table<H, T>) -> Option<String> {
    leaked::<H>(table.handles().len())
}

fn leaked<H: Handle>(count: usize) -> Option<String> {
    (count > 0).then(|| format!("leaked {count} {}{}", H::NOUN, if count == 1 { "" } else { "s" }))
}

fn named<H: Kind>() -> Option<String> {
    let line = counted(H::table())?;
    let names = H::table().handles().into_iter().filter_map(|handle| Some(handle.object().ok()?.name()));
    let quoted: Vec<_> =
        names.filter(|name| !name.is_empty()).take(MOST_NAMES).map(|name| format!("{name:?}")).collect();
    Some(if quoted.is_empty() { line } else { format!("{line}: {}", quoted.join(", ")) })
}
