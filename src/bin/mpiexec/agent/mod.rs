//! The agent of one host: starts ranks, relays what they say and print, and reports their ends. It decides nothing.

mod auditor;
mod exchange;
mod output;
mod processes;
mod rank;
mod start;

use crate::buffers::Outbox;
use crate::messages::{Event, Exit, Order, Stream};
use exchange::Exchange;
use rank::Rank;
pub use start::{assignment, c_string, find_program};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, PipeWriter, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};
use tutti::os::cpu::{self, CpuSet};
use tutti::os::memory::Ticket;
use tutti::os::poll::PollSet;
use tutti::os::{crash, sockets};
use tutti::runtime::crash::END_OF_SAMPLE;
use tutti::runtime::pmi::Line;
use tutti::runtime::protocol::{Adoption, Reply, Request};
use tutti::runtime::{Board, Phase, ProcessId};

/// How much output may be on its way to the user before the ranks have to wait.
pub const OUTPUT_WINDOW: u64 = 512 << 10;
/// How long what the ranks left behind, such as a `tee`, may go on printing.
const LINGER: Duration = Duration::from_secs(2);
/// After a good job, this much more output may wait for a slow reader without using up that time.
const LINGER_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub enum Token {
    Socket(ProcessId),
    Output(ProcessId, Stream),
    Descendant(ProcessId),
    BackDoor { job: u32 },
    Input,
}

/// A job's part on this host.
struct LocalJob {
    board: Board,
    /// What ranks inherit, kept open for those whose wrappers have closed it.
    _files: Vec<File>,
    /// Where such a rank gets a new socket.
    back_door: Option<UnixListener>,
    exchange: Exchange,
}

pub struct Agent {
    key: [u8; 32],
    jobs: BTreeMap<u32, LocalJob>,
    ranks: BTreeMap<ProcessId, Rank>,
    cpus: Vec<usize>,
    deaths: Vec<ProcessId>,
    question: u32,
    input: Option<(PipeWriter, Outbox)>,
    /// Output sent and not yet credited.
    in_flight: u64,
    finish_by: Option<Instant>,
    went_well: bool,
    /// Output credited since the order to finish.
    late_bytes: u64,
    events: Vec<Event>,
}

impl Agent {
    pub fn new(key: [u8; 32]) -> Self {
        Self {
            key,
            jobs: BTreeMap::new(),
            ranks: BTreeMap::new(),
            cpus: CpuSet::allowed().iter().collect(),
            deaths: Vec::new(),
            question: 0,
            input: None,
            in_flight: 0,
            finish_by: None,
            went_well: false,
            late_bytes: 0,
            events: Vec::new(),
        }
    }

    /// Takes charge of a process that is running already.
    pub fn adopt(&mut self, adoption: &Adoption, socket: UnixStream) -> io::Result<()> {
        let ticket = Ticket::from_words(adoption.segment.into());
        let segment = ticket.open()?;
        let board = Board::map(&segment, adoption.local_count as usize)?;
        self.jobs.insert(
            adoption.id.job,
            LocalJob { board, _files: vec![segment], back_door: None, exchange: Exchange::default() },
        );
        self.ranks.insert(adoption.id, Rank::adopted(adoption.local_index as usize, ticket.pid(), socket)?);
        Ok(())
    }

    pub fn obey(&mut self, order: Order) {
        match order {
            // These are for the process around an agent on another host.
            Order::Login { .. } | Order::Logout { .. } | Order::Relay { .. } | Order::Fetch { .. } => {}
            Order::Heartbeat => {}
            Order::Release { job, shares } => {
                let ranks = self.jobs.get_mut(&job).map(|local| local.exchange.release(shares)).unwrap_or_default();
                ranks.into_iter().for_each(|rank| self.reply(ProcessId { job, rank }, &Reply::Done));
            }
            Order::Start { launch } => self.start(launch),
            Order::Answer { to, line } => self.ranks.get_mut(&to).into_iter().for_each(|rank| rank.answer(&line)),
            Order::Signal { signal } => self.ranks.values().for_each(|rank| rank.signal(signal)),
            Order::InterruptDebugger { id } => {
                let has_debugger = self.ranks.get(&id).is_some_and(Rank::interrupt_debugger);
                self.events.push(Event::Interrupted { has_debugger });
            }
            Order::Kill { job } => self.kill(job),
            Order::Died { id } => {
                self.deaths.push(id);
                self.jobs.values().for_each(|job| job.board.announce_death(id));
            }
            Order::Ask { question } => {
                self.question = question;
                self.jobs.values().for_each(|job| job.board.ask(question));
            }
            Order::Sample { ids } => ids.into_iter().for_each(|id| self.sample(id)),
            Order::Input { bytes } if bytes.is_empty() => self.input = None,
            Order::Input { bytes } => self.input.iter_mut().for_each(|(_, outbox)| outbox.push(&bytes)),
            Order::Credit { bytes } => self.credit(bytes),
            Order::Finish { went_well } => {
                (self.finish_by, self.went_well) = (Some(Instant::now() + LINGER), went_well)
            }
        }
    }

