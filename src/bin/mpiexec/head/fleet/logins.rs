//! Who starts each agent: the head, another agent, or one job step of Slurm for all.
//!
//! Logins by ssh form a tree. Where hosts may not log in to each other, the head takes over.

use super::{Contact, Fleet, HostId, THIS_HOST};
use crate::Failure;
use crate::messages::{Exit, Order};
use crate::remote::{Door, Login, Shell, Summons};
use std::time::{Duration, Instant};
use tutti::os::poll::PollSet;
use tutti::os::spawn;

/// How long an ssh or srun gets to end by itself, once its agents have finished.
const LOGOUT: Duration = Duration::from_secs(1);
/// The head's open files, beside one for each host.
const OWN_FILES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Starter {
    Session(usize),
    Agent(HostId),
}

/// A login of the head's own.
pub struct Session {
    login: Login,
    shell: Shell,
    hosts: Vec<HostId>,
    /// How many of them are not gone.
    left: usize,
    ends_by: Option<Instant>,
}

impl Session {
    pub fn register<T>(&self, set: &mut PollSet<T>, token: T) -> Option<Instant> {
        self.login.register(set, token);
        self.ends_by.filter(|_| self.left == 0)
    }

    pub fn listen(&mut self) {
        self.login.listen();
    }
}

impl Fleet {
    /// Starts the agents that `hosts` lack. A job step also takes in the `spare` hosts, and for the first job this host,
    /// since a network may keep steps apart.
    pub fn summon(&mut self, hosts: &[HostId], spare: &[HostId], is_first_job: bool) {
        let lacks_agent = |id: &HostId| matches!(self.hosts[id.0].contact, Contact::Unused | Contact::Gone);
        let mut wanted: Vec<_> = hosts.iter().copied().filter(lacks_agent).collect();
        if wanted.is_empty() {
            return;
        }
        let shell = self.access.shell.clone();
        if shell == Shell::Slurm {
            wanted.extend(spare.iter().filter(|id| matches!(self.hosts[id.0].contact, Contact::Unused)));
            wanted.extend((is_first_job && hosts.contains(&THIS_HOST) && own_node().is_some()).then_some(THIS_HOST));
            wanted.sort();
            wanted.dedup();
        }
        if let Err(failure) = self.open_door(wanted.len()) {
            return wanted.into_iter().for_each(|id| self.lose(id, &failure.why));
        }
        wanted.iter().for_each(|&id| self.set_contact(id, Contact::Expected(Vec::new())));
        if shell == Shell::Slurm {
            return self.log_in(wanted, shell);
        }
        // The other schedulers' commands are for the first host of a job.
        let (direct, tree) = self.tree(&wanted, !matches!(shell, Shell::Ssh | Shell::Fork));
        for (parent, child) in tree.iter().flat_map(|(&parent, children)| children.iter().map(move |&it| (parent, it)))
        {
            self.hosts[child.0].starter = Some(Starter::Agent(parent));
            let (custom, arguments) = (self.access.command.as_deref(), &self.access.arguments);
            match shell.command(custom, arguments, &[self.name(child)]) {
                Ok(command) => self.send(parent, Order::Login { host: child.0 as u32, command }),
                Err(_) => self.take_over_login(child, parent),
            }
        }
        direct.into_iter().for_each(|id| self.log_in(vec![id], shell.clone()));
    }

    fn open_door(&mut self, more_hosts: usize) -> Result<(), Failure> {
        let (hosts, most) = (self.active + more_hosts, spawn::most_files());
        if (hosts + OWN_FILES) as u64 > most {
            let needed = hosts + OWN_FILES;
            return Err(Failure::new(format!(
                "mpiexec needs {needed} open files, more than the hard limit of {most} (ulimit -Hn)"
            )));
        }
        let door = self.door.take().map_or_else(|| Door::open(self.key, &self.access.gate), |(door, _)| Ok(door))?;
        self.door = Some((door, Instant::now() + self.access.timeout));
        Ok(())
    }

