//! One rank as its agent holds it: its process, its PMI socket and its output.

use super::output::Output;
use super::{Token, auditor, processes};
use crate::buffers::{CHUNK, Outbox, read_available};
use crate::messages::{Event, Stream};
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};
use tutti::os::poll::{PollSet, is_readable, nonblocking};
use tutti::os::spawn::Lifeline;
use tutti::os::{process, signals};
use tutti::runtime::pmi::{LONGEST_LINE, Line};
use tutti::runtime::protocol::Request;
use tutti::runtime::{Phase, ProcessId};

/// How long a wrapper has to exit with the status of the MPI process that died under it.
const WRAPPER_GRACE: Duration = Duration::from_millis(200);
const STREAMS: [Stream; 2] = [Stream::Out, Stream::Error];

/// The MPI process, where that is not our child.
struct Descendant {
    pid: u32,
    pidfd: OwnedFd,
}

pub struct Rank {
    pub local_index: usize,
    /// Our child, which leads the rank's process group, until it is reaped.
    leader: Option<u32>,
    descendant: Option<Descendant>,
    /// The MPI process had ended by the time that we heard of it.
    pub missed_descendant: bool,
    lifeline: Option<Lifeline>,
    socket: Option<UnixStream>,
    unfinished_line: Vec<u8>,
    /// Its requests that the agent answers itself.
    pub requests: Vec<Request>,
    pub journal: Option<tutti::profile::Journal>,
    answers: Outbox,
    output: [Option<Output>; 2],
    /// When the rank counts as ended even if no child of ours has.
    ends_at: Option<Instant>,
    has_ended: bool,
}

impl Rank {
    /// Its socket, its two streams and both ends of its lifeline.
    pub const DESCRIPTORS: usize = 5;

    fn new(local_index: usize, socket: UnixStream) -> io::Result<Self> {
        Ok(Self {
            local_index,
            leader: None,
            descendant: None,
            missed_descendant: false,
            lifeline: None,
            socket: Some(nonblocking(socket)?),
            unfinished_line: Vec::new(),
            requests: Vec::new(),
            journal: None,
            answers: Outbox::default(),
            output: [None, None],
            ends_at: None,
            has_ended: false,
        })
    }

    pub fn started(
        local_index: usize, pid: u32, socket: UnixStream, lifeline: Lifeline, [out, error]: [PipeReader; 2],
    ) -> io::Result<Self> {
        let output = [Some(Output::new(out)?), Some(Output::new(error)?)];
        Ok(Self { leader: Some(pid), lifeline: Some(lifeline), output, ..Self::new(local_index, socket)? })
    }

