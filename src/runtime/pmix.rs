//! Launchers that speak PMIx: Open MPI's `mpirun` and `srun --mpi=pmix`.

use super::Placement;
use super::launcher::Exchange;
use super::wire::Wire;
use crate::error;
use crate::error::{Error, Result};
use crate::os::pmix::{Client, WHOLE_JOB};

const LIBRARY: &str = "libpmix.so.2";

/// Returns the client and the job's size.
pub fn connect() -> Result<(Client, u32)> {
    let client =
        Client::connect(LIBRARY).or_else(|cause| launchers_library().map_or(Err(cause), |file| Client::connect(&file)));
    let client =
        client.map_err(|cause| error!(Other, "the launcher speaks PMIx, which needs a working {LIBRARY}: {cause}"))?;
    let size = client.get_number(WHOLE_JOB, "pmix.job.size").filter(|&size| client.rank() < size);
    Ok((client, size.ok_or_else(|| error!(Other, "the launcher's PMIx server does not give the job's size"))?))
}

/// An Open MPI outside the system's directories brings its own.
fn launchers_library() -> Option<String> {
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", std::os::unix::process::parent_id())).ok()?;
    maps.lines().find(|line| line.contains(LIBRARY)).and_then(|line| Some(line[line.find('/')?..].to_owned()))
}

fn failed(cause: std::io::Error) -> Error {
    error!(Other, "{cause}")
}

/// Keys that start with `pmix` are the standard's, and ours must not meet another library's.
fn own_key(key: &str) -> String {
    format!("tutti.{key}")
}

/// The lowest rank that has no host yet is the first of the next one.
fn join_hosts(client: &Client, size: u32) -> Option<Placement> {
    let mut hosts = vec![None; size as usize];
    for first in 0..size {
        if hosts[first as usize].is_none() {
            for rank in Vec::<u32>::decode(&client.get_bytes(first, &own_key("neighbours"))?)? {
                *hosts.get_mut(rank as usize)? = Some(first);
            }
            hosts[first as usize]?;
        }
    }
    Some(Placement::new(hosts))
}

impl Exchange for Client {
    /// The first rank of each host publishes its neighbours, from which rank 0 puts the whole together.
    fn placement(&self, size: u32) -> Result<Option<Placement>> {
        let text = self.get_text(WHOLE_JOB, "pmix.lpeers").unwrap_or_default();
        let neighbours: Vec<u32> = text.split(',').filter_map(|rank| rank.trim().parse().ok()).collect();
        if (0..size).eq(neighbours.iter().copied()) {
            return Ok(Some(Placement::new((0..size).map(|_| 0))));
        }
        if neighbours.iter().min().is_none_or(|&first| first == self.rank()) {
            Exchange::put(self, "neighbours", &neighbours.encode())?;
        }
        Exchange::fence(self)?;
        if self.rank() == 0 {
            Exchange::put(self, "placement", &join_hosts(self, size).encode())?;
        }
        Exchange::fence(self)?;
        Ok(Exchange::get(self, 0, "placement")?.and_then(|bytes| Wire::decode(&bytes)).flatten())
    }

    fn appnum(&self) -> Result<Option<u32>> {
        Ok(self.get_number(self.rank(), "pmix.appnum"))
    }

    fn universe_size(&self) -> Result<Option<u32>> {
        Ok(self.get_number(WHOLE_JOB, "pmix.univ.size"))
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        self.put(&own_key(key), value).map_err(failed)
    }

    fn fence(&self) -> Result<()> {
        self.fence().map_err(failed)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.get_bytes(rank, &own_key(key)))
    }

    fn finalize(&self) -> Result<()> {
        self.finalize().map_err(failed)
    }

    fn abort(&self, status: u8) {
        // The process ends next, which tells the launcher as much if this does not.
        let _ = self.abort(status);
    }
}
