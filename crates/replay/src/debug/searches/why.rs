//! `why`: who last wrote what a launch reads, and from what.
//!
//! A replay watches the effects of the launches just before it. Each link then leads to the last of its own inputs to have
//! been written. If that lies further back, a longer stretch is watched.

use std::ops::Range;

use gpureel_format::op::{Launch, Op};
use serde::{Deserialize, Serialize};

use super::{Context, Demangle, Description, Findings, FoundLaunch, Search, SearchResult};
use crate::debug::chain::{Chain, Link, LinkKind, Place, Writers};
use crate::debug::effects::Watched;
use crate::debug::objects::{Object, source_and_target};
use crate::debug::{Debugger, no_launch};
use crate::{Backend, Error, Result};

/// How many launches are watched, in each try.
const STRETCHES: [u64; 3] = [64, 2048, 32768];
const MOST_LINKS: usize = 8;

pub struct Why;

/// Which of a launch's inputs to begin from.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Subject {
    /// The one that was written last.
    Latest,
    /// The same, but any tensor of integers comes first, since a bad index is the usual cause of a fault.
    Index,
    /// The same, with no chain if it is passed only floating-point numbers.
    OnlyIndex,
    /// What the argument of this number, from 1, points at.
    Argument(u32),
    Address(u64),
}

#[derive(Serialize, Deserialize)]
pub struct Pass {
    launch: u64,
    subject: Subject,
    first_watched: u64,
}

impl Search for Why {
    const DESCRIPTION: Description = Description {
        name: "why",
        about: "Who last wrote what a launch reads, and from what",
        nothing_found: "",
        flags: &[],
        needs_data_because: Some("what its kernels wrote cannot be made again"),
    };
    type Pass = Pass;
    type PassResult = Chain;

    fn run(context: &Context<'_>) -> SearchResult<Findings> {
        context.check_launches()?;
        let subject = match (context.flags.get("argument"), context.flags.get("address")) {
            (Some(number), _) => Subject::Argument(number.parse()?),
            (_, Some(address)) => Subject::Address(address.parse()?),
            _ => Subject::Latest,
        };
        let (launch, _) = context.launches;
        let chain = chain_before(context, launch, subject)?;
        let address = chain.links.first().map(|link| link.address);
        let what = if address.is_some() {
            "can read what these have written"
        } else {
            "is passed no pointer to memory"
        };
        let found = FoundLaunch { launch, what: what.into(), address, ..FoundLaunch::default() };
        Ok(Findings { launches: vec![found], chain, ..Findings::default() })
    }

    fn run_pass<B: Backend>(
        pass: Pass,
        mut debugger: Debugger<'_, B>,
        demangle: Demangle<'_>,
    ) -> Result<Chain> {
        debugger.learn_objects(demangle)?;
        let mut history = History::default();
        let mut ops = debugger.reel.ops(debugger.plan.process);
        let mut is_watching = pass.first_watched <= debugger.first_launch();
        while let Some(op) = ops.read()? {
            match op {
                Op::Launch(launch) if launch.launch == pass.launch => {
                    return history.chain(&mut debugger, launch, pass.subject);
                }
                Op::Launch(launch) if !is_watching && launch.launch < pass.first_watched => {
                    history.has_skipped = true;
                    debugger.step(&op)?;
                }
                Op::Launch(_) => {
                    is_watching = true;
                    history.add_launch(&mut debugger, &op)?;
                }
                _ if is_watching => history.add_other(&mut debugger, &op)?,
                _ => debugger.step(&op)?,
            }
        }
        Err(no_launch(pass.launch))
    }
}

/// The chain of what a launch reads. The launch itself is not run.
pub fn chain_before(context: &Context<'_>, launch: u64, subject: Subject) -> SearchResult<Chain> {
    let mut chain = Chain::default();
    for stretch in STRETCHES {
        chain =
            context.pass::<Why>(Pass { launch, subject, first_watched: launch.saturating_sub(stretch) })?;
        // A chain that is long enough to show is not worth a longer search.
        if chain.links.len() > MOST_LINKS / 2
            || chain.links.last().is_none_or(|last| last.kind != LinkKind::Unknown)
        {
            break;
        }
    }
    Ok(chain)
}

