//! The tables of flags and variables as `--help`, as a man page, and as the manual's Markdown.

use super::flags::{Flag, SECTIONS};
use super::vendor::VARIABLES;

const USAGE: &str = "mpiexec [FLAGS] PROGRAM [ARGUMENTS] [: [FLAGS] PROGRAM [ARGUMENTS]]...";
const SUMMARY: &str = "Runs programs built for the standard MPI ABI, for MPICH or for Open MPI, on Tutti. Every flag takes \
    one dash or two. `tutti-info` lists the `TUTTI_*` settings.";

/// Names, and what they do.
type Row = (Vec<String>, &'static str);

fn row(flag: &Flag) -> Row {
    let mut spellings: Vec<_> = flag.spellings.split(' ').map(String::from).collect();
    let gap = if flag.values.is_empty() || flag.values.starts_with('[') { "" } else { " " };
    spellings.last_mut().into_iter().for_each(|last| last.extend([gap, flag.values]));
    (spellings, flag.effect)
}

fn sections() -> impl Iterator<Item = (&'static str, Vec<Row>)> {
    let variables = VARIABLES.iter().map(|known| (known.names.split(' ').map(String::from).collect(), known.effect));
    let flags = SECTIONS.into_iter().map(|(title, flags)| (title, flags.iter().map(row).collect()));
    flags.chain([("Variables and MCA parameters", variables.collect())])
}

pub fn version() -> String {
    let dialects = "Takes the flags of Open MPI, of MPICH (HYDRA) and of Intel(R) MPI.";
    format!("mpiexec (Tutti) {}\n{dialects}\n", env!("CARGO_PKG_VERSION"))
}

/// Appends `text` in lines that start at column `indent`, beginning on the last line if that has room.
fn wrap(out: &mut String, indent: usize, text: &str) {
    const WIDTH: usize = 100;
    for (index, word) in text.replace('`', "").split_whitespace().enumerate() {
        let mut column = out.len() - out.rfind('\n').map_or(0, |end| end + 1);
        if column + word.len() >= WIDTH || (index == 0 && column > 0 && column + 2 > indent) {
            out.push('\n');
            column = 0;
        }
        out.extend([&" ".repeat(indent.saturating_sub(column).max(usize::from(column > 0))), word]);
    }
}

pub fn help() -> String {
    let mut out = format!("Usage: {USAGE}\n\n");
    wrap(&mut out, 0, SUMMARY);
    for (title, rows) in sections() {
        out += &format!("\n\n{title}");
        for (names, effect) in rows {
            out.push('\n');
            wrap(&mut out, 2, &names.join(", "));
            wrap(&mut out, 32, effect);
        }
    }
    out + "\n"
}

pub fn markdown() -> String {
    let table = |(title, rows): (&str, Vec<Row>)| {
        let rows = rows.iter().map(|(names, effect)| format!("| `{}` | {effect} |\n", names.join("`, `")));
        format!("| {title} | Effect |\n|---|---|\n{}", rows.collect::<String>())
    };
    sections().map(table).collect::<Vec<_>>().join("\n")
}

pub fn man_page() -> String {
    let roff = |text: &str| -> String {
        let text = text.replace('-', r"\-");
        text.split('`').zip([r"\fR", r"\fB"].iter().cycle()).flat_map(|(piece, font)| [font, piece]).collect()
    };
    let mut out = ".TH MPIEXEC 1 \"\" Tutti\n.SH NAME\nmpiexec, mpirun \\- start an MPI job\n".to_owned();
    out += &format!(".SH SYNOPSIS\n{USAGE}\n.SH DESCRIPTION\n{}\n", roff(SUMMARY));
    for (title, rows) in sections() {
        out += &format!(".SH {}\n", title.to_uppercase());
        for (names, effect) in rows {
            out += &format!(".TP\n{}\n{}\n", roff(&format!("`{}`", names.join("`, `"))), roff(effect));
        }
    }
    out
}
