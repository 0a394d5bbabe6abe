//! Config files: a program and its flags to a line, with the quotes, comments and continued lines of a shell.

use super::{Parser, Result};
use crate::limits;
use std::ffi::OsString;
use std::path::Path;

impl Parser {
    pub(super) fn config_file(&mut self) -> Result<()> {
        let path = self.value()?;
        if self.config.is_some() {
            return Err(format!("{} may be given once", self.flag));
        }
        let text = limits::read_text(Path::new(&path), "config file", limits::CONFIG_FILE_MIB)?;
        self.config = Some(words(&text).map_err(|why| format!("{}: {why}", path.display()))?);
        Ok(())
    }

    /// Returns whether a file was waiting to be read next.
    pub(super) fn enter_config_file(&mut self) -> bool {
        let Some(words) = self.config.as_mut().filter(|words| !words.is_empty()) else { return false };
        words.drain(..).rev().for_each(|word| self.words.push_front(word));
        // Beside a file, it is meant for all the file's programs.
        self.common_directory = self.app.directory.take().or(self.common_directory.take());
        true
    }
}

/// The file as a command line, with `:` between its programs.
pub(super) fn words(text: &str) -> Result<Vec<OsString>> {
    let mut all = Vec::new();
    for (number, line) in limits::numbered_lines(text).filter(|(_, line)| !line.starts_with('#')) {
        let (line, continues) = line.strip_suffix('\\').map_or((line, false), |start| (start, true));
        let words = shlex::split(line).ok_or_else(|| format!("line {number}: a quote is not closed"))?;
        if words.iter().any(|word| word.contains(['\0', char::REPLACEMENT_CHARACTER])) {
            return Err(format!("line {number} is not UTF-8 text; save the file as UTF-8"));
        }
        all.extend(words.into_iter().chain((!continues).then(|| ":".to_owned())).map(OsString::from));
    }
    all.dedup_by(|a, b| a == ":" && b == ":");
    all.pop_if(|last| last == ":");
    Ok(all)
}
