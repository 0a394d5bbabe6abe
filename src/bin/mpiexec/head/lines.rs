//! Keeps the lines of different ranks apart on one screen, file or pipe.
//!
//! An unfinished line is held back at first. If it stays unfinished, as a prompt does, it is shown, and its writer has
//! the floor: others wait until it ends the line, or for a while, after which the line is ended for it.

use crate::messages::Stream;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use tutti::runtime::ProcessId;

const HOLD_UNFINISHED: Duration = Duration::from_millis(100);
const LONGEST_HELD_LINE: usize = 64 << 10;
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const MOST_WAITING_BYTES: usize = 64 << 20;

/// A rank's stream, or with None `mpiexec` itself.
pub type Writer = (Option<ProcessId>, Stream);

struct Held {
    bytes: Vec<u8>,
    /// How many of them are whole lines.
    complete: usize,
    since: Instant,
    tag: String,
    has_ended: bool,
}

impl Held {
    fn is_ready(&self, now: Instant) -> bool {
        self.complete > 0
            || self.has_ended
            || self.bytes.len() > LONGEST_HELD_LINE
            || now >= self.since + HOLD_UNFINISHED
    }
}

#[derive(Default)]
pub struct Lines {
    held: BTreeMap<Writer, Held>,
    /// Whose unfinished line is the last thing shown, and whether it may yet be finished.
    floor: Option<(Writer, bool)>,
}

impl Lines {
    /// Empty `bytes` end the writer's stream. `tag` goes before each of its lines.
    pub fn add(&mut self, writer: Writer, bytes: &[u8], now: Instant, tag: String) {
        if bytes.is_empty() {
            self.held.entry(writer).and_modify(|held| held.has_ended = true);
            self.floor = self.floor.map(|(owner, is_open)| (owner, is_open && owner != writer));
            return;
        }
        let new = || Held { bytes: Vec::new(), complete: 0, since: now, tag: String::new(), has_ended: false };
        let held = self.held.entry(writer).or_insert_with(new);
        held.tag = tag;
        if let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') {
            held.complete = held.bytes.len() + last + 1;
        }
        held.bytes.extend(bytes);
    }

    /// Nothing more will come from anyone.
    pub fn end_all(&mut self) {
        self.held.values_mut().for_each(|held| held.has_ended = true);
        self.floor = self.floor.map(|(owner, _)| (owner, false));
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// When [`Lines::release`] may next have something, if nothing is added.
    pub fn deadline(&self) -> Option<Instant> {
        let wait = if matches!(self.floor, Some((_, true))) { LONGEST_WAIT } else { HOLD_UNFINISHED };
        self.held.values().map(|held| held.since + wait).min()
    }

    /// Appends to `out` all that can be shown now.
    pub fn release(&mut self, now: Instant, out: &mut Vec<u8>) {
        while let Some(writer) = self.next_writer(now) {
            self.show(writer, now, out);
        }
    }

    fn next_writer(&self, now: Instant) -> Option<Writer> {
        if let Some((owner, _)) = self.floor.filter(|(owner, _)| self.held.contains_key(owner)) {
            return Some(owner);
        }
        let must_wait = matches!(self.floor, Some((_, true)))
            && self.held.values().all(|held| now < held.since + LONGEST_WAIT)
            && self.held.values().map(|held| held.bytes.len()).sum::<usize>() <= MOST_WAITING_BYTES;
        let ready = self.held.iter().filter(|(_, held)| !must_wait && held.is_ready(now));
        // Whole lines first, since an unfinished one takes the floor; and our own last, since they comment.
        ready
            .min_by_key(|(writer, held)| (writer.0.is_none(), held.complete == 0, held.since))
            .map(|(writer, _)| *writer)
    }

    fn show(&mut self, writer: Writer, now: Instant, out: &mut Vec<u8>) {
        let Some(mut held) = self.held.remove(&writer) else { return };
        let rest = held.bytes.split_off(if held.complete > 0 { held.complete } else { held.bytes.len() });
        let continues = self.floor.is_some_and(|(owner, _)| owner == writer);
        if self.floor.is_some() && !continues {
            out.push(b'\n');
        }
        if held.tag.is_empty() {
            out.extend(&held.bytes);
        } else {
            for (index, line) in held.bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
                out.extend(if index == 0 && continues { "" } else { &held.tag }.as_bytes());
                out.extend(line);
            }
        }
        self.floor = (held.complete == 0).then_some((writer, !held.has_ended));
        if !rest.is_empty() {
            self.held.insert(writer, Held { bytes: rest, complete: 0, since: now, ..held });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays `(milliseconds, rank, text)` steps, and returns what has been shown after the last.
    fn play(steps: &[(u64, u32, &str)]) -> String {
        let (start, mut lines, mut out) = (Instant::now(), Lines::default(), Vec::new());
        for &(millis, rank, text) in steps {
            let now = start + Duration::from_millis(millis);
            lines.release(now, &mut out);
            lines.add((Some(ProcessId { job: 1, rank }), Stream::Out), text.as_bytes(), now, format!("{rank}:"));
            lines.release(now, &mut out);
        }
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn pieces_are_joined_into_lines() {
        assert_eq!(play(&[(0, 0, "a"), (1, 1, "x\ny"), (2, 0, "b\nc\n"), (3, 1, "z\n")]), "1:x\n0:ab\n0:c\n1:yz\n");
    }

    #[test]
    fn a_prompt_is_shown_and_keeps_the_floor_for_a_while() {
        assert_eq!(play(&[(0, 0, "n? "), (200, 1, "x\n")]), "0:n? ");
        assert_eq!(play(&[(0, 0, "n? "), (200, 1, "x\n"), (900, 0, "5\n")]), "0:n? 5\n1:x\n");
        assert_eq!(play(&[(0, 0, "n? "), (200, 1, "x\n"), (9000, 0, "5\n")]), "0:n? \n1:x\n0:5\n");
    }

    #[test]
    fn a_last_line_gets_a_newline_only_if_another_follows() {
        assert_eq!(play(&[(0, 0, "a"), (0, 1, "b"), (1, 0, ""), (2, 1, "")]), "0:a\n1:b");
    }
}