    fn sample(&mut self, id: ProcessId) {
        let rank = self.ranks.get(&id).filter(|rank| !rank.has_ended());
        match rank.and_then(|rank| self.jobs[&id.job].board.pid(rank.local_index).local()) {
            Some(pid) => crash::request_sample(pid),
            None => self.events.push(Event::Line { from: id, line: END_OF_SAMPLE.trim_end().to_owned() }),
        }
    }

    fn credit(&mut self, bytes: u64) {
        if self.is_held_back() {
            self.finish_by = Some(Instant::now() + LINGER);
        }
        self.late_bytes += self.finish_by.map_or(0, |_| bytes);
        self.in_flight = self.in_flight.saturating_sub(bytes);
    }

    /// Whether the last output of a good job waits for its reader.
    fn is_held_back(&self) -> bool {
        self.finish_by.is_some() && self.went_well && self.in_flight >= OUTPUT_WINDOW && self.late_bytes < LINGER_BYTES
    }

    fn kill(&mut self, job: u32) {
        self.went_well = false;
        let Some(local) = self.jobs.get(&job) else { return };
        for (_, rank) in self.ranks.iter_mut().filter(|(id, _)| id.job == job) {
            rank.kill(local.board.phase(rank.local_index));
        }
    }

    /// Kills every rank, for an agent that has lost its head.
    pub fn kill_all(&mut self) {
        self.ranks.values_mut().for_each(|rank| rank.kill(Phase::Joined));
    }

    /// Adds what the agent waits for, and returns when it next needs [`Agent::take_events`] regardless.
    pub fn register<T: From<Token>>(&self, set: &mut PollSet<T>) -> Option<Instant> {
        let has_credit = self.in_flight < OUTPUT_WINDOW;
        let soonest = self.ranks.iter().filter_map(|(&id, rank)| rank.register(id, has_credit, set)).min();
        for (&job, local) in &self.jobs {
            local.back_door.iter().for_each(|door| set.read(door, Token::BackDoor { job }.into()));
        }
        if let Some((pipe, _)) = self.input.as_ref().filter(|(_, outbox)| !outbox.is_empty()) {
            set.write(pipe, Token::Input.into());
        }
        soonest.into_iter().chain(self.finish_by.filter(|_| !self.is_held_back())).min()
    }

    pub fn handle(&mut self, token: Token) {
        let id = match token {
            Token::Input => return self.feed_input(),
            Token::BackDoor { job } => return self.reconnect(job).unwrap_or_default(),
            Token::Socket(id) | Token::Output(id, _) | Token::Descendant(id) => id,
        };
        let Some(rank) = self.ranks.get_mut(&id) else { return };
        match token {
            Token::Output(_, stream) => self.in_flight += rank.relay_output(id, stream, &mut self.events),
            Token::Descendant(_) => {}
            _ => rank.serve(id, &mut self.events),
        }
        if matches!(token, Token::Descendant(_)) || rank.missed_descendant {
            rank.descendant_ended(self.jobs[&id.job].board.phase(rank.local_index));
        }
        std::mem::take(&mut rank.requests).into_iter().for_each(|request| self.grant(id, request));
    }

    fn grant(&mut self, from: ProcessId, request: Request) {
        let Some(LocalJob { exchange, .. }) = self.jobs.get_mut(&from.job) else { return };
        match request {
            Request::Put { key, value } => exchange.put(from.rank, key, value),
            Request::Get { rank, key } => {
                let value = exchange.get(rank, &key);
                self.reply(from, &Reply::Value { value });
            }
            Request::Journal { ticket } => {
                let journal = ticket.open().and_then(|file| tutti::profile::Journal::open(&file)).ok();
                self.ranks.entry(from).and_modify(|rank| rank.journal = journal);
                self.reply(from, &Reply::Done);
            }
            _ => {
                exchange.enter_fence(from.rank);
                self.report_fence(from.job);
            }
        }
    }

