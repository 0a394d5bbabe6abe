//! Launchers that speak PMIx: Open MPI's `mpirun` and `srun --mpi=pmix`.

use super::Placement;
use super::launcher::Exchange;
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

impl Exchange for Client {
    fn placement(&self, size: u32) -> Result<Option<Placement>> {
        let hosts: Option<Vec<u32>> = (0..size).map(|rank| self.get_number(rank, "pmix.nodeid")).collect();
        Ok(hosts.map(Placement::new))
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
