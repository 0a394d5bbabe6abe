//! Finds what a mistyped word was meant to be.

/// The candidate that takes the fewest edits to reach, ignoring case.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        strsim::normalized_damerau_levenshtein(&typed, &candidate) + strsim::jaro_winkler(&typed, &candidate)
    };
    candidates.into_iter().map(|word| (likeness(word), word)).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}
