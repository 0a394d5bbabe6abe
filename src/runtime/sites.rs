//! The places where a program calls MPI, as reports quote them.

use super::protocol::Caller;
use super::symbols;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A call in the program's code.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    /// Such as `MPI_Recv`.
    pub function: String,
    pub caller: Option<Caller>,
}

/// Where a call in a report was made. Looking up its place is slow, and so is left to whoever prints it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Citation {
    /// What comes before the place, such as `rank 2 called MPI_Recv` on a line of its own.
    words: String,
    caller: Caller,
}

/// The functions and lines of callers, each looked up once.
pub struct Places(BTreeMap<Caller, String>);

impl Site {
    pub fn cite(&self) -> Option<Citation> {
        Some(Citation { words: format!("\n  {} was called", self.function), caller: self.caller.clone()? })
    }

    /// For a report that is about several ranks.
    pub fn cite_for(&self, rank: impl std::fmt::Display) -> Option<Citation> {
        Some(Citation { words: format!("\n  {rank} called {}", self.function), caller: self.caller.clone()? })
    }
}

impl Citation {
    /// For a report that is about one call, and names it. It stays one line.
    pub fn of(caller: Caller) -> Self {
        Self { words: ", called".to_owned(), caller }
    }
}

impl Places {
    pub fn of<'a>(callers: impl IntoIterator<Item = &'a Caller>) -> Self {
        let callers: Vec<_> = callers.into_iter().collect::<BTreeSet<_>>().into_iter().cloned().collect();
        let places = symbols::describe_all(&callers);
        Self(callers.into_iter().zip(places).collect())
    }

    pub fn cited_in<'a>(citations: impl IntoIterator<Item = &'a Citation>) -> Self {
        Self::of(citations.into_iter().map(|citation| &citation.caller))
    }

    pub fn name(&self, caller: Option<&Caller>) -> &str {
        caller.and_then(|caller| self.0.get(caller)).map_or("an unknown place", String::as_str)
    }

    /// `report`, followed by its citations.
    pub fn annotate(&self, report: &str, citations: &[Citation]) -> String {
        let line = |it: &Citation| format!("{} from {}", it.words, printable(self.name(Some(&it.caller))));
        let mut lines: Vec<_> = citations.iter().map(line).collect();
        lines.dedup();
        report.to_owned() + &lines.concat()
    }
}

/// [`Places::annotate`] for a single report.
pub fn annotate(report: &str, citations: &[Citation]) -> String {
    Places::cited_in(citations).annotate(report, citations)
}

/// The user's text, with nothing that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
