//! Every flag. This table drives the parser, `--help`, the man page and the manual's tables.

use super::output::{MPICH_TAG, OPEN_MPI_TAG};
use super::{Action, OnDeath, Parser, manual, set};
use crate::binding::{Target, Unit};
use crate::hosts;

pub struct Flag {
    /// With their usual dashes, although one or two will do.
    pub spellings: &'static str,
    pub values: &'static str,
    /// In Markdown.
    pub effect: &'static str,
    pub action: Action,
}

impl Flag {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.spellings.split(' ').map(|spelling| spelling.trim_start_matches('-'))
    }
}

const fn flag(spellings: &'static str, values: &'static str, effect: &'static str, action: Action) -> Flag {
    Flag { spellings, values, effect, action }
}

/// Its flags cannot differ between a job's programs.
pub const PLACEMENT: &str = "Placement";

pub const SECTIONS: [(&str, &[Flag]); 6] = [
    ("Programs", PROGRAMS),
    ("Hosts", HOSTS),
    (PLACEMENT, PLACES),
    ("Input and output", STREAMS),
    ("Failures and diagnosis", DIAGNOSIS),
    ("Others", OTHERS),
];

/// Each with the title of its section.
pub fn all() -> impl Iterator<Item = (&'static str, &'static Flag)> {
    SECTIONS.into_iter().flat_map(|(title, flags)| flags.iter().map(move |flag| (title, flag)))
}

#[rustfmt::skip]
const PROGRAMS: &[Flag] = &[
    flag("-n -np -c", "N", "This program's ranks. Default: one for each slot of the hosts, or 1.",
        |p| p.number().map(|count| p.app.count = count)),
    flag("-genv", "NAME VALUE", "Set a variable for all programs.",
        |p| p.variable().map(|variable| p.options.environment.push(variable))),
    flag("-env", "NAME VALUE", "Set a variable for this program.",
        |p| p.variable().map(|variable| p.app.environment.push(variable))),
    flag("-x", "NAME[=VALUE]", "Before the first program it is `-genv`, and later `-env`.", Parser::export),
    flag("-genvall", "", "Pass on the whole environment, which is the default.", |p| set(&mut p.passing.common, Some(None))),
    flag("-genvnone", "", "Pass on none of it.", |p| set(&mut p.passing.common, Some(Some(Vec::new())))),
    flag("-genvlist", "A,B", "Pass on these variables only.", |p| p.names().map(|names| p.passing.common = Some(names))),
    flag("-envall", "", "`-genvall` for this program.", |p| p.pass_to_app(None)),
    flag("-envnone", "", "`-genvnone` for this program.", |p| p.pass_to_app(Some(Vec::new()))),
    flag("-envlist", "A,B", "`-genvlist` for this program.", |p| p.names().and_then(|names| p.pass_to_app(names))),
    flag("-wdir -wd", "DIR", "This program's working directory.", |p| p.value().map(|path| p.app.directory = Some(path))),
    flag("-gwdir", "DIR", "The working directory of the programs that name none.",
        |p| p.value().map(|path| p.common_directory = Some(path))),
    flag("-path", "DIRS", "Where to look for this program before `PATH`. The working directory comes last.",
        |p| p.value().map(|path| p.app.path = Some(path))),
    flag("--prefix", "DIR", "Put `DIR/bin` first in the ranks' `PATH`, and `DIR/lib` in `LD_LIBRARY_PATH`.",
        |p| p.value().map(|path| p.passing.prefix = Some(path.into()))),
    flag("-configfile --app", "FILE", "Read flags and programs from a file, one program to a line.", Parser::config_file),
    flag("-usize", "N", "`MPI_UNIVERSE_SIZE`. Default: the slots, or this host's processors. It is never below the number of running ranks.",
        |p| p.number().map(|size| p.options.universe_size = Some(size))),
];

#[rustfmt::skip]
const HOSTS: &[Flag] = &[
    flag("-hosts -hostlist", "A,B:4", "The hosts. Default: the batch job's, or this one.",
        |p| hosts::parse_list(&p.text()?).map(|list| p.options.hosts = Some(list))),
    flag("-hosts-group", "n[1-4]", "The hosts, with ranges.",
        |p| hosts::parse_list(&crate::ranges::expand_hosts(&p.text()?)?.join(",")).map(|list| p.options.hosts = Some(list))),
    flag("--host -H", "A,B:4", "This program's hosts. The first program's are the default for the others.", Parser::app_hosts),
    flag("-f --hostfile -machinefile -machine", "FILE", "The hosts, from a file. A later program may have a file of its own.",
        Parser::app_host_file),
    flag("--default-hostfile", "FILE", "The hosts, if no other flag and no scheduler names any.", Parser::default_host_file),
    flag("-rmk", "NAME", "`user` ignores the batch job's hosts. A scheduler's name changes nothing.", Parser::resource_manager),
    flag("-launcher -bootstrap", "NAME", "How to reach other hosts: `ssh`, `rsh`, `slurm` or `fork`. `lsf`, `sge` and `pbs` are the default.",
        Parser::launcher),
    flag("-launcher-exec -bootstrap-exec", "COMMAND", "The command for that.",
        |p| p.text().map(|command| p.options.remote.command = Some(command))),
    flag("-bootstrap-exec-args", "ARGUMENTS", "Further arguments for that command.",
        |p| p.arguments().map(|words| p.options.remote.arguments = words)),
    flag("-iface", "NAME", "The interface for the launcher's connections and for TCP between ranks; sets `TUTTI_IP_INTERFACE`.",
        |p| p.set_setting("TUTTI_IP_INTERFACE")),
    flag("--port-range", "FIRST:LAST", "The TCP ports that the job listens at; sets `TUTTI_PORT_RANGE`.",
        |p| p.set_setting("TUTTI_PORT_RANGE")),
];

