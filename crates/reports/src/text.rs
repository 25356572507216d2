//! Small pieces of text, and text that is safe to show on a terminal.

use std::borrow::Cow;

use serde::Serialize;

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

/// Joins lines of any text, each escaped and ended.
pub fn lines(lines: &[String]) -> String {
    lines.iter().map(|line| plain(line) + "\n").collect()
}

/// A headline with a line for each note beneath it, and no final newline.
pub fn with_notes(headline: &str, notes: &[String]) -> String {
    let mut text = plain(headline).into_owned();
    for note in notes {
        text += &format!("\nnote: {}", plain(note));
    }
    text
}

/// What the JSON calls a variant, in words.
pub fn variant_in_words(variant: impl Serialize) -> String {
    serde_json::to_value(variant)
        .ok()
        .and_then(|name| Some(name.as_str()?.replace('_', " ")))
        .unwrap_or_default()
}

/// A process, by the best name that it has.
pub fn process_name(process: u32, pid: Option<u32>, rank: Option<u32>) -> String {
    match (rank, pid) {
        (Some(rank), _) => format!("rank {rank}"),
        (None, Some(pid)) => format!("pid {pid}"),
        (None, None) => format!("process {process}"),
    }
}

/// A path as it must be typed in a shell.
pub fn shell_word(path: &str) -> String {
    let path = if path.starts_with('-') { format!("./{path}") } else { path.into() };
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "_-./+,:@".contains(c));
    if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
}
