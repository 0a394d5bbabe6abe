//! The command line, in the spellings of Open MPI, MPICH and Intel MPI.
//!
//! Those put long names after one dash, and give some flags two values, which no parsing crate follows.

mod config;
mod environment;
mod flags;
mod manual;
mod output;
mod placement;
#[cfg(test)]
mod tests;
mod vendor;

pub use output::Output;
pub use placement::{Mapping, Numbering};

use crate::binding::Binding;
use crate::hosts::{self, Slots};
use crate::limits::{self, excerpt};
use crate::messages::Environment;
use crate::remote::Shell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use tutti::runtime::protocol::App;

type Result<T> = std::result::Result<T, String>;

pub enum Command {
    Print(String),
    Launch(Box<Options>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDeath {
    #[default]
    EndJob,
    /// `--ft`
    Report,
    /// `-disable-auto-cleanup`
    KeepQuiet,
}

/// How to reach other hosts, as far as the user has said.
#[derive(Debug, Default)]
pub struct Remote {
    pub shell: Option<Shell>,
    pub command: Option<String>,
    pub arguments: Vec<String>,
    /// These two count only where no scheduler's command is used.
    pub ssh_command: Option<String>,
    pub ssh_arguments: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Options {
    /// A count of 0 stands for one that was not given.
    pub apps: Vec<App>,
    /// All that the ranks get, besides their program's own.
    pub environment: Environment,
    /// For each program, the names in `environment` that it does not get.
    pub withheld: Vec<Vec<OsString>>,
    pub hosts: Option<Vec<Slots>>,
    /// For when neither a flag nor a scheduler names hosts.
    pub default_hosts: Option<Vec<Slots>>,
    pub ignores_allocation: bool,
    pub mapping: Mapping,
    pub universe_size: Option<u32>,
    pub binding: Binding,
    pub remote: Remote,
    pub output: Output,
    pub input_rank: Option<u32>,
    pub on_death: OnDeath,
    pub timeout: Option<Duration>,
}

#[derive(Default)]
struct Parser {
    words: VecDeque<OsString>,
    /// The flag or variable being read, as it was typed, what followed its `=`, and the values that it has taken.
    flag: String,
    attached: Option<OsString>,
    taken: Vec<OsString>,
    options: Options,
    app: App,
    /// The placement flags so far, each with the number of its program and its values.
    job_wide: BTreeMap<&'static str, (usize, Vec<OsString>)>,
    common_directory: Option<OsString>,
    has_timeout: bool,
    passing: environment::Passing,
    cpus_per_rank: Option<u32>,
    /// Whether `--bind-to cpu-list` has asked for one CPU of the list for each rank.
    binds_in_order: bool,
    /// From `--mca`.
    parameters: BTreeMap<String, OsString>,
    /// A config file's words, which wait for the end of the flags around it.
    config: Option<Vec<OsString>>,
    text_to_print: Option<String>,
}

type Action = fn(&mut Parser) -> Result<()>;

fn set<T>(place: &mut T, value: T) -> Result<()> {
    *place = value;
    Ok(())
}

/// `inherited` is our own environment.
pub fn parse(words: Vec<OsString>, inherited: Environment) -> Result<Command> {
    let mut parser = Parser { words: words.into(), ..Parser::default() };
    parser.options.input_rank = Some(0);
    parser.passing.inherited = inherited;
    loop {
        while parser.next_flag()? || parser.enter_config_file() {
            if let Some(text) = parser.text_to_print {
                return Ok(Command::Print(text));
            }
        }
        if !parser.program()? {
            break;
        }
    }
    for app in &mut parser.options.apps {
        app.directory = app.directory.take().or_else(|| parser.common_directory.clone());
    }
    parser.read_variables()?;
    parser.settle_placement()?;
    parser.settle_environment();
    Ok(Command::Launch(Box::new(parser.options)))
}

fn split_at_equals(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

/// The candidate that `typed` is a slip for, if any.
fn near<'a>(typed: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase().replace('_', "-");
    let edits = |candidate: &str| strsim::damerau_levenshtein(&typed, &candidate.to_lowercase());
    let (edits, best) = candidates.map(|candidate| (edits(candidate), candidate)).min()?;
    (edits <= ((typed.len() + 1) / 4).min(2)).then_some(best)
}

fn unknown_flag(flag: &str) -> String {
    let flag = &flag[..flag.floor_char_boundary(80)];
    match near(flag.trim_start_matches('-'), flags::all().flat_map(|(_, flag)| flag.names())) {
        Some(meant) => {
            let dashes = if flag.starts_with("--") && meant.len() > 1 { "--" } else { "-" };
            format!("unknown flag {flag}; did you mean {dashes}{meant}?")
        }
        None => format!("unknown flag {flag}; see mpiexec --help"),
    }
}

impl Parser {
    /// Returns false if the next word is no flag.
    fn next_flag(&mut self) -> Result<bool> {
        if !self.words.front().is_some_and(|word| word.as_bytes().starts_with(b"-")) {
            return Ok(false);
        }
        let Some(word) = self.words.pop_front().filter(|word| word != "--") else { return Ok(false) };
        let (flag, attached) = split_at_equals(&word);
        (self.flag, self.attached) = (flag.to_string_lossy().into_owned(), attached.map(OsStr::to_owned));
        let letters = self.flag.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        if matches!(&self.flag[..letters], "-n" | "-np") && letters < self.flag.len() {
            self.attached = Some(self.flag.split_off(letters).into());
        }
        let name = self.flag.trim_start_matches('-');
        let (section, flag) = flags::all()
            .find(|(_, flag)| flag.names().any(|known| known == name))
            .ok_or_else(|| unknown_flag(&self.flag))?;
        (flag.action)(self)?;
        let (program, values) = (self.options.apps.len(), std::mem::take(&mut self.taken));
        if section == flags::PLACEMENT
            && let Some(earlier) = self.job_wide.insert(flag.spellings, (program, values.clone()))
            && earlier.0 != program
            && earlier.1 != values
        {
            return Err(format!("{} applies to the whole job, and cannot differ between its programs", self.flag));
        }
        self.attached.take().map_or(Ok(true), |_| Err(format!("{} takes no value", self.flag)))
    }

    /// Takes a program and its arguments. Returns whether another follows.
    fn program(&mut self) -> Result<bool> {
        if self.options.apps.len() == limits::PROGRAMS {
            return Err(format!("there are more than the limit of {} programs", limits::PROGRAMS));
        }
        let hint = if self.config.is_some() { "the config file ends without one" } else { "see mpiexec --help" };
        let program = self.words.pop_front().ok_or_else(|| format!("no program to run; {hint}"))?;
        if program == ":" {
            // A config file may have a line of flags alone.
            return if self.config.is_some() { Ok(true) } else { Err("no program before \":\"".to_owned()) };
        }
        let end = self.words.iter().position(|word| word == ":").unwrap_or(self.words.len());
        (self.app.program, self.app.arguments) = (program, self.words.drain(..end).collect());
        self.options.apps.push(std::mem::take(&mut self.app));
        Ok(self.words.pop_front().is_some())
    }

    fn value(&mut self) -> Result<OsString> {
        let value = self.attached.take().or_else(|| self.words.pop_front());
        self.taken.extend(value.clone());
        value.ok_or_else(|| format!("{} needs a value", self.flag))
    }

    fn text(&mut self) -> Result<String> {
        Ok(self.value()?.to_string_lossy().into_owned())
    }

    fn number(&mut self) -> Result<u32> {
        let text = self.text()?;
        self.count_in(&text)
    }

    fn count_in(&self, text: &str) -> Result<u32> {
        limits::positive(text).ok_or_else(|| {
            let (flag, text) = (&self.flag, excerpt(text));
            format!("{flag} takes a whole number from 1 to the limit of {}, not {text}", limits::RANKS)
        })
    }

    /// Zero and below mean no limit, as in MPICH.
    fn timeout(&mut self) -> Result<()> {
        let text = self.text()?;
        let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds <= f64::from(u32::MAX));
        let seconds = seconds
            .ok_or_else(|| format!("{} takes at most {} seconds, not {}", self.flag, u32::MAX, excerpt(&text)))?;
        self.has_timeout = true;
        set(&mut self.options.timeout, (seconds > 0.0).then(|| Duration::from_secs_f64(seconds)))
    }

    fn choice<T: Clone>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        let word = self.text()?;
        self.choose(&word, choices)
    }

    fn choose<T: Clone>(&self, word: &str, choices: &[(&str, T)]) -> Result<T> {
        let names = || choices.iter().map(|(name, _)| *name);
        let found = choices.iter().find(|(name, _)| word.eq_ignore_ascii_case(name));
        found.map(|(_, choice)| choice.clone()).ok_or_else(|| {
            let hint = match near(word, names()) {
                Some(meant) => format!("did you mean {meant}?"),
                None => format!("it takes {}", names().collect::<Vec<_>>().join(", ")),
            };
            format!("{} does not take {}; {hint}", self.flag, excerpt(word))
        })
    }

    /// Words as a shell would split them, without any expansion.
    fn arguments(&mut self) -> Result<Vec<String>> {
        let text = self.text()?;
        shlex::split(&text).ok_or_else(|| format!("{}: a quote is not closed in {}", self.flag, excerpt(&text)))
    }

    fn host_file(&mut self) -> Result<Vec<Slots>> {
        hosts::read_file(self.value()?.as_ref())
    }

    /// The first host file serves the job, and another serves its own program.
    fn app_host_file(&mut self) -> Result<()> {
        let list = self.host_file()?;
        match &self.options.hosts {
            Some(common) if !self.options.apps.is_empty() && *common != list => {
                set(&mut self.app.hosts, Some(hosts::spell(&list).map_err(|why| format!("{}: {why}", self.flag))?))
            }
            _ => set(&mut self.options.hosts, Some(list)),
        }
    }

    /// The first such list also serves the programs that have none.
    fn app_hosts(&mut self) -> Result<()> {
        let (earlier, text) = (self.app.hosts.take().map(|list| list + ",").unwrap_or_default(), self.text()?);
        hosts::parse_list(&text).map(|_| self.app.hosts = Some(earlier + &text))
    }

    fn launcher(&mut self) -> Result<()> {
        let ours = [("ssh", Shell::Ssh), ("rsh", Shell::Ssh), ("fork", Shell::Fork)];
        let ours = ours.into_iter().chain(["slurm", "srun"].map(|name| (name, Shell::Slurm)));
        // The scheduler's own way is the default.
        let usual = ["lsf", "blaunch", "sge", "qrsh", "pbs", "pbsdsh"].map(|name| (name, None));
        let word = self.text()?;
        let choices: Vec<_> = ours.map(|(name, shell)| (name, Some(shell))).chain(usual).collect();
        self.options.remote.shell = self.choose(&word, &choices)?;
        if word.eq_ignore_ascii_case("rsh") {
            self.options.remote.ssh_command = Some("rsh".to_owned());
        }
        Ok(())
    }

    fn resource_manager(&mut self) -> Result<()> {
        let choices = ["user", "slurm", "lsf", "sge", "pbs"].map(|name| (name, name == "user"));
        self.choice(&choices).map(|ignores| self.options.ignores_allocation = ignores)
    }

    fn input_rank(&mut self) -> Result<()> {
        let text = self.text()?;
        let rank = (text != "none").then(|| text.parse()).transpose();
        let why =
            |_| format!("{} takes none, or a rank below the limit of {}, not \"{text}\"", self.flag, limits::RANKS);
        set(&mut self.options.input_rank, rank.map_err(why)?)
    }
}
