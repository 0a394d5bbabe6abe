use super::*;
use crate::binding::tests::{ALL, on_model};
use crate::binding::{Target, Unit};
use crate::ranges;

/// Leading `NAME=VALUE` words are the environment.
fn options(line: &str) -> Result<Options> {
    let mut words = line.split(' ').peekable();
    let variables = std::iter::from_fn(|| words.next_if(|word| !word.starts_with('-'))?.split_once('='));
    let inherited = variables.map(|(name, value)| (name.into(), value.into())).collect();
    match parse(words.map(OsString::from).collect(), inherited)? {
        Command::Launch(options) => Ok(*options),
        Command::Print(text) => Err(text),
    }
}

#[test]
fn each_program_keeps_its_own_flags_and_arguments() {
    let parsed = options("-genv A 1 -x B=2=3 --np=2 -wdir d a -n 9 : -n3 -env C=4 -- -b").unwrap();
    assert_eq!(parsed.environment, [("A".into(), "1".into()), ("B".into(), "2=3".into())]);
    let arguments = vec!["-n".into(), "9".into()];
    let first = App { program: "a".into(), arguments, count: 2, directory: Some("d".into()), ..App::default() };
    let second = App { program: "-b".into(), count: 3, environment: vec![("C".into(), "4".into())], ..App::default() };
    assert_eq!(parsed.apps, [first, second]);
}

#[test]
fn placement_flags_combine() {
    let parsed = options("--map-by ppr:3:node:PE=2:OVERSUBSCRIBE --bind-to hwthread --mca a b x").unwrap();
    assert_eq!(parsed.mapping.ranks_per_host, Some(3));
    assert_eq!(parsed.binding.target, Target::Units { unit: Unit::Thread, count: 2 });
}

/// The model's sockets have cores 0,4 and 2,6, and cores 1,5 and 3,7.
#[test]
fn each_dialect_binds_as_its_manual_says() {
    for (line, cpusets) in [
        ("--map-by ppr:2:socket --bind-to socket", "0,2,4,6 0,2,4,6 1,3,5,7 1,3,5,7"),
        ("--map-by ppr:1:socket --bind-to core", "0,4 1,5"),
        ("--map-by ppr:2:socket --rank-by socket", "0,4 1,5 2,6 3,7"),
        ("-npersocket 1", "0,2,4,6 1,3,5,7"),
        ("--map-by socket --bind-to core", "0,4 1,5 2,6"),
        ("--map-by socket --bind-to core --rank-by core", "0,4 2,6 1,5"),
        ("--map-by socket:PE=1 --bind-to socket", "0,4 1,5"),
        ("--map-by slot:PE=2,hwtcpus", "0,4 2,6"),
        ("--cpu-set 1-2", "1-2,5-6"),
        ("--cpu-set 3,0 --bind-to cpu-list:ordered", "3,7 0,4"),
        ("--map-by pe-list=1:0,0:1:ordered", "error"),
        ("--map-by pe-list=2,1:ordered", "1,5 2,6"),
        ("--cpu-set 1:* --bind-to core", "1,5 3,7"),
        ("--cpu-set 4", "error"),
        ("-bind-to user:0+1,7", "0-1 7 0-1"),
        ("-binding pin=on;map=scatter", "0,4 1,5"),
        ("-binding domain=2;order=compact", "0,4 2,6"),
        ("-bind-to rr", "0 1 2"),
        ("I_MPI_PIN_PROCESSOR_LIST=5,2-3 --", "5 2 3"),
        ("I_MPI_PIN_PROCESSOR_LIST=allcores:map=scatter --", "0,4 1,5"),
        ("I_MPI_PIN_PROCESSOR_LIST=1 I_MPI_PIN_DOMAIN=socket --", "0,2,4,6"),
        ("I_MPI_PIN_PROCESSOR_LIST=1 --bind-to core", "0,4"),
        ("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0-5 --", "6 7"),
        ("I_MPI_PIN_DOMAIN=omp -genv OMP_NUM_THREADS 2,1", "0,4 2,6"),
        ("I_MPI_PIN_DOMAIN=2:platform --", "0-1 2-3"),
        ("I_MPI_PIN_DOMAIN=core I_MPI_PIN_ORDER=scatter --", "0,4 1,5"),
        ("I_MPI_PIN_DOMAIN=[0x11,c] --", "0,4 2-3"),
        ("I_MPI_PIN_DOMAIN=core I_MPI_PIN=off --", "unbound"),
        ("OMPI_MCA_hwloc_base_binding_policy=none --mca hwloc_base_binding_policy hwthread", "0 4"),
    ] {
        let bind = |options: Options| on_model(&options.binding, cpusets.split(' ').count(), &ALL);
        let show = |set: &Vec<usize>| ranges::show(set.iter().map(|&cpu| cpu as u32));
        let shown = match options(&format!("{line} x")).and_then(bind) {
            Ok(Some(sets)) => sets.iter().map(show).collect::<Vec<_>>().join(" "),
            Ok(None) => "unbound".to_owned(),
            Err(_) => "error".to_owned(),
        };
        assert_eq!(shown, cpusets, "{line}");
    }
}

#[test]
fn config_files_are_split_as_a_shell_would() {
    let words = config::words("# all\n-n 1 a \"b c\" d#e 'f $g' : # first\n\n-n 2 \\\n  h\n").unwrap();
    assert_eq!(words, ["-n", "1", "a", "b c", "d#e", "f $g", ":", "-n", "2", "h"]);
    assert_eq!(config::words("a\nb 'c").unwrap_err(), "line 2: a quote is not closed");
}

#[test]
fn no_name_is_in_a_table_twice() {
    let variables = vendor::VARIABLES.iter().flat_map(|variable| variable.names.split(' '));
    let mut seen = std::collections::BTreeSet::new();
    for name in flags::all().flat_map(|(_, flag)| flag.names()).chain(variables) {
        assert!(seen.insert(name), "{name}");
    }
}

#[test]
fn mistakes_get_one_line_with_a_word_that_is_near() {
    for (line, message) in [
        ("--oversubscibe x", "unknown flag --oversubscibe; did you mean --oversubscribe?"),
        ("-hostfiel f x", "unknown flag -hostfiel; did you mean -hostfile?"),
        ("--xterm 1 x", "unknown flag --xterm; see mpiexec --help"),
        ("-s all x", "unknown flag -s; see mpiexec --help"),
        ("--bind-to cores x", "--bind-to does not take \"cores\"; did you mean core?"),
        ("--with-ft maybe x", "--with-ft does not take \"maybe\"; it takes ulfm, mpi, no"),
        ("-n 0 x", "-n takes a whole number from 1 to the limit of 4194304, not \"0\""),
        ("--timeout nan x", "--timeout takes at most 4294967295 seconds, not \"nan\""),
        ("--ft=yes x", "--ft takes no value"),
        ("-genv A", "-genv needs a value"),
        ("-n 2 x :", "no program to run; see mpiexec --help"),
        ("-ppn 1 x : -ppn 2 y", "-ppn applies to the whole job, and cannot differ between its programs"),
        ("-env I_MPI_PIN 0 x : y", "I_MPI_PIN applies to the whole job, and cannot differ between its programs"),
        (
            "--mca rmaps_seq_x 1 x",
            "--mca rmaps_seq_x would change where or how ranks run, and is not supported; remove it",
        ),
    ] {
        assert_eq!(options(line).unwrap_err(), message);
    }
}
