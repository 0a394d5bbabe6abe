//! The timeline, in the Trace Event Format that Perfetto reads: a process for each rank, and a slice for each call.

use super::json::Streamed;
use super::record::{Record, Span};
use super::summary::Summary;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::io::{self, Write};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Trace<E> {
    display_time_unit: &'static str,
    trace_events: E,
}

/// Times are microseconds.
#[derive(Serialize)]
struct Slice<'a> {
    ph: &'static str,
    name: &'a str,
    cat: &'static str,
    pid: u64,
    tid: u64,
    ts: f64,
    dur: f64,
    args: Details<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Details<'a> {
    Call {
        site: &'a str,
        calls: u64,
        bytes_out: u64,
        bytes_in: u64,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        unfinished: bool,
    },
    Wait {
        sender: u32,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Event<'a> {
    Metadata(Value),
    Slice(Slice<'a>),
}

/// One rank's part of the timeline.
#[derive(Clone, Copy)]
struct Track<'a> {
    summary: &'a Summary<'a>,
    record: &'a Record,
    /// How much later than the first rank it began to record.
    delay: u64,
}

pub(super) fn write(summary: &Summary, out: impl Write) -> io::Result<()> {
    let origin = summary.records.iter().map(|record| record.origin).min().unwrap_or_default();
    let tracks = || summary.records.iter().map(|record| Track { summary, record, delay: record.origin - origin });
    let trace_events = Streamed(|| tracks().flat_map(Track::events));
    Ok(serde_json::to_writer(out, &Trace { display_time_unit: "ns", trace_events })?)
}

impl<'a> Track<'a> {
    /// Viewers take 0 for the kernel's idle task.
    fn pid(self) -> u64 {
        u64::from(self.record.heading.rank) + 1
    }

    /// No two threads of the job have the same, and a rank's first has the rank's own.
    fn tid(self, thread: u32) -> u64 {
        self.pid() + u64::from(thread) * u64::from(self.summary.heading.size)
    }

    fn events(self) -> impl Iterator<Item = Event<'a>> {
        let Record { spans, unfinished, .. } = self.record;
        let calls = spans.iter().map(|span| (span, false)).chain(unfinished.iter().map(|span| (span, true)));
        let slices = calls.filter_map(move |(span, unfinished)| self.slices(span, unfinished)).flatten();
        self.names().into_iter().map(Event::Metadata).chain(slices.map(Event::Slice))
    }

    fn names(self) -> Vec<Value> {
        let Record { heading, spans, spans_dropped, unfinished, .. } = self.record;
        let metadata = |name, thread, args| json!({"ph": "M", "name": name, "pid": self.pid(), "tid": self.tid(thread), "args": args});
        let loss = if *spans_dropped > 0 { format!(" (first {spans_dropped} slices dropped)") } else { String::new() };
        let name = format!("rank {} on {}{loss}", heading.rank, heading.host);
        let threads: BTreeSet<_> = spans.iter().chain(unfinished).map(|span| span.thread).collect();
        let thread_name = |thread| metadata("thread_name", thread, json!({"name": format!("thread {thread}")}));
        let process = [
            metadata("process_name", 0, json!({"name": name})),
            metadata("process_sort_index", 0, json!({"sort_index": heading.rank})),
        ];
        process.into_iter().chain(threads.into_iter().map(thread_name)).collect()
    }

    /// The call, and within it any wait for a late sender.
    fn slices(self, span: &Span, unfinished: bool) -> Option<impl Iterator<Item = Slice<'a>> + use<'a>> {
        let Span { thread, began, ended, calls, bytes_out, bytes_in, late_sender, .. } = *span;
        let (site, _) = self.record.sites.get(span.site as usize)?;
        let slice = |name, cat, until: u64, args| {
            let (ts, dur) = (self.delay.saturating_add(began) as f64 / 1e3, until.saturating_sub(began) as f64 / 1e3);
            Slice { ph: "X", name, cat, pid: self.pid(), tid: self.tid(thread), ts, dur, args }
        };
        let place = self.summary.places.name(site.caller.as_ref());
        let call =
            slice(&site.function, "mpi", ended, Details::Call { site: place, calls, bytes_out, bytes_in, unfinished });
        let wait = late_sender.map(|late| slice("late sender", "wait", late.sent, Details::Wait { sender: late.rank }));
        Some([call].into_iter().chain(wait))
    }
}
