//! Follows NaNs and infinities as they spread from one object to the next, until one of them matters.

use std::collections::HashSet;
use std::ops::Range;

use gpureel_analysis::Moment;
use gpureel_format::op::Op;
use serde::{Deserialize, Serialize};

use super::Pass;
use super::contents::{Contents, Found, Held};
use crate::debug::chain::{Chain, Link, LinkKind, Place, Writers};
use crate::debug::effects::{MOST_WATCHED_WHOLE, Watched};
use crate::debug::inspector::INFINITE;
use crate::debug::objects::{Object, source_and_target};
use crate::debug::searches::FoundLaunch;
use crate::debug::survey::Stretch;
use crate::{Backend, Debugger, Element, Result};

/// How many of the launches whose NaNs went nowhere are named.
const MOST_HARMLESS: usize = 20;
/// A launch that can reach more than this is not rehearsed.
const MOST_REHEARSED_BYTES: u64 = 1 << 30;

#[derive(Default, Serialize, Deserialize)]
pub struct Traced {
    /// How a NaN came to matter, if one did.
    pub symptom: Option<String>,
    pub chain: Chain,
    /// The launch that made it, unless it came from elsewhere.
    pub maker: Option<FoundLaunch>,
    /// How many launches were issued before the maker, if one of its inputs may have held an infinity.
    pub maker_with_infinite_input: Option<u64>,
    /// The first of the other launches that made a NaN, and how many there are.
    pub harmless: Vec<FoundLaunch>,
    pub harmless_count: u64,
}

/// A value that is not finite, and the operation that put it in an object.
struct Spoilt {
    link: Link,
    found: Found,
    is_type_guessed: bool,
    /// The one that it came from.
    parent: Option<usize>,
    /// The first of its ancestors that is of its own kind: a NaN for a NaN, and an infinity for an infinity.
    first_of_kind: usize,
    /// Whether a kernel that fills or masks, or a memset, made the first of those.
    is_mask: bool,
    /// How many launches were issued before it.
    issued_before: u64,
}

/// What one of an operation's inputs held.
#[derive(Clone, Copy)]
struct Input {
    /// The index of the object among those that are watched.
    watched: usize,
    found: Found,
    /// What put it there, if that was seen.
    writer: Option<usize>,
    /// Whether it lay there before its tensor was given out.
    is_left_over: bool,
}

struct Tracer<'r, B: Backend> {
    debugger: Debugger<'r, B>,
    contents: Contents,
    reports_infinities: bool,
    all: Vec<Spoilt>,
    nans: Writers,
    infinities: Writers,
    /// For each workspace, the launch that last wrote it, if that had read a NaN.
    workspaces: Writers,
    issued: u64,
    /// The orders of the launches that made a NaN from no other, and that are passed memory which may hold an infinity.
    read_infinities: HashSet<u64>,
}

/// Replays up to the first NaN that reaches the host, or else to the last of the pass's launches, and watches the `stretches`.
pub fn trace<B: Backend>(debugger: Debugger<'_, B>, pass: &Pass, stretches: &[Stretch]) -> Result<Traced> {
    let (first_launch, last_launch) = pass.launches;
    let mut ops = debugger.reel.ops(debugger.plan.process);
    let launches = debugger.plan.launches;
    let mut tracer = Tracer {
        debugger,
        contents: Contents::new(pass.filter, pass.follows_infinities),
        reports_infinities: pass.filter.infinities,
        all: Vec::new(),
        nans: Writers::default(),
        infinities: Writers::default(),
        workspaces: Writers::default(),
        issued: 0,
        read_infinities: HashSet::new(),
    };
    let mut at_end = None;
    let mut second_best = None;
    while let Some(op) = ops.read()? {
        if matches!(op, Op::Launch(launch) if launch.launch > last_launch) {
            break;
        }
        // What follows the last launch belongs to its stretch.
        let is_watched = stretches.iter().any(|stretch| stretch.contains(&tracer.issued.min(launches - 1)));
        match op {
            Op::Download(copy) if !copy.unread && tracer.debugger.place().after_launch >= first_launch => {
                if let Some(spoilt) = tracer.read_back(&op)? {
                    let symptom =
                        format!("reached the host after launch {}", tracer.debugger.place().after_launch);
                    if !tracer.is_deliberate(spoilt) && !tracer.is_older_than_search(spoilt, first_launch) {
                        return Ok(tracer.conclude(Some((spoilt, symptom))));
                    }
                    second_best.get_or_insert((spoilt, symptom));
                }
            }
            Op::Launch(_) if is_watched => tracer.watch(&op)?,
            _ if is_watched && source_and_target(&op).1.is_some() => tracer.watch(&op)?,
            _ => tracer.debugger.step(&op)?,
        }
        if let Op::Launch(launch) = op {
            tracer.issued += 1;
            if tracer.issued == launches || launch.launch == last_launch {
                let symptom =
                    format!("is in memory that is still in use after launch {}, the last", launch.launch);
                at_end = tracer.still_held(&op)?.map(|spoilt| (spoilt, symptom));
            }
        }
    }
    let symptom = at_end.or(second_best).or_else(|| tracer.spread_from_data());
    Ok(tracer.conclude(symptom))
}

