//! The profile for a terminal.

use super::summary::{Line, Summary};
use crate::runtime::sites::printable;

const MOST_SITES: usize = 20;

pub(super) fn render(summary: &Summary) -> String {
    let mut lines = vec![format!("tutti: profile of {}", summary.command())];
    lines.extend(summary.headlines());
    lines.extend(table(summary, &summary.functions));
    lines.push(String::new());
    let (shown, rest) = summary.sites.split_at(summary.sites.len().min(MOST_SITES));
    lines.extend(table(summary, shown));
    lines.extend((!rest.is_empty()).then(|| format!("{} call sites that took less time are left out.", rest.len())));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn table(summary: &Summary, lines: &[Line]) -> Vec<String> {
    let (rows, names) = (summary.rows(lines), 1 + usize::from(lines.iter().any(|line| line.place.is_some())));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let cell = |(column, cell): (usize, &String)| match column < names {
        true => format!("{cell:<0$}", width(column)),
        false => format!("{cell:>0$}", width(column)),
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ")).collect()
}