    pub fn adopted(local_index: usize, pid: u32, socket: UnixStream) -> io::Result<Self> {
        Ok(Self {
            descendant: Some(Descendant { pid, pidfd: process::open_pidfd(pid)? }),
            ..Self::new(local_index, socket)?
        })
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether nothing more can be heard of it.
    pub fn is_silent(&self) -> bool {
        self.has_ended && self.output.iter().all(Option::is_none)
    }

    /// Whether it has left nothing running either.
    pub fn is_spent(&self) -> bool {
        self.is_silent() && !self.lifeline.as_ref().is_some_and(Lifeline::holds_anyone)
    }

    /// Lets what it has left running outlive us.
    pub fn release(self) {
        self.lifeline.into_iter().for_each(Lifeline::release);
        // If this fails, only a command that goes on printing is lost.
        self.output.into_iter().flatten().for_each(|output| _ = output.discard());
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.ends_at.filter(|_| !self.has_ended)
    }

    /// Adds what the rank waits for, and returns when that next changes by itself.
    pub fn register<T: From<Token>>(&self, id: ProcessId, has_credit: bool, set: &mut PollSet<T>) -> Option<Instant> {
        match &self.socket {
            // A rank that does not read its answers is not heard either.
            Some(socket) if !self.answers.is_empty() => set.write(socket, Token::Socket(id).into()),
            Some(socket) => set.read(socket, Token::Socket(id).into()),
            None => {}
        }
        if let Some(descendant) = &self.descendant {
            set.read(&descendant.pidfd, Token::Descendant(id).into());
        }
        let streams = STREAMS.into_iter().zip(&self.output).filter(|_| has_credit);
        let rests = streams.filter_map(|(stream, pipe)| pipe.as_ref()?.register(set, Token::Output(id, stream).into()));
        rests.chain(self.deadline()).min()
    }

    pub fn replace_socket(&mut self, socket: UnixStream) -> Option<()> {
        self.socket = Some(nonblocking(socket).ok().filter(|_| !self.has_ended)?);
        Some(())
    }

    pub fn answer(&mut self, line: &str) {
        if let Some(socket) = &self.socket {
            self.answers.push(format!("{line}\n").as_bytes());
            // A rank that has closed its socket is found out by the next read.
            let _ = self.answers.flush(socket);
        }
    }

    /// Moves PMI lines both ways.
    pub fn serve(&mut self, id: ProcessId, events: &mut Vec<Event>) {
        let Some(socket) = &self.socket else { return };
        let _ = self.answers.flush(socket);
        let count = read_available(socket, &mut self.unfinished_line);
        let Some(count) = count.filter(|_| self.unfinished_line.len() <= LONGEST_LINE) else {
            (self.socket, self.unfinished_line) = (None, Vec::new());
            return;
        };
        let old = self.unfinished_line.len() - count;
        let Some(last) = self.unfinished_line[old..].iter().rposition(|&byte| byte == b'\n') else { return };
        let complete: Vec<u8> = self.unfinished_line.drain(..=old + last).collect();
        for line in String::from_utf8_lossy(&complete).lines().map(|line| Line(line.to_owned())) {
            match line.carried() {
                Some(Request::Wrapped { pid, pid_namespace }) if pid_namespace == process::pid_namespace() => {
                    self.follow(pid);
                    events.extend(locate(id, pid));
                }
                Some(Request::Hold) => {
                    // It may have replaced the program that we started, as `env` and `numactl` do.
                    events.extend(self.leader.filter(|_| self.descendant.is_none()).and_then(|pid| locate(id, pid)));
                    events.push(Event::Line { from: id, line: line.0 });
                }
                Some(
                    request @ (Request::Put { .. } | Request::Fence | Request::Get { .. } | Request::Journal { .. }),
                ) => self.requests.push(request),
                None if line.field("cmd") == Some("init") => {
                    events.push(match self.leader.and_then(auditor::missing_under) {
                        Some(why) => Event::LacksTutti { id, why },
                        None => Event::Line { from: id, line: line.0 },
                    });
                }
                _ => events.push(Event::Line { from: id, line: line.0 }),
            }
        }
    }

    fn follow(&mut self, pid: u32) {
        // A process that cannot be watched is noticed when its wrapper ends.
        let pidfd = process::open_pidfd(pid);
        self.missed_descendant = pidfd.as_ref().is_err_and(|cause| cause.raw_os_error() == Some(libc::ESRCH));
        self.descendant = pidfd.ok().map(|pidfd| Descendant { pid, pidfd });
    }

    pub fn descendant_ended(&mut self, phase: Phase) {
        (self.descendant, self.missed_descendant) = (None, false);
        match (self.leader, phase) {
            (None, _) => self.ends_at = Some(Instant::now()),
            (Some(_), Phase::Finalized) => {}
            (Some(_), _) => self.ends_at = Some(Instant::now() + WRAPPER_GRACE),
        }
    }

    /// Returns how many bytes it relayed.
    pub fn relay_output(&mut self, from: ProcessId, stream: Stream, events: &mut Vec<Event>) -> u64 {
        let (pipe, mut bytes) = (&mut self.output[stream as usize], Vec::new());
        let Some(count) = pipe.as_mut().map(|pipe| pipe.read(&mut bytes)) else { return 0 };
        if count.is_none() {
            *pipe = None;
        }
        if count != Some(0) {
            events.push(Event::Output { from, stream, bytes });
        }
        count.unwrap_or(0) as u64
    }

    /// Empties the pipes, credit or not, but does not keep up with a process that goes on filling them.
    pub fn drain_output(&mut self, id: ProcessId, events: &mut Vec<Event>) -> u64 {
        const LARGEST_PIPE: usize = 1 << 20;
        let drain = |stream| -> u64 {
            (0..=LARGEST_PIPE / CHUNK)
                .map(|_| self.relay_output(id, stream, events))
                .take_while(|&count| count > 0)
                .sum()
        };
        STREAMS.map(drain).iter().sum()
    }

    pub fn signal(&self, signal: i32) {
        if let Some(leader) = self.leader {
            signals::send_to_group(leader, signal);
        }
    }

    /// Returns whether the rank runs one. The debugger stops its program itself.
    pub fn interrupt_debugger(&self) -> bool {
        self.leader.and_then(processes::debugger_in_group).map(|pid| signals::send(pid, libc::SIGINT)).is_some()
    }

    pub fn kill(&mut self, phase: Phase) {
        let is_adopted = self.leader.is_none() && self.lifeline.is_none();
        if is_adopted && phase == Phase::Finalized {
            // It has left MPI, and is none of our business any more.
            return self.descendant_ended(phase);
        }
        self.signal(libc::SIGKILL);
        self.lifeline = None;
        if let Some(descendant) = self.descendant.as_ref().filter(|descendant| !is_readable(descendant.pidfd.as_fd())) {
            signals::send(descendant.pid, libc::SIGKILL);
        }
    }

    /// Returns whether the reaped process was this rank's. Its id may be reused from now on.
    pub fn disown(&mut self, pid: u32) -> bool {
        self.leader.take_if(|leader| *leader == pid).is_some()
    }

    pub fn end(&mut self, id: ProcessId, phase: Phase, events: &mut Vec<Event>) {
        self.serve(id, events);
        if phase == Phase::Joined {
            // A rank that is announced dead must not run on under a wrapper that went first.
            self.kill(phase);
        }
        let record = self.journal.take().filter(|_| phase != Phase::Finalized).and_then(|journal| journal.salvage());
        events.extend(record.map(|record| Event::Profile { id, record: tutti::runtime::wire::Wire::encode(&record) }));
        (self.has_ended, self.socket, self.descendant) = (true, None, None);
    }
}

fn locate(id: ProcessId, pid: u32) -> Option<Event> {
    let executable = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?.into();
    Some(Event::Located { job: id.job, executable, pids: vec![(id.rank, pid)] })
}
