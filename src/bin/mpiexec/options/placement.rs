//! The values of the flags and variables that map ranks to hosts, number them, and bind them.

use super::{Action, Parser, Result, set};
use crate::binding::{Pin, Target, Unit};
use crate::hosts::rank_file::{self, Place};
use crate::limits::excerpt;
use crate::pins;
use tutti::os::cpu::CpuSet;

/// In which order the ranks that the hosts have been dealt get their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbering {
    ByHost,
    RoundRobin,
}

#[derive(Debug, Default)]
pub struct Mapping {
    /// Whether a flag has chosen how to map.
    pub is_given: bool,
    pub ranks_per_host: Option<u32>,
    pub round_robin: bool,
    /// Each line of the host file is one rank.
    pub is_sequential: bool,
    pub numbering: Option<Numbering>,
    /// How many ranks a host has cores for, where each gets several.
    pub room_per_host: Option<u32>,
    pub avoids_this_host: bool,
    pub keeps_to_slots: bool,
    pub rank_file: Option<Vec<Place>>,
    pub shows_map: bool,
    pub shows_hosts: bool,
}

/// Other hosts are taken to be like this one.
fn units_per_host(unit: Unit) -> u32 {
    unit.groups(&CpuSet::allowed().iter().collect::<Vec<_>>()).len().max(1) as u32
}

