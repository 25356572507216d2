//! The critical path, as marks on events.

use super::{Id, Index, Place};

impl Index {
    /// Marks the path's work and waits, which come in order. Where the path is waiting for a thread to issue its next
    /// work, it marks what that thread did meanwhile: the calls, and the ranges that lie wholly in that time.
    pub(super) fn mark_path(&mut self, path: impl Iterator<Item = Id>) {
        let mut reached =
            self.extent(|place| matches!(place, Place::Stream(..))).map_or(0, |(track, _)| track);
        for id in path {
            let row = &mut self.rows[id.row as usize];
            let at = id.index as usize;
            row.make_critical(at);
            let end = row.ends[at];
            let call = row.links.get(at).map(|link| link.call);
            if let Some(call) = call {
                self.mark_host(call, reached);
            }
            reached = reached.max(end);
        }
    }

    fn mark_host(&mut self, call: Id, from: u64) {
        let Some(row) = self.row_of(call) else { return };
        let start = row.starts[call.index as usize];
        let end = row.ends[call.index as usize];
        let (Place::Calls(process, thread), true) = (self.place_of(row), start > from) else { return };
        for place in [Place::Calls(process, thread), Place::Ranges(process, thread)] {
            for &number in self.places.get(&place).map_or(&[][..], |&track| &self.tracks[track].rows) {
                let row = &mut self.rows[number as usize];
                for at in row.first_from(from)..row.first_from(start.saturating_add(1)) {
                    if row.ends[at] <= end {
                        row.make_critical(at);
                    }
                }
            }
        }
    }
}
