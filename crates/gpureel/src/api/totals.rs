//! Summaries that add up.

use std::fmt;

use gpureel_analysis::Summary;
use gpureel_reports::{Layout, json, totals};

use super::{Error, ErrorKind, Result, Trace};

/// The part of a summary that adds up over files. Totals merge exactly, in any order and grouping, so the files of a
/// large job can be read wherever they lie. The default is that of no file.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
/// let one = gpureel::Trace::open("chase.reel")?.totals()?;
/// let mut both = gpureel::Totals::from_json(&one.to_json())?;
/// both.merge(one.clone());
/// assert_eq!(both.kernels(), 2 * one.kernels());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals(gpureel_analysis::Totals);

impl Trace {
    /// The part of its summary that adds up over files.
    pub fn totals(&self) -> Result<Totals> {
        let summary = Summary::of(self.reel()).map_err(|error| self.unreadable(error))?;
        Ok(Totals(gpureel_analysis::Totals::of(self.path().to_string_lossy().into(), self.reel(), summary)))
    }
}

impl Totals {
    /// Adds other files'.
    pub fn merge(&mut self, other: Totals) {
        self.0.merge(other.0);
    }

    /// How many kernels ran.
    pub fn kernels(&self) -> u64 {
        self.0.kernels
    }

    /// The sum of their durations.
    pub fn kernel_time_ns(&self) -> u64 {
        self.0.kernel_time_ns
    }

    /// Every figure, with nothing rounded.
    pub fn to_json(&self) -> String {
        json::compact(&self.0)
    }

    /// The reverse of [`Totals::to_json`].
    pub fn from_json(json: &str) -> Result<Totals> {
        serde_json::from_str(json)
            .map(Totals)
            .map_err(|error| Error::new(ErrorKind::Usage, format!("these are not totals: {error}")))
    }

    /// What it displays, as one HTML element with no script. All text from the files is escaped.
    pub fn to_html(&self) -> String {
        totals::report(Layout::HTML, &self.0)
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(totals::report(Layout::TEXT, &self.0).trim_end())
    }
}
