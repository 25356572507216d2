//! What recording does about each call of a vendor's API.

use std::collections::BTreeSet;

use gpureel_format::event::Role;
use wildmatch::WildMatch;

/// What recording does about a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// It changes nothing that a kernel could see, and its time is of no interest.
    Ignored,
    /// A capture learns something from it, but it is not an event.
    Observed,
    /// It is an event, and a replay needs nothing of it.
    Timed,
    /// It is an event, and a capture turns it into operations.
    Replayed,
    /// It is an event, and it makes a capture not replayable.
    Unsupported,
    /// It is an event, and it makes a capture not replayable since it brings in data or signals from outside the process.
    External,
}

impl Class {
    /// Why a capture with a call of this class cannot be replayed, if it cannot.
    pub fn obstacle(self, call: &str) -> Option<String> {
        match self {
            Class::Unsupported => Some(format!("{call} cannot be replayed")),
            Class::External => Some(format!(
                "{call} shares memory or signals with another process or API, whose data is not in the capture"
            )),
            _ => None,
        }
    }
}

/// Classes by family: each with a role, and names separated by white space. `*` stands for any text, and
/// the first match holds.
pub struct Families(pub &'static [(Class, Role, &'static str)]);

impl Families {
    /// The class and role of the first family that has this name.
    pub fn find(&self, name: &str) -> Option<(Class, Role)> {
        let matches =
            |pattern: &str| pattern == name || pattern.contains('*') && WildMatch::new(pattern).matches(name);
        let &(class, role, _) =
            self.0.iter().find(|(_, _, patterns)| patterns.split_whitespace().any(matches))?;
        Some((class, role))
    }

    /// The rows of the manual's table of what replays, from these families and the calls that are `decoded`.
    pub fn coverage<'a>(&self, decoded: impl Iterator<Item = (Class, &'a str)> + Clone) -> String {
        let row = |(class, title): (Class, &str)| {
            let mut names = BTreeSet::new();
            for &(_, _, patterns) in self.0.iter().filter(|&&(of_family, ..)| of_family == class) {
                names.extend(patterns.split_whitespace().map(|pattern| format!("`{pattern}`")));
            }
            for (_, name) in decoded.clone().filter(|&(of_call, _)| of_call == class) {
                names.insert(format!("`{name}`"));
            }
            format!("| {title} | {} |\n", Vec::from_iter(names).join(" "))
        };
        let classes = [
            (Class::Replayed, "Replayed"),
            (Class::External, "External"),
            (Class::Unsupported, "Unsupported"),
        ];
        classes.map(row).concat()
    }
}
