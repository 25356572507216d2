//! JSON that is safe to print on a terminal.

use std::io::{self, Write};

use serde::Serialize;

use crate::terminal;

/// Prints a report on stdout.
pub fn print(report: &impl Serialize) -> anyhow::Result<()> {
    let mut out = Vec::new();
    write_escaped(&mut out, &(serde_json::to_string_pretty(report)? + "\n"))?;
    Ok(terminal::print(&out)?)
}

/// Writes a value on one line, without ending it.
pub fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_escaped(out, &serde_json::to_string(value)?)
}

/// JSON escapes only the controls below a space. The others that a terminal acts on can occur only
/// within strings, where an escape means the same.
fn write_escaped(out: &mut impl Write, json: &str) -> io::Result<()> {
    let mut written = 0;
    for (at, character) in json.char_indices().filter(|&(_, c)| c > '~' && terminal::acts_on(c)) {
        write!(out, "{}\\u{:04x}", &json[written..at], u32::from(character))?;
        written = at + character.len_utf8();
    }
    out.write_all(&json.as_bytes()[written..])
}
