//! The ssh, or a scheduler's command, that starts an agent on another host.

use super::{AGENT_FLAG, Summons};
use crate::Failure;
use crate::agent::{assignment, c_string, find_program};
use crate::buffers::read_available;
use std::ffi::OsString;
use std::io::{self, PipeReader, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use tutti::os::poll::{PollSet, nonblocking};
use tutti::os::signals;
use tutti::os::spawn::Child;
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
    /// `custom` replaces the program and its usual options.
    fn command(
        &self, custom: Option<&str>, arguments: &[String], host: &str, agent: &Path,
    ) -> Result<Vec<OsString>, Failure> {
        let start = |usual: &str| custom.unwrap_or(usual).split_whitespace().map(OsString::from).collect::<Vec<_>>();
        let (start, rest) = match self {
            // Nobody could answer a prompt, and the job would hang.
            Self::Ssh => (start("ssh -x -o BatchMode=yes"), vec![host.into(), quoted(agent)]),
            Self::Slurm => (
                start("srun --nodes=1 --ntasks=1 --overlap --whole --cpu-bind=none --mpi=none --quiet"),
                vec![format!("--nodelist={host}").into(), agent.into()],
            ),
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

/// The one word that passes through the remote shell.
fn quoted(path: &Path) -> OsString {
    let pieces: Vec<&[u8]> = path.as_os_str().as_bytes().split(|&byte| byte == b'\'').collect();
    OsString::from_vec([b"'", pieces.join(br"'\''".as_slice()).as_slice(), b"'"].concat())
}

/// A running ssh, or the like. Dropping it kills it.
pub struct Login {
    pub program: String,
    /// Whether it is a [`Shell::Rsh`]. That refuses where the site has left its jobs to use ssh.
    pub is_rsh: bool,
    /// Until it is reaped.
    pid: Option<u32>,
    output: Option<PipeReader>,
    said: Vec<u8>,
}

impl Login {
    pub fn start(
        shell: &Shell, custom: Option<&str>, arguments: &[String], host: &str, summons: &Summons,
    ) -> Result<Self, Failure> {
        let words = shell.command(custom, arguments, host, &std::env::current_exe()?)?;
        let ((input, mut our_input), (our_output, output)) = (io::pipe()?, io::pipe()?);
        writeln!(our_input, "{}", to_hex(&summons.encode()))?;
        let environment = std::env::vars_os().map(|(name, value)| assignment(&name, &value));
        let child = Child {
            file: &find_program(&words[0], std::env::var_os("PATH").as_deref().into_iter(), &[Path::new(".")])?,
            arguments: &words.iter().map(c_string).collect::<io::Result<Vec<_>>>()?,
            environment: [&environment.collect::<io::Result<Vec<_>>>()?, &[]],
            directory: None,
            standard: [input.as_fd(), output.as_fd(), output.as_fd()],
            inherited: &[],
            lifeline: None,
            cpus: None,
        };
        let program = words[0].to_string_lossy().into_owned();
        let is_rsh = matches!(shell, Shell::Rsh { .. });
        Ok(Self {
            program,
            is_rsh,
            pid: Some(child.start()?),
            output: Some(nonblocking(our_output)?),
            said: Vec::new(),
        })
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
