//! The server's side of PMI-1 for one job: its store of keys, and the answers that need nothing else.

use std::collections::BTreeMap;
use tutti::runtime::Placement;
use tutti::runtime::pmi::Line;

const LONGEST_KEY: usize = 256;
const LONGEST_VALUE: usize = 1024;

/// What the head must do about a line.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Answer(String),
    /// Answer, and note that the rank uses MPI.
    Init(String),
    Finalize(String),
    Barrier,
    Abort(i32),
    /// Part of a command of several lines.
    Nothing,
}

pub struct Store {
    name: String,
    universe_size: u32,
    placement: Placement,
    values: BTreeMap<String, String>,
}

impl Store {
    pub fn new(job: u32, placement: Placement, universe_size: u32) -> Self {
        Self { name: format!("tutti_{job}"), universe_size, placement, values: BTreeMap::new() }
    }

    pub fn serve(&mut self, line: &Line, appnum: usize) -> Outcome {
        let Some(command) = line.field("cmd") else {
            return if line.0 == "endcmd" {
                Outcome::Answer(refusal("spawn", "not_supported"))
            } else {
                Outcome::Nothing
            };
        };
        Outcome::Answer(match command {
            "init" => {
                let code = if line.field("pmi_version") == Some("1") { 0 } else { -1 };
                return Outcome::Init(format!("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={code}"));
            }
            "finalize" => return Outcome::Finalize("cmd=finalize_ack".to_owned()),
            "barrier_in" => return Outcome::Barrier,
            "abort" => return Outcome::Abort(line.number("exitcode").unwrap_or(1)),
            "get_maxes" => format!("cmd=maxes kvsname_max=256 keylen_max={LONGEST_KEY} vallen_max={LONGEST_VALUE}"),
            "get_appnum" => format!("cmd=appnum appnum={appnum}"),
            "get_my_kvsname" => format!("cmd=my_kvsname kvsname={}", self.name),
            "get_universe_size" => format!("cmd=universe_size size={}", self.universe_size),
            "put" => self.put(line),
            "get" => self.get(line),
            _ => refusal("unknown", "unknown_command"),
        })
    }

    fn put(&mut self, line: &Line) -> String {
        match (line.field("key"), line.field("value")) {
            (Some(key), Some(value)) if key.len() <= LONGEST_KEY && value.len() <= LONGEST_VALUE => {
                self.values.insert(key.to_owned(), value.to_owned());
                "cmd=put_result rc=0 msg=success".to_owned()
            }
            _ => refusal("put", "bad_key_or_value"),
        }
    }

    fn get(&self, line: &Line) -> String {
        let value = match line.field("key") {
            Some("PMI_process_mapping") => {
                Some(self.placement.to_process_mapping()).filter(|text| text.len() <= LONGEST_VALUE)
            }
            key => key.and_then(|key| self.values.get(key)).cloned(),
        };
        value.map_or_else(
            || refusal("get", "key_not_found"),
            |value| format!("cmd=get_result rc=0 msg=success value={value}"),
        )
    }
}

fn refusal(command: &str, why: &str) -> String {
    format!("cmd={command}_result rc=-1 msg={why}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn store() -> Store {
        Store::new(7, Placement::new([0, 0, 1, 1]), 4)
    }

    #[test]
    fn what_is_put_can_be_got() {
        let mut store = store();
        let mut value_of = |text: &str| match store.serve(&Line(text.to_owned()), 0) {
            Outcome::Answer(answer) => Line(answer).field("value").map(str::to_owned),
            other => panic!("{other:?}"),
        };
        assert_eq!(value_of("cmd=get kvsname=x key=k"), None);
        value_of("cmd=put kvsname=x key=k value=a=b");
        value_of(&format!("cmd=put kvsname=x key=k value={}", "v".repeat(LONGEST_VALUE + 1)));
        assert_eq!(value_of("cmd=get kvsname=x key=k").as_deref(), Some("a=b"));
        assert_eq!(value_of("cmd=get kvsname=x key=PMI_process_mapping").as_deref(), Some("(vector,(0,2,2))"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_line_gets_at_most_one_well_formed_answer(
            text in r"(cmd=|put|get|init|abort|tutti data=|key=|value=|exitcode=|[0-9a-f]{1,12}| |=|\PC){0,12}"
        ) {
            let line = Line(text);
            if let Some(request) = line.carried::<tutti::runtime::protocol::Request>() {
                prop_assert_eq!(Line::carrying(&request).0, line.0.to_lowercase());
            }
            if let Outcome::Answer(answer) | Outcome::Init(answer) = store().serve(&line, 0) {
                prop_assert!(answer.starts_with("cmd=") && !answer.contains('\n'));
            }
        }
    }
}
