//! `--hosts`: each host's card, and each pair's latency and bandwidth, as a job of one rank on each host finds them.

use crate::Report;
use crate::installation::Installation;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tutti::comm::{self, Comm, ThreadLevel};
use tutti::datatype::Buffer;
use tutti::error;
use tutti::error::{Error, Result};
use tutti::os::{lock, process};
use tutti::pml::{self, Mode, Rank, Tag};
use tutti::runtime::wire::Wire;

/// Makes this program a rank of that job.
pub const RANK_FLAG: &str = "--tutti-measure";

const SHORT: usize = 8;
const LONG: usize = 4 << 20;
/// Of each length, for each pair.
const TIME: Duration = Duration::from_millis(50);

/// A host's name, the words for its card, and its microseconds and megabytes per second to the later hosts.
type Findings = (String, String, Vec<(u32, f64, f64)>);

/// `arguments` are a list of hosts, flags of `mpiexec`, or both. It returns only if that cannot be run.
pub fn launch(arguments: &[OsString], installation: &Installation) -> Error {
    let (mpiexec, own) = (installation.prefix.join("bin/mpiexec"), installation.prefix.join("bin/tutti-info"));
    let has_list = arguments.first().is_some_and(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let mut command = Command::new(&mpiexec);
    command.args(has_list.then_some("-hosts")).args(arguments).args(["-ppn", "1"]).arg(own).arg(RANK_FLAG);
    error!(Other, "cannot run {}: {}", mpiexec.display(), command.exec())
}

pub fn measure() -> Result<Report> {
    let _held = lock::acquire();
    comm::init(ThreadLevel::Single)?;
    let world = comm::world()?;
    let (me, size) = (world.rank().0, world.size() as u32);
    let mut figures = Vec::new();
    // In each round, the ranks whose numbers have one sum meet.
    for other in (0..size).map(|sum| (sum + size - me) % size) {
        if other != me {
            let (short, long) = (one_way(&world, Rank(other), SHORT)?, one_way(&world, Rank(other), LONG)?);
            figures.extend((me < other).then_some((other, short * 1e6, LONG as f64 / long / 1e6)));
        }
        world.team().barrier()?;
    }
    figures.sort_by_key(|figure| figure.0);
    let own: Findings = (process::host_name(), describe_card(), figures);
    let all = world.team().allgatherv_bytes(&own.encode())?;
    drop(world);
    comm::finalize()?;
    let hosts: Vec<Findings> = all.iter().filter_map(|bytes| Wire::decode(bytes)).collect();
    Ok(Report { lines: if me == 0 { tables(&hosts) } else { Vec::new() }, is_fine: true })
}

/// Half the median round trip, in seconds. The lower rank keeps the time, and ends with an empty message.
fn one_way(world: &Rc<Comm>, other: Rank, bytes: usize) -> Result<f64> {
    let (channel, buffer, tag) = (world.channel(), Buffer::from_bytes(vec![1; bytes]), Tag::user(0));
    let send = |buffer| pml::isend(channel, other, tag, buffer, Mode::Standard).wait();
    let receive =
        || pml::irecv(channel, Some(other), tag, &buffer).wait_with(|it| it.result().map(|()| it.status.bytes));
    if other.0 < world.rank().0 {
        while receive()? > 0 {
            send(&buffer)?;
        }
        return Ok(0.0);
    }
    let (mut times, began) = (Vec::new(), Instant::now());
    while times.len() < 5 || began.elapsed() < TIME {
        let sent = Instant::now();
        send(&buffer).and_then(|()| receive())?;
        times.push(sent.elapsed());
    }
    send(&Buffer::empty())?;
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64() / 2.0)
}

fn describe_card() -> String {
    let Some(route) = pml::fabric_route() else { return "none: the job has one host".to_owned() };
    let address = route.address.map(|address| address.to_string()).unwrap_or_default();
    let speed = if route.megabits > 0 { (route.megabits as f64 / 1e3).to_string() } else { "?".to_owned() };
    format!("{:<16}{:<16}{address:<18}{speed}", route.provider, route.interface)
}

fn tables(hosts: &[Findings]) -> Vec<String> {
    let width = hosts.iter().map(|host| host.0.len()).fold("host".len(), usize::max) + 2;
    let mut lines = vec![format!("{:<width$}{:<16}{:<16}{:<18}Gbit/s", "host", "provider", "interface", "address")];
    lines.extend(hosts.iter().map(|(name, card, _)| format!("{name:<width$}{card}")));
    lines.push(format!("\n{:<width$}{:<width$}{:>14}{:>18}", "from", "to", "latency (us)", "bandwidth (MB/s)"));
    for (name, _, figures) in hosts {
        let line = |&(other, latency, bandwidth): &(u32, f64, f64)| {
            format!("{name:<width$}{:<width$}{latency:>14.2}{bandwidth:>18.1}", hosts[other as usize].0)
        };
        lines.extend(figures.iter().map(line));
    }
    lines
}