#[rustfmt::skip]
const PLACES: &[Flag] = &[
    flag("-ppn -N -npernode -perhost -grr", "N", "N consecutive ranks on each host.", Parser::ranks_per_host),
    flag("-pernode", "", "`-ppn 1`.", |p| p.ranks_per(1, None)),
    flag("-npersocket", "N", "N consecutive ranks on each socket, and bound to it.", |p| {
        if p.options.binding.target == Target::Share {
            p.bind_to_one(Unit::Package)?;
        }
        p.number().and_then(|each| p.ranks_per(each, Some(Unit::Package)))
    }),
    flag("--map-by", "WHAT[:HOW]", "`slot` fills each host, `node` deals ranks to hosts in turn, and a unit deals them to a host's units. \
        `ppr:N:node` or `ppr:N:UNIT` puts N on each, `seq` one for each line of the host file, and \
        `rankfile:file=FILE` is `--rankfile`. HOW: `PE=N`, `PE-LIST=CORES`, `ORDERED`, \
        `SPAN`, `NOLOCAL`, `HWTCPUS`, `CORECPUS`, `OVERSUBSCRIBE`, `NOOVERSUBSCRIBE`.", Parser::map_by),
    flag("-bynode -rr", "", "`--map-by node`.", |p| set(&mut p.options.mapping.round_robin, true)),
    flag("-byslot -bycore", "", "`--map-by slot`.", |p| set(&mut p.options.mapping.is_given, true)),
    flag("-bysocket", "", "`--map-by socket`.", |p| {
        p.options.mapping.is_given = true;
        set(&mut p.options.binding.spread, Some(Unit::Package))
    }),
    flag("--rank-by", "WHAT", "Number the mapped ranks host by host (`slot`, `fill`), or in turn over each `node` or unit.", Parser::rank_by),
    flag("--rankfile -rf", "FILE", "Each rank's host and cores.", |p| p.text().and_then(|path| p.rank_file(&path))),
    flag("-nolocal -skip-launch-node", "", "Run no rank on this host.", |p| set(&mut p.options.mapping.avoids_this_host, true)),
    flag("--nooversubscribe", "", "Refuse more ranks than slots.", |p| set(&mut p.options.mapping.keeps_to_slots, true)),
    flag("--bind-to", "WHAT[:N]", "`none`, or N units: `hwthread`, `core`, `l1cache` to `l3cache`, `numa` or `socket`. Also `rr`, \
        `cpu-list`, and `user:0+1,2+3`. Default: an equal share of the cores.", Parser::bind_to),
    flag("-bind-to-core", "", "`--bind-to core`.", |p| p.bind_to_one(Unit::Core)),
    flag("-bind-to-socket", "", "`--bind-to socket`.", |p| p.bind_to_one(Unit::Package)),
    flag("-bind-to-none", "", "`--bind-to none`.", |p| set(&mut p.options.binding.target, Target::Nothing)),
    flag("-binding", "KEY=VALUE;...", "Sets `I_MPI_PIN` (`pin`), and its `cell`, `domain`, `order` and list (`map`).",
        Parser::intel_binding),
    flag("--cpus-per-proc --cpus-per-rank", "N", "N cores for each rank, as with `PE=N`.",
        |p| p.number().map(|count| p.cpus_per_rank = Some(count))),
    flag("--cpu-set --cpu-list", "CORES", "Use only these cores of each host.", Parser::cpu_set),
    flag("--use-hwthread-cpus", "", "Count hardware threads where cores would be counted.",
        |p| set(&mut p.options.binding.counts_threads, true)),
];

