//! What the injected library asks of each vendor, for a program that starts and stops its own recordings.

use std::path::Path;

use gpureel_session::{Edge, Session};

use crate::Outcome;

/// One vendor's hooks, as a whole.
pub trait Vendor: Sync {
    /// Whether this machine has the vendor's driver, or a simulated one.
    fn is_present(&self) -> bool;
    /// Whether the process has this vendor's simulated GPU. Every other vendor is then left alone.
    fn is_simulated(&self) -> bool;
    /// Whether the program has started the vendor's runtime.
    fn has_started(&self) -> bool;
    /// Whether the hooks already see the program's calls, and record them in this session.
    fn is_following(&self, session: &Session) -> bool;

    /// Sets the environment variables by which the vendor's libraries find the injected `library`.
    fn announce(&self, library: &Path);
    /// Does what has to come before the program's first use of the GPU. The error says why it is too late.
    fn prepare(&self) -> Result<(), &'static str>;
    /// Begins to follow the program's calls, if that can be done at any time. The error says what to do.
    fn attach(&self, session: &'static Session) -> Result<(), String>;
    /// Crosses an edge of a recording, or gives `None` if the hooks are not following the program.
    fn cross(&self, edge: Edge) -> Option<Outcome>;
    /// Waits for the work of a recording that has stopped, and records it.
    fn drain(&self);
}
