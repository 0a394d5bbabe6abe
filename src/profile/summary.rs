//! The figures of a whole job, as the reports show them.

use super::record::{Counts, Ending, Heading, Record};
use crate::runtime::sites::Places;
use std::collections::BTreeMap;

pub(super) struct Summary<'a> {
    /// Ranks that died have none, unless the whole job was cut short.
    pub records: &'a [Record],
    /// The first rank's.
    pub heading: &'a Heading,
    pub ending: Ending,
    pub places: Places,
    /// Longest first, as are the sites.
    pub functions: Vec<Line<'a>>,
    pub sites: Vec<Line<'a>>,
    elapsed: Spread,
    inside: Spread,
    outside: Spread,
}

/// All ranks' calls of a function, from one place or from all.
pub(super) struct Line<'a> {
    pub function: &'a str,
    pub place: Option<String>,
    pub total: Counts,
    pub time: Spread,
}

/// How a time, in nanoseconds, differs between ranks.
pub(super) struct Spread {
    pub least: u64,
    mean: f64,
    pub most: u64,
    pub rank_with_most: u32,
}

/// One rank's counts, by function and place.
type Tally<'a, 'p> = BTreeMap<(&'a str, Option<&'p str>), Counts>;

const FIGURES: [&str; 9] =
    ["calls", "bytes out", "bytes in", "mean time", "of run", "least", "most", "on rank", "imbalance"];

impl Spread {
    /// Those of the `ranks` that have no time count as zero.
    fn of(times: &[(u64, u32)], ranks: usize) -> Self {
        let (most, rank_with_most) = times.iter().copied().max().unwrap_or_default();
        let least = times.iter().map(|&(time, _)| time).min().filter(|_| times.len() == ranks).unwrap_or_default();
        Self {
            least,
            mean: times.iter().map(|&(time, _)| time as f64).sum::<f64>() / ranks as f64,
            most,
            rank_with_most,
        }
    }

    /// How far the longest time is above the mean.
    fn imbalance(&self) -> String {
        percent(self.most as f64 - self.mean, self.mean)
    }
}

/// Without `places`, a function's sites count as one. With them, those on one line do.
fn tally<'a, 'p>(record: &'a Record, places: Option<&'p Places>) -> Tally<'a, 'p> {
    let mut tally = Tally::new();
    for (site, counts) in record.sites.iter().filter(|(_, counts)| counts.calls > 0) {
        *tally.entry((&site.function, places.map(|places| places.name(site.caller.as_ref())))).or_default() += *counts;
    }
    tally
}

fn lines<'a>(records: &'a [Record], places: Option<&Places>) -> Vec<Line<'a>> {
    let mut sums = BTreeMap::<_, (Counts, Vec<_>)>::new();
    for record in records {
        for (key, counts) in tally(record, places) {
            let (total, times) = sums.entry(key).or_default();
            *total += counts;
            times.push((counts.nanoseconds, record.heading.rank));
        }
    }
    let mut lines = Vec::from_iter(sums.into_iter().map(|((function, place), (total, times))| Line {
        function,
        place: place.map(str::to_owned),
        total,
        time: Spread::of(&times, records.len()),
    }));
    lines.sort_by_key(|line| std::cmp::Reverse(line.total.nanoseconds));
    lines
}

impl<'a> Summary<'a> {
    /// There is at least one record.
    pub fn of(records: &'a [Record], ending: Ending) -> Self {
        let places = Places::of(records.iter().flat_map(|record| &record.sites).flat_map(|(site, _)| &site.caller));
        let spread = |time: fn(&Record) -> u64| {
            Spread::of(&Vec::from_iter(records.iter().map(|record| (time(record), record.heading.rank))), records.len())
        };
        Self {
            records,
            heading: &records[0].heading,
            ending,
            functions: lines(records, None),
            sites: lines(records, Some(&places)),
            places,
            elapsed: spread(|record| record.nanoseconds),
            inside: spread(Record::inside),
            outside: spread(Record::outside),
        }
    }

    pub fn command(&self) -> String {
        self.heading.command.join(" ")
    }

    pub fn sites_of<'r>(&self, record: &'r Record) -> Tally<'r, '_> {
        tally(record, Some(&self.places))
    }

    /// The run in a few sentences.
    pub fn headlines(&self) -> Vec<String> {
        let Self { elapsed, inside, outside, ending, .. } = self;
        let ranks = match (self.records.len(), self.heading.size as usize) {
            (1, 1) => "1 rank".to_owned(),
            (reported, size) if reported == size => format!("{size} ranks"),
            (reported, size) if *ending == Ending::CutShort => format!("{reported} of {size} ranks"),
            (reported, size) => format!("{reported} of {size} ranks (the others died)"),
        };
        let mut lines = vec![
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
        ];
        if *ending == Ending::CutShort {
            lines.push("The job was cut short. Calls that were under way count up to its end.".to_owned());
        }
        lines
    }

    /// The cells of a table, with the headings first. Calls and bytes are totals of all ranks.
    pub fn rows(&self, lines: &[Line]) -> Vec<Vec<String>> {
        let row = |Line { function, place, total, time: spread }: &Line| {
            let cells = [
                function.to_string(),
                total.calls.to_string(),
                total.bytes_out.to_string(),
                total.bytes_in.to_string(),
                time(spread.mean),
                percent(spread.mean, self.elapsed.mean),
                time(spread.least as f64),
                time(spread.most as f64),
                spread.rank_with_most.to_string(),
                spread.imbalance(),
            ];
            place.clone().into_iter().chain(cells).collect()
        };
        let place = lines.iter().any(|line| line.place.is_some()).then_some("call site");
        let headings = place.into_iter().chain(["function"]).chain(FIGURES).map(str::to_owned).collect();
        [headings].into_iter().chain(lines.iter().map(row)).collect()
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
    use crate::runtime::sites::Site;

    fn record(rank: u32, functions: &[(&str, u64)]) -> Record {
        let counts =
            |milliseconds| Counts { calls: 2, nanoseconds: milliseconds * 1_000_000, bytes_out: 8, bytes_in: 0 };
        let site = |name: &str| Site { function: name.to_owned(), caller: None };
        Record {
            heading: Heading { rank, size: 3, ..Heading::default() },
            nanoseconds: 1_000_000_000,
            sites: functions.iter().map(|&(name, time)| (site(name), counts(time))).collect(),
            ..Record::default()
        }
    }

    #[test]
    fn a_rank_that_never_calls_a_function_counts_as_zero() {
        let records = [record(0, &[("MPI_Barrier", 100), ("MPI_Recv", 600)]), record(2, &[("MPI_Barrier", 100)])];
        let summary = Summary::of(&records, Ending::Finalized);
        let first = summary.rows(&summary.functions).swap_remove(1);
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
