//! `tutti-info`: what this installation offers, and whether a given program can run on it.

mod elf_file;
mod installation;
mod network;
mod program;

use installation::{ABIS, Installation};
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use tutti::error::Result;
use tutti::pml::fabric::{Offers, Reach};
use tutti::runtime::settings::{self, TABLE};
use tutti::{bail, error};

const USAGE: &str = "\
usage: tutti-info            show the version, ABIs, transports and settings
       tutti-info PROGRAM    show which ABI a program or library needs, and any import that Tutti lacks
       tutti-info --hosts [A,B,...] [FLAGS OF MPIEXEC]
                             show each host's card, and measure each pair's latency and bandwidth

With a program, the exit status is 0 if Tutti has all that it needs, and 1 if not.
";

/// What to print, and whether all is well.
pub struct Report {
    pub lines: Vec<String>,
    pub is_fine: bool,
}

fn version() -> String {
    format!("Tutti {} (MPI-5.0)", env!("CARGO_PKG_VERSION"))
}

fn fabric_choice(reach: Reach) -> String {
    match Offers::query(1).and_then(|offers| offers.ranked(reach, 0)) {
        Ok(offers) => {
            let offer = &offers[0];
            let (version, route) = (offer.libfabric_version(), &offer.route);
            let address = route.address.map(|address| format!(" ({address})")).unwrap_or_default();
            format!("libfabric {version}, provider {}, interface {}{address}", route.provider, route.interface)
        }
        Err(error) => format!("not available: {error}"),
    }
}

fn overview(installation: &Installation) -> Result<Report> {
    let warnings = settings::validate()?;
    let mut lines = vec![version(), format!("Installed in {}", installation.prefix.display()), "\nABIs".to_owned()];
    for abi in ABIS {
        let file = installation.library(abi.library).map_or("not built".to_owned(), |path| path.display().to_string());
        lines.push(format!("  {:<18}{file}", abi.name));
    }
    let on_one_host = match settings::get().transport {
        settings::Transport::Auto => "shared memory".to_owned(),
        settings::Transport::Fabric => fabric_choice(Reach::ThisHost),
    };
    lines.push(format!("\nTransports\n  {:<18}{on_one_host}", "on one host"));
    lines.push(format!("  {:<18}{}", "between hosts", fabric_choice(Reach::OtherHosts(None))));
    lines.push("\nSettings".to_owned());
    for setting in TABLE {
        let default = if setting.default.is_empty() { "unset" } else { setting.default };
        lines.push(format!("  {}={}  ({}; default: {default})", setting.name, setting.current(), setting.kind));
        lines.push(format!("      {}", setting.description));
    }
    lines.extend(warnings.iter().map(|warning| format!("\nWarning: {warning}")));
    Ok(Report { lines, is_fine: true })
}

fn run(arguments: &[OsString]) -> Result<Report> {
    let say = |text: &str| Ok(Report { lines: vec![text.trim_end().to_owned()], is_fine: true });
    match arguments {
        [] => overview(&Installation::find()?),
        [flag] if flag == "-h" || flag == "--help" => say(USAGE),
        [flag] if flag == "-V" || flag == "--version" => say(&version()),
        [flag] if flag == network::RANK_FLAG => network::measure(),
        [flag, rest @ ..] if flag == "--hosts" => Err(network::launch(rest, &Installation::find()?)),
        [flag] if flag.as_encoded_bytes().starts_with(b"-") => {
            bail!(Arg, "unknown flag {}; see --help", flag.display())
        }
        [program] => program::examine(program, &Installation::find()?),
        [_, extra, ..] => Err(error!(Arg, "unexpected argument {}; see --help", extra.display())),
    }
}

fn main() -> ExitCode {
    match run(&std::env::args_os().skip(1).collect::<Vec<_>>()) {
        Ok(Report { lines, is_fine }) => {
            // A reader such as `head` may leave early.
            _ = lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}"));
            ExitCode::from(u8::from(!is_fine))
        }
        Err(error) => {
            eprintln!("tutti-info: {error}");
            ExitCode::from(2)
        }
    }
}
