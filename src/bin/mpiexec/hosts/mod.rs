//! Lists of hosts, from the command line, a host file or a scheduler, and how ranks are dealt onto them.

pub mod addresses;
pub mod allocation;
pub mod rank_file;

use crate::binding::Pin;
use crate::limits::{self, excerpt, positive};
use crate::pins;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::path::Path;

/// A host, and how many consecutive ranks it takes at its turn. A list may name a host more than once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slots {
    pub host: String,
    pub count: u32,
    /// How many consecutive entries named it.
    pub entries: u32,
    /// `max_slots`
    pub most: Option<u32>,
    /// `binding=user:`
    pub pins: Option<Vec<Pin>>,
}

impl Slots {
    /// The name goes on the command line of ssh, so it must not look like an option.
    pub fn new(host: &str, count: &str) -> Result<Self, String> {
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
        if host.len() > limits::HOST_NAME_BYTES {
            return Err(format!("{} is longer than the limit of {} bytes", excerpt(host), limits::HOST_NAME_BYTES));
        }
        if (host.is_empty() || host.starts_with('-') || !host.chars().all(is_name)) && host.parse::<IpAddr>().is_err() {
            return Err(format!("{} is not a host name", excerpt(host)));
        }
        let bad_count =
            || format!("{host} takes a count from 1 to the limit of {}, not {}", limits::RANKS, excerpt(count));
        Ok(Self {
            host: host.to_owned(),
            count: positive(count).ok_or_else(bad_count)?,
            entries: 1,
            most: None,
            pins: None,
        })
    }
}

/// A list as it is read, which stops at the limits.
#[derive(Default)]
struct List {
    entries: Vec<Slots>,
    names: BTreeSet<String>,
    slots: u32,
}

impl List {
    fn of(entries: impl Iterator<Item = Result<Slots, String>>) -> Result<Vec<Slots>, String> {
        let mut list = Self::default();
        for entry in entries {
            list.push(entry?)?;
        }
        if list.entries.is_empty() { Err("it names no host".to_owned()) } else { Ok(list.entries) }
    }

    fn push(&mut self, entry: Slots) -> Result<(), String> {
        if entry.count == 0 {
            return Ok(());
        }
        self.slots += entry.count;
        match self.entries.last_mut() {
            Some(last) if last.host == entry.host && entry.most.is_none() && entry.pins.is_none() => {
                (last.count, last.entries) = (last.count + entry.count, last.entries + 1)
            }
            _ => {
                self.names.insert(entry.host.clone());
                self.entries.push(entry);
            }
        }
        if self.names.len() > limits::HOSTS {
            return Err(format!("it names more than the limit of {} hosts", limits::HOSTS));
        }
        require_few_slots(self.slots.into())
    }
}

pub fn require_few_slots(slots: u64) -> Result<(), String> {
    if slots > limits::RANKS.into() {
        return Err(format!("the hosts have more than the limit of {} slots", limits::RANKS));
    }
    Ok(())
}

/// Reads `a,b:4`.
pub fn parse_list(text: &str) -> Result<Vec<Slots>, String> {
    let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    List::of(entries.map(parse_entry)).map_err(|why| format!("the hosts {}: {why}", excerpt(text)))
}

/// The reverse of [`parse_list`].
pub fn spell(list: &[Slots]) -> Result<String, String> {
    let entry = |Slots { host, count, entries, most, pins }: &Slots| match pins {
        Some(_) => Err("only the first host file may have binding=".to_owned()),
        None => {
            let most = most.map(|most| format!(" max_slots={most}")).unwrap_or_default();
            Ok(format!("[{host}]:{}{most}{}", count + 1 - entries, format!(",[{host}]").repeat(*entries as usize - 1)))
        }
    };
    Ok(list.iter().map(entry).collect::<Result<Vec<_>, _>>()?.join(","))
}

pub fn read_file(path: &Path) -> Result<Vec<Slots>, String> {
    read_lines(path, parse_entry)
}

fn read_lines(path: &Path, parse: impl Fn(&str) -> Result<Slots, String>) -> Result<Vec<Slots>, String> {
    let text = limits::read_text(path, "host file", limits::HOST_FILE_MIB)?;
    parse_lines(&text, parse).map_err(|why| format!("{}: {why}", path.display()))
}

