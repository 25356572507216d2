use gpureel_format::event::{Event, Kernel};
use gpureel_format::op::{Launch, Op};
use gpureel_format::{Class, Contents, Family, ProcessId, Reel, Select, Sink, Text, Time, Writer};
use proptest::prelude::*;

use crate::script::{PROCESSES, Records, script, seeded, write};

#[derive(Default)]
struct FirstNumber(Option<u64>);

impl Sink for FirstNumber {
    fn number(&mut self, value: u64) {
        self.0.get_or_insert(value);
    }

    fn bytes(&mut self, _: &[u8]) {}
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn every_kind_of_record_is_read_back_in_order(script in script(8)) {
        let reel = Reel::from_bytes(write(&script)).unwrap();
        prop_assert!(reel.is_closed());
        prop_assert_eq!(Records::read_from(&reel).unwrap(), Records::written_by(&script).without_superseded().sorted());

        prop_assert!(reel.events(Select::default()).map(|item| item.unwrap().1.span().0).is_sorted());
        for process in PROCESSES {
let mut ops = reel.all_ops(process);
let mut orders = Vec::new();
            while let Some(op) = ops.read().unwrap() {
                let mut order = FirstNumber::default();
                op.put(&mut order);
                orders.push(order.0);
            }
            prop_assert!(orders.is_sorted());
        }
    }
}

#[test]
fn full_chunks_are_merged_however_they_overlap() {
    const COUNT: u64 = 70_001;
    let kernel = |n: u64| Event::from(Kernel { start: Time(n), launch: n + 1, ..Kernel::default() });
    let mut writer = Writer::new(Vec::new());
    // The factor shares no divisor with the count, so this visits every number once.
    for n in (0..COUNT).map(|n| n * 7919 % COUNT) {
        writer.event(ProcessId(1), &kernel(n)).unwrap();
    }
    let reel = Reel::from_bytes(writer.finish().unwrap()).unwrap();
    assert_eq!(reel.chunks().len(), 3);
    assert!(reel.events(Select::default()).map(|item| item.unwrap().1).eq((0..COUNT).map(kernel)));
}

#[test]
fn more_names_than_a_chunk_holds_keep_their_ids() {
    let mut writer = Writer::new(Vec::new());
    let ids = Vec::from_iter((0..40_000).map(|n| writer.intern(n.to_string().as_bytes())));
    assert_eq!((writer.intern(b"7"), writer.intern(b"")), (ids[7], Text::NONE));
    let reel = Reel::from_bytes(writer.finish().unwrap()).unwrap();
    assert_eq!(reel.chunks().iter().filter(|chunk| chunk.class == Some(Class::Dictionary)).count(), 2);
    assert!(ids.iter().enumerate().all(|(n, &id)| reel.text(id) == n.to_string()));
    assert_eq!(reel.text(Text(40_001)), "");
}

#[test]
fn a_launch_without_a_number_does_not_narrow_the_bounds() {
    let mut writer = Writer::new(Vec::new());
    for launch in [3, 9, 0, 5] {
        writer.op(ProcessId(1), &Op::from(Launch { launch, ..Launch::default() })).unwrap();
    }
    let reel = Reel::from_bytes(writer.finish().unwrap()).unwrap();
    let Contents::Records(bounds) = reel.chunks()[0].contents else { panic!() };
    assert_eq!(bounds.launches, (3, 9));
}
