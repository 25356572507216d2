//! JSON that is safe to print on a terminal.

use gpureel_analysis::Alignment;
use serde::Serialize;

use crate::text;

/// A report, with the files that were merged for it.
#[derive(Serialize)]
pub struct WithFiles<'a, T> {
    /// Its keys come first.
    #[serde(flatten)]
    pub report: &'a T,
    /// How each file was put on the job's clock.
    pub files: &'a [Alignment],
}

const KEYS_ARE_TEXT: &str = "the keys of a report are all text, so it has a form in JSON";

/// A whole report, indented, with a final newline.
pub fn document(report: &impl Serialize) -> String {
    escape(serde_json::to_string_pretty(report).expect(KEYS_ARE_TEXT)) + "\n"
}

/// A value on one line, which is not ended.
pub fn compact(value: &impl Serialize) -> String {
    escape(serde_json::to_string(value).expect(KEYS_ARE_TEXT))
}

/// JSON escapes only the controls below a space. The others that a terminal acts on can occur only
/// within strings, where an escape means the same.
fn escape(json: String) -> String {
    let needs_escape = |character: char| character > '~' && text::acts_on(character);
    if !json.contains(needs_escape) {
        return json;
    }
    let mut escaped = String::new();
    for character in json.chars() {
        if needs_escape(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
