//! Follows a program's libraries as the loader would under Tutti, and checks its imports against Tutti's exports.

use crate::Report;
use crate::elf_file::ElfFile;
use crate::installation::{ABIS, Installation};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use tutti::error::Result;
use tutti::{ensure, error};

/// The files that would be loaded.
#[derive(Default)]
struct Survey {
    /// Each of Tutti's names that is asked for, with the file that first does so.
    ours: BTreeMap<String, PathBuf>,
    /// Libraries that are nowhere to be found, or that belong to an MPI whose ABI Tutti does not have.
    obstacles: Vec<String>,
    imports: BTreeMap<String, PathBuf>,
    exports: HashSet<String>,
}

impl Survey {
    fn of(program: &Path, installation: &Installation) -> Result<Survey> {
        let (mut survey, mut seen) = (Survey::default(), BTreeSet::new());
        let mut unread = vec![(program.to_owned(), ElfFile::read(program)?)];
        let places = library_places(program, !unread[0].1.needed.is_empty())?;
        while let Some((path, file)) = unread.pop() {
            for name in file.needed.into_iter().filter(|name| seen.insert(name.clone())) {
                if let Some(found) = survey.locate(name, &path, installation, &places) {
                    unread.push((found.clone(), ElfFile::read(&found)?));
                }
            }
            for name in file.imports.into_iter().filter(|name| belongs_to_mpi(name)) {
                survey.imports.entry(name).or_insert_with(|| path.clone());
            }
            survey.exports.extend(file.exports);
        }
        Ok(survey)
    }

    fn locate(&mut self, name: String, user: &Path, installation: &Installation, places: &Places) -> Option<PathBuf> {
        if let Some(path) = installation.library(&name) {
            self.ours.insert(name, user.to_owned());
            return Some(path);
        }
        let user = user.display();
        if ["libmpi.so", "libmpich.so", "libmpi_abi.so"].iter().any(|start| name.starts_with(start)) {
            self.obstacles.push(format!("{user} needs {name}, an MPI library that Tutti does not replace"));
            return None;
        }
        // A file that is needed under two names is listed under the first only.
        let found = places.get(&name)?.clone();
        if found.is_none() {
            self.obstacles.push(format!("{user} needs {name}, which was not found"));
        }
        found
    }
}

/// Where the system's loader finds each library, if it does.
type Places = BTreeMap<String, Option<PathBuf>>;

/// `ldd` runs none of the program's code.
fn library_places(program: &Path, needs_any: bool) -> Result<Places> {
    let listing =
        Command::new("ldd").arg("--").arg(program).output().map_err(|why| error!(Io, "cannot run ldd: {why}"))?;
    let complaint = String::from_utf8_lossy(&listing.stderr);
    // It also fails on a static program, which needs nothing.
    ensure!(listing.status.success() || !needs_any, Io, "ldd cannot list the libraries: {}", complaint.trim());
    let listing = String::from_utf8_lossy(&listing.stdout);
    let missing = listing.lines().filter_map(|line| line.trim().strip_suffix(" => not found"));
    let mut places: Places = missing.map(|name| (name.to_owned(), None)).collect();
    for (line, _address) in listing.lines().filter_map(|line| line.trim().rsplit_once(" (0x")) {
        // The loader itself, and a library that is asked for by its path, are listed without a name.
        let (name, path) = line.split_once(" => ").unwrap_or((line, line));
        for name in [name, name.rsplit('/').next().unwrap_or(name)] {
            places.insert(name.to_owned(), Some(PathBuf::from(path)));
        }
    }
    Ok(places)
}

/// By the prefixes of MPI libraries' C and Fortran names, and the mangled C++ namespaces.
fn belongs_to_mpi(symbol: &str) -> bool {
    let name = symbol.trim_start_matches('_').to_ascii_lowercase();
    let is_cxx =
        symbol.starts_with("_Z") && ["N3MPI", "NK3MPI", "N4PMPI", "NK4PMPI"].iter().any(|part| symbol.contains(part));
    is_cxx || ["mpi", "pmpi", "ompi", "opal_", "qmpi"].iter().any(|prefix| name.starts_with(prefix))
}

/// A name without a slash is looked for in this folder, then in `PATH`.
fn find_program(name: &OsStr) -> PathBuf {
    let given = PathBuf::from(name);
    if given.exists() || name.as_encoded_bytes().contains(&b'/') {
        return given;
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file()).unwrap_or(given)
}

pub fn examine(name: &OsStr, installation: &Installation) -> Result<Report> {
    let program = find_program(name);
    let Survey { ours, mut obstacles, imports, exports } = Survey::of(&program, installation)?;
    let program = program.display();
    let abis: Vec<_> = ABIS.iter().filter(|abi| ours.contains_key(abi.library)).collect();
    let mut lines: Vec<_> = abis.iter().map(|abi| format!("{program} needs the {} ABI", abi.name)).collect();
    for (name, user) in ours.iter().filter(|(_, user)| !user.starts_with(installation.prefix.join("lib/tutti"))) {
        lines.push(format!("  {name}, asked for by {}", user.display()));
    }
    if abis.len() > 1 {
        obstacles.push("libraries of different ABIs cannot work in one process".to_owned());
    }
    if !abis.is_empty() {
        let missing = imports.iter().filter(|(name, _)| !exports.contains(*name));
        obstacles.extend(missing.map(|(name, user)| format!("{} imports {name}, which Tutti lacks", user.display())));
    }
    match (obstacles.is_empty(), abis.is_empty()) {
        (true, true) => lines.push(format!("{program} is linked to no shared MPI library; it may load one as it runs")),
        (true, false) => lines.push(format!("Tutti has all {} of its MPI imports", imports.len())),
        (false, _) => lines.extend(obstacles.iter().map(|obstacle| format!("Problem: {obstacle}"))),
    }
    Ok(Report { lines, is_fine: obstacles.is_empty() })
}
