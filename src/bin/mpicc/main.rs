//! The compiler wrappers: run the system's compiler with Tutti's header and library.
//!
//! One program serves all languages, and tells them apart by its own name. Build systems ask it for its flags with
//! MPICH's options (`-show`, `-compile-info`, `-link-info`) or Open MPI's (`--showme:compile` and the like).

mod flang;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

struct Language {
    compiler: &'static str,
    /// Variables that name another compiler: Tutti's, then those that users know from MPICH and Open MPI.
    variables: [&'static str; 3],
    options: &'static [&'static str],
}

const C: Language = Language { compiler: "cc", variables: ["TUTTI_CC", "MPICH_CC", "OMPI_CC"], options: &["-cc="] };
const CXX: Language =
    Language { compiler: "c++", variables: ["TUTTI_CXX", "MPICH_CXX", "OMPI_CXX"], options: &["-cxx="] };
const FORTRAN: Language = Language {
    compiler: "gfortran",
    variables: ["TUTTI_FC", "MPICH_FC", "OMPI_FC"],
    options: &["-fc=", "-f90=", "-f77="],
};

struct Abi {
    /// As `--abi` takes it.
    name: &'static str,
    /// Directories under the prefix.
    include: &'static str,
    lib: &'static str,
    /// The source of its Fortran modules, in [`MODULE_SOURCES`].
    modules: &'static str,
    /// As `-l` takes it.
    library: &'static str,
    /// The other names by which libraries ask for this ABI. A program's run path does not serve its libraries, so the
    /// program loads them all, and the loader never looks for a vendor's.
    other_names: &'static [&'static str],
}

/// A directory under the prefix.
const MODULE_SOURCES: &str = "share/tutti/fortran";

const ABIS: [Abi; 3] = [
    Abi {
        name: "standard",
        include: "include",
        lib: "lib",
        modules: "modules.f90",
        library: "mpi_abi",
        other_names: &[],
    },
    Abi {
        name: "mpich",
        include: "include/tutti/mpich",
        lib: "lib/tutti",
        modules: "modules_mpich.f90",
        library: "mpi_mpich",
        other_names: &[
            "libmpich.so.12",
            "libmpifort.so.12",
            "libmpichfort.so.12",
            "libmpicxx.so.12",
            "libmpichcxx.so.12",
        ],
    },
    Abi {
        name: "openmpi",
        include: "include/tutti/openmpi",
        lib: "lib/tutti",
        modules: "modules_openmpi.f90",
        library: "mpi_openmpi",
        other_names: &[
            "libmpi_mpifh.so.40",
            "libmpi_usempif08.so.40",
            "libmpi_usempi_ignore_tkr.so.40",
            "libmpi_cxx.so.40",
        ],
    },
];

/// What makefiles and pkg-config call MPI's libraries. Each means the wrapper's own, whatever else is installed.
const MPI_LIBRARIES: [&str; 12] = [
    "mpi",
    "mpi_abi",
    "mpich",
    "mpicxx",
    "mpichcxx",
    "mpifort",
    "mpifort_abi",
    "mpichfort",
    "mpi_cxx",
    "mpi_mpifh",
    "mpi_usempif08",
    "mpi_usempi_ignore_tkr",
];

impl Abi {
    fn named(name: &str, source: &str) -> Result<&'static Self, String> {
        let found = ABIS.iter().find(|abi| abi.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("{source}={name} names no ABI; choose standard, mpich or openmpi"))
    }

    fn link_options(&self, lib: &Path) -> Vec<OsString> {
        let mut options = vec![joined("-L", lib), joined("-Wl,-rpath,", lib), format!("-l{}", self.library).into()];
        if !self.other_names.is_empty() {
            // One word, which build systems cannot reorder.
            let mut word = OsString::from("-Wl,--push-state,--no-as-needed");
            word.extend(self.other_names.iter().map(|name| joined(",", &lib.join(name))));
            word.push(",--pop-state");
            options.push(word);
        }
        options
    }
}

/// Options with which a compiler stops before linking.
const NO_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// The options of gfortran, flang and Intel's compilers that give default integers 8 bytes.
const WIDE_INTEGERS: [&str; 3] = ["-fdefault-integer-8", "-finteger-4-integer-8", "-i8"];

/// Since version 10, gfortran needs this for a file that passes buffers of two types to one call of `mpif.h`.
const ALLOW_MISMATCH: &str = "-fallow-argument-mismatch";

struct Invocation {
    abi: &'static Abi,
    compiler: Vec<OsString>,
    arguments: Vec<OsString>,
    /// What to print in place of compiling.
    query: Option<String>,
}

