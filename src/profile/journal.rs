//! A rank's counts, in a memory file of fixed size. The rank's agent maps it too, so it outlasts any kind of death,
//! with no signal handler and no thread.
//!
//! The rank alone writes, under the engine lock, and the agent reads only after its end. Every store is a Release, so
//! that an entry is whole before the count that covers it is raised, at whatever instant the rank is killed.

use super::output::Format;
use super::record::{Counts, Ending, Heading, LateSender, Record, Span};
use crate::os::memory::{Mapped, Mapping};
use crate::runtime::sites::Site;
use crate::runtime::wire::Wire;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Instant, SystemTime};

const MOST_SITES: usize = 8192;
const SITE_TEXT_WORDS: usize = 1 << 18;
/// Room that is kept for one site of each MPI function, which takes that function's calls once the rest is full.
const SPARE_SITES: usize = 1024;
const SPARE_WORDS: usize = 16 * SPARE_SITES;
/// So many calls at a time are remembered as under way.
const MOST_OPEN: usize = 64;
/// One process holds the whole job's timeline in the end, so ranks have shares of a total.
const SPANS_OF_JOB: usize = 1 << 19;
const FEWEST_SPANS: usize = 1 << 7;
const MOST_SPANS: usize = 1 << 16;

#[derive(Default)]
#[repr(transparent)]
struct Word(AtomicU64);

type SpanWords = [Word; 8];

#[repr(C)]
struct Header {
    /// The lengths of the parts: ranks, words of text, and spans.
    shape: [Word; 3],
    origin: Word,
    /// When the present pause began, plus one, or else 0.
    paused_since: Word,
    paused_before: Word,
    sites: Word,
    text_used: Word,
    spans_written: Word,
    /// A free slot has no calls.
    open: [SpanWords; MOST_OPEN],
    counts: [[Word; 4]; MOST_SITES],
}

#[derive(Clone, Copy)]
pub enum Route {
    Messages,
    Collectives,
}

pub struct Journal {
    header: Mapped<Header>,
    /// By destination and route.
    traffic: Mapped<[[Word; 2]]>,
    /// The heading and then the sites, each behind its length in bytes.
    text: Mapped<[Word]>,
    /// A ring. The entry after the latest may be torn, and is never read.
    spans: Mapped<[SpanWords]>,
}

impl Word {
    fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    fn set(&self, value: u64) {
        self.0.store(value, Release);
    }

    fn add(&self, more: u64) {
        self.set(self.get().wrapping_add(more));
    }
}

/// The same instant by the steady clock and the wall clock, from the reading that was disturbed the least.
pub fn read_both_clocks() -> (Instant, u64) {
    let read = || {
        let (before, wall) = (Instant::now(), wall_clock());
        (before.elapsed(), before, wall)
    };
    let (_, steady, wall) = read().min(read()).min(read());
    (steady, wall)
}

fn wall_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

fn words_for(entry: &[u8]) -> usize {
    1 + entry.len().div_ceil(size_of::<Word>())
}

impl Journal {
    /// `origin` is the start by the wall clock. Pages cost nothing until they are written.
    pub fn create(file: &File, heading: &Heading, origin: u64) -> io::Result<Self> {
        let (ranks, entry) = (heading.size as usize, heading.encode());
        let has_timeline = heading.outputs.iter().any(|output| output.format == Format::Timeline);
        let spans = if has_timeline { (SPANS_OF_JOB / ranks).clamp(FEWEST_SPANS, MOST_SPANS) + 1 } else { 0 };
        let shape = [ranks, words_for(&entry) + SITE_TEXT_WORDS, spans];
        let journal = Self::map(file, shape)?;
        journal.header.shape.iter().zip(shape).for_each(|(word, length)| word.set(length as u64));
        journal.header.origin.set(origin);
        journal.append(&entry);
        Ok(journal)
    }

    /// The journal that another process keeps.
    pub fn open(file: &File) -> io::Result<Self> {
        Self::map(file, Self::map(file, [0; 3])?.header.shape.each_ref().map(|length| length.get() as u32 as usize))
    }

