//! The head: the one process that knows every job of a launch, talks to the user, and decides when all is over.

mod console;
mod debuggers;
mod endings;
mod fence;
mod files;
mod fleet;
mod input;
mod jobs;
mod lines;
mod names;
mod output;
mod placing;
mod profiles;
mod requests;
pub mod roster;
mod spawns;
mod store;

use crate::binding::Target;
use crate::deadlock::{Detector, Finding, Occasion};
use crate::hosts::allocation::{self, Allocation};
use crate::messages::{Event, Order};
use crate::options::{OnDeath, Options, Remote};
use crate::remote::{DoorToken, Gate, Shell};
use crate::{Failure, agent, mpir, status};
use console::Console;
use debuggers::Debuggers;
use endings::Verdict;
use files::Files;
use fleet::{Access, Fleet, FleetToken, HostId, News, THIS_HOST};
use input::Feed;
use libc::{
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1, SIGUSR2,
};
use names::Names;
use roster::{Job, Origin, Roster};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;
use store::Store;
use tutti::os::poll::PollSet;
use tutti::os::process;
use tutti::os::signals::{self, Signals};
use tutti::runtime::Placement;
use tutti::runtime::pmi::Line;
use tutti::runtime::protocol::Adoption;
use tutti::runtime::settings::{Reading, Settings};
use tutti::runtime::wire::{Wire, from_hex};

const CAUGHT: [i32; 12] =
    [SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGPIPE, SIGTTIN];

#[derive(Clone, Copy)]
enum Token {
    Signals,
    Console,
    Input,
    Names,
    Fleet(FleetToken),
}

impl From<FleetToken> for Token {
    fn from(token: FleetToken) -> Self {
        Self::Fleet(token)
    }
}

impl From<agent::Token> for Token {
    fn from(token: agent::Token) -> Self {
        Self::Fleet(FleetToken::Agent(token))
    }
}

impl From<DoorToken> for Token {
    fn from(token: DoorToken) -> Self {
        Self::Fleet(FleetToken::Door(token))
    }
}

struct Head {
    options: Options,
    key: [u8; 32],
    signals: Signals,
    fleet: Fleet,
    /// The hosts that jobs may use, each with its slots.
    slots: Vec<(HostId, u32)>,
    /// The hosts whose ranks of the first job have a binding of their own.
    targets: BTreeMap<HostId, Target>,
    /// From `max_slots`.
    most_ranks: BTreeMap<HostId, u32>,
    roster: Roster,
    console: Console,
    files: Files,
    feed: Feed,
    names: Names,
    profiles: profiles::Profiles,
    detector: Detector,
    debuggers: Debuggers,
    verdict: Verdict,
    times_out_at: Option<Instant>,
    is_finishing: bool,
    shows_costs: bool,
}

pub fn launch(options: Options) -> Result<u8, Failure> {
    let mut head = Head::new(options)?;
    head.start_first_job()?;
    Ok(head.run())
}

/// Serves the MPI process that started us, whose socket is our standard input.
pub fn adopt(adoption: &OsStr) -> Result<u8, Failure> {
    let adoption = adoption.to_str().and_then(from_hex).and_then(|bytes| Adoption::decode(&bytes));
    let adoption =
        adoption.ok_or_else(|| Failure::new("the MPI library that started this mpiexec is of another version"))?;
    let mut head = Head::new(Options { environment: std::env::vars_os().collect(), ..Options::default() })?;
    head.fleet.local.adopt(&adoption, std::io::stdin().as_fd().try_clone_to_owned()?.into())?;
    head.roster
        .jobs
        .insert(adoption.id.job, Job::new(0, Origin::Adopted, Store::new(adoption.id.job, Placement::default(), 0)));
    head.roster.enrol(adoption.id, THIS_HOST, 0);
    Ok(head.run())
}

