//! The ssh, or a scheduler's command, that starts an agent on another host.

use super::{AGENT_FLAG, Summons};
use crate::Failure;
use crate::agent::{assignment, c_string, find_program};
use crate::buffers::read_available;
use std::ffi::OsString;
use std::io::{self, PipeReader, Write};
use std::os::fd::{AsFd, IntoRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::Path;
use tutti::os::poll::{PollSet, nonblocking};
use tutti::os::spawn::Child;
use tutti::os::{memory, signals};
use tutti::runtime::wire::{Wire, to_hex};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shell {
    Ssh,
    Slurm,
    /// A scheduler's command that takes a host and a command line, as ssh does.
    Rsh {
        words: Vec<OsString>,
    },
    /// Flux knows a host by its position in this list.
    Flux {
        brokers: Vec<String>,
    },
    /// Every agent runs on this host, whatever its name. For trying a job's layout.
    Fork,
}

impl Shell {
    /// `custom` replaces the program and its usual options. Only `srun` takes several `hosts`.
    pub fn command(
        &self, custom: Option<&str>, arguments: &[String], hosts: &[&str],
    ) -> Result<Vec<OsString>, Failure> {
        let start = |usual: &str| custom.unwrap_or(usual).split_whitespace().map(OsString::from).collect::<Vec<_>>();
        let (host, agent) = (hosts[0], &std::env::current_exe()?);
        let (start, rest) = match self {
            // Nobody could answer a prompt, and the job would hang.
            Self::Ssh => (start("ssh -x -o BatchMode=yes"), vec![host.into(), quoted(agent)]),
            Self::Slurm => {
                let (count, list) = (hosts.len(), node_list(hosts)?);
                let shape = format!("--nodes={count} --ntasks={count} --ntasks-per-node=1 --nodelist={list}");
                (start(SRUN), shape.split(' ').map(OsString::from).chain([agent.into()]).collect())
            }
            Self::Rsh { words } => (words.clone(), vec![host.into(), quoted(agent)]),
            Self::Flux { brokers } => {
                let rank = brokers.iter().position(|broker| broker.eq_ignore_ascii_case(host));
                let rank = rank.ok_or_else(|| Failure::new("it is not in Flux's allocation"))?;
                (start("flux exec"), vec!["-r".into(), rank.to_string().into(), agent.into()])
            }
            Self::Fork => return Ok([start(""), vec![agent.into(), AGENT_FLAG.into()]].concat()),
        };
        Ok([start, arguments.iter().map(OsString::from).collect(), rest, vec![AGENT_FLAG.into()]].concat())
    }
}

/// The end of one agent or node must not end the others, and each reads the summons.
const SRUN: &str = "srun --overlap --whole --cpu-bind=none --mpi=none --quiet --export=ALL --input=all --no-kill \
    --kill-on-bad-exit=0 --wait=0";

/// The names, or a file of them if they are too many for one argument.
fn node_list(hosts: &[&str]) -> io::Result<String> {
    const LONGEST_ARGUMENT: usize = 100_000;
    let list = hosts.join(",");
    if list.len() < LONGEST_ARGUMENT {
        return Ok(list);
    }
    let mut file = memory::create_file()?;
    writeln!(file, "{}", hosts.join("\n"))?;
    Ok(format!("/proc/{}/fd/{}", std::process::id(), file.into_raw_fd()))
}

/// The one word that passes through the remote shell.
fn quoted(path: &Path) -> OsString {
    let pieces: Vec<&[u8]> = path.as_os_str().as_bytes().split(|&byte| byte == b'\'').collect();
    OsString::from_vec([b"'", pieces.join(br"'\''".as_slice()).as_slice(), b"'"].concat())
}

/// A running ssh, or the like. Dropping it kills it.
pub struct Login {
    pub program: String,
    /// Until it is reaped.
    pid: Option<u32>,
    output: Option<PipeReader>,
    said: Vec<u8>,
}

impl Login {
    /// One that `outlives_us` is an agent's, whose end must not take other hosts with it.
    pub fn start(words: &[OsString], summons: &Summons, outlives_us: bool) -> Result<Self, Failure> {
        let ((input, mut our_input), (our_output, output)) = (io::pipe()?, io::pipe()?);
        let line = to_hex(&summons.encode()) + "\n";
        // Nobody reads a pipe yet, so a long one goes into a file.
        let input: OwnedFd = if line.len() <= libc::PIPE_BUF {
            our_input.write_all(line.as_bytes()).map(|()| input.into())?
        } else {
            let file = memory::create_file()?;
            file.write_all_at(line.as_bytes(), 0).map(|()| file.into())?
        };
        let environment = std::env::vars_os().map(|(name, value)| assignment(&name, &value));
        let child = Child {
            file: &find_program(&words[0], std::env::var_os("PATH").as_deref().into_iter(), &[Path::new(".")])?,
            arguments: &words.iter().map(c_string).collect::<io::Result<Vec<_>>>()?,
            environment: [&environment.collect::<io::Result<Vec<_>>>()?, &[]],
            directory: None,
            standard: [input.as_fd(), output.as_fd(), output.as_fd()],
            inherited: &[],
            lifeline: None,
            outlives_us,
            cpus: None,
        };
        let program = words[0].to_string_lossy().into_owned();
        Ok(Self { program, pid: Some(child.start()?), output: Some(nonblocking(our_output)?), said: Vec::new() })
    }

    pub fn register<T>(&self, set: &mut PollSet<T>, token: T) {
        if let Some(output) = &self.output {
            set.read(output, token);
        }
    }

    /// Keeps the end of what it prints, which is shown only if it fails.
    pub fn listen(&mut self) {
        const KEPT: usize = 2048;
        if self.output.as_ref().is_some_and(|output| read_available(output, &mut self.said).is_none()) {
            self.output = None;
        }
        self.said.drain(..self.said.len().saturating_sub(KEPT));
    }

    /// Its last lines as one, after a colon, or nothing.
    pub fn last_words(&mut self) -> String {
        self.listen();
        let text = String::from_utf8_lossy(&self.said);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        if lines.is_empty() {
            String::new()
        } else {
            format!(": {}", lines[lines.len().saturating_sub(3)..].join("; "))
        }
    }

    /// Lets it run on.
    pub fn release(mut self) {
        self.pid = None;
    }

    pub fn is_running(&self) -> bool {
        self.pid.is_some()
    }

    /// Returns whether the reaped process was this one.
    pub fn disown(&mut self, pid: u32) -> bool {
        self.pid.take_if(|own| *own == pid).is_some()
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            signals::send_to_group(pid, libc::SIGKILL);
        }
    }
}
