//! What a recording lacks, as a line of text for the formats that have no field for it: SBT, rtg and hcc.

use gpureel_analysis::Coverage;

/// Begins the mark. The rest is the JSON that every report has.
pub const PREFIX: &str = "gpureel-coverage=";

/// The mark of a recording, unless it lacks nothing. Other tools' files stay free of foreign text then.
pub fn of(coverage: &Coverage) -> Option<String> {
    if coverage.is_whole() {
        return None;
    }
    // A reason can hold any text, and readers of rtg look for `HIP: ` and `profile: ` anywhere in a line.
    let json = serde_json::json!(coverage).to_string().replace(": ", r":\u0020");
    Some(format!("{PREFIX}{json}"))
}

/// Reads a mark, if the text is one.
pub fn parse(text: &[u8]) -> Option<Coverage> {
    serde_json::from_slice(text.strip_prefix(PREFIX.as_bytes())?).ok()
}
