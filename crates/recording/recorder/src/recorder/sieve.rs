//! The calls that the user has asked to keep or drop.

use std::collections::HashMap;

use gpureel_format::Text;
use wildmatch::WildMatch;

use crate::Plan;

/// Applied after kernels have been joined to their calls, so that launch numbers do not depend on it.
pub struct Sieve {
    keep: Vec<WildMatch>,
    drop: Vec<WildMatch>,
    verdicts: HashMap<Text, bool>,
}

impl Sieve {
    pub fn new(plan: &Plan) -> Sieve {
        let patterns = |patterns: &[String]| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Sieve { keep: patterns(&plan.keep_calls), drop: patterns(&plan.drop_calls), verdicts: HashMap::new() }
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
