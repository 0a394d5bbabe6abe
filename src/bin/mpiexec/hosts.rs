//! Lists of hosts, from the command line, a host file or a Slurm allocation, and how ranks are dealt onto them.

use std::net::IpAddr;
use std::path::Path;

/// A host, and how many consecutive ranks it takes at its turn. A list may name a host more than once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slots {
    pub host: String,
    pub count: u32,
}

/// More ranks or hosts than this are a slip of the finger.
pub const MOST: u32 = 1 << 24;

pub fn positive(text: &str) -> Option<u32> {
    text.parse().ok().filter(|number| (1..=MOST).contains(number))
}

/// Reads `a,b:4`.
pub fn parse_list(text: &str) -> Result<Vec<Slots>, String> {
    let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let list: Vec<_> = entries.map(parse_entry).collect::<Result<_, _>>()?;
    if list.is_empty() { Err(format!("\"{text}\" names no host")) } else { Ok(list) }
}

pub fn read_file(path: &Path) -> Result<Vec<Slots>, String> {
    let bytes =
        std::fs::read(path).map_err(|cause| format!("cannot read the host file {}: {cause}", path.display()))?;
    parse_file(&decode(&bytes)).map_err(|why| format!("{}: {why}", path.display()))
}

/// Windows tools write UTF-16, or put a byte order mark before UTF-8.
fn decode(bytes: &[u8]) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    text.replace('\u{feff}', "").replace("\r\n", "\n")
}

fn parse_file(text: &str) -> Result<Vec<Slots>, String> {
    let lines = (1..).zip(text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default().trim()));
    let parse = |(number, line)| parse_entry(line).map_err(|why| format!("line {number}: {why}"));
    let list: Vec<_> = lines.filter(|(_, line)| !line.is_empty()).map(parse).collect::<Result<_, _>>()?;
    if list.is_empty() { Err("the file names no host".to_owned()) } else { Ok(list) }
}

/// Reads `host`, `host:4` or `host slots=4`.
fn parse_entry(entry: &str) -> Result<Slots, String> {
    let bad = |why: &str| format!("\"{}\": {why}", entry.escape_debug());
    let tight = entry.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let mut words = tight.split_whitespace();
    let (host, mut count) = split_count(words.next().unwrap_or_default());
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
    if host.parse::<IpAddr>().is_err() && (host.is_empty() || host.starts_with('-') || !host.chars().all(is_name)) {
        return Err(bad("this is not a host name"));
    }
    let mut most = None;
    for word in words {
        match word.to_ascii_lowercase().split_once('=').map(|(key, _)| (key, &word[key.len() + 1..])) {
            Some(("slots" | "cpu" | "count", value)) if count.is_none() => count = Some(value),
            Some(("max_slots" | "max-slots", value)) => most = Some(value),
            _ => return Err(bad("expected HOST, HOST:COUNT or HOST slots=COUNT")),
        }
    }
    let count =
        count.or(most).map_or(Some(1), positive).ok_or_else(|| bad("the count must be a whole number above 0"))?;
    Ok(Slots { host: host.to_owned(), count })
}

fn split_count(word: &str) -> (&str, Option<&str>) {
    if let Some((address, rest)) = word.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        return (address, (!rest.is_empty()).then(|| rest.strip_prefix(':').unwrap_or_default()));
    }
    word.split_once(':')
        .filter(|_| word.parse::<IpAddr>().is_err())
        .map_or((word, None), |(host, count)| (host, Some(count)))
}

