//! The profile of `--profile`: the journal that each rank keeps, and the reports that are made of all of them.
//!
//! The first rank reports at `MPI_Finalize`. If the job never gets there, `mpiexec` does.

mod journal;
mod json;
mod output;
mod page;
mod record;
mod summary;
mod text;
mod timeline;

pub use journal::{Journal, Route, read_both_clocks};
pub use output::Output;
pub use record::{Ending, Heading, LateSender, Record, Span};

use crate::runtime::sites::printable;
use output::Format;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use summary::Summary;

/// Writes the files that were asked for, and returns the lines for the user. The records are of one job, by rank.
pub fn report(records: &[Record], ending: Ending) -> String {
    let Some(first) = records.first() else { return String::new() };
    let (summary, outputs) = (Summary::of(records, ending), &first.heading.outputs);
    let (mut lines, mut needs_table) = (String::new(), outputs.is_empty());
    for Output { format, path } in outputs {
        let (noun, name) = (format.noun(), printable(&path.to_string_lossy()));
        match write(&summary, *format, path.as_ref()) {
            Ok(()) => lines += &format!("tutti: the {noun} is in {name}\n"),
            Err(cause) => {
                lines += &format!("tutti: profile: cannot write {name}: {cause}\n");
                needs_table = true;
            }
        }
    }
    if needs_table { text::render(&summary) + &lines } else { lines }
}

fn write(summary: &Summary, format: Format, path: &Path) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    match format {
        Format::Page => file.write_all(page::render(summary).as_bytes())?,
        Format::Json => json::write(summary, &mut file)?,
        Format::Timeline => timeline::write(summary, &mut file)?,
    }
    file.flush()
}
