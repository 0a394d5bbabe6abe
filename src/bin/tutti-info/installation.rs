//! The prefix that this program belongs to, and the libraries in it.

use std::path::PathBuf;
use tutti::error;
use tutti::error::Result;

pub struct Abi {
    pub name: &'static str,
    /// The real library. The ABI's other names are empty libraries that need it.
    pub library: &'static str,
}

pub const ABIS: &[Abi] = &[
    Abi { name: "MPI-5.0 standard", library: "libmpi_abi.so.1" },
    Abi { name: "MPICH", library: "libmpi.so.12" },
    Abi { name: "Open MPI", library: "libmpi.so.40" },
];

pub struct Installation {
    pub prefix: PathBuf,
}

impl Installation {
    pub fn find() -> Result<Installation> {
        let program = std::env::current_exe().map_err(|why| error!(Other, "cannot find my own file: {why}"))?;
        Ok(Installation { prefix: program.ancestors().nth(2).unwrap_or(&program).to_owned() })
    }

    /// The file that Tutti gives a program which asks for the library `name`.
    pub fn library(&self, name: &str) -> Option<PathBuf> {
        let folder = if name.starts_with("libmpi_abi.") { "lib" } else { "lib/tutti" };
        Some(self.prefix.join(folder).join(name)).filter(|path| path.is_file() && !name.contains('/'))
    }
}
