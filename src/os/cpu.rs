//! The processors that this process may use: cpuset, cores and quota.

use std::fs;
use std::path::Path;

const WORD_BITS: usize = u64::BITS as usize;
pub const CPU_SET_WORDS: usize = 64;

/// A set of hardware threads, by the kernel's numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuSet(pub [u64; CPU_SET_WORDS]);

impl CpuSet {
    /// Where the calling thread may run. Empty if the kernel does not say.
    pub fn allowed() -> Self {
        let mut set = Self([0; CPU_SET_WORDS]);
        // SAFETY: the size is that of the array.
        unsafe { libc::sched_getaffinity(0, size_of_val(&set.0), set.0.as_mut_ptr().cast()) };
        set
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn contains(&self, cpu: usize) -> bool {
        self.0.get(cpu / WORD_BITS).is_some_and(|word| word >> (cpu % WORD_BITS) & 1 == 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
        (0..words * WORD_BITS).filter(|&cpu| self.contains(cpu))
    }
}

impl FromIterator<usize> for CpuSet {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        let mut words = [0; CPU_SET_WORDS];
        for cpu in cpus.into_iter().filter(|cpu| cpu / WORD_BITS < CPU_SET_WORDS) {
            words[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS);
        }
        Self(words)
    }
}

/// Where the calling thread runs at this instant.
pub fn current() -> Option<usize> {
    // SAFETY: sched_getcpu takes no argument.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok()
}

/// A kind of hardware that several hardware threads share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Thread,
    Core,
    /// The cache of this level, 1 to 3.
    Cache(u8),
    Numa,
    Package,
}

/// The hardware threads that share `level` with `cpu`, itself included, if the kernel says.
pub fn sharing(cpu: usize, level: Level) -> Option<Vec<usize>> {
    let directory = format!("/sys/devices/system/cpu/cpu{cpu}");
    let file = match level {
        Level::Thread => return Some(vec![cpu]),
        Level::Core => "topology/thread_siblings_list".to_owned(),
        Level::Package => "topology/core_siblings_list".to_owned(),
        // Index 1 is the instruction cache.
        Level::Cache(level) => format!("cache/index{}/shared_cpu_list", if level == 1 { 0 } else { level }),
        Level::Numa => {
            let mut names =
                fs::read_dir(&directory).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
            names.find(|name| name.starts_with("node"))? + "/cpulist"
        }
    };
    parse_list(&fs::read_to_string(format!("{directory}/{file}")).ok()?)
}

/// The first processor of the one instance of `level` that the calling thread may run on, if it is confined to one.
pub fn instance(level: Level) -> Option<u32> {
    let allowed = CpuSet::allowed();
    let sharing = sharing(allowed.iter().next()?, level)?;
    allowed.iter().all(|cpu| sharing.contains(&cpu)).then(|| sharing[0] as u32)
}

/// A thread's [`instance`] of a socket, a NUMA node and a third-level cache.
pub type Place = [Option<u32>; 3];

/// So few ranks can all read each other at little cost, wherever they run.
pub const MOST_UNPLACED_RANKS: usize = 12;

pub fn place() -> Place {
    [Level::Package, Level::Numa, Level::Cache(3)].map(instance)
}

/// Splits `cpus` into the groups that share `level`. Where the kernel does not say, each stands alone.
pub fn groups(cpus: &[usize], level: Level) -> Vec<Vec<usize>> {
    let mut left = cpus.to_vec();
    let mut groups = Vec::new();
    while let Some(&first) = left.first() {
        let together = if left.len() > 1 { sharing(first, level).unwrap_or_default() } else { Vec::new() };
        groups.push(left.extract_if(.., |cpu| *cpu == first || together.contains(cpu)).collect());
    }
    groups
}

/// Reads the kernel's `0-3,8` notation.
pub fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for part in text.trim().split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

/// How many whole processors' worth of time the control group allows, if it sets a limit.
fn quota() -> Option<u64> {
    quota_under(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?)
}

fn quota_under(root: &Path, membership: &str) -> Option<u64> {
    let group_of = |controller: &str| {
        membership.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == controller).then(|| Path::new(group.trim_start_matches('/')))
        })
    };
    let share = |time: &str, period: &str| time.trim().parse::<u64>().ok()?.checked_div(period.trim().parse().ok()?);
    let version_1 = |group: &Path| {
        let read = |name| fs::read_to_string(root.join("cpu").join(group).join(name)).ok();
        share(&read("cpu.cfs_quota_us").filter(|time| !time.starts_with('-'))?, &read("cpu.cfs_period_us")?)
    };
    let version_2 = |group: &Path| {
        let text = fs::read_to_string(root.join(group).join("cpu.max")).ok()?;
        text.split_once(' ').and_then(|(time, period)| share(time, period))
    };
    match group_of("cpu") {
        Some(group) => group.ancestors().filter_map(version_1).min(),
        None => group_of("")?.ancestors().filter_map(version_2).min(),
    }
}

/// Whether the control group lets `processes` run all the time.
pub fn quota_allows(processes: usize) -> bool {
    processes <= 1 || quota().is_none_or(|limit| limit >= processes as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_sets_agree() {
        let cpus = parse_list("0-2,63-64,200\n").unwrap();
        assert_eq!(cpus, [0, 1, 2, 63, 64, 200]);
        let set: CpuSet = cpus.iter().copied().collect();
        assert_eq!((set.count(), set.iter().collect()), (6, cpus));
        assert_eq!(parse_list("0-x"), None);
    }

    #[test]
    fn the_tightest_quota_on_the_way_to_the_root_counts() {
        let root = std::env::temp_dir().join(format!("tutti-cgroup-{}", std::process::id()));
        for (file, text) in [
            ("a/cpu.max", "150000 100000\n"),
            ("a/b/cpu.max", "max 100000\n"),
            ("a/b/c/cpu.max", "400000 100000\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/old/cpu.cfs_quota_us", "50000\n"),
            ("cpu/old/cpu.cfs_period_us", "100000\n"),
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), text).unwrap();
        }
        assert_eq!(quota_under(&root, "0::/a/b/c\n"), Some(1));
        assert_eq!(quota_under(&root, "0::/\n"), None);
        assert_eq!(quota_under(&root, "3:cpuset:/\n2:cpu,cpuacct:/old\n0::/a\n"), Some(0));
        assert_eq!(quota_under(&root, "2:cpu,cpuacct:/\n"), None);
        fs::remove_dir_all(root).unwrap();
    }
}
