//! What this machine can do.

use serde::Serialize;

use crate::text::plain;

/// The JSON of `gpureel doctor`.
#[derive(Serialize)]
#[allow(missing_docs, reason = "a field has a comment where its name is not enough")]
pub struct Diagnosis {
    pub version: &'static str,
    pub can_trace: bool,
    pub can_capture: bool,
    pub can_replay: bool,
    /// Whether those subcommands work with `--sim`.
    pub can_simulate: bool,
    pub checks: Vec<Requirement>,
}

/// Something that was looked for.
#[derive(Serialize)]
pub struct Requirement {
    /// What it is.
    pub name: &'static str,
    /// Whether it is there.
    pub ok: bool,
    /// What was found, or what is wrong and what to do.
    pub detail: String,
}

/// A line for each requirement, and then what works and what does not.
pub fn report(diagnosis: &Diagnosis) -> String {
    let mut out = format!("gpureel {}\n\n", diagnosis.version);
    for Requirement { name, ok, detail } in &diagnosis.checks {
        out += &format!("{:<8} {name:<14} {}\n", if *ok { "ok" } else { "missing" }, plain(detail));
    }
    let mut working = Vec::new();
    let mut lacking = Vec::new();
    for (feature, works) in [
        ("trace", diagnosis.can_trace),
        ("capture", diagnosis.can_capture),
        ("replay", diagnosis.can_replay),
        ("--sim", diagnosis.can_simulate),
    ] {
        if works { working.push(feature) } else { lacking.push(feature) }
    }
    working.extend(["info", "summary", "view", "replay --dry-run"]);
    out += &format!("\nworks here: {}\n", working.join(", "));
    if !lacking.is_empty() {
        out += &format!("does not:   {}\n", lacking.join(", "));
    }
    out
}
