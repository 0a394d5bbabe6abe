//! Which files a profile goes to.

use serde::{Deserialize, Serialize};
use std::ffi::OsString;

const TIMELINE_SUFFIX: &str = ".trace.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Format {
    Page,
    Json,
    Timeline,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub(super) format: Format,
    /// Absolute, since programs change their directory.
    pub(super) path: OsString,
}

impl Format {
    fn of(name: &str) -> Self {
        match name {
            _ if name.ends_with(TIMELINE_SUFFIX) => Self::Timeline,
            _ if name.ends_with(".json") => Self::Json,
            _ => Self::Page,
        }
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Page => "html",
            Self::Json => "json",
            Self::Timeline => "trace.json",
        }
    }

    pub fn noun(self) -> &'static str {
        if self == Self::Timeline { "timeline" } else { "profile" }
    }
}

impl Output {
    /// The files that the setting names: none for `on`. A `spawned` job must not overwrite its parent's.
    pub fn parse(setting: &str, spawned: Option<u32>) -> Vec<Self> {
        let is_list = setting.split(',').all(|name| name.ends_with(".html") || name.ends_with(".json"));
        let names = setting.split(|c| is_list && c == ',').filter(|&name| name != "on");
        names.map(|name| Self::named(name, spawned)).collect()
    }

    fn named(name: &str, spawned: Option<u32>) -> Self {
        let (format, mut path) = (Format::of(name), std::path::absolute(name).unwrap_or_else(|_| name.into()));
        if let Some(job) = spawned {
            if format == Format::Timeline {
                path.set_extension("");
            }
            path.set_extension(format!("{job:08x}.{}", format.extension()));
        }
        Self { format, path: path.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(setting: &str, spawned: Option<u32>) -> Vec<String> {
        Output::parse(setting, spawned).iter().map(|it| format!("{:?} {}", it.format, it.path.display())).collect()
    }

    #[test]
    fn commas_separate_only_names_with_known_endings() {
        assert!(parsed("on", None).is_empty());
        assert_eq!(parsed("/n=4,m=2.html", None), ["Page /n=4,m=2.html"]);
        assert_eq!(parsed("/a.html,/a.json", None), ["Page /a.html", "Json /a.json"]);
        assert_eq!(parsed("/a.b.trace.json", Some(10)), ["Timeline /a.b.0000000a.trace.json"]);
    }
}
