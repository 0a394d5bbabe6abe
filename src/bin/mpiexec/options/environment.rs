//! Which variables the ranks get.

use super::{Parser, Result, split_at_equals};
use crate::messages::Environment;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Names of variables, or None for all.
pub type Choice = Option<Vec<String>>;

/// What is passed on of our own environment.
#[derive(Default)]
pub struct Passing {
    pub inherited: Environment,
    pub common: Option<Choice>,
    /// By the program's number.
    pub own: BTreeMap<usize, Choice>,
    pub prefix: Option<PathBuf>,
}

pub fn look_up<'a>(environment: &'a Environment, name: &str) -> Option<&'a OsString> {
    environment.iter().rfind(|(known, _)| known == name).map(|(_, value)| value)
}

fn includes(choice: &Choice, name: &OsStr) -> bool {
    choice.as_ref().is_none_or(|list| list.iter().any(|listed| name == listed.as_str()))
}

impl Parser {
    /// `NAME VALUE` or `NAME=VALUE`.
    pub(super) fn variable(&mut self) -> Result<(OsString, OsString)> {
        let word = self.value()?;
        let (name, value) = split_at_equals(&word);
        Ok((name.to_owned(), value.map_or_else(|| self.value(), |value| Ok(value.to_owned()))?))
    }

    /// What `NAME=VALUE`, `NAME` or `START*` stands for.
    pub(super) fn exported(&self, word: &OsStr) -> Environment {
        if let (name, Some(value)) = split_at_equals(word) {
            return vec![(name.to_owned(), value.to_owned())];
        }
        let start = word.as_bytes().strip_suffix(b"*");
        let is_meant = |name: &OsStr| start.map_or(name == word, |start| name.as_bytes().starts_with(start));
        self.passing.inherited.iter().filter(|(name, _)| is_meant(name)).cloned().collect()
    }

    /// Before the first program, `-x` is for all of them.
    pub(super) fn export(&mut self) -> Result<()> {
        let variables = self.value().map(|word| self.exported(&word))?;
        let is_first = self.options.apps.is_empty();
        if is_first { &mut self.options.environment } else { &mut self.app.environment }.extend(variables);
        Ok(())
    }

    pub(super) fn setting(&mut self, name: &str) -> Result<()> {
        self.options.environment.push((name.into(), self.attached.take().unwrap_or_else(|| "on".into())));
        Ok(())
    }

    /// To the flag's value.
    pub(super) fn set_setting(&mut self, name: &str) -> Result<()> {
        self.value().map(|value| self.options.environment.push((name.into(), value)))
    }

    pub(super) fn names(&mut self) -> Result<Choice> {
        Ok(Some(self.text()?.split(',').map(|name| name.trim().to_owned()).collect()))
    }

    pub(super) fn pass_to_app(&mut self, choice: Choice) -> Result<()> {
        self.passing.own.insert(self.options.apps.len(), choice);
        Ok(())
    }

    pub(super) fn settle_environment(&mut self) {
        let Passing { inherited, common, own, prefix } = std::mem::take(&mut self.passing);
        let (common, options) = (common.flatten(), &mut self.options);
        options.withheld = vec![Vec::new(); options.apps.len()];
        for (number, choice) in own {
            for (name, value) in &inherited {
                match (includes(&common, name), includes(&choice, name)) {
                    _ if options.environment.iter().any(|(given, _)| given == name) => {}
                    (true, false) => options.withheld[number].push(name.clone()),
                    (false, true) => options.apps[number].environment.insert(0, (name.clone(), value.clone())),
                    _ => {}
                }
            }
        }
        options.environment.splice(..0, inherited.into_iter().filter(|(name, _)| includes(&common, name)));
        for (name, folder) in [("PATH", "bin"), ("LD_LIBRARY_PATH", "lib")] {
            let Some(mut list) = prefix.as_ref().map(|prefix| prefix.join(folder).into_os_string()) else { break };
            if let Some(rest) = look_up(&options.environment, name).filter(|rest| !rest.is_empty()) {
                list.extend([OsStr::new(":"), rest]);
            }
            options.environment.push((name.into(), list));
        }
    }
}
