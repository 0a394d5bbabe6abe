//! The hosts that a batch scheduler has given to the job that we run in.

use super::{List, Slots, read_file, read_lines};
use crate::limits::{self, excerpt, positive};
use crate::ranges;
use crate::remote::Shell;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

type Result<T> = std::result::Result<T, String>;

pub struct Allocation {
    pub hosts: Vec<Slots>,
    /// The scheduler's own way to its hosts, which may allow no other.
    pub shell: Option<Shell>,
}

/// Gives None outside the scheduler's jobs.
type Reader = fn() -> Result<Option<Allocation>>;

/// Flux comes first, because its instances also run within the other schedulers' jobs.
const SCHEDULERS: [(&str, Reader); 5] =
    [("Flux", flux), ("Slurm", slurm), ("PBS", pbs), ("LSF", lsf), ("Grid Engine", grid_engine)];

pub fn find() -> Result<Option<Allocation>> {
    let read = |(name, read): (&str, Reader)| {
        read().map_err(|why| format!("cannot read {name}'s allocation: {why}")).transpose()
    };
    SCHEDULERS.into_iter().find_map(read).transpose()
}

fn path(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn text(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|value| !value.trim().is_empty())
}

/// A scheduler's stand-in for rsh, if it is installed.
fn like_rsh(program: Option<PathBuf>, flags: &[&str]) -> Option<Shell> {
    let program = program.filter(|program| program.is_file())?;
    Some(Shell::Rsh { words: [program.into()].into_iter().chain(flags.iter().map(Into::into)).collect() })
}

fn slurm() -> Result<Option<Allocation>> {
    let Some(nodes) = text("SLURM_JOB_NODELIST").or_else(|| text("SLURM_NODELIST")) else { return Ok(None) };
    let tasks = text("SLURM_TASKS_PER_NODE").or_else(|| text("SLURM_JOB_CPUS_PER_NODE")).unwrap_or_default();
    Ok(Some(Allocation { hosts: parse_slurm(&nodes, &tasks)?, shell: None }))
}

/// Reads `node[01-03,7],other` and `2(x3),1`. Nodes beyond the counts get one slot.
fn parse_slurm(nodes: &str, tasks: &str) -> Result<Vec<Slots>> {
    let counts = tasks.split_terminator(',').map(|run| {
        let (count, times) = run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
        Some(std::iter::repeat_n(count, positive(times)? as usize))
    });
    let counts: Option<Vec<_>> = counts.collect();
    let counts =
        counts.ok_or_else(|| format!("{} is not a list of at most {} counts", excerpt(tasks), limits::RANKS))?;
    let counts = counts.into_iter().flatten().chain(std::iter::repeat("1"));
    List::of(ranges::expand_hosts(nodes)?.iter().zip(counts).map(|(host, count)| Slots::new(host, count)))
}

/// The file has a line for each slot.
fn pbs() -> Result<Option<Allocation>> {
    path("PBS_NODEFILE").map(|file| Ok(Allocation { hosts: read_file(&file)?, shell: None })).transpose()
}

fn lsf() -> Result<Option<Allocation>> {
    let hosts = match (text("LSB_MCPU_HOSTS"), path("LSB_DJOB_HOSTFILE"), text("LSB_HOSTS")) {
        (Some(pairs), _, _) => parse_lsf(&pairs)?,
        (_, Some(file), _) => read_file(&file)?,
        (_, _, Some(slots)) => List::of(slots.split_whitespace().map(|host| Slots::new(host, "1")))?,
        _ => return Ok(None),
    };
    Ok(Some(Allocation { hosts, shell: like_rsh(path("LSF_BINDIR").map(|bin| bin.join("blaunch")), &[]) }))
}

/// Reads `a 4 b 2`.
fn parse_lsf(pairs: &str) -> Result<Vec<Slots>> {
    let words: Vec<_> = pairs.split_whitespace().collect();
    List::of(words.chunks(2).map(|pair| Slots::new(pair[0], pair.get(1).unwrap_or(&""))))
}

/// A line of the file has a host, its slots, a queue and processors.
fn grid_engine() -> Result<Option<Allocation>> {
    let Some(file) = path("PE_HOSTFILE") else { return Ok(None) };
    let hosts = read_lines(&file, |line| {
        let mut words = line.split_whitespace();
        Slots::new(words.next().unwrap_or_default(), words.next().unwrap_or_default())
    })?;
    let qrsh =
        path("SGE_ROOT").zip(path("ARC")).map(|(root, kind)| root.join(Path::new("bin").join(kind).join("qrsh")));
    Ok(Some(Allocation { hosts, shell: like_rsh(qrsh, &["-inherit", "-V"]) }))
}