#[rustfmt::skip]
const STREAMS: &[Flag] = &[
    flag("-l -prepend-rank", "", "Start each line with `[rank] `.", |p| set(&mut p.options.output.tag, MPICH_TAG.to_owned())),
    flag("--tag-output", "", "Start each line with `[1,rank]<stdout>: `.", |p| set(&mut p.options.output.tag, OPEN_MPI_TAG.to_owned())),
    flag("-prepend-pattern", "PATTERN", "Start each line with this. `%r` is the rank, `%h` its host, `%p` that host's number, \
        `%g` the job's and `%t` the time.", |p| p.pattern().map(|pattern| p.options.output.tag = pattern)),
    flag("--timestamp-output -prepend-timestamp", "", "Start each line with the time at which `mpiexec` got it.",
        |p| set(&mut p.options.output.shows_time, true)),
    flag("--merge-stderr-to-stdout", "", "Make each rank's standard error its standard output.",
        |p| set(&mut p.options.output.merges_streams, true)),
    flag("-outfile-pattern", "PATTERN", "Write standard output to files, and not to the screen.",
        |p| p.pattern().map(|pattern| p.options.output.files[0] = Some(pattern))),
    flag("-errfile-pattern", "PATTERN", "The same for standard error.",
        |p| p.pattern().map(|pattern| p.options.output.files[1] = Some(pattern))),
    flag("--output-filename", "DIR[:nocopy]", "Also write `DIR/1/rank.N/stdout` and `stderr`, or only those.",
        |p| p.text().and_then(|text| p.output_directory(&text))),
    flag("--output", "A,B", "Any of `tag`, `rank`, `timestamp`, `merge`, `dir=DIR`, and `file=NAME` for `NAME.1.N.out` and `.err`.",
        Parser::output),
    flag("--stdin", "RANK", "Who reads standard input, or `none`. Default: rank 0.", Parser::input_rank),
];

#[rustfmt::skip]
const DIAGNOSIS: &[Flag] = &[
    flag("--timeout", "SECONDS", "Show what the ranks wait for, and end the job.", Parser::timeout),
    flag("--ft", "", "Keep the job alive when ranks die.", |p| set(&mut p.options.on_death, OnDeath::Report)),
    flag("--with-ft", "WHAT", "`ulfm` and `mpi` are `--ft`, and `no` is the default.", |p| {
        let choices = [("ulfm", OnDeath::Report), ("mpi", OnDeath::Report), ("no", OnDeath::EndJob)];
        p.choice(&choices).map(|policy| p.options.on_death = policy)
    }),
    flag("-disable-auto-cleanup", "", "Like `--ft`, but say nothing about deaths, and exit nonzero after one.",
        |p| set(&mut p.options.on_death, OnDeath::KeepQuiet)),
    flag("--check", "", "Stop at mistakes in the use of MPI, and list leaks; sets `TUTTI_CHECK`.", |p| p.setting("TUTTI_CHECK")),
    flag("--profile", "[=FILE]", "Report calls, bytes and time; sets `TUTTI_PROFILE`.", |p| p.setting("TUTTI_PROFILE")),
    flag("--reproducible", "", "The same bits from floating-point reductions; sets `TUTTI_REPRODUCIBLE`.",
        |p| p.setting("TUTTI_REPRODUCIBLE")),
    flag("--report-bindings", "", "Print each rank's CPUs.", |p| set(&mut p.options.binding.report, true)),
    flag("--display-map -print-rank-map", "", "Print each host's ranks.", |p| set(&mut p.options.mapping.shows_map, true)),
    flag("--display-allocation", "", "Print each host's slots.", |p| set(&mut p.options.mapping.shows_hosts, true)),
    flag("--display", "A,B", "Any of `bindings`, `map` and `allocation`.", Parser::display),
    flag("-print-all-exitcodes", "", "Print every rank's exit status at the end.", |p| set(&mut p.options.output.shows_exit_codes, true)),
];

#[rustfmt::skip]
const OTHERS: &[Flag] = &[
    flag("--mca --gmca --omca --pmixmca --prtemca", "NAME VALUE", "A parameter among the variables below. Those that tune \
        Open MPI's transports have no effect.", Parser::parameter),
    flag("--oversubscribe --allow-run-as-root --noprefix --get-stack-traces -disable-x -q --quiet -v --verbose", "",
        "Accepted, and without effect.", |_| Ok(())),
    flag("-ordered-output -disable-hostname-propagation --leave-session-attached --do-not-resolve --novm -OFI -IB -DAPL -RDMA -PSM2",
        "", "The same: they tune another library's daemons or network.", |_| Ok(())),
    flag("-localhost -demux -topolib", "NAME", "The same.", |p| p.value().map(drop)),
    flag("-h --help", "[=man]", "Print this list, or the man page's source.", |p| {
        let forms = [("man", manual::man_page as fn() -> String), ("markdown", manual::markdown)];
        let form = if p.attached.is_some() { p.choice(&forms)? } else { manual::help };
        set(&mut p.text_to_print, Some(form()))
    }),
    flag("-V --version -info", "", "Print the version.", |p| set(&mut p.text_to_print, Some(manual::version()))),
];