/// Says that an object was written, with the least and the greatest value in one of its blocks if its type is known.
fn wrote<B: Backend>(debugger: &mut Debugger<'_, B>, object: &Object, block: &Range<u64>) -> Result<String> {
    let Some(element) = object.element else { return Ok("wrote it".into()) };
    let bytes = debugger.read(block.clone())?;
    let values = || bytes.chunks_exact(element.bytes()).zip(element.values(&bytes));
    let by_value = |first: &(&[u8], f64), second: &(&[u8], f64)| first.1.total_cmp(&second.1);
    let Some(((least, _), (greatest, _))) = values().min_by(by_value).zip(values().max_by(by_value)) else {
        return Ok("wrote it".into());
    };
    let [least, greatest] = [least, greatest].map(|value| element.spell(value).concat());
    let holder = if *block == object.range { "it holds" } else { "the first part that changed holds" };
    Ok(format!("wrote it, and {holder} {element} from {least} to {greatest}"))
}

/// What had last written one of an operation's inputs.
#[derive(Clone)]
enum Writer {
    /// The index of a write.
    Seen(usize),
    /// Nothing that was watched. The link says why.
    Missing(Link),
}

struct Write {
    link: Link,
    from: Option<Writer>,
}

#[derive(Default)]
struct History {
    writes: Vec<Write>,
    writers: Writers,
    /// Whether some launches were run without being watched.
    has_skipped: bool,
    /// The order of the first operation that was watched.
    first_order: Option<u64>,
}

impl History {
    fn writer_of(&self, object: &Object, reader: &Op<'_>, place: Place) -> Writer {
        let is_its_own = |&write: &usize| object.born.is_none_or(|born| self.writes[write].link.order > born);
        if let Some(write) = self.writers.within(&object.range).filter(is_its_own).max() {
            return Writer::Seen(write);
        }
        let is_life_watched =
            !self.has_skipped || object.born.zip(self.first_order).is_some_and(|(born, first)| born >= first);
        let (kind, what) = match is_life_watched {
            true => (LinkKind::Uninitialized, "has not been written since it was allocated"),
            false => (LinkKind::Unknown, "was last changed before the launches that were watched"),
        };
        Writer::Missing(Link { kind, ..Link::of(reader, place, object.range.start, what.into()) })
    }

