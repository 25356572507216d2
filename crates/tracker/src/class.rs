//! What recording does about each call of a vendor's API.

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
}

/// Classes by family: each with a role, and names separated by white space. `*` stands for any text, and
/// the first match holds.
pub struct Families(pub &'static [(Class, Role, &'static str)]);

impl Families {
    /// Looks up a name.
    pub fn find(&self, name: &str) -> Option<(Class, Role)> {
        let matches =
            |pattern: &str| pattern == name || pattern.contains('*') && WildMatch::new(pattern).matches(name);
        let &(class, role, _) = self.0.iter().find(|family| family.2.split_whitespace().any(matches))?;
        Some((class, role))
    }
}
