//! The profile as one HTML page, which has no script and loads nothing.

use super::record::Record;
use super::summary::{self, Line, Summary};
use std::collections::BTreeMap;

/// A heat map has at most this many rows. Beyond that, neighbouring ranks share one.
const MOST_ROWS: u32 = 64;
/// The side of a heat map, and the margin for its labels, in pixels.
const SIDE: f64 = 448.0;
const MARGIN: f64 = 48.0;
const MOST_TICKS: u32 = 8;

pub(super) fn render(summary: &Summary) -> String {
    let command = escape(&summary.command());
    let headlines = summary.headlines().join("<br>");
    let (functions, sites) = (table(summary, &summary.functions), table(summary, &summary.sites));
    let messages = heat_map(summary, "Point-to-point messages", |record| &record.messages);
    let collectives = heat_map(summary, "Collectives, as called rather than as routed", |record| &record.collectives);
    let longest = summary.records.iter().map(|record| record.inside() + record.outside()).max().unwrap_or_default();
    let ranks: String = summary.records.iter().map(|record| rank_row(record, longest)).collect();
    let style = include_str!("page.css");
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>MPI profile of {command}</title>
<style>{style}</style>
<h1>MPI profile</h1>
<p><code>{command}</code></p>
<p>{headlines}</p>
<h2>Functions</h2>
<p class="note">Calls and bytes are totals of all ranks. Times are per rank. Imbalance is how far the longest is above the mean.</p>
<div class="wide"><table>{functions}</table></div>
<h2>Call sites</h2>
<div class="wide"><table class="sites">{sites}</table></div>
<h2>Traffic</h2>
<div class="maps">{messages}{collectives}</div>
<h2>Ranks</h2>
<div class="wide"><table>
<tr><th>host<th>rank<th><i class="outside"></i> outside MPI<th><i class="inside"></i> in MPI<th>
{ranks}</table></div>
</html>
"#
    )
}

fn escape(text: &str) -> String {
    text.chars().map(|c| if "<>&\"'".contains(c) { format!("&#{};", c as u32) } else { c.to_string() }).collect()
}

fn row(tag: &str, cells: impl IntoIterator<Item = String>) -> String {
    format!("<tr>{}\n", cells.into_iter().map(|cell| format!("<{tag}>{}", escape(&cell))).collect::<String>())
}

fn table(summary: &Summary, lines: &[Line]) -> String {
    let rows = summary.rows(lines).into_iter().enumerate();
    rows.map(|(number, cells)| row(if number == 0 { "th" } else { "td" }, cells)).collect()
}

fn rank_row(record: &Record, longest: u64) -> String {
    let (outside, inside) = (record.outside() as f64, record.inside() as f64);
    let bar =
        |class, time| format!(r#"<i class="{class}" style="width:{}"></i>"#, summary::percent(time, longest as f64));
    let cells =
        [record.heading.host.clone(), record.heading.rank.to_string(), summary::time(outside), summary::time(inside)];
    format!(r#"{}<td class="bar"><div>{}{}</div>"#, row("td", cells), bar("outside", outside), bar("inside", inside))
}

/// Divides the ranks among the rows, and likewise the columns, of a heat map.
struct Axis {
    ranks: u32,
    ranks_per_row: u32,
    rows: u32,
}

impl Axis {
    fn new(ranks: u32) -> Self {
        let ranks_per_row = ranks.div_ceil(MOST_ROWS);
        Self { ranks, ranks_per_row, rows: ranks.div_ceil(ranks_per_row) }
    }

    fn cell_side(&self) -> f64 {
        SIDE / f64::from(self.rows)
    }

    fn offset(&self, row: u32) -> f64 {
        MARGIN + f64::from(row) * self.cell_side()
    }

    fn name(&self, row: u32) -> String {
        match (row * self.ranks_per_row, ((row + 1) * self.ranks_per_row).min(self.ranks) - 1) {
            (first, last) if first == last => format!("rank {first}"),
            (first, last) => format!("ranks {first}-{last}"),
        }
    }

    fn ticks(&self) -> String {
        let tick = |row| {
            let (middle, edge, rank) =
                (self.offset(row) + self.cell_side() / 2.0, MARGIN - 12.0, row * self.ranks_per_row);
            format!(r#"<text x="{middle:.1}" y="{edge}">{rank}</text><text x="{edge}" y="{middle:.1}">{rank}</text>"#)
        };
        (0..self.rows).step_by(self.rows.div_ceil(MOST_TICKS) as usize).map(tick).collect()
    }
}

fn heat_map(summary: &Summary, title: &str, traffic: fn(&Record) -> &Vec<(u32, u64)>) -> String {
    let axis = Axis::new(summary.heading.size);
    let mut totals = BTreeMap::<(u32, u32), u64>::new();
    for record in summary.records {
        for &(to, bytes) in traffic(record) {
            *totals.entry((record.heading.rank / axis.ranks_per_row, to / axis.ranks_per_row)).or_default() += bytes;
        }
    }
    let Some(&most) = totals.values().max() else {
        return format!("<figure><figcaption>{title}</figcaption><p class=\"note\">None.</p></figure>");
    };
    let cell = |(&(from, to), &bytes): (&(u32, u32), &u64)| {
        let (x, y, side) = (axis.offset(to), axis.offset(from), axis.cell_side());
        // Any traffic at all must stand out from none.
        let opacity = 0.15 + 0.85 * bytes as f64 / most as f64;
        let (from, to) = (axis.name(from), axis.name(to));
        format!(
            r#"<rect x="{x:.1}" y="{y:.1}" width="{side:.1}" height="{side:.1}" opacity="{opacity:.2}"><title>{from} to {to}: {bytes} bytes</title></rect>"#
        )
    };
    let (cells, ticks, most) = (totals.iter().map(cell).collect::<String>(), axis.ticks(), summary::bytes(most));
    let (whole, middle) = (MARGIN + SIDE + 1.0, MARGIN + SIDE / 2.0);
    format!(
        r#"<figure><figcaption>{title}</figcaption>
<svg viewBox="0 0 {whole} {whole}" role="img" aria-label="{title}">
<rect class="frame" x="{MARGIN}" y="{MARGIN}" width="{SIDE}" height="{SIDE}"/>
<text x="{middle}" y="12">to rank</text><text transform="translate(12 {middle}) rotate(-90)">from rank</text>
{ticks}{cells}</svg>
<p class="note legend">1 B <i></i> {most}</p></figure>"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Ending, Heading};

    #[test]
    fn many_ranks_share_rows_and_no_traffic_is_lost() {
        let ring = |rank| Record {
            heading: Heading { rank, size: 1001, host: "<b>".to_owned(), ..Heading::default() },
            messages: vec![((rank + 1) % 1001, 10)],
            ..Record::default()
        };
        let page = render(&Summary::of(&(0..1001).map(ring).collect::<Vec<_>>(), Ending::Finalized));
        assert!(
            page.contains("ranks 0-15 to ranks 0-15: 150 bytes")
                && page.contains("ranks 992-1000 to ranks 0-15: 10 bytes")
        );
        assert!(!page.contains("<b>"));
    }
}
