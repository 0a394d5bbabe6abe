//! Where the ranks' output goes, and what starts its lines.

use super::{Parser, Result, set};
use crate::limits::excerpt;

/// The patterns are those of `Head::fill_in`.
#[derive(Debug, Default)]
pub struct Output {
    pub tag: String,
    pub shows_time: bool,
    pub merges_streams: bool,
    /// For standard output and error.
    pub files: [Option<String>; 2],
    /// Whether what goes to a file is shown too.
    pub copies: bool,
    pub shows_exit_codes: bool,
}

pub const MPICH_TAG: &str = "[%k%r] ";
pub const OPEN_MPI_TAG: &str = "[%j,%r]<%s>: ";

impl Parser {
    pub(super) fn pattern(&mut self) -> Result<String> {
        let text = self.text()?;
        if text.replace("%%", "").split('%').skip(1).any(|rest| !rest.starts_with(['r', 'h', 'g', 'p', 't'])) {
            return Err(format!(
                "{} takes %r, %h, %g, %p, %t and %% in its pattern, not {}",
                self.flag,
                excerpt(&text)
            ));
        }
        Ok(text)
    }

    /// `PATH[:nocopy]`, followed by one of `endings` for each stream.
    fn output_files(&mut self, text: &str, endings: [&str; 2]) -> Result<()> {
        let mut parts = text.split(':');
        let path = parts.next().filter(|path| !path.is_empty()).ok_or_else(|| format!("{} needs a path", self.flag))?;
        self.options.output.files = endings.map(|ending| Some(path.replace('%', "%%") + ending));
        self.options.output.copies = true;
        parts.try_for_each(|word| {
            self.choose(word, &[("copy", true), ("nocopy", false)]).map(|copies| self.options.output.copies = copies)
        })
    }

    pub(super) fn output_directory(&mut self, text: &str) -> Result<()> {
        self.output_files(text, ["/%j/rank.%R/stdout", "/%j/rank.%R/stderr"])
    }

    pub(super) fn output(&mut self) -> Result<()> {
        type Item = fn(&mut Parser, &str) -> Result<()>;
        let tag: Item = |p, _| set(&mut p.options.output.tag, OPEN_MPI_TAG.to_owned());
        let merge: Item = |p, _| set(&mut p.options.output.merges_streams, true);
        let file: Item = |p, path| p.output_files(path, [".%j.%R.out", ".%j.%R.err"]);
        let items: [(&str, Item); 9] = [
            ("tag", tag),
            ("rank", |p, _| set(&mut p.options.output.tag, MPICH_TAG.to_owned())),
            ("timestamp", |p, _| set(&mut p.options.output.shows_time, true)),
            ("merge", merge),
            ("merge-stderr-to-stdout", merge),
            ("dir", Parser::output_directory),
            ("directory", Parser::output_directory),
            ("file", file),
            ("filename", file),
        ];
        self.text()?.split(',').try_for_each(|item| {
            let (name, value) = item.split_once('=').unwrap_or((item, ""));
            self.choose(name, &items)?(self, value)
        })
    }
}
