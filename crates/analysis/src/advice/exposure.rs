//! Which kernels a GPU's exposed communication is in.

use gpureel_format::Time;

use crate::model::{Purpose, Site, Work};

/// A time in which a GPU communicated and did not compute.
pub(super) struct ExposedTime {
    pub site: Site,
    pub start: Time,
    pub length_ns: u64,
    /// Whether it is its kernel's first.
    pub is_first: bool,
}

/// Follows one GPU. Later work may still hide a collective, so time is judged only up to the latest start.
#[derive(Default)]
pub(super) struct Exposure {
    judged_until: Time,
    computes_until: Time,
    communicates_until: Time,
    /// That of the communication kernel that ends last.
    site: Site,
    was_exposed: bool,
}

impl Exposure {
    /// Adds work, and gives the exposed time since the work before it started.
    #[inline]
    pub fn add(&mut self, work: &Work<'_>, (start, end): (Time, Time)) -> Option<ExposedTime> {
        let exposed = self.judge_until(start);
        match work.purpose {
            Purpose::Compute => self.computes_until = self.computes_until.max(end),
            Purpose::Communication if end > self.communicates_until => {
                self.communicates_until = end;
                self.site = work.site;
                self.was_exposed = false;
            }
            Purpose::Communication | Purpose::Copy => {}
        }
        exposed
    }

    #[inline]
    pub fn judge_until(&mut self, time: Time) -> Option<ExposedTime> {
        let start = self.judged_until.max(self.computes_until);
        let length_ns = time.min(self.communicates_until).since(start);
        self.judged_until = self.judged_until.max(time);
        if length_ns == 0 {
            return None;
        }
        let is_first = !std::mem::replace(&mut self.was_exposed, true);
        Some(ExposedTime { site: self.site, start, length_ns, is_first })
    }
}
