//! The core's build script: makes all that is linked with the core run on glibc 2.28, whichever glibc links it.
//!
//! glibc 2.34 took in `libpthread` and `libdl`, and gave their functions a new version, which a linker prefers. It also
//! keeps the old versions and the two files, for the programs of that time. So the linker is shown stubs of the two
//! libraries as they were, and `compat.c` for the few other functions. It finds them all through a linker script in the
//! place of `libpthread.so`, which Rust's standard library names before the C library.

use elf::ElfBytes;
use elf::abi::STT_FUNC;
use elf::endian::AnyEndian;
use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The numbers of a symbol version, such as `GLIBC_2.2.5`.
type Version = Vec<u32>;

const OLDEST_GLIBC: &[u32] = &[2, 28];
const COMPAT: &str = "tools/packaging/glibc/compat.c";

/// Rust's standard library calls these only where they exist. Even a weak reference demands its version, so a stub
/// defines them with none.
const OPTIONAL: [&str; 5] = [
    "gettid",
    "pidfd_getpid",
    "pidfd_spawnp",
    "posix_spawn_file_actions_addchdir",
    "posix_spawn_file_actions_addchdir_np",
];

fn compiler() -> Command {
    Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()))
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn parse(name: &str) -> Option<Version> {
    name.strip_prefix("GLIBC_")?.split('.').map(|number| number.parse().ok()).collect()
}

/// The functions that the oldest glibc has only in an earlier version than today's, with that version's name.
fn earlier_versions(libc: &Path) -> Result<BTreeMap<String, String>> {
    let bytes = fs::read(libc)?;
    let file = ElfBytes::<AnyEndian>::minimal_parse(&bytes)?;
    let (symbols, names) = file.dynamic_symbol_table()?.ok_or("the C library has no symbols")?;
    let definitions = file.symbol_version_table()?.ok_or("the C library has no versions")?;
    let mut functions = BTreeMap::<&str, BTreeMap<Version, &str>>::new();
    for (index, symbol) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.st_symtype() == STT_FUNC) {
        if let Some(name) = definitions.get_definition(index)?.and_then(|mut it| it.names.next()).transpose()? {
            functions.entry(names.get(symbol.st_name as usize)?).or_default().extend(parse(name).zip(Some(name)));
        }
    }
    let earlier = |(function, versions): (&str, BTreeMap<Version, &str>)| {
        let is_new = |version: &Version| **version > *OLDEST_GLIBC;
        let (_, name) = versions.iter().rfind(|(version, _)| !is_new(version))?;
        versions.keys().any(is_new).then(|| (function.into(), name.to_string()))
    };
    Ok(functions.into_iter().filter_map(earlier).collect())
}

/// Links a library of empty functions. Cargo puts `folder` on the loader's path, so the file is not called `soname`.
fn stub(folder: &Path, soname: &str, versioned: &[(&String, &String)], plain: &[&str]) -> Result<PathBuf> {
    let mut nodes = BTreeMap::<_, String>::new();
    for (function, version) in versioned {
        *nodes.entry(version).or_default() += &format!("{function}; ");
    }
    let functions = versioned.iter().map(|(function, _)| function.as_str()).chain(plain.iter().copied());
    let [source, script, library] = ["c", "map", "stub"].map(|suffix| folder.join(format!("{soname}.{suffix}")));
    fs::write(&source, functions.map(|name| format!("void {name}(void) {{}}\n")).collect::<String>())?;
    fs::write(&script, nodes.iter().map(|(node, names)| format!("{node} {{ {names}}};\n")).collect::<String>())?;
    run(compiler()
        .args(["-shared", "-fPIC", "-nostdlib", "-fno-builtin", &format!("-Wl,-soname,{soname}")])
        .args(["-Xlinker", &format!("--version-script={}", script.display()), "-o"])
        .args([&library, &source]))?;
    Ok(library)
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={COMPAT}");
    let libc = PathBuf::from(run(compiler().arg("-print-file-name=libc.so.6"))?.trim_end());
    if env::var("CARGO_CFG_TARGET_ENV")? != "gnu" || !libc.is_absolute() {
        return Ok(());
    }
    let earlier = earlier_versions(&libc)?;
    // The earliest version of all, which differs among processors. Before 2.34 it is the only one, and the real
    // `libpthread` must not be hidden.
    let Some(first_version) = earlier.get("__libc_start_main") else { return Ok(()) };

    let folder = PathBuf::from(env::var("OUT_DIR")?);
    let starting = |prefix| earlier.iter().filter(|(function, _)| function.starts_with(prefix)).collect::<Vec<_>>();
    let threads = stub(&folder, "libpthread.so.0", &[starting("pthread_"), starting("sem_")].concat(), &OPTIONAL)?;
    let loader = stub(&folder, "libdl.so.2", &starting("dl"), &[])?;
    let compat = folder.join("compat.o");
    let define = format!("-DFIRST_VERSION=\"{first_version}\"");
    run(compiler().args(["-c", "-O2", "-fPIC", "-ffunction-sections", &define, COMPAT, "-o"]).arg(&compat))?;
    fs::write(folder.join("libpthread.so"), format!("INPUT({compat:?} AS_NEEDED({threads:?} {loader:?}))\n"))?;
    println!("cargo::rustc-link-search=native={}", folder.display());
    Ok(())
}
