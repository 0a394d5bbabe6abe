//! The profile as JSON, for scripts.

use super::record::{Counts, Ending, Record};
use super::summary::{Line, Summary};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::io::{self, Write};

/// Raised when a field changes its meaning or goes.
const VERSION: u32 = 1;

/// A list that is made as it is written, and so is never whole in memory.
pub(super) struct Streamed<F>(pub F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

#[derive(Serialize)]
struct Profile<'a, R> {
    version: u32,
    command: &'a [String],
    size: u32,
    finalized: bool,
    functions: Vec<Value>,
    sites: Vec<Value>,
    ranks: R,
}

pub(super) fn write(summary: &Summary, out: impl Write) -> io::Result<()> {
    let profile = Profile {
        version: VERSION,
        command: &summary.heading.command,
        size: summary.heading.size,
        finalized: summary.ending == Ending::Finalized,
        functions: summary.functions.iter().map(line).collect(),
        sites: summary.sites.iter().map(line).collect(),
        ranks: Streamed(|| summary.records.iter().map(|record| rank(summary, record))),
    };
    Ok(serde_json::to_writer_pretty(out, &profile)?)
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn counted(function: &str, place: Option<&str>, counts: &Counts) -> Value {
    let mut fields = json!({
        "function": function,
        "calls": counts.calls,
        "bytes_out": counts.bytes_out,
        "bytes_in": counts.bytes_in,
        "seconds": seconds(counts.nanoseconds),
    });
    place.inspect(|&place| fields["site"] = place.into());
    fields
}

fn line(Line { function, place, total, time }: &Line) -> Value {
    let mut fields = counted(function, place.as_deref(), total);
    fields["least_seconds"] = seconds(time.least).into();
    fields["most_seconds"] = seconds(time.most).into();
    fields["rank_with_most"] = time.rank_with_most.into();
    fields
}

fn rank(summary: &Summary, record: &Record) -> Value {
    let traffic =
        |row: &[(u32, u64)]| -> Value { row.iter().map(|(to, bytes)| json!({"to": to, "bytes": bytes})).collect() };
    let sites = summary.sites_of(record);
    json!({
        "rank": record.heading.rank,
        "host": record.heading.host,
        "seconds": seconds(record.nanoseconds),
        "seconds_in_mpi": seconds(record.inside()),
        "sites": sites.iter().map(|(&(function, place), counts)| counted(function, place, counts)).collect::<Value>(),
        "messages": traffic(&record.messages),
        "collectives": traffic(&record.collectives),
    })
}