fn parse_lines(text: &str, parse: impl Fn(&str) -> Result<Slots, String>) -> Result<Vec<Slots>, String> {
    List::of(uncommented_lines(text).map(|(number, line)| parse(line).map_err(|why| format!("line {number}: {why}"))))
}

fn uncommented_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = limits::numbered_lines(text).map(|(number, line)| {
        (number, ["#", "//"].iter().fold(line, |line, mark| line.split(mark).next().unwrap_or_default()).trim_end())
    });
    lines.filter(|(_, line)| !line.is_empty())
}

/// Reads `host`, `host:4` or `host slots=4`, with further `key=value` words.
fn parse_entry(entry: &str) -> Result<Slots, String> {
    /// A name and a few counts are shorter, however they are spaced.
    const LONGEST: usize = 4096;
    if entry.len() > LONGEST {
        return Err(format!("{} is longer than the limit of {LONGEST} bytes", excerpt(entry)));
    }
    let tight = entry.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let mut words = tight.split_whitespace();
    let (host, mut count) = split_count(words.next().unwrap_or_default());
    let (mut most, mut user, mut pins, mut is_unused) = (None, None, None, false);
    let bad = || format!("expected HOST, HOST:COUNT or HOST slots=COUNT, not {}", excerpt(entry));
    for word in words {
        match word.to_ascii_lowercase().split_once('=').map(|(key, _)| (key, &word[key.len() + 1..])) {
            Some(("slots", "0")) if count.is_none() => is_unused = true,
            Some(("slots" | "cpu" | "count", value)) if count.is_none() => count = Some(value),
            Some(("max_slots" | "max-slots", value)) => most = Some(value),
            Some(("user" | "username", value)) if !host.contains('@') => user = Some(value),
            Some(("binding", value)) => {
                let why = || format!("binding= takes user: and a list of CPUs, not {}", excerpt(value));
                pins = Some(value.strip_prefix("user:").and_then(pins::hydra_list).ok_or_else(why)?);
            }
            // It names an interface for MPICH's sockets.
            Some(("ifhn", _)) => {}
            _ => return Err(bad()),
        }
    }
    let host = user.map_or(host.to_owned(), |user| format!("{user}@{host}"));
    let most_count =
        most.filter(|_| !is_unused).map(|most| Slots::new(&host, most)).transpose()?.map(|slots| slots.count);
    let slots = Slots::new(&host, count.or(most.filter(|_| !is_unused)).unwrap_or("1"))?;
    Ok(Slots { count: if is_unused { 0 } else { slots.count }, most: most_count, pins, ..slots })
}

fn split_count(word: &str) -> (&str, Option<&str>) {
    if let Some((address, rest)) = word.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        return (address, (!rest.is_empty()).then(|| rest.strip_prefix(':').unwrap_or_default()));
    }
    word.split_once(':')
        .filter(|_| word.parse::<IpAddr>().is_err())
        .map_or((word, None), |(host, count)| (host, Some(count)))
}

/// The host of every slot, in the order in which ranks take them. More ranks start over.
pub fn deal<H: Copy + Ord>(slots: &[(H, u32)], round_robin: bool) -> impl Iterator<Item = H> + use<H> {
    let (mut round, mut positions) = (Vec::new(), BTreeMap::new());
    for &(host, count) in slots {
        let position = if round_robin { *positions.entry(host).or_insert(round.len()) } else { round.len() };
        match round.get_mut(position) {
            Some((_, total)) => *total += count,
            None => round.push((host, count)),
        }
    }
    let mut left = VecDeque::new();
    std::iter::from_fn(move || {
        if left.is_empty() {
            left.extend(&round);
        }
        let (host, count): (H, u32) = left.pop_front()?;
        match count - 1 {
            0 => {}
            rest if round_robin => left.push_back((host, rest)),
            rest => left.push_front((host, rest)),
        }
        Some(host)
    })
}

fn split_user(name: &str) -> (Option<&str>, &str) {
    name.rsplit_once('@').map_or((None, name), |(user, host)| (Some(user), host))
}

/// What all names of one host have in common.
pub fn short_name(name: &str) -> String {
    let host = split_user(name).1;
    let short = host.split('.').next().filter(|_| host.parse::<IpAddr>().is_err());
    short.unwrap_or(host).to_ascii_lowercase()
}

