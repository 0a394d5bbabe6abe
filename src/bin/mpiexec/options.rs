//! The command line, in the spellings of both MPICH and Open MPI.
//!
//! Those put long names after one dash, and give some flags two values, which no parsing crate follows.

use crate::binding::{Binding, Target, Unit};
use crate::hosts::{self, Slots};
use crate::limits::{self, excerpt};
use crate::messages::Environment;
use crate::remote::Shell;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;
use tutti::runtime::protocol::App;
use tutti::runtime::spelling::nearest;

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tags {
    #[default]
    None,
    Mpich,
    OpenMpi,
}

#[derive(Debug, Default)]
pub struct Options {
    /// A count of 0 stands for one that was not given.
    pub apps: Vec<App>,
    pub environment: Environment,
    /// The only variables to pass on from our own environment, if not all.
    pub inherited: Option<Vec<String>>,
    pub hosts: Option<Vec<Slots>>,
    pub ranks_per_host: Option<u32>,
    pub round_robin: bool,
    pub universe_size: Option<u32>,
    pub binding: Binding,
    pub shell: Option<Shell>,
    pub shell_command: Option<String>,
    pub tags: Tags,
    pub input_rank: Option<u32>,
    pub on_death: OnDeath,
    pub timeout: Option<Duration>,
}

struct Parser {
    words: VecDeque<OsString>,
    /// The flag being read, as it was typed, and what followed its `=`.
    flag: String,
    attached: Option<OsString>,
    options: Options,
    app: App,
    cpus_per_rank: Option<u32>,
    has_read_file: bool,
    text_to_print: Option<String>,
}

type Action = fn(&mut Parser) -> Result<()>;

/// Every flag's names, without dashes, and what it does.
const FLAGS: &[(&[&str], Action)] = &[
    (&["n", "np", "c"], |p| p.number().map(|count| p.app.count = count)),
    (&["genv"], |p| p.variable().map(|variable| p.options.environment.push(variable))),
    (&["env"], |p| p.variable().map(|variable| p.app.environment.push(variable))),
    (&["x"], Parser::export),
    (&["genvnone", "envnone"], |p| set(&mut p.options.inherited, Some(Vec::new()))),
    (&["genvlist", "envlist"], |p| {
        p.text().map(|list| p.options.inherited = Some(list.split(',').map(String::from).collect()))
    }),
    (&["wdir", "wd", "gwdir"], |p| p.value().map(|directory| p.app.directory = Some(directory))),
    (&["path"], |p| p.value().map(|path| p.app.path = Some(path))),
    (&["configfile", "app"], Parser::config_file),
    (&["hosts", "hostlist"], |p| hosts::parse_list(&p.text()?).map(|list| p.options.hosts = Some(list))),
    (&["host", "H"], Parser::app_hosts),
    (&["f", "hostfile", "machinefile"], |p| {
        hosts::read_file(p.value()?.as_ref()).map(|list| p.options.hosts = Some(list))
    }),
    (&["ppn", "N", "npernode", "perhost"], |p| p.number().map(|count| p.options.ranks_per_host = Some(count))),
    (&["pernode"], |p| set(&mut p.options.ranks_per_host, Some(1))),
    (&["bynode", "rr"], |p| set(&mut p.options.round_robin, true)),
    (&["map-by"], Parser::map_by),
    (&["bind-to"], Parser::bind_to),
    (&["cpus-per-proc", "cpus-per-rank"], |p| p.number().map(|count| p.cpus_per_rank = Some(count))),
    (&["report-bindings"], |p| set(&mut p.options.binding.report, true)),
    (&["usize"], |p| p.number().map(|size| p.options.universe_size = Some(size))),
    (&["launcher", "bootstrap"], |p| p.choice(&Shell::NAMES).map(|shell| p.options.shell = Some(shell))),
    (&["launcher-exec", "bootstrap-exec"], |p| p.text().map(|command| p.options.shell_command = Some(command))),
    (&["l", "prepend-rank"], |p| set(&mut p.options.tags, Tags::Mpich)),
    (&["tag-output"], |p| set(&mut p.options.tags, Tags::OpenMpi)),
    (&["output"], |p| p.choice(&[("tag", Tags::OpenMpi)]).map(|tags| p.options.tags = tags)),
    (&["stdin"], Parser::input_rank),
    (&["timeout"], |p| seconds(&p.text()?, &p.flag).map(|timeout| p.options.timeout = timeout)),
    (&["ft"], |p| set(&mut p.options.on_death, OnDeath::Report)),
    (&["with-ft"], |p| {
        let choices = [("ulfm", OnDeath::Report), ("mpi", OnDeath::Report), ("no", OnDeath::EndJob)];
        p.choice(&choices).map(|policy| p.options.on_death = policy)
    }),
    (&["disable-auto-cleanup"], |p| set(&mut p.options.on_death, OnDeath::KeepQuiet)),
    (&["check"], |p| p.setting("TUTTI_CHECK")),
    (&["profile"], |p| p.setting("TUTTI_PROFILE")),
    (&["reproducible"], |p| p.setting("TUTTI_REPRODUCIBLE")),
    (&["mca", "gmca", "omca", "pmixmca", "prtemca"], |p| p.value().and_then(|_| p.value()).map(drop)),
    (&["oversubscribe", "allow-run-as-root", "use-hwthread-cpus", "genvall", "envall", "q", "quiet"], |_| Ok(())),
    (&["h", "help"], |p| set(&mut p.text_to_print, Some(include_str!("help.txt").to_owned()))),
    (&["V", "version", "info"], |p| {
        set(&mut p.text_to_print, Some(format!("mpiexec (Tutti) {}\n", env!("CARGO_PKG_VERSION"))))
    }),
];

