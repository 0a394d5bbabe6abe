//! The profile for a terminal.

use super::summary::{COLUMNS, Summary};

pub(super) fn render(summary: &Summary) -> String {
    let rows: Vec<_> = [COLUMNS.map(str::to_owned)].into_iter().chain(summary.rows()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or_default();
    let command: String = summary.command.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    let mut lines = vec![format!("tutti: profile of {command}")];
    lines.extend(summary.headlines());
    lines.extend(rows.iter().map(|row| {
        let figures = row.iter().enumerate().skip(1).map(|(column, cell)| format!("  {cell:>0$}", width(column)));
        format!("{:<1$}", row[0], width(0)) + &figures.collect::<String>()
    }));
    lines.join("\n") + "\n"
}