    fn log_in(&mut self, hosts: Vec<HostId>, shell: Shell) {
        let name = |id| own_node().filter(|_| id == THIS_HOST).unwrap_or_else(|| self.name(id).to_owned());
        let summons = Summons {
            key: self.key,
            hosts: hosts.iter().map(|&id| (name(id), id.0 as u32)).collect(),
            addresses: self.door.as_ref().map(|(door, _)| door.addresses.clone()).unwrap_or_default(),
            timeout_seconds: self.access.timeout.as_secs(),
            gate: self.access.gate.clone(),
        };
        let names: Vec<_> = summons.hosts.iter().map(|(name, _)| name.as_str()).collect();
        let command = shell.command(self.access.command.as_deref(), &self.access.arguments, &names);
        match command.and_then(|command| Login::start(&command, &summons, false)) {
            Ok(login) => {
                let starter = Some(Starter::Session(self.sessions.vacant_key()));
                hosts.iter().for_each(|id| self.hosts[id.0].starter = starter);
                self.sessions.insert(Session { login, shell, left: hosts.len(), hosts, ends_by: None });
            }
            Err(failure) => hosts.into_iter().for_each(|id| self.lose(id, &failure.why)),
        }
    }

    pub fn is_in_job_step(&self, id: HostId) -> bool {
        matches!(self.hosts[id.0].starter, Some(Starter::Session(key)) if self.sessions[key].shell == Shell::Slurm)
    }

    /// Does nothing unless `parent` was to start an agent that has not called.
    pub(super) fn take_over_login(&mut self, id: HostId, parent: HostId) {
        if self.is_expected(id) && self.hosts[id.0].starter.take_if(|it| *it == Starter::Agent(parent)).is_some() {
            self.log_in(vec![id], self.access.shell.clone());
        }
    }

    pub(super) fn adopt_orphans_of(&mut self, parent: HostId) {
        if self.door.is_some() {
            self.ids().for_each(|id| self.take_over_login(id, parent));
        }
    }

    /// For a host whose agent has finished, or is lost. Gives the last words of its login.
    pub(super) fn log_out(&mut self, id: HostId, has_finished: bool) -> String {
        match self.hosts[id.0].starter.take() {
            Some(Starter::Session(key)) => {
                let session = &mut self.sessions[key];
                session.left -= 1;
                if has_finished {
                    session.ends_by = Some(Instant::now() + LOGOUT);
                }
                let said = session.login.last_words();
                if session.left == 0 && session.ends_by.is_none() {
                    self.sessions.remove(key);
                }
                return said;
            }
            Some(Starter::Agent(parent)) if !has_finished => self.send(parent, Order::Logout { host: id.0 as u32 }),
            _ => {}
        }
        String::new()
    }

    pub fn reap(&mut self) {
        while let Some((pid, status)) = spawn::reap() {
            self.local.child_ended(pid, status.into());
            let Some(session) = self.sessions.iter_mut().find_map(|(_, it)| it.login.disown(pid).then_some(it)) else {
                continue;
            };
            let why = format!("{} {}", session.login.program, Exit::from(status));
            // A scheduler's command refuses where the site has left its jobs to use ssh.
            let (has_second_chance, mut hosts) = (matches!(session.shell, Shell::Rsh { .. }), session.hosts.clone());
            // Once an agent has called, only its connection says whether it lives.
            hosts.retain(|&id| self.is_expected(id));
            for id in hosts {
                if has_second_chance {
                    self.log_out(id, false);
                    self.log_in(vec![id], Shell::Ssh);
                } else {
                    self.lose(id, &why);
                }
            }
        }
    }

    pub(super) fn check_logins(&mut self, now: Instant) {
        let is_over =
            |it: &Session| it.left == 0 && (!it.login.is_running() || it.ends_by.is_some_and(|end| end <= now));
        self.sessions.retain(|_, session| !is_over(session));
        if self.door.as_ref().is_some_and(|(_, deadline)| *deadline <= now) {
            // With the door shut, no login is taken over.
            self.door = None;
            let why = format!("no agent called within {} s (TUTTI_HOST_TIMEOUT)", self.access.timeout.as_secs());
            Vec::from_iter(self.ids().filter(|&id| self.is_expected(id)))
                .into_iter()
                .for_each(|id| self.lose(id, &why));
        }
        self.door.take_if(|(door, _)| door.expected == 0);
    }
}

/// Slurm's name for this host, if it is a node of the job.
fn own_node() -> Option<String> {
    std::env::var("SLURMD_NODENAME").ok().filter(|name| !name.is_empty())
}