/// Reads the settings that the first program will see, and complains once about every program's mistakes.
fn read_settings(options: &Options, console: &mut Console) -> Result<Settings, Failure> {
    let (mut first, mut warnings) = (None, std::collections::BTreeSet::new());
    let none = Vec::new();
    for own in options.apps.iter().map(|app| &app.environment).chain(options.apps.is_empty().then_some(&none)) {
        let reading =
            Reading::of(options.environment.iter().chain(own).map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        reading.error.map_or(Ok(()), |line| Err(Failure::usage(line)))?;
        // An adopted process has warned already.
        warnings.extend(reading.warnings.into_iter().filter(|_| !options.apps.is_empty()));
        first.get_or_insert(reading.settings);
    }
    warnings.iter().for_each(|line| console.say(&format!("mpiexec: {line}")));
    Ok(first.unwrap_or_default())
}

impl Head {
    fn new(mut options: Options) -> Result<Self, Failure> {
        let mut console = Console::new()?;
        let settings = read_settings(&options, &mut console)?;
        let Remote { shell, command, mut arguments, ssh_command, ssh_arguments } = std::mem::take(&mut options.remote);
        let mut command = command.or(settings.ssh.clone());
        let mut usual = std::env::var_os("SLURM_JOB_ID").map(|_| Shell::Slurm);
        let names_no_hosts = options.hosts.is_none() && options.apps.first().is_some_and(|app| app.hosts.is_none());
        if names_no_hosts
            && !options.ignores_allocation
            && let Some(Allocation { hosts, shell }) = allocation::find().map_err(Failure::usage)?
        {
            (options.hosts, usual) = (Some(hosts), shell.or(usual));
        }
        options.hosts = options.hosts.take().or(options.default_hosts.take().filter(|_| names_no_hosts));
        let shell = shell.or(usual.filter(|_| command.is_none())).unwrap_or(Shell::Ssh);
        if shell == Shell::Ssh {
            command = command.or(ssh_command);
            arguments.extend(ssh_arguments);
        }
        let timeout = settings.host_timeout(options.on_death != OnDeath::EndJob);
        let gate = Gate { interface: settings.ip_interface.clone(), ports: settings.port_range.clone() };
        let fan_out = Some(settings.launch_fan_out as usize).filter(|&most| most > 0).unwrap_or(usize::MAX);
        let access = Access { shell, command, arguments, timeout, gate, fan_out };
        let key = process::random()?;
        Ok(Self {
            key,
            signals: Signals::catch(&CAUGHT)?,
            fleet: Fleet::new(key, access),
            slots: vec![(THIS_HOST, 1)],
            targets: BTreeMap::new(),
            most_ranks: BTreeMap::new(),
            files: Files::default(),
            roster: Roster::default(),
            console,
            feed: Feed::default(),
            names: Names::default(),
            profiles: profiles::Profiles::default(),
            detector: Detector::new(settings.deadlock, options.on_death != OnDeath::EndJob),
            debuggers: Debuggers::default(),
            verdict: Verdict::default(),
            times_out_at: options.timeout.map(|timeout| Instant::now() + timeout),
            is_finishing: false,
            shows_costs: settings.launch_costs,
            options,
        })
    }

    fn run(mut self) -> u8 {
        loop {
            self.settle();
            if self.fleet.is_idle() && self.console.is_empty() {
                return self.verdict.exit_status(self.options.on_death);
            }
            for token in self.wait() {
                match token {
                    Token::Signals => {
                        if let Some(status) = self.signals.take().into_iter().find_map(|signal| self.on_signal(signal))
                        {
                            return status;
                        }
                    }
                    Token::Console => {}
                    Token::Input => self.feed.forward(&mut self.fleet),
                    Token::Names => self.names.answer_callers(),
                    Token::Fleet(token) => self.fleet.handle(token),
                }
            }
        }
    }

    /// Acts until nothing more follows without waiting.
    fn settle(&mut self) {
        loop {
            self.check_clocks();
            if self.roster.running_count() == 0
                && !self.detector.is_surveying()
                && !std::mem::replace(&mut self.is_finishing, true)
            {
                let went_well = self.verdict.is_open() && self.verdict.exit_status(self.options.on_death) == 0;
                if self.shows_costs {
                    self.console.say(&format!("mpiexec: {}", self.fleet.costs()));
                }
                self.fleet.broadcast(&Order::Finish { went_well });
                if self.options.output.shows_exit_codes {
                    self.show_exit_codes();
                }
            }
            let news = self.fleet.take_news();
            if news.is_empty() && self.flush_console() {
                return;
            }
            news.into_iter().for_each(|(host, news)| self.on_news(host, news));
        }
    }

    /// Returns false if that failed, and so has ended the job.
    fn flush_console(&mut self) -> bool {
        if self.fleet.is_idle() {
            self.profiles.report(&self.roster).lines().for_each(|line| self.console.say(line));
            if let Err(why) = self.files.end_all() {
                self.fail(status::FAILURE, Some(format!("mpiexec: {why}")));
            }
            self.console.end_all();
        }
        match self.console.flush() {
            Ok(()) if self.console.has_room() => self.fleet.give_credit(),
            Ok(()) => {}
            Err(cause) => {
                let is_closed = cause.kind() == std::io::ErrorKind::BrokenPipe;
                let text = (!is_closed).then(|| format!("mpiexec: cannot write the job's output: {cause}"));
                self.fail(if is_closed { status::of_signal(SIGPIPE) } else { status::FAILURE }, text);
                return false;
            }
        }
        true
    }

    fn wait(&mut self) -> impl Iterator<Item = Token> + use<> {
        let mut set = PollSet::default();
        self.names.register(&mut set, Token::Names);
        let deadlines = [
            self.fleet.register(&mut set),
            self.console.register(&mut set, Token::Console),
            self.feed.register(&mut set, Token::Input),
            self.verdict.deadline(),
            self.detector.deadline(),
            self.times_out_at,
        ];
        set.read(&self.signals, Token::Signals);
        set.wait(
            deadlines.into_iter().flatten().min().map(|deadline| deadline.saturating_duration_since(Instant::now())),
        )
    }

    fn check_clocks(&mut self) {
        let now = Instant::now();
        if self.verdict.deadline().is_some_and(|deadline| deadline <= now) {
            self.grace_over();
        }
        if self.times_out_at.take_if(|deadline| *deadline <= now).is_some() && self.roster.running_count() > 0 {
            self.detector.survey(Occasion::Timeout(self.options.timeout.unwrap_or_default()));
        }
        while self.verdict.is_open()
            && let Some(finding) = self.detector.step(&self.roster, now)
        {
            self.on_finding(finding);
        }
        if !self.verdict.is_open() {
            self.detector.stop();
        }
    }

    fn on_finding(&mut self, finding: Finding) {
        match finding {
            Finding::Ask { question, sampled } => {
                self.fleet.broadcast(&Order::Ask { question });
                let mut by_host = BTreeMap::<_, Vec<_>>::new();
                sampled.into_iter().for_each(|id| by_host.entry(self.roster.members[&id].host).or_default().push(id));
                by_host.into_iter().for_each(|(host, ids)| self.fleet.send(host, Order::Sample { ids }));
            }
            Finding::Report(Occasion::Signal | Occasion::Circle, text) => self.console.say(&text),
            Finding::Report(Occasion::Timeout(_), text) => self.fail(status::TIMEOUT, Some(text)),
            Finding::Report(Occasion::Deadlock, text) if mpir::is_being_debugged() => self.console.say(&text),
            Finding::Report(Occasion::Deadlock, text) => self.fail(status::FAILURE, Some(text)),
        }
    }

    /// Returns a status to exit with at once, if only unwritten output keeps us.
    fn on_signal(&mut self, signal: i32) -> Option<u8> {
        match signal {
            SIGCHLD => self.fleet.reap(),
            SIGHUP if signals::is_ignored(SIGHUP) => {}
            SIGINT | SIGTERM | SIGHUP if self.fleet.is_idle() => return Some(status::of_signal(signal)),
            SIGINT => self.on_sigint(),
            SIGTERM | SIGHUP => self.interrupt(signal),
            SIGQUIT => self.detector.survey(Occasion::Signal),
            SIGTSTP => {
                self.fleet.broadcast(&Order::Signal { signal: SIGSTOP });
                // Sends the order on its way to other hosts.
                self.fleet.register(&mut PollSet::<Token>::default());
                signals::send(std::process::id(), SIGSTOP);
            }
            SIGUSR1 | SIGUSR2 | SIGALRM | SIGCONT => self.fleet.broadcast(&Order::Signal { signal }),
            _ => {}
        }
        None
    }

    fn with_fence(&mut self, job: u32, step: impl FnOnce(&mut fence::Fence, &mut Fleet)) {
        if let Some(job) = self.roster.jobs.get_mut(&job) {
            step(&mut job.fence, &mut self.fleet);
        }
    }

    fn on_news(&mut self, host: HostId, news: News) {
        let event = match news {
            News::Event(event) => event,
            News::Lost(failure) => return self.host_lost(host, failure),
        };
        match event {
            Event::Heartbeat | Event::Finished | Event::LoginEnded { .. } => {}
            Event::Fenced { job, share } => self.with_fence(job, |fence, fleet| fence.arrive(job, host, share, fleet)),
            Event::Relaying { job, addresses } => {
                self.with_fence(job, |fence, fleet| fence.pass_on(job, host, addresses, fleet))
            }
            Event::CannotFetch { job } => self.with_fence(job, |fence, fleet| fence.serve_directly(host, fleet)),
            Event::Started { job, failure } => {
                let on_host =
                    |Failure { status, why }| Failure { status, why: format!("{why} on {}", self.fleet.name(host)) };
                self.started(job, host, failure.map(on_host));
            }
            Event::Located { job, executable, pids } => self.located(job, host, &executable, &pids),
            Event::Interrupted { has_debugger } => self.interrupt_answered(has_debugger),
            Event::Line { from, line } => self.serve(from, Line(line)),
            Event::LacksTutti { id, why } if self.roster.live(id).is_some() => self.aborted(id, 1, &why),
            Event::LacksTutti { .. } => {}
            Event::Output { from, stream, bytes } => self.print(from, stream, &bytes),
            Event::Remark { text } => self.console.say(&format!("mpiexec: {text}")),
            Event::Ended { id, exit, phase } => self.ended(id, exit, phase),
            Event::Profile { id, record } => self.profiles.keep(id, &record),
            Event::InputTaken => self.feed.taken(),
        }
    }
}