impl Invocation {
    fn parse(language: &Language, words: impl Iterator<Item = OsString>) -> Result<Self, String> {
        let chosen = language.variables.iter().filter_map(|name| env::var(name).ok()).find(|name| !name.is_empty());
        let mut compiler = chosen.unwrap_or(language.compiler.into());
        let (mut arguments, mut query, mut abi) = (Vec::new(), None, None);
        let is_mpi = |name: &str| MPI_LIBRARIES.contains(&name);
        let mut words = words.peekable();
        while let Some(word) = words.next() {
            let text = word.to_str().unwrap_or_default();
            let option = text.strip_prefix("--").or(text.strip_prefix('-')).unwrap_or_default().replace('_', "-");
            if let Some(name) = language.options.iter().find_map(|option| text.strip_prefix(option)) {
                compiler = name.into();
            } else if let Some(name) = text.strip_prefix("--abi=") {
                abi = Some(Abi::named(name, "--abi")?);
            } else if text == "--abi" {
                abi = Some(Abi::named(&words.next().unwrap_or_default().to_string_lossy(), "--abi")?);
            } else if text.strip_prefix("-l").is_some_and(is_mpi)
                || text == "-l" && words.next_if(|name| name.to_str().is_some_and(is_mpi)).is_some()
            {
                // The wrapper's library comes last in any case.
            } else if ["show", "showme", "compile-info", "link-info"].contains(&&*option)
                || option.starts_with("showme:")
            {
                query = Some(option);
            } else {
                arguments.push(word);
            }
        }
        let abi = match (abi, env::var_os("TUTTI_ABI").filter(|name| !name.is_empty())) {
            (Some(abi), _) => abi,
            (None, Some(name)) => Abi::named(&name.to_string_lossy(), "TUTTI_ABI")?,
            (None, None) => &ABIS[0],
        };
        Ok(Self { abi, compiler: compiler.split_whitespace().map(OsString::from).collect(), arguments, query })
    }

    fn refuse_wide_integers(&self) -> Result<(), String> {
        let words = || self.compiler.iter().chain(&self.arguments);
        for option in WIDE_INTEGERS {
            let negation = option.replacen("-f", "-fno-", 1);
            if words().rfind(|word| *word == option || **word == *negation).is_some_and(|word| word == option) {
                return Err(format!(
                    "{option} gives default integers 8 bytes, but those of MPI's calls and of MPI_INTEGER have 4; \
                     compile without it, and declare long integers as INTEGER(KIND=8)"
                ));
            }
        }
        Ok(())
    }

    /// Other compilers, and older versions of gfortran, fail on the option or warn of it.
    fn takes_allow_mismatch(&self) -> bool {
        let trial = Command::new(&self.compiler[0])
            .args(&self.compiler[1..])
            .args([ALLOW_MISMATCH, "-fsyntax-only", "-ffree-form", "-x", "f95", "/dev/null"])
            .output();
        trial.is_ok_and(|trial| trial.status.success() && trial.stderr.is_empty())
    }

    fn links(&self) -> bool {
        let is_version_query = self.query.is_none() && self.arguments.iter().all(|word| word == "-v");
        !is_version_query && !self.arguments.iter().any(|word| NO_LINK.iter().any(|option| word == option))
    }
}

fn joined(option: &str, path: &Path) -> OsString {
    [option.as_ref(), path.as_os_str()].into_iter().collect()
}

fn quoted(word: &OsString) -> String {
    let word = word.to_string_lossy();
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_=+,./:@%".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn run() -> Result<(), String> {
    let program = env::current_exe().map_err(|error| format!("cannot find its own file: {error}"))?;
    let prefix = program.ancestors().nth(2).ok_or("is not in the bin directory of an installation")?;
    let language = match program.file_name().and_then(|name| name.to_str()) {
        Some("mpicxx" | "mpic++" | "mpiCC") => &CXX,
        Some("mpifort" | "mpif90" | "mpif77") => &FORTRAN,
        _ => &C,
    };
    let invocation = Invocation::parse(language, env::args_os().skip(1))?;
    if invocation.compiler.is_empty() {
        return Err("the compiler's name is blank".into());
    }
    let abi = invocation.abi;
    let (include, lib) = (prefix.join(abi.include), prefix.join(abi.lib));
    if !include.is_dir() {
        return Err(format!("this installation lacks the ABI {}: there is no {}", abi.name, include.display()));
    }
    let (mut includes, mut options) = (vec![include], None);
    if language.compiler == FORTRAN.compiler {
        invocation.refuse_wide_integers()?;
        if invocation.takes_allow_mismatch() {
            options = Some(ALLOW_MISMATCH.into());
        } else if let Some(modules) = flang::modules(&invocation.compiler, &prefix.join(MODULE_SOURCES), abi.modules)? {
            // Before gfortran's files, which have the same names.
            includes.insert(0, modules);
        }
    }
    let compile: Vec<_> = includes.iter().map(|include| joined("-I", include)).chain(options).collect();
    let link = abi.link_options(&lib);
    let command = |links: bool| {
        [&invocation.compiler[..], &compile, &invocation.arguments, if links { &link } else { &[] }].concat()
    };
    let shown = match invocation.query.as_deref() {
        None => {
            let command = command(invocation.links());
            let error = Command::new(&command[0]).args(&command[1..]).exec();
            return Err(format!("cannot run {}: {error}; set {}", quoted(&command[0]), language.variables[0]));
        }
        Some("show" | "showme") => command(invocation.links()),
        Some("compile-info") => command(false),
        Some("link-info") => command(true),
        Some("showme:command") => invocation.compiler.clone(),
        Some("showme:compile") => compile,
        Some("showme:link") => link,
        Some("showme:incdirs") => includes.into_iter().map(Into::into).collect(),
        Some("showme:libdirs") => vec![lib.into()],
        Some("showme:libs") => vec![abi.library.into()],
        Some("showme:version") => vec!["Tutti".into(), env!("CARGO_PKG_VERSION").into()],
        Some(other) => {
            return Err(format!("--{other} is unknown; try compile, link, incdirs, libdirs, libs or version"));
        }
    };
    println!("{}", shown.iter().map(quoted).collect::<Vec<_>>().join(" "));
    Ok(())
}

fn main() -> ExitCode {
    let Err(message) = run() else { return ExitCode::SUCCESS };
    eprintln!("{}: {message}", env::args().next().unwrap_or_default());
    ExitCode::FAILURE
}