    fn map(file: &File, [ranks, words, spans]: [usize; 3]) -> io::Result<Self> {
        let text_at = size_of::<Header>() + ranks * size_of::<[Word; 2]>();
        let spans_at = text_at + words * size_of::<Word>();
        let mapping = Arc::new(Mapping::new(file, spans_at + spans * size_of::<SpanWords>())?);
        // SAFETY: the parts hold only atomics.
        unsafe {
            Ok(Self {
                header: mapping.items::<Header>(0, 1).part(|only| &only[0]),
                traffic: mapping.items(size_of::<Header>(), ranks),
                text: mapping.items(text_at, words),
                spans: mapping.items(spans_at, spans),
            })
        }
    }

    pub fn origin(&self) -> u64 {
        self.header.origin.get()
    }

    pub fn has_timeline(&self) -> bool {
        !self.spans.is_empty()
    }

    pub fn set_paused(&self, is_paused: bool, now: u64) {
        match (self.header.paused_since.get().checked_sub(1), is_paused) {
            (None, true) => self.header.paused_since.set(now + 1),
            (Some(since), false) => {
                self.header.paused_since.set(0);
                self.header.paused_before.add(now.saturating_sub(since));
            }
            _ => {}
        }
    }

    fn append(&self, entry: &[u8]) {
        let words =
            entry.chunks(size_of::<Word>()).map(|bytes| bytes.iter().rfold(0, |word, &it| word << 8 | it as u64));
        let room = self.text.iter().skip(self.header.text_used.get() as usize);
        room.zip([entry.len() as u64].into_iter().chain(words)).for_each(|(place, word)| place.set(word));
        self.header.text_used.add(words_for(entry) as u64);
    }

    fn entries(&self) -> impl Iterator<Item = Vec<u8>> {
        let mut words = self.text.iter().take(self.header.text_used.get() as usize).map(Word::get);
        std::iter::from_fn(move || {
            let length = words.next()? as usize;
            Some(words.by_ref().flat_map(u64::to_le_bytes).take(length).collect())
        })
    }

    /// Gives the number to count the site's calls under.
    pub fn add_site(&self, site: &Site) -> u32 {
        let (number, mut entry) = (self.header.sites.get() as usize, site.encode());
        let words_needed = self.header.text_used.get() as usize + words_for(&entry) + SPARE_WORDS;
        if number + SPARE_SITES >= MOST_SITES || words_needed > self.text.len() {
            entry = Site { function: site.function.clone(), caller: None }.encode();
            if let Some(number) = self.entries().skip(1).position(|other| other == entry) {
                return number as u32;
            }
        }
        self.append(&entry);
        self.header.sites.add(1);
        number as u32
    }

    pub fn count(&self, site: u32, Counts { calls, nanoseconds, bytes_out, bytes_in }: Counts) {
        let words = self.header.counts.get(site as usize).into_iter().flatten();
        words.zip([calls, nanoseconds, bytes_out, bytes_in]).for_each(|(word, more)| word.add(more));
    }

    /// Traffic to other jobs has no place on the map.
    pub fn add_traffic(&self, route: Route, to: u32, bytes: u64) {
        self.traffic.get(to as usize).inspect(|routes| routes[route as usize].add(bytes));
    }

    /// Says which call is under way in a slot.
    pub fn set_open(&self, slot: usize, span: Option<&Span>) {
        match (self.header.open.get(slot), span) {
            (Some(words), Some(span)) => write_span(words, span),
            (Some([.., calls]), None) => calls.set(0),
            (None, _) => {}
        }
    }

    /// Gives the span's number. There must be a timeline.
    pub fn add_span(&self, span: &Span) -> u64 {
        let number = self.header.spans_written.get();
        write_span(self.place_of_span(number), span);
        self.header.spans_written.add(1);
        number
    }

    pub fn rewrite_span(&self, number: u64, span: &Span) {
        if self.spans_kept().contains(&number) {
            write_span(self.place_of_span(number), span);
        }
    }

    fn place_of_span(&self, number: u64) -> &SpanWords {
        &self.spans[number as usize % self.spans.len()]
    }

    fn spans_kept(&self) -> std::ops::Range<u64> {
        let written = self.header.spans_written.get();
        written.saturating_sub(self.spans.len().saturating_sub(1) as u64)..written
    }

    /// The record of a rank that has just ended.
    pub fn salvage(&self) -> Option<Record> {
        self.read(wall_clock().saturating_sub(self.origin()), Ending::CutShort)
    }