    fn reply(&mut self, to: ProcessId, reply: &Reply) {
        self.ranks.get_mut(&to).into_iter().for_each(|rank| rank.answer(&Line::carrying(reply).0));
    }

    /// Ranks that have ended are not waited for.
    fn report_fence(&mut self, job: u32) {
        let running = || self.ranks.iter().filter(|(id, rank)| id.job == job && !rank.has_ended()).count();
        let share = self.jobs.get_mut(&job).and_then(|local| local.exchange.take_share(running));
        self.events.extend(share.map(|share| Event::Fenced { job, share }));
    }

    pub fn has_running_ranks(&self) -> bool {
        self.ranks.values().any(|rank| !rank.has_ended())
    }

    /// The caller names its rank at once, and is our own user, so a short wait for it is safe.
    fn reconnect(&mut self, job: u32) -> Option<()> {
        let (mut socket, _) = self
            .jobs
            .get(&job)?
            .back_door
            .as_ref()?
            .accept()
            .ok()
            .filter(|(socket, _)| sockets::is_own_user(socket))?;
        let mut rank = [0; 4];
        socket.set_read_timeout(Some(Duration::from_secs(2))).and_then(|()| socket.read_exact(&mut rank)).ok()?;
        self.ranks.get_mut(&ProcessId { job, rank: u32::from_le_bytes(rank) })?.replace_socket(socket)
    }

    fn feed_input(&mut self) {
        let Some((pipe, outbox)) = &mut self.input else { return };
        match outbox.flush(pipe) {
            Ok(()) if outbox.is_empty() => self.events.push(Event::InputTaken),
            Ok(()) => {}
            Err(_) => self.input = None,
        }
    }

    /// Takes note of a child that has been reaped, if it was a rank.
    pub fn child_ended(&mut self, pid: u32, exit: Exit) {
        if let Some(id) = self.ranks.iter_mut().find_map(|(id, rank)| rank.disown(pid).then_some(*id)) {
            self.end(id, exit);
        }
    }

    /// What the rank said and printed comes before the news of its end.
    fn end(&mut self, id: ProcessId, exit: Exit) {
        let Some(rank) = self.ranks.get_mut(&id).filter(|rank| !rank.has_ended()) else { return };
        let phase = self.jobs[&id.job].board.phase(rank.local_index);
        rank.end(id, phase, &mut self.events);
        self.in_flight += rank.drain_output(id, &mut self.events);
        self.events.push(Event::Ended { id, exit, phase });
        self.jobs.entry(id.job).and_modify(|local| local.exchange.leave_fence(id.rank));
        self.report_fence(id.job);
    }

    /// Does what is due, and returns all that the head should hear.
    pub fn take_events(&mut self) -> Vec<Event> {
        let now = Instant::now();
        let is_overdue = |rank: &Rank| rank.deadline().is_some_and(|deadline| deadline <= now);
        let overdue: Vec<_> = self.ranks.iter().filter(|(_, rank)| is_overdue(rank)).map(|(id, _)| *id).collect();
        overdue.into_iter().for_each(|id| self.end(id, Exit::Unknown));
        self.forget_spent_ranks();
        let is_held_back = self.is_held_back();
        if self
            .finish_by
            .take_if(|deadline| self.ranks.values().all(Rank::is_silent) || (*deadline <= now && !is_held_back))
            .is_some()
        {
            for (id, mut rank) in std::mem::take(&mut self.ranks) {
                rank.drain_output(id, &mut self.events);
                if self.went_well {
                    rank.release();
                }
            }
            self.events.push(Event::Finished);
        }
        std::mem::take(&mut self.events)
    }

    fn forget_spent_ranks(&mut self) {
        let before = self.ranks.len();
        self.ranks.retain(|_, rank| !rank.is_spent());
        if self.ranks.len() < before {
            let jobs = self.jobs.len();
            self.jobs.retain(|&job, _| {
                self.ranks.range(ProcessId { job, rank: 0 }..).next().is_some_and(|(id, _)| id.job == job)
            });
            if self.jobs.len() < jobs && !self.jobs.is_empty() {
                self.judge_crowding();
            }
        }
    }

    /// Tells the ranks of every job whether they may spin.
    fn judge_crowding(&self) {
        let running = self.ranks.values().filter(|rank| !rank.has_ended()).count();
        let is_crowded = running > self.cpus.len() || !cpu::quota_allows(running);
        self.jobs.values().for_each(|job| job.board.set_host_crowded(is_crowded));
    }
}
