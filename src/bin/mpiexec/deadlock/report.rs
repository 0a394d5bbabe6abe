//! Words the picture of who waits for whom. Ranks are given by their numbers in `MPI_COMM_WORLD`.

use super::circles::Circle;
use super::{Answers, Occasion};
use crate::head::roster::Roster;
use crate::symbols::{self, Symbols};
use std::collections::{BTreeMap, BTreeSet};
use tutti::runtime::protocol::{Call, Caller, Direction, POLLING, Pending, StallReport};
use tutti::runtime::{Phase, ProcessId};

/// How many entries of any list are shown before the rest is counted.
const SHOWN: usize = 8;
const SHOWN_GROUPS: usize = 32;

/// What a report shows.
pub struct Scene<'a> {
    pub occasion: Occasion,
    pub answers: Answers<'a>,
    pub circles: Vec<Circle>,
    /// Stacks of ranks that gave no answer.
    pub samples: BTreeMap<ProcessId, &'a [Caller]>,
}

pub fn write<'a>(scene: &Scene<'a>, roster: &Roster) -> String {
    let Scene { occasion, answers, circles, .. } = scene;
    let mut lines = vec![match occasion {
        Occasion::Circle => "mpiexec: deadlock: some ranks wait for each other, while the job goes on".to_owned(),
        Occasion::Deadlock => {
            "mpiexec: deadlock: every running rank is blocked, and no message is on its way".to_owned()
        }
        Occasion::Timeout(limit) => format!("mpiexec: timeout: the job has not ended within {} s", limit.as_secs_f64()),
        Occasion::Signal => "mpiexec: the job is still running".to_owned(),
    }];
    lines.extend(shortened(circles.iter().map(|circle| describe_circle(circle, roster)).collect(), "  "));
    let likeness = |(id, &report): (&ProcessId, &&'a StallReport)| {
        ((id.job, &report.calls, &report.picture.communicator, &report.hope), *id)
    };
    let groups = grouped(answers.iter().map(likeness));
    let shown = || groups.iter().take(SHOWN_GROUPS);
    let symbols = Symbols::of(shown().flat_map(|((_, calls, ..), _)| calls.iter().map(|call| &*call.stack)));
    lines.extend(shown().flat_map(|(_, ranks)| describe_group(ranks, answers, &symbols, roster)));
    lines.extend(count_of_unshown(groups.len()));
    lines.extend(describe_the_rest(scene, roster));
    let is_send = |pending: &Pending| pending.direction == Direction::Send && !pending.internal;
    if matches!(occasion, Occasion::Deadlock | Occasion::Circle)
        && answers.values().flat_map(|report| &report.picture.pending).any(is_send)
    {
        lines.push("  a send may wait for its receive, and under --check it does: do not rely on buffering".to_owned());
    }
    lines.join("\n")
}

