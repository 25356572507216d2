//! The events that pass a filter, with every field.

use anyhow::Context;
use gpureel_analysis::{Entry, Filter, Labels, PendingArguments};

use super::error::cannot_read;
use super::files::TraceFile;

impl TraceFile {
    /// Reads them as they are asked for, in the order of their starts. `labels` are this file's.
    pub fn entries<'a>(
        &'a self,
        labels: &'a Labels<'a>,
        filter: &'a Filter,
    ) -> impl Iterator<Item = anyhow::Result<Entry<'a>>> {
        let mut arguments = PendingArguments::default();
        filter.events(labels).filter_map(move |event| {
            let entry = event.map(|(process, event)| Entry::new(labels, process, &event, &mut arguments));
            entry.with_context(|| cannot_read(&self.path)).transpose()
        })
    }
}