/// `a`, with the user of either, unless their users or domains differ. They have the same [`short_name`].
pub fn unite(a: &str, b: &str) -> Option<String> {
    let ((a_user, a), (b_user, b)) = (split_user(a), split_user(b));
    let domains_differ = a.contains('.') && b.contains('.') && !a.eq_ignore_ascii_case(b);
    let users_differ = a_user.zip(b_user).is_some_and(|(a, b)| a != b);
    (!domains_differ && !users_differ).then(|| a_user.or(b_user).map_or(a.to_owned(), |user| format!("{user}@{a}")))
}

/// Whether `name` means the host that calls itself `own`, and our own account there. No name is looked up.
pub fn is_local(name: &str, own: &str) -> bool {
    let (user, name) = split_user(name);
    let is_us = |user: &str| match tutti::os::process::user_id() {
        0 => user == "root",
        _ => std::env::var("USER").is_ok_and(|own| own == user),
    };
    if !user.is_none_or(is_us) {
        return false;
    }
    if let Ok(address) = name.parse::<IpAddr>() {
        return address.is_loopback() || tutti::os::sockets::own_addresses().is_ok_and(|own| own.contains(&address));
    }
    let is_short_for =
        |short: &str, long: &str| long.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short));
    name.eq_ignore_ascii_case(own)
        || is_short_for(name, own)
        || is_short_for(own, name)
        || is_short_for("localhost", name)
        || std::env::var("SLURMD_NODENAME").is_ok_and(|node| node == name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    pub fn shown(list: Vec<Slots>) -> String {
        list.iter().map(|slots| format!("{}*{}", slots.host, slots.count)).collect::<Vec<_>>().join(" ")
    }

    fn parse_file(text: &str) -> Result<Vec<Slots>, String> {
        parse_lines(text, parse_entry)
    }

    #[test]
    fn host_files_are_read_in_both_spellings() {
        let text = "# cluster\r\na:4\r\n\r\n  b\tSlots = 2 max_slots=9 # big\r\na\r\na\r\n[::2]:3\r\nfe80::1";
        for text in [text, &text.replace("\r\n", "\r")] {
            assert_eq!(shown(parse_file(text).unwrap()), "a*4 b*2 a*2 ::2*3 fe80::1*1");
        }
    }

    #[test]
    fn host_files_name_users_and_unused_hosts() {
        let list = parse_file("// all\na slots=0\nb:2 user=me ifhn=b-ib\n[::2] max_slots=3 // last\nc:2\nc").unwrap();
        assert_eq!(parse_list(&spell(&list).unwrap()).unwrap(), list);
        assert_eq!(shown(list), "me@b*2 ::2*3 c*3");
    }

    #[test]
    fn names_unite_unless_they_contradict_each_other() {
        assert_eq!(unite("a", "me@A.site").as_deref(), Some("me@a"));
        assert_eq!((unite("a.one", "a.two"), unite("me@a", "you@a")), (None, None));
        assert_ne!(short_name("10.0.0.1"), short_name("10.0.0.2"));
    }

    #[test]
    fn a_bad_line_is_named() {
        for line in ["a:0", "a:x", "a slots=", "a 4", "a:2 slots=3", "-oProxyCommand=x", "a;b", "a,b", "[::1]4"] {
            assert!(parse_file(&format!("ok\r\n\n{line}\n")).unwrap_err().starts_with("line 3: "), "{line}");
        }
        assert_eq!(parse_file("# nothing\n").unwrap_err(), "it names no host");
    }

    #[test]
    fn ranks_fill_slots_or_go_round() {
        let dealt = |round_robin| deal(&[('a', 2), ('b', 4), ('a', 1)], round_robin).take(10).collect::<String>();
        assert_eq!((dealt(false), dealt(true)), ("aabbbbaaab".into(), "abababbaba".into()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_crashes_the_parsers(text in r"([ab\[\]:=,#()x \n\-é]|[0-9][\]\-,\n)]|slots){0,16}") {
            for slots in [parse_file(&text), parse_list(&text)].into_iter().flatten().flatten() {
                prop_assert!(slots.count > 0 && !slots.host.is_empty() && !slots.host.starts_with('-'));
            }
        }
    }
}
