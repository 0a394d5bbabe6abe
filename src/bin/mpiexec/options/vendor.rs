//! Other launchers' variables and MCA parameters. One that decides placement, hosts or environment is honoured or
//! refused. The others tune transports that Tutti does not use, and are passed on in silence.

use super::environment::look_up;
use super::{Action, Parser, Result, set};
use crate::binding::{Target, Unit};
use crate::hosts;
use crate::pins;
use crate::remote::Shell;
use std::collections::BTreeSet;
use std::ffi::OsString;

pub struct Variable {
    /// Those in lower case are MCA parameters.
    pub names: &'static str,
    pub effect: &'static str,
    /// Whether a flag, or a variable further up, has settled the matter.
    is_overridden: fn(&Parser) -> bool,
    action: Action,
}

const fn variable(
    names: &'static str, effect: &'static str, is_overridden: fn(&Parser) -> bool, action: Action,
) -> Variable {
    Variable { names, effect, is_overridden, action }
}

const MCA_PREFIXES: [&str; 2] = ["OMPI_MCA_", "PRTE_MCA_"];
/// What starts so decides placement or environment, and is refused unless it is in the table or harmless.
const DECISIVE: [&str; 8] = [
    "rmaps_",
    "hwloc_",
    "I_MPI_PIN",
    "HYDRA_MEMBIND",
    "orte_fork_agent",
    "mca_base_envar_file_prefix",
    "orte_default_dash_host",
    "prte_default_dash_host",
];
const HARMLESS_ENDINGS: [&str; 6] = ["_verbose", "_priority", "_inherit", "_RESPECT_CPUSET", "_RESPECT_HCA", "_MODE"];

fn never(_: &Parser) -> bool {
    false
}

fn has_hosts(p: &Parser) -> bool {
    p.options.hosts.is_some() || p.options.apps[0].hosts.is_some()
}

fn has_binding(p: &Parser) -> bool {
    p.options.binding.target != Target::Share || p.cpus_per_rank.is_some()
}

fn has_mapping(p: &Parser) -> bool {
    let mapping = &p.options.mapping;
    mapping.is_given || mapping.round_robin || mapping.ranks_per_host.is_some() || mapping.rank_file.is_some()
}

fn has_command(p: &Parser) -> bool {
    p.options.remote.command.is_some() || p.job_variable("TUTTI_SSH").is_some()
}

fn has_shell(p: &Parser) -> bool {
    p.options.remote.shell.is_some() || has_command(p)
}

