//! Module files for flang. One version may refuse another's, and a package's builder cannot know which its users have.
//! So they are compiled when first needed, and kept in the user's cache.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io, process};

/// The directory of the modules in `source`, a file among `sources`, if the compiler is flang.
pub fn modules(compiler: &[OsString], sources: &Path, source: &str) -> Result<Option<PathBuf>, String> {
    let command = || {
        let mut command = Command::new(&compiler[0]);
        command.args(&compiler[1..]);
        command
    };
    let Some(version) = command().arg("--version").output().ok().map(|it| it.stdout).filter(|it| is_flang(it)) else {
        return Ok(None);
    };
    let texts = read_all(sources).map_err(|error| format!("cannot read {}: {error}", sources.display()))?;
    let mut key = DefaultHasher::new();
    (compiler, version, source, texts).hash(&mut key);
    let modules = cache()?.join(format!("{:016x}", key.finish()));
    if modules.is_dir() {
        return Ok(Some(modules));
    }
    // A parallel build, perhaps on several hosts, may get here many times at once. The first rename wins.
    let host = rustix::system::uname();
    let draft = modules.with_extension(format!("{}-{}", host.nodename().to_string_lossy(), process::id()));
    let unwritable = |error| format!("cannot keep flang's modules in {}: {error}; set XDG_CACHE_HOME", draft.display());
    fs::create_dir_all(&draft).map_err(unwritable)?;
    let compiled =
        command().args(["-fsyntax-only", "-w", "-module-dir"]).args([&draft, &sources.join(source)]).output();
    let kept = match compiled {
        Ok(it) if it.status.success() => fs::rename(&draft, &modules).map_err(unwritable),
        Ok(it) => Err(format!("flang cannot compile Tutti's modules:\n{}", String::from_utf8_lossy(&it.stderr))),
        Err(error) => Err(format!("cannot run flang: {error}")),
    };
    _ = fs::remove_dir_all(&draft);
    if modules.is_dir() { Ok(Some(modules)) } else { kept.map(|()| None) }
}

/// As in "Debian flang-new version 19.1.7". Classic Flang, another compiler, calls itself clang.
fn is_flang(version: &[u8]) -> bool {
    let text = String::from_utf8_lossy(version);
    text.lines().next().is_some_and(|line| line.contains("flang version") || line.contains("flang-new version"))
}

fn read_all(directory: &Path) -> io::Result<Vec<Vec<u8>>> {
    let mut texts = fs::read_dir(directory)?.map(|entry| fs::read(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    texts.sort();
    Ok(texts)
}

fn cache() -> Result<PathBuf, String> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = named.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.ok_or("there is no place for flang's modules; set XDG_CACHE_HOME")?.join("tutti/flang"))
}
