//! Reasons why a capture cannot be replayed.

/// Why a capture cannot be replayed.
#[derive(Debug)]
pub struct Obstacle(pub String);

/// The result of following a call.
pub type Outcome<T = ()> = Result<T, Obstacle>;

impl From<&str> for Obstacle {
    fn from(reason: &str) -> Self {
        Obstacle(reason.to_owned())
    }
}

impl Obstacle {
    /// Completes a reason that lacks its subject, such as "has no code", with the name of a kernel or a call.
    pub fn with_subject(self, subject: &str) -> Obstacle {
        Obstacle(format!("{subject} {}", self.0))
    }
}
