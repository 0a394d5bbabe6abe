//! Every `TUTTI_*` variable, in one table that the library, `mpiexec`, `MPI_T`, `tutti-info` and the manual share.

use super::spelling::nearest;
use crate::error::Result;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::time::Duration;

/// Declares the table. A row is `field "NAME": type = "default", "description";`.
macro_rules! settings {
    ($($field:ident $name:literal: $type:ty = $default:literal, $description:literal;)*) => {
        #[derive(Clone, Debug)]
        pub struct Settings {
            $(#[doc = $description] pub $field: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: Value::parse($default).expect("a default is a valid value"),)* }
            }
        }

        pub static TABLE: &[Setting] = &[$(Setting {
            name: concat!("TUTTI_", $name),
            kind: <$type>::KIND,
            default: $default,
            description: $description,
            read: |settings| settings.$field.show(),
            write: |settings, text| Value::parse(text).map(|value| settings.$field = value),
        },)*];
    };
}

settings! {
    transport "TRANSPORT": Transport = "auto",
        "`auto` uses shared memory within a host and libfabric between hosts. `fabric` sends everything through libfabric.";
    libfabric "LIBFABRIC": Option<String> = "", "The libfabric file to load in place of the system's.";
    fabric_interface "FABRIC_INTERFACE": Option<String> = "",
        "The network interface or device that libfabric uses. Unset, Tutti picks one that the other hosts can reach.";
    ip_interface "IP_INTERFACE": Option<String> = "",
        "The interface for the launcher's connections and for `tcp`. Network cards are still used. Set by `mpiexec -iface`.";
    port_range "PORT_RANGE": Option<RangeInclusive<u16>> = "",
        "`FIRST:LAST`, the TCP ports at which the launcher, its agents and the ranks listen. Unset, any port.";
    fabric_register "FABRIC_REGISTER": bool = "off", "Registers memory with libfabric even if the provider can do without.";
    single_copy "SINGLE_COPY": Choice = "auto",
        "Whether large messages on one host are copied straight from the sender's memory to the receiver's.";
    protocol "PROTOCOL": Protocol = "auto",
        "Forces a protocol on every message that it can carry: `eager`, or a rendezvous by `pipeline`, `get` or `direct`.";
    lanes "LANES": Choice = "auto",
        "Whether communicators on one host get lanes, on which threads send in parallel. `auto` means under `MPI_THREAD_MULTIPLE`.";
    background_progress "BACKGROUND_PROGRESS": bool = "on",
        "Whether a thread moves long messages and nonblocking collectives while the rank is outside MPI.";
    gpu_default_stream "GPU_DEFAULT_STREAM": bool = "on",
        "Whether copies of device memory wait for the work on CUDA's default stream. Off, they overlap it.";
    processor "PROCESSOR": Processor = "auto", "The kind of processor that copying is tuned for.";
    unexpected_mib "UNEXPECTED_MIB": u64 = "256",
        "MiB of unreceived messages that a rank holds, on each lane, before each further send to it waits for its receive.";
    slots_after "SLOTS_AFTER": u64 = "256",
        "Rounds of messages that a communicator's collectives take before they move to shared-memory slots.";
    coll "COLL": Option<String> = "", "Forces collective algorithms, as `collective=algorithm` pairs separated by commas.";
    reproducible "REPRODUCIBLE": bool = "off",
        "Makes floating-point reductions give the same bits for given inputs and rank count. Set by `mpiexec --reproducible`.";
    check "CHECK": bool = "off",
        "Stops at mismatched collectives, messages and calls on files and windows, and lists leaks at the end. Set by `mpiexec --check`.";
    profile "PROFILE": Option<String> = "",
        "`on` prints calls, bytes and time per MPI function and call site. File names, separated by commas, write a page (`.html`), JSON (`.json`) or a timeline (`.trace.json`). Set by `mpiexec --profile`.";
    io_timing "IO_TIMING": bool = "off", "Prints where the time of each collective file call went.";
    deadlock "DEADLOCK": bool = "on", "Whether `mpiexec` reports a deadlock and ends the job.";
    host_timeout "HOST_TIMEOUT": u64 = "0",
        "Seconds within which `mpiexec` gives up on a host that is silent, or slow to log in. 0 means 10 under `--ft`, and otherwise 750.";
    launch_fan_out "LAUNCH_FAN_OUT": u64 = "32",
        "How many agents `mpiexec`, and each agent in turn, starts by ssh and hands the ranks' addresses to. 0 means no limit.";
    launch_costs "LAUNCH_COSTS": bool = "off", "Prints the messages, descriptors and memory that `mpiexec` itself has needed.";
    network_ports "NETWORK_PORTS": bool = "on",
        "Whether other hosts can connect to a port of `MPI_Open_port`. Off, it listens on no network address.";
    connect_timeout "CONNECT_TIMEOUT": u64 = "120",
        "Seconds that `MPI_Comm_connect` waits for an accept, unless the info key `timeout` says otherwise.";
    ssh "SSH": Option<String> = "",
        "The command, with any options, by which `mpiexec` reaches other hosts. Unset, it is the batch scheduler's own, or `ssh`.";
}