impl Parser {
    /// A unit of hardware, or else one of `others`.
    fn unit_or(&self, word: &str, others: &[&'static str]) -> Result<Option<Unit>> {
        let units = Unit::NAMES.iter().map(|&(name, unit)| (name, Some(unit)));
        self.choose(word, &units.chain(others.iter().map(|&name| (name, None))).collect::<Vec<_>>())
    }

    pub(super) fn cpus<T>(&self, text: &str, read: fn(&str) -> Option<T>) -> Result<T> {
        read(text).ok_or_else(|| format!("{}: {} is not a list of CPUs", self.flag, excerpt(text)))
    }

    pub(super) fn bind_to_one(&mut self, unit: Unit) -> Result<()> {
        set(&mut self.options.binding.target, Target::Units { unit, count: 1 })
    }

    fn bind_to_list(&mut self, text: &str, read: fn(&str) -> Option<Vec<Pin>>) -> Result<()> {
        self.cpus(text, read).map(|pins| self.options.binding.target = Target::Listed { pins })
    }

    pub(super) fn cpu_set(&mut self) -> Result<()> {
        let text = self.text()?;
        self.cpus(&text, pins::cells).map(|pin| self.options.binding.within = Some(pin))
    }

    pub(super) fn bind_to(&mut self) -> Result<()> {
        let text = self.text()?.to_ascii_lowercase();
        if let Some(list) = text.strip_prefix("user:") {
            return self.bind_to_list(list, pins::hydra_list);
        }
        let (mut parts, mut count) = (text.split([':', ',']), 1);
        let word = parts.next().unwrap_or_default();
        for qualifier in parts {
            if qualifier.starts_with(|c: char| c.is_ascii_digit()) {
                count = self.count_in(qualifier)?;
            } else {
                self.choose(qualifier, &["overload-allowed", "if-supported", "ordered"].map(|name| (name, ())))?;
            }
        }
        self.binds_in_order = matches!(word, "cpu-list" | "cpulist");
        self.options.binding.target =
            match self.unit_or(word, &["none", "board", "machine", "rr", "cpu-list", "cpulist"])? {
                Some(unit) => Target::Units { unit, count },
                None if word == "rr" => Target::Consecutive { count },
                None => Target::Nothing,
            };
        Ok(())
    }

    pub(super) fn ranks_per(&mut self, each: u32, unit: Option<Unit>) -> Result<()> {
        self.options.binding.per_unit = unit.map(|unit| (unit, each));
        set(&mut self.options.mapping.ranks_per_host, Some(each.saturating_mul(unit.map_or(1, units_per_host))))
    }

    pub(super) fn ranks_per_host(&mut self) -> Result<()> {
        match self.text()?.as_str() {
            "all" => self.ranks_per(1, Some(Unit::Thread)),
            "allcores" => self.ranks_per(1, Some(Unit::Core)),
            count => self.ranks_per(self.count_in(count)?, None),
        }
    }

    pub(super) fn rank_file(&mut self, path: &str) -> Result<()> {
        rank_file::read(path.as_ref()).map(|places| self.options.mapping.rank_file = Some(places))
    }

    pub(super) fn map_by(&mut self) -> Result<()> {
        let text = self.text()?;
        let mut parts = text.split(':').peekable();
        let word = parts.next_if(|word| !word.contains('=')).unwrap_or_default().to_ascii_lowercase();
        self.options.mapping.is_given |= !word.is_empty();
        match word.as_str() {
            "" | "slot" | "board" | "machine" | "rankfile" => {}
            "node" => self.options.mapping.round_robin = true,
            "seq" | "sequential" => self.options.mapping.is_sequential = true,
            "ppr" => {
                let each = self.count_in(parts.next().unwrap_or_default())?;
                self.ranks_per(each, self.unit_or(parts.next().unwrap_or_default(), &["node"])?)?;
            }
            word => self.options.binding.spread = self.unit_or(word, &["slot", "node", "ppr", "seq", "rankfile"])?,
        }
        for part in parts {
            // Commas separate qualifiers too, except within a list or a path.
            let is_whole = ["pe-list=", "file="].iter().any(|start| part.to_ascii_lowercase().starts_with(start));
            part.split(|c| c == ',' && !is_whole).try_for_each(|qualifier| self.map_qualifier(qualifier))?;
        }
        if word == "rankfile" && self.options.mapping.rank_file.is_none() {
            return Err(format!("{} rankfile needs :file=FILE", self.flag));
        }
        Ok(())
    }

    fn map_qualifier(&mut self, qualifier: &str) -> Result<()> {
        let qualifiers: [(&str, Action); 10] = [
            ("pe", |p| p.number().map(|count| p.cpus_per_rank = Some(count))),
            ("pe-list", Parser::cpu_set),
            ("ordered", |p| set(&mut p.binds_in_order, true)),
            ("file", |p| match p.options.mapping.is_sequential {
                true => p.host_file().map(|list| p.options.hosts = Some(list)),
                false => p.text().and_then(|path| p.rank_file(&path)),
            }),
            ("nolocal", |p| set(&mut p.options.mapping.avoids_this_host, true)),
            ("oversubscribe", |p| set(&mut p.options.mapping.keeps_to_slots, false)),
            ("nooversubscribe", |p| set(&mut p.options.mapping.keeps_to_slots, true)),
            ("hwtcpus", |p| set(&mut p.options.binding.counts_threads, true)),
            ("corecpus", |p| set(&mut p.options.binding.counts_threads, false)),
            ("span", |p| {
                p.options.mapping.numbering.get_or_insert(Numbering::ByHost);
                set(&mut p.options.mapping.round_robin, true)
            }),
        ];
        let (name, value) = qualifier.split_once('=').unwrap_or((qualifier, ""));
        let action = self.choose(name, &qualifiers)?;
        self.attached = Some(value.into());
        action(self).map(|()| self.attached = None)
    }

    pub(super) fn rank_by(&mut self) -> Result<()> {
        let word = self.text()?.to_ascii_lowercase();
        let unit = self.unit_or(&word, &["slot", "node", "fill"])?;
        self.options.binding.order = unit.or((word == "fill").then_some(Unit::Core));
        set(
            &mut self.options.mapping.numbering,
            Some(if word == "node" { Numbering::RoundRobin } else { Numbering::ByHost }),
        )
    }

    pub(super) fn display(&mut self) -> Result<()> {
        let report: Action = |p| set(&mut p.options.binding.report, true);
        let items: [(&str, Action); 4] = [
            ("map", |p| set(&mut p.options.mapping.shows_map, true)),
            ("allocation", |p| set(&mut p.options.mapping.shows_hosts, true)),
            ("bind", report),
            ("bindings", report),
        ];
        self.text()?.split(',').try_for_each(|item| self.choose(item, &items)?(self))
    }

    /// Intel's `SHAPE`, `SIZE[:LAYOUT]` or `[MASK,MASK]`.
    pub(super) fn pin_domain(&mut self) -> Result<()> {
        let text = self.text()?.to_ascii_lowercase();
        if text.starts_with('[') {
            return self.bind_to_list(&text, pins::masks);
        }
        let (size, layout) = text.split_once(':').unwrap_or((&text, "compact"));
        let is_compact = self.choose(layout, &[("compact", true), ("platform", false)])?;
        let threads = |count| {
            if is_compact { Target::Units { unit: Unit::Thread, count } } else { Target::Consecutive { count } }
        };
        // OpenMP's variable has a count for each level of nesting.
        let omp = self.job_variable("OMP_NUM_THREADS").filter(|_| size == "omp").transpose()?;
        let omp = omp.and_then(|text| text.to_str()?.split(',').next().and_then(crate::limits::positive));
        let one = |unit| Target::Units { unit, count: 1 };
        let shapes = [
            ("auto", Target::Share),
            ("omp", omp.map_or(Target::Nothing, threads)),
            ("node", Target::Nothing),
            ("core", one(Unit::Core)),
            ("socket", one(Unit::Package)),
            ("sock", one(Unit::Package)),
            ("numa", one(Unit::Numa)),
            ("cache1", one(Unit::Cache { level: 1 })),
            ("cache2", one(Unit::Cache { level: 2 })),
            ("cache3", one(Unit::Cache { level: 3 })),
            ("cache", one(Unit::Cache { level: 3 })),
        ];
        let is_count = size.starts_with(|c: char| c.is_ascii_digit());
        self.options.binding.target =
            if is_count { threads(self.count_in(size)?) } else { self.choose(size, &shapes)? };
        Ok(())
    }

    /// Intel's `1,0,4-7` or `[all|allcores|allsocks][:map=bunch|scatter]`.
    pub(super) fn pin_list(&mut self) -> Result<()> {
        let text = self.text()?.to_ascii_lowercase();
        if text.starts_with(|c: char| c.is_ascii_digit()) {
            return self.bind_to_list(&text, pins::intel_list);
        }
        let words: [(&str, Action); 5] = [
            ("all", |p| p.bind_to_one(Unit::Thread)),
            ("allcores", |p| p.bind_to_one(Unit::Core)),
            ("allsocks", |p| p.bind_to_one(Unit::Package)),
            ("map=bunch", |_| Ok(())),
            ("map=scatter", |p| set(&mut p.options.binding.spread, Some(Unit::Package))),
        ];
        self.bind_to_one(Unit::Core)?;
        text.split(':').filter(|word| !word.is_empty()).try_for_each(|word| self.choose(word, &words)?(self))
    }

    /// Intel's `pin=on;domain=omp`, each of which is short for a variable.
    pub(super) fn intel_binding(&mut self) -> Result<()> {
        let variables = [
            ("pin", "I_MPI_PIN"),
            ("cell", "I_MPI_PIN_CELL"),
            ("domain", "I_MPI_PIN_DOMAIN"),
            ("order", "I_MPI_PIN_ORDER"),
            ("map", "I_MPI_PIN_PROCESSOR_LIST"),
        ];
        for item in self.text()?.split_terminator(';') {
            let (key, value) = item.trim().split_once('=').unwrap_or((item, ""));
            let is_named_map = key == "map" && value.starts_with(char::is_alphabetic);
            let variable =
                (self.choose(key, &variables)?.into(), if is_named_map { item.trim() } else { value }.into());
            self.options.environment.push(variable);
        }
        Ok(())
    }

    pub(super) fn settle_placement(&mut self) -> Result<()> {
        let binding = &mut self.options.binding;
        if self.binds_in_order {
            let list = binding.within.take().ok_or("binding to a list of CPUs needs --cpu-list")?;
            let pins = list.chunks(self.cpus_per_rank.unwrap_or(1) as usize).map(Vec::from).collect();
            binding.target = Target::Listed { pins };
        }
        let unit = match binding.target {
            Target::Units { unit: unit @ (Unit::Core | Unit::Thread), .. } => unit,
            Target::Units { .. } | Target::Share => binding.cell(),
            _ => return Ok(()),
        };
        if let Some(count) = self.cpus_per_rank {
            binding.target = Target::Units { unit, count };
            self.options.mapping.room_per_host = Some(units_per_host(unit) / count);
        }
        Ok(())
    }
}
