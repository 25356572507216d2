//! Results go to stdout, and commentary to stderr.

use std::fmt::Display;
use std::io::{self, Write};

use gpureel_reports::json;
use gpureel_reports::text::plain;
use serde::Serialize;

/// Prints one line of commentary on stderr.
pub fn say(message: impl Display) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "gpureel: {}", plain(&message.to_string()));
}

/// Prints a whole result on stdout. A reader such as `head` may leave early, and the exit status still has to be the result's.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// The same, for a result as JSON.
pub fn print_json(report: &impl Serialize) -> io::Result<()> {
    print(&json::document(report))
}

/// How many columns of text to fill: `COLUMNS`, or else the width of the terminal on stdout, or else 120.
pub fn width() -> usize {
    let asked = std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok()).filter(|&width| width > 0);
    let measured = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
    asked.or_else(measured).unwrap_or(120)
}
