//! Text on its way to a terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

/// Whether a terminal would act on this character, or hide it.
pub fn acts_on(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes whatever a terminal would act on or hide. All text from a file passes through here.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on) {
        return text.into();
    }
    text.chars().flat_map(|c| if acts_on(c) { c.escape_default().collect() } else { vec![c] }).collect()
}

/// Prints one line of commentary on stderr.
pub fn say(message: impl Display) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "gpureel: {}", plain(&message.to_string()));
}

/// Prints a whole result on stdout. A reader such as `head` may leave early, and the exit status still has to be the result's.
pub fn print(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// The same, for lines of any text.
pub fn print_lines(lines: &[String]) -> io::Result<()> {
    print(String::from_iter(lines.iter().map(|line| plain(line) + "\n")).as_bytes())
}