/// An allocation is an instance of the user's own. A task of one of its jobs has only the cores that it runs on.
fn flux() -> Result<Option<Allocation>> {
    if text("FLUX_URI").is_none() || text("FLUX_JOB_ID").is_some() {
        return Ok(None);
    }
    if ask_flux(&["getattr", "security.owner"])? != tutti::os::process::user_id().to_string() {
        return Ok(None);
    }
    let brokers = ranges::expand_hosts(&ask_flux(&["getattr", "hostlist"])?)?;
    let hosts = parse_flux(&ask_flux(&["resource", "list", "-s", "up", "-n", "-o", "{rlist}"])?, &brokers)?;
    Ok(Some(Allocation { hosts, shell: Some(Shell::Flux { brokers }) }))
}

fn ask_flux(arguments: &[&str]) -> Result<String> {
    let failed = |why: &str| format!("FLUX_URI is set, but `flux {}` failed: {}", arguments.join(" "), why.trim());
    let answer = Command::new("flux").args(arguments).stdin(Stdio::null()).output();
    let answer = answer.map_err(|cause| failed(&cause.to_string()))?;
    if !answer.status.success() {
        return Err(failed(&String::from_utf8_lossy(&answer.stderr)));
    }
    Ok(String::from_utf8_lossy(&answer.stdout).trim().to_owned())
}

/// Reads `rank[0-1]/core[0-3] rank2/core0,gpu0`, where a rank is a position in `brokers`. Each core is a slot.
fn parse_flux(resources: &str, brokers: &[String]) -> Result<Vec<Slots>> {
    let numbers = |word: &str, kind| ranges::parse(word.strip_prefix(kind)?.trim_matches(['[', ']']));
    let mut cores = vec![0; brokers.len()];
    for group in resources.split_whitespace() {
        let bad = || format!("{} is not a set of resources on its hosts", excerpt(group));
        let (ranks, each) = group.split_once('/').ok_or_else(bad)?;
        let count = ranges::items(each).find_map(|kind| numbers(kind, "core")).map_or(0, |cores| ranges::count(&cores));
        for rank in numbers(ranks, "rank").ok_or_else(bad)?.into_iter().flat_map(|(range, _)| range) {
            *cores.get_mut(rank as usize).ok_or_else(bad)? = count;
        }
    }
    let usable = brokers.iter().zip(cores).filter(|&(_, count)| count > 0);
    List::of(usable.map(|(host, count)| Slots::new(host, &count.to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::tests::shown;
    use proptest::prelude::*;

    #[test]
    fn slurm_lists_expand() {
        let list = parse_slurm("n[08-10,3],r[1-2]c[5],solo", "2(x3),4").unwrap();
        assert_eq!(shown(list), "n08*2 n09*2 n10*2 n3*4 r1c5*1 r2c5*1 solo*1");
        for (nodes, tasks) in [("n[1-", "1"), ("n[1-99999999999]", "1"), ("n", "x"), (&"[1]".repeat(40_000), "1")] {
            assert!(parse_slurm(nodes, tasks).is_err(), "{nodes:.20}");
        }
    }

    #[test]
    fn flux_gives_a_slot_for_each_core_that_is_up() {
        let brokers = ranges::expand_hosts("n[1-5]").unwrap();
        let list = parse_flux("rank[0,3-4]/core[0-1,6] rank1/core5,gpu[0-3]", &brokers).unwrap();
        assert_eq!(shown(list), "n1*3 n2*1 n4*3 n5*3");
        assert!(parse_flux("rank[0-99999999999]/core0", &brokers).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_crashes_the_parsers(text in r"([ab\[\],()x /\-é]|[0-9][\]\-, )]|rank|core){0,16}") {
            let brokers = ["a".to_owned()];
            let lists = [parse_slurm(&text, ""), parse_slurm("a", &text), parse_lsf(&text), parse_flux(&text, &brokers)];
            for slots in lists.into_iter().flatten().flatten() {
                prop_assert!(slots.count > 0 && !slots.host.is_empty() && !slots.host.starts_with('-'));
            }
        }
    }
}