/// Whether it is a tensor of plain bytes that an operation is passed.
fn is_workspace(watched: &Watched) -> bool {
    watched.is_passed && watched.object.born.is_some() && watched.object.element == Some(Element::U8)
}

fn spell(found: Found) -> String {
    found.value.to_string().to_lowercase()
}

impl<B: Backend> Tracer<'_, B> {
    fn writers(&mut self, found: Found) -> &mut Writers {
        if found.value.is_nan() { &mut self.nans } else { &mut self.infinities }
    }

    /// Ties what an object holds to the operation that put it there.
    fn input(&mut self, watched: usize, object: &Object, held: Held) -> Option<Input> {
        let found = held.worst()?;
        let writer = self.writers(found).within(&(found.address..found.address + 1)).next();
        let is_left_over = match (writer, object.born) {
            (Some(writer), Some(born)) => self.all[writer].link.order <= born,
            _ => false,
        };
        // With no type, only what was seen to be written tells a NaN from bytes that look like one.
        (writer.is_some() || self.contents.element_of(object).is_some()).then_some(Input {
            watched,
            found,
            writer,
            is_left_over,
        })
    }

    /// The entry for an input. If that has no writer of its own, this adds one that says so.
    fn source(&mut self, input: Input, reader: &Op<'_>, place: Place) -> usize {
        let value = spell(input.found);
        let (kind, what) = match input.writer {
            Some(writer) if !input.is_left_over => return writer,
            Some(_) => (
                LinkKind::Uninitialized,
                format!("was never written, and holds the {value} that an earlier tensor left there"),
            ),
            None => (LinkKind::Unknown, format!("held {value} already, and its writer was not seen")),
        };
        let link = Link { kind, ..Link::of(reader, place, input.found.address, what) };
        self.add(link, input.found, None)
    }

    fn add(&mut self, link: Link, found: Found, parent: Option<usize>) -> usize {
        let index = self.all.len();
        let kin = parent
            .map(|parent| &self.all[parent])
            .filter(|parent| parent.found.value.is_nan() == found.value.is_nan());
        self.all.push(Spoilt {
            link,
            found,
            parent,
            first_of_kind: kin.map_or(index, |kin| kin.first_of_kind),
            is_mask: kin.is_some_and(|kin| kin.is_mask),
            is_type_guessed: false,
            issued_before: self.issued,
        });
        index
    }

    /// Runs an operation, and notes each NaN and infinity that it writes.
    fn watch(&mut self, op: &Op<'_>) -> Result<()> {
        let place = self.debugger.place();
        let hints = self.debugger.objects.hints(op);
        let wanted = self.contents.wanted();
        let mut all = self.debugger.watch(op, &wanted)?;
        let mut inputs = self.inputs(&all)?;
        let written_anew = self.written_anew(op, &all, &inputs)?;
        inputs.retain(|input| !written_anew.contains(&input.watched));
        let from_workspace = self.workspace_input(&all);
        self.save_for_comparison(&all)?;
        let may_read_infinity = inputs.is_empty() && self.is_passed_infinity(&all)?;
        self.debugger.run_watched(op, &mut all, &wanted)?;

        let best = self.likeliest_source(&inputs, &all);
        let mut source = None;
        for (index, watched) in all.iter().enumerate() {
            let object = &watched.object;
            // Writing a NaN over one that was left there changes no byte.
            let is_overwritten = |input: &Input| input.watched == index && input.is_left_over;
            let read_nan = best.filter(|best| !best.is_left_over && best.found.value.is_nan());
            let is_rewritten =
                written_anew.contains(&index) || read_nan.is_some() && inputs.iter().any(is_overwritten);
            if !watched.has_changed() && !is_rewritten {
                continue;
            }
            if is_workspace(watched)
                && matches!(op, Op::Launch(_))
                && self.contents.element_of(object) == object.element
            {
                self.workspaces.clear(&object.range);
                if let Some(input) = read_nan {
                    let parent = *source.get_or_insert_with(|| self.source(input, op, place));
                    let link = Link::of(
                        op,
                        place,
                        object.range.start,
                        "reads the nan, and writes a workspace".into(),
                    );
                    let index = self.add(link, input.found, Some(parent));
                    self.workspaces.set(&object.range, index);
                }
                continue;
            }
            let held = self.contents.held(&mut self.debugger, object, &watched.after)?;
            if held.nan.is_none() {
                self.nans.clear(&object.range);
            }
            if held.worst().is_none() {
                self.infinities.clear(&object.range);
            }
            let written = self.contents.written(&mut self.debugger, watched, hints)?.worst();
            let Some(found) = written.or(held
                .worst()
                .filter(|found| is_rewritten && (found.value.is_nan() || written_anew.contains(&index))))
            else {
                continue;
            };

            let from = read_nan.or(from_workspace).filter(|_| found.value.is_nan());
            let from = from.or(best.filter(|best| found.value.is_nan() || !best.found.value.is_nan()));
            let parent = from.map(|input| match input.writer.filter(|_| !input.is_left_over) {
                Some(writer) => writer,
                None => *source.get_or_insert_with(|| self.source(input, op, place)),
            });
            let (element, value) = (found.element, spell(found));
            let what = match (op, from.map(|input| input.found)) {
                (_, Some(read)) if read.value.is_nan() == found.value.is_nan() => {
                    format!("passes the {value} on")
                }
                (_, Some(read)) => format!("turns {} into {value}, in {element}", spell(read)),
                (Op::Launch(_), None) => format!("turns a finite {element} into {value}"),
                (_, None) => format!("brings {value}, in {element}"),
            };
            let index = self.add(Link::of(op, place, found.address, what), found, parent);
            let is_type_guessed = self.contents.element_of(object).is_none();
            if may_read_infinity {
                self.read_infinities.insert(op.order());
            }
            let spoilt = &mut self.all[index];
            let is_filled = spoilt.first_of_kind == index && (hints.masks || matches!(op, Op::Fill(_)));
            spoilt.is_mask |= is_filled && found.value != f64::INFINITY;
            spoilt.is_type_guessed = is_type_guessed;
            self.writers(found).set(&object.range, index);
        }
        Ok(())
    }

    /// The tensors that hold a NaN or an infinity which is not known to be their own, and into which a launch writes one
    /// whatever they hold. A write of the bytes that were there is no change, so it is rehearsed with those tensors zeroed.
    fn written_anew(&mut self, op: &Op<'_>, all: &[Watched], inputs: &[Input]) -> Result<Vec<usize>> {
        let is_doubtful = |input: &&Input| {
            let Watched { object, is_passed, .. } = &all[input.watched];
            *is_passed && object.born.is_some() && (input.is_left_over || input.writer.is_none())
        };
        let doubtful = Vec::from_iter(inputs.iter().filter(is_doubtful).map(|input| input.watched));
        let bytes: u64 =
            all.iter().map(|watched| watched.object.range.end - watched.object.range.start).sum();
        let Op::Launch(launch) = *op else { return Ok(Vec::new()) };
        if doubtful.is_empty() || bytes > MOST_REHEARSED_BYTES {
            return Ok(Vec::new());
        }
        let objects = || doubtful.iter().map(|&index| &all[index].object);
        let debugger = &mut self.debugger;
        debugger.save_ranges(
            all.iter().flat_map(|watched| debugger.parts_in_buffers(&watched.object.range)).collect(),
        )?;
        debugger.fill(
            &Vec::from_iter(objects().flat_map(|object| debugger.parts_in_buffers(&object.range))),
            0,
        )?;
        debugger.rehearse(launch)?;
        let mut written = Vec::new();
        for (&index, blocks) in
            doubtful.iter().zip(debugger.scan_objects(objects(), &self.contents.wanted())?)
        {
            if self.contents.held(debugger, &all[index].object, &blocks)?.worst().is_some() {
                written.push(index);
            }
        }
        debugger.restore(&[])?;
        Ok(written)
    }

    /// A workspace that an operation is passed, and that the launch before it wrote after reading a NaN. A library's product is
    /// often two launches, with its partial sums in such bytes.
    fn workspace_input(&self, all: &[Watched]) -> Option<Input> {
        all.iter().enumerate().filter(|(_, watched)| is_workspace(watched)).find_map(|(index, watched)| {
            let is_just_before = |&writer: &usize| self.all[writer].issued_before + 1 == self.issued;
            let writer = self.workspaces.within(&watched.object.range).find(is_just_before)?;
            Some(Input {
                watched: index,
                found: self.all[writer].found,
                writer: Some(writer),
                is_left_over: false,
            })
        })
    }

    /// What the objects that an operation can read hold before it runs.
    fn inputs(&mut self, all: &[Watched]) -> Result<Vec<Input>> {
        let live = &self.debugger.engine.live;
        let buffer_of =
            |watched: &Watched| live.region_at(watched.object.range.start).map(|region| region.range().start);
        // A pointer that is into no tensor can lead anywhere in its buffer.
        let open_buffers = Vec::from_iter(
            all.iter().filter(|watched| watched.is_passed && watched.object.born.is_none()).map(buffer_of),
        );
        let is_readable = |(_, watched): &(usize, &Watched)| {
            watched.is_passed || open_buffers.contains(&buffer_of(watched))
        };
        let mut inputs = Vec::new();
        for (index, watched) in Vec::from_iter(all.iter().enumerate().filter(is_readable)) {
            let mut held = self.contents.held(&mut self.debugger, &watched.object, &watched.before)?;
            held.infinity = held.infinity.filter(|_| watched.is_passed);
            inputs.extend(self.input(index, &watched.object, held));
        }
        Ok(inputs)
    }

    /// Whether the GPU flags any of what an operation is passed, when it is asked about infinities too.
    fn is_passed_infinity(&mut self, all: &[Watched]) -> Result<bool> {
        let passed = self.contents.floats_among(
            all.iter().filter(|watched| watched.is_passed).map(|watched| watched.object.clone()).collect(),
        );
        let wanted = self.contents.wanted();
        let blocks = self.debugger.scan_objects(passed.iter(), &|object| wanted(object) | INFINITE)?;
        Ok(blocks.iter().flatten().any(|block| block.is_suspect))
    }

    /// Keeps the blocks that have to be compared afterwards: all of them if they are few, since a guess at a type needs to
    /// know what was written, and else those that may hold a NaN already.
    fn save_for_comparison(&mut self, all: &[Watched]) -> Result<()> {
        let bytes = |range: &Range<u64>| range.end - range.start;
        let is_small =
            all.iter().map(|watched| bytes(&watched.object.range)).sum::<u64>() <= MOST_WATCHED_WHOLE;
        let mut ranges = Vec::new();
        for Watched { object, before, .. } in all {
            if is_small && self.contents.element_of(object).is_none() {
                ranges.push(object.range.clone());
                continue;
            }
            for block in before.iter().filter(|block| self.contents.is_suspect(object, block)) {
                match ranges.last_mut() {
                    Some(last)
                        if last.end == block.range.start && block.range.start != object.range.start =>
                    {
                        last.end = block.range.end
                    }
                    _ => ranges.push(block.range.clone()),
                }
            }
        }
        let mut room = MOST_WATCHED_WHOLE;
        ranges.retain(|range| room.checked_sub(bytes(range)).map(|rest| room = rest).is_some());
        self.debugger.save_ranges(ranges)
    }

    /// The input that an operation's new NaNs most likely came from.
    fn likeliest_source(&self, inputs: &[Input], all: &[Watched]) -> Option<Input> {
        // What was left in a tensor that the operation has now written is no input.
        let read = inputs.iter().filter(|input| !input.is_left_over || !all[input.watched].has_changed());
        read.copied().max_by_key(|input| {
            let is_nan = input.found.value.is_nan();
            let first = input.writer.map(|writer| self.all[writer].first_of_kind);
            // The oldest NaN is the cause of the others. The newest infinity is the one that is no mask.
            let rank =
                if is_nan { first.map(|first| -(first as i64)) } else { first.map(|first| first as i64) };
            (is_nan && !input.is_left_over, !input.is_left_over, is_nan, all[input.watched].is_passed, rank)
        })
    }

    /// Of what some objects hold now, the value that matters and that has the earliest origin.
    fn that_matters(
        &mut self,
        objects: Vec<Object>,
        op: &Op<'_>,
        counts_left_overs: bool,
    ) -> Result<Option<usize>> {
        let objects = self.contents.floats_among(objects);
        let wanted = self.contents.wanted();
        let mut inputs = Vec::new();
        for (object, blocks) in objects.iter().zip(self.debugger.scan_objects(objects.iter(), &wanted)?) {
            let held = self.contents.held(&mut self.debugger, object, &blocks)?;
            inputs.extend(self.input(0, object, held));
        }
        let matters = |input: &Input| {
            let writer = input.writer.map(|writer| &self.all[writer]);
            let is_wanted = input.found.value.is_nan()
                || self.reports_infinities && !writer.is_some_and(|writer| writer.is_mask);
            let is_written = writer
                .is_some_and(|writer| !input.is_left_over && writer.link.kind != LinkKind::Uninitialized);
            is_wanted && (counts_left_overs || is_written)
        };
        let origin = |input: &Input| input.writer.map_or(usize::MAX, |writer| self.all[writer].first_of_kind);
        let first = inputs.into_iter().filter(matters).min_by_key(origin);
        let place = self.debugger.place();
        Ok(first.map(|input| self.source(input, op, place)))
    }

    /// Looks at what a copy brings to the host.
    fn read_back(&mut self, op: &Op<'_>) -> Result<Option<usize>> {
        let (Some(source), _) = source_and_target(op) else { return Ok(None) };
        self.debugger.go_to_op(op)?;
        let mut objects = self.debugger.objects_within(source.clone());
        for Object { range, element, .. } in &mut objects {
            let width = element.map_or(8, |element| element.bytes() as u64);
            let start = range.start + source.start.saturating_sub(range.start) / width * width;
            *range = start..range.end.min(source.end);
        }
        self.that_matters(objects, op, true)
    }

    /// Looks at all that is in use once the last launch has ended.
    fn still_held(&mut self, launch: &Op<'_>) -> Result<Option<usize>> {
        self.debugger.tensors.go_to(Moment::Operation(launch.order()))?;
        if let Some(spoilt) = self.that_matters(self.debugger.all_objects(), launch, false)? {
            return Ok(Some(spoilt));
        }
        // A graph's kernel also uses the tensors that it was captured with, though they have ended.
        self.debugger.go_to_op(launch)?;
        self.that_matters(self.debugger.all_objects(), launch, false)
    }

    /// Whether a value comes from a fill. The program may have meant that, so a later NaN is reported in its place.
    fn is_deliberate(&self, spoilt: usize) -> bool {
        self.all[spoilt].is_mask
    }

    /// Whether a value may have been made before the launches that the user chose. One that they made is reported in its place.
    fn is_older_than_search(&self, spoilt: usize, first_launch: u64) -> bool {
        first_launch > self.debugger.first_launch()
            && self.all[self.all[spoilt].first_of_kind].link.kind == LinkKind::Unknown
    }

    /// A NaN that came with the program's data, and that at least two launches have passed on. One alone may only convert it.
    fn spread_from_data(&self) -> Option<(usize, String)> {
        let is_from_launch = |index: usize| self.all[index].link.kind == LinkKind::Launch;
        let has_spread = |&index: &usize| {
            let Spoilt { first_of_kind, parent, found, .. } = self.all[index];
            let origin = &self.all[first_of_kind];
            let is_from_data =
                found.value.is_nan() && origin.link.kind == LinkKind::Upload && !origin.is_type_guessed;
            is_from_data && is_from_launch(index) && parent.is_some_and(is_from_launch)
        };
        let first = (0..self.all.len()).find(has_spread)?;
        let is_kin = |&index: &usize| self.all[index].first_of_kind == self.all[first].first_of_kind;
        let last = (first..self.all.len()).filter(has_spread).rfind(is_kin)?;
        Some((last, format!("spread as far as launch {}", self.all[last].link.launch?)))
    }

    fn as_launch(&self, index: usize) -> Option<FoundLaunch> {
        let Spoilt { link, found, is_type_guessed, .. } = &self.all[index];
        let doubt =
            if *is_type_guessed { ", if that is the type of this memory, which is not known" } else { "" };
        Some(FoundLaunch {
            access: None,
            launch: link.launch.filter(|_| link.kind == LinkKind::Launch)?,
            what: format!("{}{doubt}", link.what),
            address: Some(found.address),
            element: Some(found.element),
            expected: None,
            actual: Some(found.value.to_string()),
        })
    }

    fn conclude(self, symptom: Option<(usize, String)>) -> Traced {
        let mut traced = Traced::default();
        let mut lineage = Vec::new();
        if let Some((last, how)) = symptom {
            lineage.extend(std::iter::successors(Some(last), |&index| self.all[index].parent));
            let found = self.all[last].found;
            traced.symptom = Some(format!("{} in {} {how}", spell(found), found.element));
            // With --inf the first value of either kind is what is asked for.
            let is_reported = |&&index: &&usize| {
                self.all[index].found.value.is_nan() || self.reports_infinities && !self.all[index].is_mask
            };
            let reported = Vec::from_iter(lineage.iter().take_while(is_reported).copied());
            traced.maker = match reported[..] {
                [.., reader, origin] if self.all[origin].link.kind == LinkKind::Uninitialized => {
                    let what = format!(
                        "reads {} from memory that nothing has written",
                        spell(self.all[origin].found)
                    );
                    let address = Some(self.all[origin].found.address);
                    self.as_launch(reader).map(|found| FoundLaunch { what, address, ..found })
                }
                [.., origin] => {
                    let maker = &self.all[origin];
                    traced.maker_with_infinite_input =
                        self.read_infinities.contains(&maker.link.order).then_some(maker.issued_before);
                    self.as_launch(origin)
                }
                [] => None,
            };
            traced.chain =
                Chain::shortened(lineage.iter().map(|&index| self.all[index].link.clone()).collect());
        }

        let makes_nan =
            |&index: &usize| self.all[index].first_of_kind == index && self.all[index].found.value.is_nan();
        let mut others =
            Vec::from_iter((0..self.all.len()).filter(makes_nan).filter_map(|index| self.as_launch(index)));
        others.retain(|other| lineage.iter().all(|&index| self.all[index].link.launch != Some(other.launch)));
        others.dedup_by_key(|other| other.launch);
        traced.harmless_count = others.len() as u64;
        others.truncate(MOST_HARMLESS);
        traced.harmless = others;
        traced
    }
}
