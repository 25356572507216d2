//! Folded stacks, for flame graphs: the GPU's nanoseconds under the frames and ranges that issued them.

use std::io::Write;

use foldhash::HashMap;
use gpureel_format::event::{Event, RangeKind};
use gpureel_format::{ProcessId, StackId, Text, Time};
use gpureel_timeline::FrameInfo;

use super::{Name, Recent, Source, lanes};
use crate::Result;

const MAX_DEPTH: usize = 256;
/// Readers add up lines that are alike, so the totals can be written out and begun again.
const MAX_LINES: usize = 1 << 20;

/// Lists of ranges, each as the place of the list around it and its innermost name. Place 0 is no range.
#[derive(Default)]
struct Paths {
    paths: Vec<(usize, Text)>,
    places: HashMap<(usize, Text), usize>,
}

impl Paths {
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

pub fn write(source: &Source<'_>, out: &mut dyn Write) -> Result<()> {
    let (mut paths, mut totals, mut calls) = (Paths::default(), Totals::default(), Recent::default());
    let mut open = HashMap::<(ProcessId, u32), Vec<(Time, Text)>>::default();
    // Work in the window may have been issued before it.
    Source::new(source.reel, (Time(0), source.window.1)).each(|item| {
        let (start, end) = item.event.span();
        let (call, name) = match item.event {
            Event::Range(it) if it.kind != RangeKind::Mark => {
                let ranges = open.entry((item.process, it.thread)).or_default();
                ranges.retain(|&(end, _)| end > start);
                ranges.extend((ranges.len() < MAX_DEPTH).then_some((end, it.name)));
                return Ok(());
            }
            Event::Call(it) => {
                let ranges = open
                    .get(&(item.process, it.thread))
                    .into_iter()
                    .flatten()
                    .filter(|(end, _)| *end > start);
                calls.keep(
                    item.process,
                    it.id,
                    (it.stack, ranges.fold(0, |outer, &(_, name)| paths.within(outer, name))),
                );
                return Ok(());
            }
            _ if !source.admits(&item.event) => return Ok(()),
            Event::Kernel(it) => (it.call, Name::Kernel(it.name)),
            Event::Memcpy(it) => (it.call, Name::Label(lanes::copy_name(&it))),
            Event::Memset(it) => (it.call, Name::Label("Memset")),
            _ => return Ok(()),
        };
        let total =
            totals.entry((calls.get(item.process, call).copied().unwrap_or_default(), name)).or_default();
        *total = total.saturating_add(end.since(start));
        if totals.len() == MAX_LINES { lines(source, &paths, &mut totals, out) } else { Ok(()) }
    })?;
    lines(source, &paths, &mut totals, out)
}

fn lines(source: &Source<'_>, paths: &Paths, totals: &mut Totals, out: &mut dyn Write) -> Result<()> {
    let mut totals = Vec::from_iter(totals.drain());
    totals.sort_by_cached_key(|&((origin, name), _)| (origin, source.spell(name)));
    for (((stack, path), name), nanoseconds) in totals {
        let mut frames = vec![source.spell(name).to_string()];
        frames.extend(paths.names(path).map(|name| source.reel.text(name).into()));
        frames.extend(FrameInfo::of_stack(source.reel, stack).iter().map(FrameInfo::to_string));
        frames.extend(source.coverage.simulated.then(|| "simulated GPU".into()));
        let frames = frames.iter().rev().map(|frame| super::rtg::one_line(frame).replace(';', ":"));
        writeln!(out, "{} {nanoseconds}", Vec::from_iter(frames).join(";"))?;
    }
    Ok(())
}