#[rustfmt::skip]
pub const VARIABLES: &[Variable] = &[
    variable("MPIEXEC_TIMEOUT I_MPI_JOB_TIMEOUT", "`--timeout`", |p| p.has_timeout, Parser::timeout),
    variable("MPIEXEC_UNIVERSE_SIZE", "`-usize`", |p| p.options.universe_size.is_some(),
        |p| p.number().map(|size| p.options.universe_size = Some(size))),
    variable("HYDRA_ENV I_MPI_HYDRA_ENV", "`all` is `-genvall`, and `none` is `-genvnone`", |p| p.passing.common.is_some(),
        |p| p.choice(&[("all", None), ("none", Some(Vec::new()))]).map(|choice| p.passing.common = Some(choice))),
    variable("mca_base_env_list", "`-x` for each item, between `;` or `mca_base_env_list_delimiter`", never, Parser::export_list),
    variable("HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE", "`-f`", has_hosts,
        |p| p.host_file().map(|list| p.options.hosts = Some(list))),
    variable("orte_default_hostfile prte_default_hostfile", "`--default-hostfile`",
        |p| has_hosts(p) || p.options.default_hosts.is_some(), Parser::default_host_file),
    variable("HYDRA_RMK I_MPI_HYDRA_RMK", "`-rmk`", |p| p.options.ignores_allocation, Parser::resource_manager),
    variable("ras", "`^slurm` and the like ignore that scheduler's hosts", never, Parser::excluded_schedulers),
    variable("HYDRA_LAUNCHER HYDRA_BOOTSTRAP I_MPI_HYDRA_BOOTSTRAP", "`-launcher`", has_shell, |p| {
        p.launcher()?;
        // Slurm sets these in its jobs, where srun is the default unless another scheduler runs within the job.
        let is_in_job = look_up(&p.passing.inherited, "SLURM_JOB_ID").is_some();
        p.options.remote.shell.take_if(|shell| *shell == Shell::Slurm && is_in_job);
        Ok(())
    }),
    variable("plm", "`rsh`, `ssh` and `^slurm` are `-launcher ssh`", has_shell, |p| {
        let is_ssh = matches!(p.text()?.as_str(), "rsh" | "ssh" | "^slurm");
        set(&mut p.options.remote.shell, is_ssh.then_some(Shell::Ssh))
    }),
    variable("HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC", "`-launcher-exec`", has_command,
        |p| p.text().map(|command| p.options.remote.command = Some(command))),
    variable("HYDRA_LAUNCHER_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "`-bootstrap-exec-args`",
        |p| !p.options.remote.arguments.is_empty(), |p| {
            // Slurm sets this in every job, for an srun that does not share its nodes as ours does.
            let arguments = p.arguments()?.into_iter().filter(|word| word != "--external-launcher");
            set(&mut p.options.remote.arguments, arguments.collect())
        }),
    variable("plm_rsh_agent plm_ssh_agent orte_rsh_agent", "The command that replaces `ssh`; of `A : B`, the first",
        |p| p.options.remote.ssh_command.is_some(), |p| {
            let first = p.text()?.split(':').next().unwrap_or_default().trim().to_owned();
            set(&mut p.options.remote.ssh_command, Some(first).filter(|command| !["", "ssh"].contains(&command.as_str())))
        }),
    variable("plm_rsh_args plm_ssh_args", "Further arguments for `ssh`", never,
        |p| p.arguments().map(|words| p.options.remote.ssh_arguments = words)),
    variable("HYDRA_IFACE I_MPI_HYDRA_IFACE", "`-iface`", |p| p.job_variable("TUTTI_IP_INTERFACE").is_some(),
        |p| p.set_setting("TUTTI_IP_INTERFACE")),
    variable("MPIEXEC_PORT_RANGE MPIR_CVAR_CH3_PORT_RANGE I_MPI_PORT_RANGE", "`--port-range`",
        |p| p.job_variable("TUTTI_PORT_RANGE").is_some(), |p| p.set_setting("TUTTI_PORT_RANGE")),
    variable("I_MPI_PIN", "`off` is `--bind-to none`", has_binding,
        |p| p.is_on().map(|is_on| p.options.binding.target = if is_on { Target::Share } else { Target::Nothing })),
    variable("hwloc_base_binding_policy hwloc_default_binding_policy HYDRA_BINDING", "`--bind-to`",
        |p| p.options.binding.target != Target::Share, Parser::bind_to),
    variable("I_MPI_PIN_DOMAIN", "`auto`, `omp`, `core`, `socket`, `numa`, `cache1` to `cache3`, `node`, a size or `[MASK,MASK]`",
        has_binding, Parser::pin_domain),
    variable("I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_PROCS", "A CPU for each rank, or `all`, `allcores` or `allsocks`, with `:map=scatter` or `bunch`",
        |p| has_binding(p) || p.job_variable("I_MPI_PIN_DOMAIN").is_some(), Parser::pin_list),
    variable("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", "CPUs that no rank gets", never,
        |p| p.text().and_then(|text| p.cpus(&text, pins::numbers)).map(|cpus| p.options.binding.without = cpus)),
    variable("I_MPI_PIN_ORDER", "`scatter` is `--map-by socket`; `compact` and `bunch` are the default",
        |p| p.options.binding.spread.is_some(), |p| {
            let orders = [("compact", None), ("bunch", None), ("scatter", Some(Unit::Package))];
            p.choice(&orders).map(|unit| p.options.binding.spread = unit)
        }),
    variable("I_MPI_PIN_CELL", "`unit` is `--use-hwthread-cpus`; `core` is the default", |p| p.options.binding.counts_threads,
        |p| p.choice(&[("core", false), ("unit", true)]).map(|is_unit| p.options.binding.counts_threads = is_unit)),
    variable("hwloc_base_use_hwthreads_as_cpus", "`--use-hwthread-cpus`", never,
        |p| p.is_on().map(|is_on| p.options.binding.counts_threads |= is_on)),
    variable("hwloc_base_cpu_list hwloc_base_cpu_set hwloc_default_cpu_list", "`--cpu-set`",
        |p| p.options.binding.within.is_some(), Parser::cpu_set),
    variable("hwloc_base_report_bindings", "`--report-bindings`", never,
        |p| p.is_on().map(|is_on| p.options.binding.report |= is_on)),
    variable("orte_rankfile rmaps_rank_file_path", "`--rankfile`", has_mapping, |p| p.text().and_then(|path| p.rank_file(&path))),
    variable("rmaps_base_mapping_policy rmaps_default_mapping_policy HYDRA_MAPPING", "`--map-by`", has_mapping, Parser::map_by),
    variable("rmaps_base_ranking_policy rmaps_default_ranking_policy", "`--rank-by`",
        |p| p.options.mapping.numbering.is_some(), Parser::rank_by),
    variable("I_MPI_PERHOST", "`-ppn`", |p| p.options.mapping.ranks_per_host.is_some(), Parser::ranks_per_host),
    variable("rmaps_base_no_schedule_local", "`-nolocal`", never,
        |p| p.is_on().map(|is_on| p.options.mapping.avoids_this_host |= is_on)),
    variable("rmaps_base_no_oversubscribe", "`--nooversubscribe`", never,
        |p| p.is_on().map(|is_on| p.options.mapping.keeps_to_slots |= is_on)),
    variable("rmaps_base_display_map", "`--display-map`", never, |p| p.is_on().map(|is_on| p.options.mapping.shows_map |= is_on)),
    variable("rmaps_base_oversubscribe", "The default", never, |_| Ok(())),
];

