//! What starts or stops a window. The command passes these to a guest in its environment.

use std::fmt;
use std::str::FromStr;

/// The variables for the start and for the stop.
pub const TRIGGER_VARIABLES: [&str; 2] = ["GPUREEL_START", "GPUREEL_STOP"];

/// What starts or stops a window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The window includes this launch.
    Launch(u64),
    /// This many nanoseconds have passed: since the program began, or for a stop since the window did.
    Delay(u64),
    /// A range of this name begins, or for a stop ends.
    Range(String),
    /// The program calls `cudaProfilerStart` or `cudaProfilerStop`, or HIP's forms of them.
    Profiler,
    /// The recorder raises a flag.
    Signal,
}

impl fmt::Display for Trigger {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Trigger::Launch(number) => write!(formatter, "launch:{number}"),
            Trigger::Delay(nanoseconds) => write!(formatter, "delay:{nanoseconds}ns"),
            Trigger::Range(name) => write!(formatter, "range:{name}"),
            Trigger::Profiler => formatter.write_str("profiler"),
            Trigger::Signal => formatter.write_str("signal"),
        }
    }
}

impl FromStr for Trigger {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Trigger, &'static str> {
        let trigger = match text.split_once(':').unwrap_or((text, "")) {
            ("launch", number) => number.parse().ok().filter(|&launch| launch > 0).map(Trigger::Launch),
            ("delay", time) => {
                time.strip_suffix("ns").and_then(|digits| digits.parse().ok()).map(Trigger::Delay)
            }
            ("range", name) if !name.is_empty() => Some(Trigger::Range(name.into())),
            ("profiler", "") => Some(Trigger::Profiler),
            ("signal", "") => Some(Trigger::Signal),
            _ => None,
        };
        trigger.ok_or("give launch:N, delay:TIME, range:NAME, profiler or signal")
    }
}
