//! Finds out which addresses in a list of hosts belong to names in the same list.

use super::{Slots, is_local, short_name, split_user, unite};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::process::{Command, Stdio};

/// The listed name for each such address. Only a list with both for other hosts costs a look-up.
pub fn names<'a>(list: &'a [Slots], own: &str) -> BTreeMap<&'a str, String> {
    let address = |host: &str| split_user(host).1.parse::<IpAddr>().ok();
    let hosts = list.iter().map(|slots| slots.host.as_str());
    let (mut addresses, mut names): (BTreeSet<_>, BTreeSet<_>) = hosts.partition(|host| address(host).is_some());
    if !addresses.is_empty() && !names.is_empty() {
        addresses.retain(|host| !is_local(host, own));
        names.retain(|host| !is_local(host, own));
    }
    if addresses.is_empty() || names.is_empty() {
        return BTreeMap::new();
    }
    // A statically linked program cannot safely load the system's name services itself.
    let asked = addresses.iter().map(|host| split_user(host).1);
    let answer = Command::new("getent").arg("hosts").args(asked).stdin(Stdio::null()).output();
    let answer = answer.map(|answer| String::from_utf8_lossy(&answer.stdout).into_owned()).unwrap_or_default();
    let names: BTreeMap<_, _> = names.into_iter().map(|name| (short_name(name), split_user(name).1)).collect();
    let listed = |alias: &str| names.get(&short_name(alias)).filter(|name| unite(name, alias).is_some());
    let known = answer.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        Some((address(words.next()?)?, *words.find_map(listed)?))
    });
    let known: BTreeMap<_, _> = known.collect();
    let rename = |host: &'a str| {
        let user = split_user(host).0.map(|user| format!("{user}@")).unwrap_or_default();
        Some((host, user + known.get(&address(host)?)?))
    };
    addresses.into_iter().filter_map(rename).collect()
}
