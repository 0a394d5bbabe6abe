//! The figures of a whole job, as both reports show them.

use super::{Counts, Record};
use std::collections::BTreeMap;

pub(super) struct Summary<'a> {
    pub records: &'a [Record],
    /// The job's size. Ranks that died have no record.
    pub size: u32,
    pub command: String,
    /// Longest first.
    functions: Vec<Function<'a>>,
    elapsed: Spread,
    inside: Spread,
    outside: Spread,
}

struct Function<'a> {
    name: &'a str,
    total: Counts,
    time: Spread,
}

/// How a time, in nanoseconds, differs between ranks.
struct Spread {
    least: u64,
    mean: f64,
    most: u64,
    rank_with_most: u32,
}

pub(super) const COLUMNS: [&str; 10] =
    ["function", "calls", "bytes out", "bytes in", "mean time", "of run", "least", "most", "on rank", "imbalance"];

impl Record {
    /// Threads add up, so this may exceed the elapsed time.
    pub(super) fn inside(&self) -> u64 {
        self.functions.iter().map(|(_, counts)| counts.nanoseconds).sum()
    }

    pub(super) fn outside(&self) -> u64 {
        self.nanoseconds.saturating_sub(self.inside())
    }

    fn time_in(&self, function: &str) -> u64 {
        let found = self.functions.binary_search_by(|(name, _)| name.as_str().cmp(function));
        found.map_or(0, |index| self.functions[index].1.nanoseconds)
    }
}

impl Spread {
    fn of(records: &[Record], time: impl Fn(&Record) -> u64) -> Self {
        let (most, rank_with_most) = records.iter().map(|record| (time(record), record.rank)).max().unwrap_or_default();
        let mean = records.iter().map(|record| time(record) as f64).sum::<f64>() / records.len() as f64;
        Self { least: records.iter().map(&time).min().unwrap_or_default(), mean, most, rank_with_most }
    }

    /// How far the longest time is above the mean.
    fn imbalance(&self) -> String {
        percent(self.most as f64 - self.mean, self.mean)
    }
}

impl<'a> Summary<'a> {
    pub fn of(records: &'a [Record], size: u32) -> Self {
        let mut totals = BTreeMap::<&str, Counts>::new();
        for (name, counts) in records.iter().flat_map(|record| &record.functions) {
            *totals.entry(name).or_default() += *counts;
        }
        let function = |(name, total)| Function { name, total, time: Spread::of(records, |one| one.time_in(name)) };
        let mut functions: Vec<_> = totals.into_iter().map(function).collect();
        functions.sort_by_key(|function| std::cmp::Reverse(function.total.nanoseconds));
        let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        Self {
            records,
            size,
            command: words.join(" "),
            functions,
            elapsed: Spread::of(records, |record| record.nanoseconds),
            inside: Spread::of(records, Record::inside),
            outside: Spread::of(records, Record::outside),
        }
    }

    /// The run in two sentences.
    pub fn headlines(&self) -> [String; 2] {
        let Self { elapsed, inside, outside, size, .. } = self;
        let ranks = match (self.records.len(), *size as usize) {
            (1, 1) => "1 rank".to_owned(),
            (reported, size) if reported == size => format!("{size} ranks"),
            (reported, size) => format!("{reported} of {size} ranks (the others died)"),
        };
        [
            format!(
                "{ranks} ran for {}, {} of it in MPI.",
                time(elapsed.most as f64),
                percent(inside.mean, elapsed.mean)
            ),
            format!(
                "Outside MPI: least {}, mean {}, most {} on rank {}: an imbalance of {}.",
                time(outside.least as f64),
                time(outside.mean),
                time(outside.most as f64),
                outside.rank_with_most,
                outside.imbalance()
            ),
        ]
    }

    /// The cells under [`COLUMNS`]. Calls and bytes are totals of all ranks.
    pub fn rows(&self) -> impl Iterator<Item = [String; COLUMNS.len()]> {
        self.functions.iter().map(|Function { name, total, time: spread }| {
            [
                name.to_string(),
                total.calls.to_string(),
                total.bytes_out.to_string(),
                total.bytes_in.to_string(),
                time(spread.mean),
                percent(spread.mean, self.elapsed.mean),
                time(spread.least as f64),
                time(spread.most as f64),
                spread.rank_with_most.to_string(),
                spread.imbalance(),
            ]
        })
    }
}

pub(super) fn percent(part: f64, whole: f64) -> String {
    format!("{:.1}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

pub(super) fn time(nanoseconds: f64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "us", "ms", "s"])
}

pub(super) fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Three significant digits, in the largest unit that keeps the figure at 1 or more.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(value < 100.0) + usize::from(value < 10.0) };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(rank: u32, functions: &[(&str, u64)]) -> Record {
        let counts =
            |milliseconds| Counts { calls: 2, nanoseconds: milliseconds * 1_000_000, bytes_out: 8, bytes_in: 0 };
        let functions = functions.iter().map(|&(name, time)| (name.to_owned(), counts(time))).collect();
        Record {
            rank,
            host: String::new(),
            nanoseconds: 1_000_000_000,
            functions,
            messages: vec![],
            collectives: vec![],
        }
    }

    #[test]
    fn a_rank_that_never_calls_a_function_counts_as_zero() {
        let records = [record(0, &[("MPI_Barrier", 100), ("MPI_Recv", 600)]), record(2, &[("MPI_Barrier", 100)])];
        let summary = Summary::of(&records, 3);
        let first = summary.rows().next().unwrap();
        assert_eq!(first, ["MPI_Recv", "2", "8", "0", "300 ms", "30.0%", "0 ns", "600 ms", "0", "100.0%"]);
        assert_eq!(
            summary.headlines(),
            [
                "2 of 3 ranks (the others died) ran for 1.00 s, 40.0% of it in MPI.",
                "Outside MPI: least 300 ms, mean 600 ms, most 900 ms on rank 2: an imbalance of 50.0%."
            ]
        );
    }
}