/// The hosts of the Slurm allocation that we run in, if any.
pub fn slurm_allocation() -> Result<Option<Vec<Slots>>, String> {
    let first_of = |names: [&str; 2]| names.into_iter().find_map(|name| std::env::var(name).ok());
    let Some(nodes) = first_of(["SLURM_JOB_NODELIST", "SLURM_NODELIST"]) else { return Ok(None) };
    let tasks = first_of(["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]).unwrap_or_default();
    let list = parse_slurm(&nodes, &tasks);
    list.map(Some).ok_or_else(|| format!("cannot read Slurm's allocation: nodes \"{nodes}\", tasks \"{tasks}\""))
}

/// Reads `node[01-03,7],other` and `2(x3),1`. Nodes beyond the counts get one slot.
fn parse_slurm(nodes: &str, tasks: &str) -> Option<Vec<Slots>> {
    let mut depth = 0;
    let is_separator = |c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    };
    let hosts = nodes.split(is_separator).map(expand).collect::<Option<Vec<_>>>()?.concat();
    let counts = tasks.split_terminator(',').map(|run| {
        let (count, times) = run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
        Some(std::iter::repeat_n(positive(count)?, positive(times)? as usize))
    });
    let counts = counts.collect::<Option<Vec<_>>>()?.into_iter().flatten().chain(std::iter::repeat(1));
    hosts.iter().zip(counts).map(|(host, count)| Some(Slots { count, ..parse_entry(host).ok()? })).collect()
}

fn expand(pattern: &str) -> Option<Vec<String>> {
    let Some((prefix, rest)) = pattern.split_once('[') else { return Some(vec![pattern.to_owned()]) };
    let (ranges, suffix) = rest.split_once(']')?;
    let suffixes = expand(suffix)?;
    let mut names = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (numbers, width) = (first.parse::<usize>().ok()?..last.parse::<usize>().ok()?.checked_add(1)?, first.len());
        if numbers.is_empty()
            || width > 20
            || numbers.len().saturating_mul(suffixes.len()) > MOST as usize - names.len()
        {
            return None;
        }
        names.extend(
            numbers.flat_map(|number| suffixes.iter().map(move |suffix| format!("{prefix}{number:0width$}{suffix}"))),
        );
    }
    Some(names)
}

/// The host of every slot, in the order in which ranks take them. More ranks start over.
pub fn dealing_order(list: &[Slots], round_robin: bool) -> Vec<&str> {
    let slots = list.iter().flat_map(|slots| std::iter::repeat_n(slots.host.as_str(), slots.count as usize));
    if !round_robin {
        return slots.collect();
    }
    let mut taken = std::collections::BTreeMap::<&str, (u32, usize)>::new();
    let turn_of = |host| {
        let next = taken.len();
        let turn = taken.entry(host).or_insert((0, next));
        turn.0 += 1;
        (*turn, host)
    };
    let mut turns: Vec<_> = slots.map(turn_of).collect();
    turns.sort();
    turns.into_iter().map(|(_, host)| host).collect()
}

/// Whether `name` means the host that calls itself `own`. No name is looked up.
pub fn is_local(name: &str, own: &str) -> bool {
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

    fn shown(list: Vec<Slots>) -> String {
        list.iter().map(|slots| format!("{}*{}", slots.host, slots.count)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn host_files_are_read_in_both_spellings_and_any_encoding() {
        let text = "\u{feff}# cluster\r\na:4\r\n\r\n  b\tSlots = 2 max_slots=9 # big\r\na\r\n[::2]:3\r\nfe80::1";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &wide, text.replace("\r\n", "\r").as_bytes()] {
            assert_eq!(shown(parse_file(&decode(bytes)).unwrap()), "a*4 b*2 a*1 ::2*3 fe80::1*1");
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        for line in ["a:0", "a:x", "a slots=", "a 4", "a:2 slots=3", "-oProxyCommand=x", "a;b", "a,b", "[::1]4"] {
            assert!(
                parse_file(&format!("ok\n\n{line}\n")).unwrap_err().starts_with(&format!("line 3: \"{line}\"")),
                "{line}"
            );
        }
        assert_eq!(parse_file("# nothing\n").unwrap_err(), "the file names no host");
    }

    #[test]
    fn slurm_lists_expand() {
        let list = parse_slurm("n[08-10,3],r[1-2]c[5],solo", "2(x3),4").unwrap();
        assert_eq!(shown(list), "n08*2 n09*2 n10*2 n3*4 r1c5*1 r2c5*1 solo*1");
        assert_eq!(
            (parse_slurm("n[1-", "1"), parse_slurm("n[1-99999999999]", "1"), parse_slurm("n", "x")),
            (None, None, None)
        );
    }

    #[test]
    fn ranks_fill_slots_or_go_round() {
        let list = parse_list("a:2,b:3,a").unwrap();
        assert_eq!(dealing_order(&list, false).concat(), "aabbba");
        assert_eq!(dealing_order(&list, true).concat(), "ababab");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_text_crashes_the_parsers(text in r"([ab\[\]:=,#()x \n\-é]|[0-9][\]\-,\n)]|slots){0,16}") {
            let lists = [parse_file(&text).ok(), parse_list(&text).ok(), parse_slurm(&text, ""), parse_slurm("a", &text)];
            for slots in lists.into_iter().flatten().flatten() {
                prop_assert!(slots.count > 0 && !slots.host.is_empty() && !slots.host.starts_with('-'));
            }
        }
    }
}
