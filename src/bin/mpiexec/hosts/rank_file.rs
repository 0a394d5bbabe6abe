//! Open MPI's rank files: `rank 0=host slot=1:0-2`.

use super::Slots;
use crate::binding::Pin;
use crate::limits::{self, excerpt};
use crate::pins;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    Named(String),
    /// `+n2`: a position among the job's hosts.
    Nth(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub host: Host,
    pub pin: Pin,
}

/// The place of each rank, in order.
pub fn read(path: &Path) -> Result<Vec<Place>, String> {
    let text = limits::read_text(path, "rank file", limits::CONFIG_FILE_MIB)?;
    parse(&text).map_err(|why| format!("{}: {why}", path.display()))
}

fn parse(text: &str) -> Result<Vec<Place>, String> {
    let mut places = BTreeMap::new();
    for (number, line) in super::uncommented_lines(text) {
        let (rank, place) = parse_line(line).map_err(|why| format!("line {number}: {why}"))?;
        if places.insert(rank, place).is_some() {
            return Err(format!("line {number}: rank {rank} has a place already"));
        }
    }
    match (0..places.len().max(1)).find(|rank| !places.contains_key(rank)) {
        Some(rank) => Err(format!("rank {rank} has no place")),
        None => Ok(places.into_values().collect()),
    }
}

fn parse_line(line: &str) -> Result<(usize, Place), String> {
    let bad = || format!("expected rank N=HOST slot=CORES, not {}", excerpt(line));
    let spaced = line.replace('=', " ");
    let words: Vec<_> = spaced.split_whitespace().collect();
    let [keyword, rank, host, slot, cores @ ..] = words.as_slice() else { return Err(bad()) };
    if !keyword.eq_ignore_ascii_case("rank") || !["slot", "slots"].contains(&slot.to_ascii_lowercase().as_str()) {
        return Err(bad());
    }
    let host = match host.strip_prefix("+n") {
        Some(position) => Host::Nth(position.parse().map_err(|_| bad())?),
        None => Host::Named(Slots::new(host, "1")?.host),
    };
    Ok((rank.parse().map_err(|_| bad())?, Place { host, pin: pins::cells(&cores.join(" ")).ok_or_else(bad)? }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binding::Pick;

    #[test]
    fn ranks_come_in_any_order_and_spacing() {
        let places = parse("# two\r\nRank 1 = +n2\tslot = 1:0, 2 # far\r\n\r\nrank 0=a slot=*").unwrap();
        let cell = |index| Pick::Cell { package: Some(1), index };
        assert_eq!(places[0], Place { host: Host::Named("a".into()), pin: vec![Pick::All { package: None }] });
        assert_eq!(places[1..], [Place { host: Host::Nth(2), pin: vec![cell(0), cell(2)] }]);
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, why) in [
            ("", "rank 0 has no place"),
            ("rank 0=a slot=0\nrank 2=a slot=0", "rank 1 has no place"),
            ("rank 0=a slot=0\nrank 0=b slot=0", "line 2: rank 0 has a place already"),
            ("rank 0=a slot=0 1", "line 1: expected"),
            ("rank 0=a slot=0-99999999999", "line 1: expected"),
            ("rank 0=-a slot=0", "line 1: \"-a\" is not a host name"),
        ] {
            assert!(parse(text).unwrap_err().starts_with(why), "{text}");
        }
    }
}
