//! Sends the ranks' output to the screen or to files, with the tags that the user asked for.

use super::Head;
use crate::messages::{Exit, Stream};
use crate::{ranges, status};
use std::collections::BTreeMap;
use tutti::os::process;
use tutti::runtime::ProcessId;

impl Head {
    /// Besides the letters of `-prepend-pattern`, there are those of the fixed tags and file names: `%j` counts jobs
    /// from 1, `%k` is a spawned job's number and a colon, `%R` is the rank in full width, and `%s` the stream.
    fn fill_in(&self, pattern: &str, id: ProcessId, stream: Stream) -> String {
        let Some((job, member)) = self.roster.jobs.get(&id.job).zip(self.roster.members.get(&id)) else {
            return String::new();
        };
        let (mut out, mut letters) = (String::new(), pattern.chars());
        while let Some(letter) = letters.next() {
            if letter != '%' {
                out.push(letter);
                continue;
            }
            out += &match letters.next() {
                Some('r') => id.rank.to_string(),
                Some('R') => format!("{:01$}", id.rank, job.size.to_string().len()),
                Some('h') => self.fleet.name(member.host).to_owned(),
                Some('p') => {
                    self.hosts_in_order().iter().position(|&host| host == member.host).unwrap_or(0).to_string()
                }
                Some('g') => job.number.to_string(),
                Some('j') => (job.number + 1).to_string(),
                Some('k') if job.number == 0 => String::new(),
                Some('k') => format!("{}:", job.number),
                Some('s') => if stream == Stream::Out { "stdout" } else { "stderr" }.to_owned(),
                Some('t') => process::local_time(),
                _ => "%".to_owned(),
            };
        }
        out
    }

    pub(super) fn create_files(&mut self, id: ProcessId) -> Result<(), String> {
        for stream in [Stream::Out, Stream::Error] {
            if let Some(pattern) = &self.options.output.files[stream as usize] {
                self.files.create((id, stream), self.fill_in(pattern, id, stream).into())?;
            }
        }
        Ok(())
    }

    pub(super) fn print(&mut self, from: ProcessId, stream: Stream, bytes: &[u8]) {
        let time = if self.options.output.shows_time { process::local_time() + " " } else { String::new() };
        let tag = time + &self.fill_in(&self.options.output.tag, from, stream);
        match self.files.write((from, stream), bytes, &tag) {
            Ok(true) if !self.options.output.copies => {}
            Ok(_) => self.console.print(from, stream, bytes, tag),
            Err(why) => self.fail(status::FAILURE, Some(format!("mpiexec: {why}"))),
        }
    }

    pub(super) fn show_exit_codes(&mut self) {
        let mut groups = BTreeMap::<_, Vec<u32>>::new();
        for (id, member) in &self.roster.members {
            let status = member.exit.map_or(0, Exit::status);
            groups.entry((self.roster.job_suffix(id.job), member.host, status)).or_default().push(id.rank);
        }
        for ((job, host, status), ranks) in groups {
            let (ranks, host) = (ranges::show_ranks(&ranks), self.fleet.name(host));
            self.console.say(&format!("mpiexec: exit status {status}: {ranks}{job} on {host}"));
        }
    }
}
