//! Sets of numbers and of names, as people and schedulers write them.

use crate::limits;
use std::ops::RangeInclusive;

/// Writes ascending numbers as `0-3,7`.
pub fn show(numbers: impl IntoIterator<Item = u32>) -> String {
    let numbers: Vec<u32> = numbers.into_iter().collect();
    let run = |run: &[u32]| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
    numbers.chunk_by(|a, b| a + 1 == *b).map(run).collect::<Vec<_>>().join(",")
}

/// Writes `rank 3` or `ranks 0-3,7`.
pub fn show_ranks(ranks: &[u32]) -> String {
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, show(ranks.iter().copied()))
}

/// Reads `0-3,07`. Each range comes with the number of digits that it is written with.
pub fn parse(text: &str) -> Option<Vec<(RangeInclusive<u64>, usize)>> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some((first.parse().ok()?..=last.parse().ok()?, first.len())).filter(|(range, _)| !range.is_empty())
    };
    text.split(',').map(range).collect()
}

pub fn count(ranges: &[(RangeInclusive<u64>, usize)]) -> u64 {
    ranges.iter().map(|(range, _)| (range.end() - range.start()).saturating_add(1)).fold(0, u64::saturating_add)
}

/// Splits at the commas outside brackets.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    text.split(move |c| {
        is_inside = c == '[' || (is_inside && c != ']');
        c == ',' && !is_inside
    })
}

/// Reads `node[01-03,7],r[1-2]c[1-4]`.
pub fn expand_hosts(text: &str) -> Result<Vec<String>, String> {
    let mut all = Vec::new();
    for pattern in items(text) {
        let malformed = || format!("{} is not a list of hosts", limits::excerpt(pattern));
        let (mut names, mut rest) = (vec![String::new()], pattern);
        while let Some((prefix, after)) = rest.split_once('[') {
            let (inside, after) = after.split_once(']').ok_or_else(malformed)?;
            let ranges = parse(inside).ok_or_else(malformed)?;
            if count(&ranges).saturating_mul(names.len() as u64) > limits::HOSTS.saturating_sub(all.len()) as u64 {
                return Err(format!("it names more than the limit of {} hosts", limits::HOSTS));
            }
            let widest = ranges.iter().map(|(_, width)| *width).max().unwrap_or(0);
            if names[0].len() + prefix.len() + widest > limits::HOST_NAME_BYTES {
                return Err(malformed());
            }
            let numbers = ranges.into_iter().flat_map(|(range, width)| range.map(move |n| format!("{n:0width$}")));
            let numbers: Vec<_> = numbers.collect();
            names = names.iter().flat_map(|name| numbers.iter().map(move |n| format!("{name}{prefix}{n}"))).collect();
            rest = after;
        }
        if rest.len() > limits::HOST_NAME_BYTES {
            return Err(malformed());
        }
        all.extend(names.into_iter().map(|name| name + rest));
    }
    Ok(all)
}