    /// `None` if the rank has scribbled over it.
    pub fn read(&self, now: u64, ending: Ending) -> Option<Record> {
        let (header, mut entries) = (&*self.header, self.entries());
        let heading = Heading::decode(&entries.next()?)?;
        let site = |(entry, words): (Vec<u8>, &[Word; 4])| {
            let [calls, nanoseconds, bytes_out, bytes_in] = words.each_ref().map(Word::get);
            Some((Site::decode(&entry)?, Counts { calls, nanoseconds, bytes_out, bytes_in }))
        };
        let mut sites: Vec<_> = entries.zip(&header.counts).map(site).collect::<Option<_>>()?;
        let open = header.open.iter().map(read_span).filter(|span| span.calls > 0 && ending == Ending::CutShort);
        let unfinished: Vec<_> = open.map(|span| Span { ended: now.max(span.began), ..span }).collect();
        for span in &unfinished {
            sites.get_mut(span.site as usize)?.1 += span.counts();
        }
        let traffic = |route: Route| {
            (0..).zip(self.traffic.iter().map(|routes| routes[route as usize].get())).filter(|it| it.1 > 0).collect()
        };
        let last_counted = header.paused_since.get().checked_sub(1).unwrap_or(now);
        Some(Record {
            heading,
            origin: self.origin(),
            nanoseconds: last_counted.saturating_sub(header.paused_before.get()),
            sites,
            messages: traffic(Route::Messages),
            collectives: traffic(Route::Collectives),
            spans: self.spans_kept().map(|number| read_span(self.place_of_span(number))).collect(),
            spans_dropped: self.spans_kept().start,
            unfinished,
        })
    }
}

/// The calls come last, as they mark an open slot as taken.
fn write_span(words: &SpanWords, span: &Span) {
    let place = u64::from(span.site) << 32 | u64::from(span.thread);
    let (sender, sent) = span.late_sender.map_or((0, 0), |late| (u64::from(late.rank) + 1, late.sent));
    let values = [place, span.began, span.ended, span.bytes_out, span.bytes_in, sent, sender, span.calls];
    words.iter().zip(values).for_each(|(word, value)| word.set(value));
}

fn read_span(words: &SpanWords) -> Span {
    let [place, began, ended, bytes_out, bytes_in, sent, sender, calls] = words.each_ref().map(Word::get);
    let late_sender = sender.checked_sub(1).map(|rank| LateSender { rank: rank as u32, sent });
    Span { site: (place >> 32) as u32, thread: place as u32, began, ended, calls, bytes_out, bytes_in, late_sender }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory::create_file;
    use crate::profile::Output;
    use crate::runtime::protocol::Caller;

    fn journal(size: u32) -> (Journal, File) {
        let heading = Heading { size, outputs: Output::parse("a.trace.json", None), ..Heading::default() };
        let file = create_file().unwrap();
        (Journal::create(&file, &heading, 0).unwrap(), file)
    }

    #[test]
    fn the_ring_keeps_the_latest_spans_and_another_process_finds_the_open_call() {
        let (journal, file) = journal(1 << 14);
        let site = journal.add_site(&Site { function: "MPI_Recv".to_owned(), caller: None });
        let late_sender = Some(LateSender { rank: 0, sent: 7 });
        let span = |began| Span { site, thread: 3, began, ended: began + 1, calls: 1, late_sender, ..Span::default() };
        (0..1000).for_each(|began| _ = journal.add_span(&span(began)));
        journal.rewrite_span(0, &span(5000));
        journal.set_open(2, Some(&span(1000)));
        let record = Journal::open(&file).unwrap().read(1500, Ending::CutShort).unwrap();
        assert_eq!(record.spans, (1000 - FEWEST_SPANS as u64..1000).map(span).collect::<Vec<_>>());
        assert_eq!((record.spans_dropped, record.inside()), (1000 - FEWEST_SPANS as u64, 500));
    }

    #[test]
    fn calls_from_too_many_places_still_count_for_their_function() {
        for (file, places) in [("a".to_owned(), MOST_SITES - SPARE_SITES + 9), ("a".repeat(99_999), 30)] {
            let (journal, _) = journal(1);
            for address in 0..places as u64 {
                let caller = Some(Caller { file: file.clone().into(), address });
                let site = journal.add_site(&Site { function: "MPI_Send".to_owned(), caller });
                journal.count(site, Counts { nanoseconds: 1, ..Counts::default() });
            }
            let record = journal.read(0, Ending::Finalized).unwrap();
            assert_eq!(record.inside(), places as u64);
            assert_eq!(record.sites.iter().filter(|(site, _)| site.caller.is_none()).count(), 1);
        }
    }
}