    /// Of some inputs, the writer of the one that was written last. One that nothing wrote counts only if there is no other.
    fn latest<'o>(
        &self,
        inputs: impl Iterator<Item = &'o Object>,
        reader: &Op<'_>,
        place: Place,
    ) -> Option<Writer> {
        let writers = inputs.map(|object| self.writer_of(object, reader, place));
        writers.max_by_key(|writer| if let Writer::Seen(write) = writer { Some(*write) } else { None })
    }

    fn add(&mut self, range: &Range<u64>, link: Link, from: Option<Writer>) {
        self.writers.set(range, self.writes.len());
        self.writes.push(Write { link, from });
    }

    fn add_launch<B: Backend>(&mut self, debugger: &mut Debugger<'_, B>, op: &Op<'_>) -> Result<()> {
        self.first_order.get_or_insert(op.order());
        let place = debugger.place();
        let mut all = debugger.watch(op, &|_| 0)?;
        debugger.run_watched(op, &mut all, &|_| 0)?;
        let passed = || all.iter().filter(|watched| watched.is_passed);
        let is_unwritten = |watched: &Watched| matches!(self.writer_of(&watched.object, op, place), Writer::Missing(link) if link.kind == LinkKind::Uninitialized);
        // What it has changed may be an input too, as in `x += y`, but is more often only an output.
        let unchanged = passed().filter(|watched| !watched.has_changed() && !is_unwritten(watched));
        let in_place = passed().filter(|watched| watched.has_changed() && !is_unwritten(watched));
        let from = self
            .latest(unchanged.map(|watched| &watched.object), op, place)
            .or_else(|| self.latest(in_place.map(|watched| &watched.object), op, place));

        // A new tensor often lies where the same launch of the last step left the same bytes.
        let may_be_rewritten = |watched: &&Watched| {
            watched.object.born.is_some() && !watched.has_changed() && is_unwritten(watched)
        };
        let rewritten = Vec::from_iter(passed().filter(may_be_rewritten));
        for Watched { object, .. } in rewritten {
            let what = "was the first to be passed it, and either left it unwritten or wrote the bytes that were there";
            self.add(&object.range, Link::of(op, place, object.range.start, what.into()), from.clone());
        }
        for watched in &all {
            let Some(first) = watched.changed_blocks().next() else { continue };
            let write = self.writes.len();
            let what = wrote(debugger, &watched.object, &first.range)?;
            self.add(&first.range, Link::of(op, place, first.range.start, what), from.clone());
            for block in watched.changed_blocks() {
                self.writers.set(&block.range, write);
            }
        }
        Ok(())
    }

    /// A copy or a memset says what it writes, so nothing is hashed.
    fn add_other<B: Backend>(&mut self, debugger: &mut Debugger<'_, B>, op: &Op<'_>) -> Result<()> {
        let place = debugger.place();
        match (*op, source_and_target(op)) {
            // Most of what these cover is a launch's input, or was written by it.
            (Op::StoredResult(_) | Op::SharedChange(_), _) => {}
            (_, (source, Some(target))) => {
                debugger.go_to_op(op)?;
                let sources = source.map(|source| debugger.objects_within(source)).unwrap_or_default();
                let from = self.latest(sources.iter(), op, place);
                let mut link = Link::of(op, place, target.start, "wrote it".into());
                if link.kind == LinkKind::Uninitialized {
                    link.what = "holds what an earlier allocation left there".into();
                }
                self.add(&target, link, from);
            }
            (Op::Allocate(new), _) => self.writers.clear(&(new.address..new.address + new.bytes)),
            (Op::AllocateInStream(new), _) => self.writers.clear(&(new.address..new.address + new.bytes)),
            _ => {}
        }
        debugger.step(op)
    }

    fn chain<B: Backend>(
        &self,
        debugger: &mut Debugger<'_, B>,
        launch: Launch<'_>,
        subject: Subject,
    ) -> Result<Chain> {
        let op = launch.into();
        debugger.go_to_op(&op)?;
        debugger.objects.follow(&launch);
        let words = debugger.objects.words(&launch);
        let is_wanted = |argument| !matches!(subject, Subject::Argument(wanted) if argument != Some(wanted));
        let passed = words.iter().filter(|word| is_wanted(word.argument));
        let mut inputs = Vec::from_iter(passed.filter_map(|word| debugger.object_at(word.value)));
        let is_index = |object: &Object| {
            object.element.is_some_and(|element| !element.is_float() && element.bytes() >= 4)
        };
        match subject {
            Subject::Address(address) => {
                let outside = || {
                    Error::NotInFile(format!(
                        "{address:#x} is in no tensor or buffer at launch {}",
                        launch.launch
                    ))
                };
                inputs = vec![Object {
                    range: address..address + 1,
                    ..debugger.object_at(address).ok_or_else(outside)?
                }];
            }
            Subject::Argument(number) if inputs.is_empty() => {
                return Err(Error::NotInFile(format!(
                    "launch {} has no argument {number} that points into memory",
                    launch.launch
                )));
            }
            Subject::Index | Subject::OnlyIndex if inputs.iter().any(is_index) => inputs.retain(is_index),
            Subject::OnlyIndex => inputs.retain(|object| !object.element.is_some_and(|it| it.is_float())),
            Subject::Argument(_) | Subject::Index | Subject::Latest => {}
        }

        let mut links = Vec::new();
        let mut next = self.latest(inputs.iter(), &op, debugger.place());
        while let Some(writer) = next.take().filter(|_| links.len() < MOST_LINKS) {
            match writer {
                Writer::Seen(write) => {
                    links.push(self.writes[write].link.clone());
                    next = self.writes[write].from.clone();
                }
                Writer::Missing(link) => links.push(link),
            }
        }
        if let (Subject::Address(address), Some(first)) = (subject, links.first_mut()) {
            first.address = address;
        }
        Ok(Chain { links, left_out: 0 })
    }
}
