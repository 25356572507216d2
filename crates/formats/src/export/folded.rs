//! Folded stacks, for flame graphs: the GPU's nanoseconds under the frames and ranges that issued them.

use std::io::Write;

use foldhash::HashMap;
use gpureel_analysis::FrameInfo;
use gpureel_analysis::model::{self, Observer, Selection, Work};
use gpureel_format::event::Event;
use gpureel_format::{StackId, Text};

use super::{Name, Source, copy_names};
use crate::Result;

/// Readers add up lines that are alike, so the totals can be written out and begun again.
const MAX_LINES: usize = 1 << 20;

/// Lists of ranges, each as the place of the list around it and its innermost name. Place 0 is no range.
#[derive(Default)]
struct RangePaths {
    paths: Vec<(usize, Text)>,
    places: HashMap<(usize, Text), usize>,
}

impl RangePaths {
    fn within(&mut self, outer: usize, name: Text) -> usize {
        *self.places.entry((outer, name)).or_insert_with(|| {
            self.paths.push((outer, name));
            self.paths.len()
        })
    }

    /// The innermost first.
    fn names(&self, place: usize) -> impl Iterator<Item = Text> {
        let path = |place: usize| Some(self.paths[place.checked_sub(1)?]);
        std::iter::successors(path(place), move |&(outer, _)| path(outer)).map(|(_, name)| name)
    }
}

type Totals = HashMap<((StackId, usize), Name), u64>;

struct StackTotals<'a> {
    source: &'a Source<'a>,
    out: &'a mut dyn Write,
    paths: RangePaths,
    totals: Totals,
    /// An observer cannot fail, so the first error is kept here.
    written: Result<()>,
}

impl Observer for StackTotals<'_> {
    fn work(&mut self, work: &Work<'_>) {
        if self.written.is_err() || !self.source.admits(work.event) {
            return;
        }
        let name = match work.event {
            Event::Kernel(kernel) => Name::Kernel(kernel.name),
            Event::Memcpy(copy) => Name::Label(copy_names::copy_name(copy)),
            _ => Name::Label("Memset"),
        };
        let path = work.ranges.iter().fold(0, |outer, around| self.paths.within(outer, around.range.name));
        let total = self.totals.entry(((work.stack, path), name)).or_default();
        *total = total.saturating_add(work.end.since(work.start));
        if self.totals.len() == MAX_LINES {
            self.written = write_lines(self.source, &self.paths, &mut self.totals, self.out);
        }
    }
}

/// Work has the ranges and the stack that `summary` gives it.
pub fn write(source: &Source<'_>, out: &mut dyn Write) -> Result<()> {
    let mut totals =
        StackTotals { source, out, paths: RangePaths::default(), totals: Totals::default(), written: Ok(()) };
    // Work in the window may have been issued before it, so the whole file is walked.
    model::walk(source.reel, &Selection::default(), &mut totals)?;
    totals.written?;
    write_lines(source, &totals.paths, &mut totals.totals, totals.out)
}

fn write_lines(
    source: &Source<'_>,
    paths: &RangePaths,
    totals: &mut Totals,
    out: &mut dyn Write,
) -> Result<()> {
    let mut totals = Vec::from_iter(totals.drain());
    totals.sort_by_cached_key(|&((origin, name), _)| (origin, source.spell(name)));
    for (((stack, path), name), nanoseconds) in totals {
        let mut frames = vec![source.spell(name).to_string()];
        frames.extend(paths.names(path).map(|name| source.reel.text(name).into()));
        frames.extend(FrameInfo::of_stack(source.reel, stack).iter().map(FrameInfo::to_string));
        if source.coverage.simulated {
            frames.push("simulated GPU".into());
        }
        frames.extend(source.loss_label());
        let frames = frames.iter().rev().map(|frame| super::rtg::one_line(frame).replace(';', ":"));
        writeln!(out, "{} {nanoseconds}", Vec::from_iter(frames).join(";"))?;
    }
    Ok(())
}