impl Settings {
    /// How long a host may be silent, or take to log in.
    ///
    /// A job that survives failures wants to hear of them soon. Any other would only end, so it waits: an agent gives up
    /// after 40% of this time, and TCP's retransmissions can leave a connection silent for two minutes after an outage.
    pub fn host_timeout(&self, survives_failures: bool) -> Duration {
        Duration::from_secs(match self.host_timeout {
            0 if survives_failures => 10,
            0 => 750,
            seconds => seconds.min(u32::MAX.into()),
        })
    }

    /// How long a rank's peer may be out of reach.
    pub fn patience(&self, survives_failures: bool) -> Duration {
        self.host_timeout(survives_failures) * 2 / 5
    }
}

/// Carries a rank's place in the job from `mpiexec`. It is no setting.
pub const LAUNCH_VARIABLE: &str = "TUTTI_LAUNCH";

/// A row of the table.
pub struct Setting {
    /// With its `TUTTI_` prefix.
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub description: &'static str,
    read: fn(&Settings) -> String,
    write: fn(&mut Settings, &str) -> Option<()>,
}

impl Setting {
    /// The value in this process, spelled as a user would set it.
    pub fn current(&self) -> String {
        (self.read)(get())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Shown as `on` or `off`.
    Switch,
    Number,
    Text,
    Ports,
    OneOf(&'static [&'static str]),
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Kind::Switch => f.write_str("on, off"),
            Kind::Number => f.write_str("a whole number"),
            Kind::Text => f.write_str("text"),
            Kind::Ports => f.write_str("two ports, as in 50000:50999"),
            Kind::OneOf(words) => f.write_str(&words.join(", ")),
        }
    }
}

trait Value: Sized {
    const KIND: Kind;
    fn parse(text: &str) -> Option<Self>;
    fn show(&self) -> String;
}