fn set<T>(place: &mut T, value: T) -> Result<()> {
    *place = value;
    Ok(())
}

pub fn parse(words: Vec<OsString>) -> Result<Command> {
    let timeout = std::env::var("MPIEXEC_TIMEOUT").map_or(Ok(None), |text| seconds(&text, "MPIEXEC_TIMEOUT"))?;
    let universe_size = std::env::var("MPIEXEC_UNIVERSE_SIZE").ok().filter(|text| !text.is_empty());
    let universe_size = universe_size.map(|text| count(&text, "MPIEXEC_UNIVERSE_SIZE")).transpose()?;
    let mut parser = Parser {
        words: words.into(),
        flag: String::new(),
        attached: None,
        options: Options { input_rank: Some(0), timeout, universe_size, ..Options::default() },
        app: App::default(),
        cpus_per_rank: None,
        has_read_file: false,
        text_to_print: None,
    };
    loop {
        while parser.next_flag()? {
            if let Some(text) = parser.text_to_print {
                return Ok(Command::Print(text));
            }
        }
        if !parser.program()? {
            return Ok(Command::Launch(Box::new(parser.finish())));
        }
    }
}

/// Zero and below mean no limit, as in MPICH.
fn seconds(text: &str, what: &str) -> Result<Option<Duration>> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds <= f64::from(u32::MAX));
    let seconds = seconds.ok_or_else(|| format!("{what} takes at most {} seconds, not {}", u32::MAX, excerpt(text)))?;
    Ok((seconds > 0.0).then(|| Duration::from_secs_f64(seconds)))
}

fn count(text: &str, what: &str) -> Result<u32> {
    let why = || format!("{what} takes a whole number from 1 to the limit of {}, not {}", limits::RANKS, excerpt(text));
    limits::positive(text).ok_or_else(why)
}