impl Parser {
    pub(super) fn parameter(&mut self) -> Result<()> {
        let (name, value) = (self.text()?, self.value()?);
        self.parameters.insert(name, value);
        Ok(())
    }

    /// The value that every program would see, unless that is empty.
    pub(super) fn job_variable(&self, name: &str) -> Option<Result<OsString>> {
        let common = look_up(&self.options.environment, name).or_else(|| look_up(&self.passing.inherited, name));
        let mut values = self.options.apps.iter().map(|app| look_up(&app.environment, name).or(common));
        let first = values.next()?;
        if values.any(|value| value != first) {
            return Some(Err(format!("{name} applies to the whole job, and cannot differ between its programs")));
        }
        first.filter(|value| !value.is_empty()).cloned().map(Ok)
    }

    /// How the user has spelled a name of the table, and its value.
    fn given(&self, name: &str) -> Option<(String, Result<OsString>)> {
        if let Some(value) = self.parameters.get(name) {
            return (!value.is_empty()).then(|| (format!("--mca {name}"), Ok(value.clone())));
        }
        let prefixes: &[&str] = if name.starts_with(char::is_lowercase) { &MCA_PREFIXES } else { &[""] };
        let mut spellings = prefixes.iter().map(|prefix| format!("{prefix}{name}"));
        spellings.find_map(|name| self.job_variable(&name).map(|value| (name, value)))
    }

    pub(super) fn read_variables(&mut self) -> Result<()> {
        let own = self.options.apps.iter().flat_map(|app| &app.environment);
        let variables = self.passing.inherited.iter().chain(&self.options.environment).chain(own);
        let names = variables.filter_map(|(name, _)| name.to_str()).filter_map(|name| {
            let parameter = MCA_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
            parameter.or(name.starts_with(char::is_uppercase).then_some(name))
        });
        let mut names: BTreeSet<String> = names.map(String::from).chain(self.parameters.keys().cloned()).collect();
        for variable in VARIABLES {
            let present: Vec<_> = variable.names.split(' ').filter(|name| names.remove(*name)).collect();
            let Some((name, value)) = present.iter().find_map(|name| self.given(name)) else { continue };
            if !(variable.is_overridden)(self) {
                (self.flag, self.attached) = (name, Some(value?));
                let name_it =
                    |why: String, name: &str| if why.starts_with(name) { why } else { format!("{name}: {why}") };
                (variable.action)(self).map_err(|why| name_it(why, &self.flag))?;
            }
        }
        names.retain(|name| DECISIVE.iter().any(|start| name.starts_with(start)));
        names.retain(|name| !HARMLESS_ENDINGS.iter().any(|ending| name.ends_with(ending)));
        match names.iter().find_map(|name| self.given(name)) {
            Some((name, _)) => {
                Err(format!("{name} would change where or how ranks run, and is not supported; remove it"))
            }
            None => Ok(()),
        }
    }

    fn is_on(&mut self) -> Result<bool> {
        let on = ["1", "on", "yes", "true", "enable", "enabled"].map(|word| (word, true));
        let off = ["0", "off", "no", "false", "disable", "disabled"].map(|word| (word, false));
        self.choice(&[on, off].concat())
    }

    pub(super) fn default_host_file(&mut self) -> Result<()> {
        let path = self.value()?;
        set(&mut self.options.default_hosts, (path != "none").then(|| hosts::read_file(path.as_ref())).transpose()?)
    }

    /// `-x` comes later, and so wins.
    fn export_list(&mut self) -> Result<()> {
        let delimiter = self.given("mca_base_env_list_delimiter").map_or(Ok(";".into()), |(_, value)| value)?;
        let text = self.text()?;
        let delimiter = delimiter.to_string_lossy();
        let items = text.split(&*delimiter).flat_map(|item| self.exported(item.as_ref()));
        let variables: Vec<_> = items.collect();
        self.options.environment.splice(..0, variables);
        Ok(())
    }

    fn excluded_schedulers(&mut self) -> Result<()> {
        let signs = [
            ("slurm", "SLURM_JOB_NODELIST"),
            ("tm", "PBS_NODEFILE"),
            ("pbs", "PBS_NODEFILE"),
            ("lsf", "LSB_JOBID"),
            ("gridengine", "PE_HOSTFILE"),
        ];
        let text = self.text()?;
        let excluded: Vec<_> = text.strip_prefix('^').unwrap_or_default().split(',').collect();
        self.options.ignores_allocation |= signs
            .iter()
            .any(|(name, sign)| excluded.contains(name) && look_up(&self.passing.inherited, sign).is_some());
        Ok(())
    }
}