/// Collects the values of equal keys, in the order in which the keys first come.
fn grouped<K: Ord + Clone, V>(pairs: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let (mut places, mut groups) = (BTreeMap::new(), Vec::<(K, Vec<V>)>::new());
    for (key, value) in pairs {
        let place = *places.entry(key.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[place].1.push(value);
    }
    groups
}

/// Such as `ranks 0-3 are`. They are of one job, and ascending.
fn subject(ranks: &[ProcessId], roster: &Roster, [singular, plural]: [&str; 2]) -> String {
    let (numbers, job) = (crate::ranges::show(ranks.iter().map(|id| id.rank)), roster.job_suffix(ranks[0].job));
    if ranks.len() == 1 { format!("rank {numbers}{job}{singular}") } else { format!("ranks {numbers}{job}{plural}") }
}

fn shortened(mut items: Vec<String>, prefix: &str) -> Vec<String> {
    if items.len() > SHOWN {
        let more = items.split_off(SHOWN).len();
        items.push(format!("{prefix}and {more} more"));
    }
    items
}

fn describe_circle(circle: &[ProcessId], roster: &Roster) -> String {
    let mut names: Vec<_> = circle[1..].iter().map(|&id| roster.name(id)).collect();
    if names.len() > SHOWN {
        let more = names.split_off(SHOWN - 1).len();
        names.push(format!("a chain of {more} more ranks"));
    }
    let first = roster.name(circle[0]);
    names.push(if names.is_empty() { "itself".to_owned() } else { first.clone() });
    format!("  a circle: {first} waits for {}", names.join(", which waits for "))
}

/// A heading that ends in the innermost frame and `remark`, and a line for each other frame.
fn describe_call(mut heading: String, call: &Call, remark: &str, symbols: &Symbols) -> Vec<String> {
    let mut places = symbols.describe(&call.stack).into_iter();
    heading.extend(places.next().map(|place| format!(", called from {place}")));
    [heading + remark].into_iter().chain(places.map(|place| format!("      from {place}"))).collect()
}

fn describe_group(ranks: &[ProcessId], answers: &Answers, symbols: &Symbols, roster: &Roster) -> Vec<String> {
    let StallReport { picture, calls, hope, .. } = answers[&ranks[0]];
    let (state, hope) = match hope.as_deref() {
        Some(POLLING) => ("polling with", String::new()),
        hope => ("blocked in", hope.map(|hope| format!(", and may go on because of {hope}")).unwrap_or_default()),
    };
    let mut lines = Vec::new();
    for (call, threads) in grouped(calls.iter().map(|call| (call, ()))) {
        let mut heading = if lines.is_empty() {
            format!("  {}", subject(ranks, roster, [" is", " are"]))
        } else {
            "    and".to_owned()
        };
        heading += &format!(" {state} {}", if call.name.is_empty() { "MPI" } else { &call.name });
        if calls.len() > 1 {
            heading += &format!(" in {} of {} waiting threads", threads.len(), calls.len());
        } else if !picture.communicator.is_empty() {
            heading += &format!(" on {}", picture.communicator);
        }
        lines.extend(describe_call(heading, call, if lines.is_empty() { &hope } else { "" }, symbols));
    }
    let transfers = ranks.iter().flat_map(|id| answers[id].picture.pending.iter().map(move |pending| (*id, pending)));
    let transfers = transfers.filter(|(_, pending)| pending.direction != Direction::Unmatched);
    let kinds = grouped(transfers.map(|(id, pending)| ((pending.direction, envelope(pending)), (id, pending.peer))));
    let waits = kinds.into_iter().map(|((direction, envelope), pairs)| {
        let (verb, preposition) = if direction == Direction::Send { ("sending", "to") } else { ("receiving", "from") };
        format!("    {verb} {envelope}: {}", describe_pairs(pairs.into_iter().collect(), preposition, roster))
    });
    let misses = ranks.iter().flat_map(|&id| near_misses(id, &answers[&id].picture.pending, roster));
    [lines, shortened(waits.collect(), "    "), shortened(misses.collect(), "    ")].concat()
}

fn envelope(pending: &Pending) -> String {
    let tag = match pending.tag {
        _ if pending.internal => "for a collective operation".to_owned(),
        Some(tag) => format!("with tag {tag}"),
        None => "with any tag".to_owned(),
    };
    match pending.communicator.as_str() {
        "" => format!("{tag} on the unnamed communicator {:06x}", pending.context & 0xff_ffff),
        name => format!("{tag} on {name}"),
    }
}

fn peer_name(peer: Option<ProcessId>, roster: &Roster) -> String {
    peer.map_or("any rank".to_owned(), |peer| roster.name(peer))
}

/// Such as `ranks 1-3 from rank 0, rank 0 from rank 1`.
fn describe_pairs(pairs: BTreeSet<(ProcessId, Option<ProcessId>)>, preposition: &str, roster: &Roster) -> String {
    let by_peer = grouped(pairs.into_iter().map(|(id, peer)| (peer, id)));
    let phrases = by_peer
        .iter()
        .map(|(peer, ranks)| format!("{} {preposition} {}", subject(ranks, roster, [""; 2]), peer_name(*peer, roster)));
    shortened(phrases.collect(), "").join(", ")
}

/// The messages that a rank holds and that miss one of its receives in one respect.
fn near_misses(id: ProcessId, pending: &[Pending], roster: &Roster) -> Vec<String> {
    let of = |direction| pending.iter().filter(move |pending| pending.direction == direction && !pending.internal);
    let difference = |message: &Pending, receive: &Pending| {
        let differences = [
            ("source", receive.peer.is_some() && receive.peer != message.peer),
            ("tag", receive.tag.is_some() && receive.tag != message.tag),
            ("communicator", receive.context != message.context),
        ];
        let mut found = differences.into_iter().filter(|(_, differs)| *differs).map(|(what, _)| what);
        found.next().filter(|_| found.next().is_none())
    };
    let lines = of(Direction::Unmatched).filter_map(|message| {
        let what = of(Direction::Receive).find_map(|receive| difference(message, receive))?;
        let (holder, sender, envelope) = (roster.name(id), peer_name(message.peer, roster), envelope(message));
        Some(format!(
            "    {holder} has an unmatched message from {sender} {envelope} ({} bytes): only the {what} differs",
            message.bytes
        ))
    });
    grouped(lines.map(|line| (line, ()))).into_iter().map(|(line, _)| line).collect()
}

/// The ranks that gave no answer: those that run, and those that have ended.
fn describe_the_rest(Scene { answers, samples, .. }: &Scene, roster: &Roster) -> Vec<String> {
    let silent =
        roster.members.iter().filter(|(id, _)| !answers.contains_key(id) && !roster.jobs[&id.job].is_cancelled);
    let states = silent.map(|(&id, member)| {
        let state = match (member.exit, member.phase) {
            (None, _) => ([" is", " are"], "not blocked in MPI: computing or still communicating"),
            (Some(_), Phase::Finalized) => ([" has", " have"], "called MPI_Finalize and exited"),
            (Some(_), Phase::Joined) => ([" has", " have"], "died"),
            (Some(_), Phase::Started) => ([" has", " have"], "exited without calling MPI_Init"),
        };
        ((id.job, state, samples.get(&id).map(|stack| without_our_frames(stack)).unwrap_or_default()), id)
    });
    let groups = grouped(states);
    let shown = || groups.iter().take(SHOWN_GROUPS);
    let symbols = Symbols::of(shown().map(|((.., stack), _)| stack.as_slice()));
    let lines = shown().flat_map(|((_, (verb, state), stack), ranks)| {
        let words = ["in"].into_iter().chain(std::iter::repeat("from"));
        let places = words.zip(symbols.describe(stack)).map(|(word, place)| format!("      {word} {place}"));
        [format!("  {} {state}", subject(ranks, roster, *verb))].into_iter().chain(places)
    });
    lines.chain(count_of_unshown(groups.len())).collect()
}

fn count_of_unshown(groups: usize) -> Option<String> {
    (groups > SHOWN_GROUPS).then(|| format!("  and {} more groups of ranks", groups - SHOWN_GROUPS))
}

/// Keeps only the entry point of each MPI call.
fn without_our_frames(stack: &[Caller]) -> Vec<Caller> {
    let is_ours =
        |frame: &Caller| ["libmpi_abi.so", "libmpi.so"].iter().any(|name| symbols::file_name(frame).starts_with(name));
    stack.chunk_by(|inner, outer| is_ours(inner) && is_ours(outer)).filter_map(<[_]>::last).cloned().collect()
}