/// Declares a setting's type that takes one of a few words.
macro_rules! words {
    ($type:ident { $($variant:ident $word:literal),* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type { $($variant),* }

        impl Value for $type {
            const KIND: Kind = Kind::OneOf(&[$($word),*]);

            fn parse(text: &str) -> Option<Self> {
                let text = bool::parse(text).map_or(text.trim(), |on| switch_word(on));
                [$(Self::$variant),*].into_iter().zip([$($word),*]).find(|(_, word)| text.eq_ignore_ascii_case(word)).map(|found| found.0)
            }

            fn show(&self) -> String {
                match self { $(Self::$variant => $word.to_owned()),* }
            }
        }
    };
}

words!(Transport { Auto "auto", Fabric "fabric" });
words!(Protocol { Auto "auto", Eager "eager", Pipeline "pipeline", Get "get", Direct "direct" });
words!(Processor { Auto "auto", Zen "zen", Zen5 "zen5", Skylake "skylake", IceLake "icelake", Other "other" });
words!(Choice { Auto "auto", On "on", Off "off" });

fn switch_word(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

impl Value for bool {
    const KIND: Kind = Kind::Switch;

    fn parse(text: &str) -> Option<Self> {
        let is_among = |words: [&str; 4]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
        let on = is_among(["on", "1", "yes", "true"]);
        (on || is_among(["off", "0", "no", "false"])).then_some(on)
    }

    fn show(&self) -> String {
        switch_word(*self).to_owned()
    }
}

impl Value for u64 {
    const KIND: Kind = Kind::Number;

    fn parse(text: &str) -> Option<Self> {
        text.trim().parse().ok()
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

/// Text that may be absent. Any spelling of `off` is absence, and any of `on` is `"on"`.
impl Value for Option<String> {
    const KIND: Kind = Kind::Text;

    fn parse(text: &str) -> Option<Self> {
        Some(match bool::parse(text) {
            Some(on) => on.then(|| on.show()),
            None => (!text.is_empty()).then(|| text.to_owned()),
        })
    }

    fn show(&self) -> String {
        self.clone().unwrap_or_default()
    }
}

impl Value for Option<RangeInclusive<u16>> {
    const KIND: Kind = Kind::Ports;

    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() {
            return Some(None);
        }
        let (first, last) = text.split_once([':', '-', ','])?;
        match (first.trim().parse().ok()?, last.trim().parse().ok()?) {
            (0, 0) => Some(None),
            (first, last) => (0 < first && first <= last).then_some(Some(first..=last)),
        }
    }

    fn show(&self) -> String {
        self.as_ref().map(|ports| format!("{}:{}", ports.start(), ports.end())).unwrap_or_default()
    }
}

/// What a set of environment variables says.
#[derive(Debug, Default)]
pub struct Reading {
    pub settings: Settings,
    /// A line for each name that is no setting.
    pub warnings: Vec<String>,
    /// A line for the first value that its setting does not take.
    pub error: Option<String>,
}

/// The launcher's own variable, and those of the compiler wrappers.
const NOT_SETTINGS: [&str; 5] = [LAUNCH_VARIABLE, "TUTTI_ABI", "TUTTI_CC", "TUTTI_CXX", "TUTTI_FC"];

impl Reading {
    pub fn of<'a>(variables: impl IntoIterator<Item = (&'a [u8], &'a [u8])>) -> Self {
        let mut reading = Self::default();
        for (name, value) in variables {
            if name.starts_with(b"TUTTI_") && !NOT_SETTINGS.iter().any(|other| name == other.as_bytes()) {
                reading.take(&String::from_utf8_lossy(name), &String::from_utf8_lossy(value));
            }
        }
        reading
    }

    fn take(&mut self, name: &str, value: &str) {
        let Some(setting) = TABLE.iter().find(|setting| setting.name == name) else {
            let meant = nearest(name, TABLE.iter().map(|setting| setting.name)).unwrap_or_default();
            return self.warnings.push(format!("{name} is not a setting, and is ignored; did you mean {meant}?"));
        };
        let text = if value.is_empty() { setting.default } else { value };
        if (setting.write)(&mut self.settings, text).is_none() {
            let hint = match setting.kind {
                Kind::OneOf(words) => {
                    nearest(value, words.iter().copied()).map(|word| format!("; did you mean {word}?"))
                }
                _ => None,
            };
            let hint = hint.unwrap_or_default();
            self.error.get_or_insert(format!("{name}={value} is not valid (it takes {}){hint}", setting.kind));
        }
    }
}

fn reading() -> &'static Reading {
    static READING: OnceLock<Reading> = OnceLock::new();
    READING.get_or_init(|| {
        let variables: Vec<(OsString, OsString)> = std::env::vars_os().collect();
        Reading::of(variables.iter().map(|(name, value)| (name.as_encoded_bytes(), value.as_encoded_bytes())))
    })
}

/// The settings of this process, read from its environment on first use. An invalid value leaves the default.
#[inline]
pub fn get() -> &'static Settings {
    &reading().settings
}

/// Fails on an invalid value, and otherwise returns the lines about names that are no setting.
pub fn validate() -> Result<&'static [String]> {
    match &reading().error {
        Some(line) => Err(crate::error!(Arg, "{line}")),
        None => Ok(&reading().warnings),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Reading {
        Reading::of(variables.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())))
    }

    #[test]
    fn values_are_read_in_their_usual_spellings() {
        let Reading { settings, warnings, error } = read(&[
            ("TUTTI_TRANSPORT", "Fabric"),
            ("TUTTI_SINGLE_COPY", "0"),
            ("TUTTI_CHECK", "yes"),
            ("TUTTI_PROFILE", "1"),
            ("TUTTI_COLL", "off"),
            ("TUTTI_DEADLOCK", ""),
            ("TUTTI_LAUNCH", "anything"),
            ("HOME", "/"),
        ]);
        assert_eq!((warnings.len(), error), (0, None));
        assert_eq!((settings.transport, settings.single_copy), (Transport::Fabric, Choice::Off));
        assert_eq!((settings.check, settings.deadlock), (true, true));
        assert_eq!((settings.profile.as_deref(), settings.coll), (Some("on"), None));
    }

    #[test]
    fn mistakes_name_the_nearest_right_word() {
        assert!(read(&[("TUTTI_TRANSPROT", "auto")]).warnings[0].ends_with("did you mean TUTTI_TRANSPORT?"));
        assert!(read(&[("TUTTI_TRANSPORT", "fabrik")]).error.unwrap().ends_with("did you mean fabric?"));
        assert!(read(&[("TUTTI_HOST_TIMEOUT", "-1")]).error.unwrap().contains("a whole number"));
    }
}