fn split_at_equals(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

fn unknown_flag(flag: &str) -> String {
    let flag = &flag[..flag.floor_char_boundary(80)];
    let meant = nearest(flag.trim_start_matches('-'), FLAGS.iter().flat_map(|(names, _)| names.iter().copied()))
        .unwrap_or_default();
    let dashes = if flag.starts_with("--") && meant.len() > 1 { "--" } else { "-" };
    format!("unknown flag {flag}; did you mean {dashes}{meant}?")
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
        let (_, action) =
            FLAGS.iter().find(|(names, _)| names.contains(&name)).ok_or_else(|| unknown_flag(&self.flag))?;
        action(self)?;
        self.attached.take().map_or(Ok(true), |_| Err(format!("{} takes no value", self.flag)))
    }

    /// Takes a program and its arguments. Returns whether another follows.
    fn program(&mut self) -> Result<bool> {
        if self.options.apps.len() == limits::PROGRAMS {
            return Err(format!("there are more than the limit of {} programs", limits::PROGRAMS));
        }
        let program = self.words.pop_front().filter(|word| word != ":");
        self.app.program = program.ok_or("no program to run; see mpiexec --help")?;
        let end = self.words.iter().position(|word| word == ":").unwrap_or(self.words.len());
        self.app.arguments = self.words.drain(..end).collect();
        if let Some(first) = self.options.apps.first() {
            self.app.directory = self.app.directory.take().or_else(|| first.directory.clone());
        }
        self.options.apps.push(std::mem::take(&mut self.app));
        Ok(self.words.pop_front().is_some())
    }

    fn finish(mut self) -> Options {
        let target = &mut self.options.binding.target;
        match (self.cpus_per_rank, *target) {
            (Some(count), Target::Share) => *target = Target::Units { unit: Unit::Core, count },
            (Some(count), Target::Units { unit, .. }) => *target = Target::Units { unit, count },
            _ => {}
        }
        self.options
    }

    fn value(&mut self) -> Result<OsString> {
        self.attached.take().or_else(|| self.words.pop_front()).ok_or_else(|| format!("{} needs a value", self.flag))
    }

    fn text(&mut self) -> Result<String> {
        Ok(self.value()?.to_string_lossy().into_owned())
    }

    fn number(&mut self) -> Result<u32> {
        let text = self.text()?;
        self.count_in(&text)
    }

    fn count_in(&self, text: &str) -> Result<u32> {
        count(text, &self.flag)
    }

    fn choice<T: Clone>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        let word = self.text()?;
        self.choose(&word, choices)
    }

    fn choose<T: Clone>(&self, word: &str, choices: &[(&str, T)]) -> Result<T> {
        choices.iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|(_, choice)| choice.clone()).ok_or_else(
            || {
                let meant = nearest(word, choices.iter().map(|(name, _)| *name)).unwrap_or_default();
                format!("{} does not take \"{word}\"; did you mean {meant}?", self.flag)
            },
        )
    }

    /// A unit of hardware, or else one of `others`.
    fn unit_or(&self, word: &str, others: &[&'static str]) -> Result<Option<Unit>> {
        let units = Unit::NAMES.iter().map(|&(name, unit)| (name, Some(unit)));
        self.choose(word, &units.chain(others.iter().map(|&name| (name, None))).collect::<Vec<_>>())
    }

    /// `NAME VALUE` or `NAME=VALUE`.
    fn variable(&mut self) -> Result<(OsString, OsString)> {
        let word = self.value()?;
        let (name, value) = split_at_equals(&word);
        Ok((name.to_owned(), value.map_or_else(|| self.value(), |value| Ok(value.to_owned()))?))
    }

    /// Before the first program, `-x` is for all of them.
    fn export(&mut self) -> Result<()> {
        let word = self.value()?;
        let (name, value) = split_at_equals(&word);
        let environment =
            if self.options.apps.is_empty() { &mut self.options.environment } else { &mut self.app.environment };
        environment.extend(
            value.map(OsStr::to_owned).or_else(|| std::env::var_os(name)).map(|value| (name.to_owned(), value)),
        );
        Ok(())
    }

    fn setting(&mut self, name: &str) -> Result<()> {
        self.options.environment.push((name.into(), self.attached.take().unwrap_or_else(|| "on".into())));
        Ok(())
    }

    /// The first such list also serves the programs that have none.
    fn app_hosts(&mut self) -> Result<()> {
        let (earlier, text) = (self.app.hosts.take().map(|list| list + ",").unwrap_or_default(), self.text()?);
        hosts::parse_list(&text).map(|_| self.app.hosts = Some(earlier + &text))
    }

    fn input_rank(&mut self) -> Result<()> {
        let text = self.text()?;
        let rank = (text != "none").then(|| text.parse()).transpose();
        set(
            &mut self.options.input_rank,
            rank.map_err(|_| {
                format!("{} takes none, or a rank below the limit of {}, not \"{text}\"", self.flag, limits::RANKS)
            })?,
        )
    }

    fn config_file(&mut self) -> Result<()> {
        let path = self.value()?;
        if std::mem::replace(&mut self.has_read_file, true) {
            return Err(format!("{} may be given once", self.flag));
        }
        let text = limits::read_text(Path::new(&path), "config file", limits::CONFIG_FILE_MIB)?;
        let mut lines = Vec::new();
        for (number, line) in limits::numbered_lines(&text).filter(|(_, line)| !line.starts_with('#')) {
            if line.contains(['\0', char::REPLACEMENT_CHARACTER]) {
                return Err(format!("{}: line {number} is not UTF-8 text; save the file as UTF-8", path.display()));
            }
            lines.push(line);
        }
        lines.join(" : ").split_whitespace().rev().for_each(|word| self.words.push_front(word.into()));
        Ok(())
    }

    fn bind_to(&mut self) -> Result<()> {
        let text = self.text()?;
        let (word, qualifier) = text.split_once(':').unwrap_or((&text, "1"));
        let count =
            if ["overload-allowed", "if-supported"].contains(&qualifier) { 1 } else { self.count_in(qualifier)? };
        let target = self.unit_or(word, &["none"])?.map_or(Target::Nothing, |unit| Target::Units { unit, count });
        set(&mut self.options.binding.target, target)
    }

    fn map_by(&mut self) -> Result<()> {
        let text = self.text()?.to_ascii_lowercase();
        let mut parts = text.split(':');
        match parts.next().unwrap_or_default() {
            "" | "slot" => {}
            "node" => self.options.round_robin = true,
            "ppr" => {
                let each = self.count_in(parts.next().unwrap_or_default())?;
                let cpus: Vec<_> = tutti::os::cpu::CpuSet::allowed().iter().collect();
                let unit = self.unit_or(parts.next().unwrap_or_default(), &["node"])?;
                self.options.ranks_per_host =
                    Some(each.saturating_mul(unit.map_or(1, |unit| unit.groups(&cpus).len() as u32)));
            }
            word => self.options.binding.spread = self.unit_or(word, &["slot", "node"])?,
        }
        for qualifier in parts {
            match qualifier.strip_prefix("pe=") {
                Some(count) => self.cpus_per_rank = Some(self.count_in(count)?),
                None => {
                    self.choose(qualifier, &["oversubscribe", "span", "hwtcpus", "corecpus"].map(|name| (name, ())))?
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(line: &str) -> Result<Options> {
        match parse(line.split(' ').map(OsString::from).collect())? {
            Command::Launch(options) => Ok(*options),
            Command::Print(text) => Err(text),
        }
    }

    #[test]
    fn each_program_keeps_its_own_flags_and_arguments() {
        let parsed = options("-genv A 1 -x B=2=3 --np=2 -wdir d a -n 9 : -n3 -env C=4 -- -b").unwrap();
        assert_eq!(parsed.environment, [("A".into(), "1".into()), ("B".into(), "2=3".into())]);
        let first = App { program: "a".into(), count: 2, directory: Some("d".into()), ..App::default() };
        let second =
            App { program: "-b".into(), count: 3, environment: vec![("C".into(), "4".into())], ..first.clone() };
        assert_eq!(parsed.apps, [App { arguments: vec!["-n".into(), "9".into()], ..first }, second]);
    }

    #[test]
    fn placement_flags_combine() {
        let parsed = options("--map-by ppr:3:node:PE=2:OVERSUBSCRIBE --bind-to hwthread --mca a b x").unwrap();
        assert_eq!(
            (parsed.ranks_per_host, parsed.binding.target),
            (Some(3), Target::Units { unit: Unit::Thread, count: 2 })
        );
    }

    #[test]
    fn mistakes_get_one_line_with_the_nearest_word() {
        for (line, message) in [
            ("--oversubscibe x", "unknown flag --oversubscibe; did you mean --oversubscribe?"),
            ("-hostfiel f x", "unknown flag -hostfiel; did you mean -hostfile?"),
            ("--bind-to cores x", "--bind-to does not take \"cores\"; did you mean core?"),
            ("-n 0 x", "-n takes a whole number from 1 to the limit of 4194304, not \"0\""),
            ("--timeout nan x", "--timeout takes at most 4294967295 seconds, not \"nan\""),
            ("--ft=yes x", "--ft takes no value"),
            ("-genv A", "-genv needs a value"),
            ("-n 2 x :", "no program to run; see mpiexec --help"),
        ] {
            assert_eq!(options(line).unwrap_err(), message);
        }
    }
}
