//! Random recordings, and everything that reading one gives.

use std::collections::BTreeMap;

use gpureel_format::event::Event;
use gpureel_format::fact::Fact;
use gpureel_format::op::Op;
use gpureel_format::{Family, ProcessId, Reel, Result, Select, Source, Writer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub const PROCESSES: [ProcessId; 2] = [ProcessId(1), ProcessId(2)];

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// One record of any kind but a name, as the values that its fields are raised from.
#[derive(Clone, Debug)]
pub struct Step {
    pub process: ProcessId,
    pub kind: u16,
    pub numbers: Vec<u64>,
    pub strings: Vec<Vec<u8>>,
    /// Whether the writer is flushed after it.
    pub ends_chunk: bool,
}

struct Values<'a>(std::slice::Iter<'a, u64>, std::slice::Iter<'a, Vec<u8>>);

impl<'a> Source<'a> for Values<'a> {
    fn number(&mut self) -> u64 {
        *self.0.next().expect("a step has a number for every field")
    }

    fn bytes(&mut self) -> &'a [u8] {
        self.1.next().expect("a step has a string for every field")
    }
}

impl Step {
    pub fn record<'a, F: Family<'a>>(&'a self) -> Option<F> {
        F::take(self.kind, &mut Values(self.numbers.iter(), self.strings.iter()))
    }
}

fn kinds() -> Vec<u16> {
    let schemas = [Fact::SCHEMAS, Event::SCHEMAS, Op::SCHEMAS].concat();
    schemas.iter().filter(|schema| schema.name != "Name").map(|schema| schema.kind).collect()
}

/// Each run has one kind, so that its columns are long enough to take every encoding.
fn run(kind: u16, longest: usize) -> impl Strategy<Value = Vec<Step>> {
    let number = prop_oneof![
        3 => Just(0),
        3 => 0..12u64,
        3 => 1_000_000..1_000_040u64,
        1 => any::<u64>(),
        1 => prop::sample::select(vec![1 << 63, u64::MAX]),
    ];
    let strings = prop::collection::vec(prop::collection::vec(any::<u8>(), 0..40), 3);
    let parts = (0..PROCESSES.len(), prop::collection::vec(number, 32), strings, prop::bool::weighted(0.08));
    let step = parts.prop_map(move |(process, numbers, strings, ends_chunk)| Step {
        process: PROCESSES[process],
        kind,
        numbers,
        strings,
        ends_chunk,
    });
    prop::collection::vec(step, 1..=longest)
}

/// Up to `longest` records of every kind, shuffled.
pub fn script(longest: usize) -> impl Strategy<Value = Vec<Step>> {
    let runs = Vec::from_iter(kinds().into_iter().map(|kind| run(kind, longest)));
    runs.prop_map(|runs| runs.concat()).prop_shuffle()
}

/// One script, always the same.
pub fn fixed_script() -> Vec<Step> {
    use proptest::strategy::ValueTree;
    script(1).new_tree(&mut proptest::test_runner::TestRunner::deterministic()).unwrap().current()
}

/// Writes a script. Each step's first string is interned too.
pub fn write(script: &[Step]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    for step in script {
        writer.intern(&step.strings[0]);
        if let Some(fact) = step.record() {
            writer.fact(&fact);
        } else if let Some(event) = step.record() {
            writer.event(step.process, &event).unwrap();
        } else {
            writer.op(step.process, &step.record().unwrap()).unwrap();
        }
        if step.ends_chunk {
            writer.flush().unwrap();
        }
    }
    writer.finish().unwrap()
}

/// Records as `Debug` prints them, by kind and process. Facts are under process 0.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Records(pub BTreeMap<(u16, u32), Vec<String>>);

impl Records {
    pub fn push(&mut self, kind: u16, process: u32, record: String) {
        self.0.entry((kind, process)).or_default().push(record);
    }

    fn add<'a>(&mut self, process: ProcessId, record: impl Family<'a> + std::fmt::Debug) {
        self.push(record.kind(), process.0, format!("{record:?}"));
    }

    /// Forgets their order.
    pub fn sorted(mut self) -> Records {
        for records in self.0.values_mut() {
            records.sort();
        }
        self
    }

    /// Keeps only the last of each fact that a file has one of.
    pub fn without_superseded(mut self) -> Records {
        for schema in Fact::SCHEMAS
            .iter()
            .filter(|schema| ["Recording", "Host", "End", "Import"].contains(&schema.name))
        {
            self.0.entry((schema.kind, 0)).and_modify(|facts| *facts = facts.split_off(facts.len() - 1));
        }
        self
    }

    pub fn written_by(script: &[Step]) -> Records {
        let mut records = Records::default();
        let mut names = Vec::new();
        for step in script {
            if !step.strings[0].is_empty() && !names.contains(&&step.strings[0][..]) {
                names.push(&step.strings[0][..]);
            }
            if let Some(fact) = step.record::<Fact>() {
                records.add(ProcessId(0), fact);
            }
            if let Some(event) = step.record::<Event>() {
                records.add(step.process, event);
            }
            if let Some(op) = step.record::<Op>() {
                records.add(step.process, op);
            }
        }
        records.add_names(names.into_iter());
        records
    }

    pub fn read_from(reel: &Reel) -> Result<Records> {
        let mut records = Records::default();
        records.add_names(reel.strings());
        for fact in reel.facts().iter() {
            records.add(ProcessId(0), fact);
        }
        for item in reel.events(Select::default()) {
            let (process, event) = item?;
            records.add(process, event);
        }
        for process in PROCESSES {
            let mut ops = reel.all_ops(process);
            while let Some(op) = ops.read()? {
                records.add(process, op);
            }
        }
        Ok(records.sorted())
    }

    fn add_names<'a>(&mut self, names: impl Iterator<Item = &'a [u8]>) {
        for (id, bytes) in (1..).zip(names) {
            self.add(ProcessId(0), Fact::Name(gpureel_format::fact::Name { id, bytes }));
        }
    }
}
