//! The calls that the user has asked to keep or drop.

use std::collections::HashMap;

use gpureel_format::Text;
use wildmatch::WildMatch;

use crate::RecordingJob;

/// Applied after kernels have been joined to their calls, so that launch numbers do not depend on it.
pub struct CallFilter {
    keep: Vec<WildMatch>,
    drop: Vec<WildMatch>,
    verdicts: HashMap<Text, bool>,
}

impl CallFilter {
    pub fn new(job: &RecordingJob) -> CallFilter {
        let patterns = |patterns: &[String]| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        CallFilter {
            keep: patterns(&job.options.keep_calls),
            drop: patterns(&job.options.drop_calls),
            verdicts: HashMap::new(),
        }
    }

    #[inline]
    pub fn passes(&mut self, name: Text, spell: impl FnOnce() -> String) -> bool {
        self.keep.is_empty() && self.drop.is_empty()
            || *self.verdicts.entry(name).or_insert_with(|| {
                let name = spell();
                let any = |patterns: &[WildMatch]| patterns.iter().any(|pattern| pattern.matches(&name));
                (self.keep.is_empty() || any(&self.keep)) && !any(&self.drop)
            })
    }
}
