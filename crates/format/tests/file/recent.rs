//! A writer that keeps only the recent past.

use gpureel_format::event::{Call, Event, Kernel};
use gpureel_format::fact::End;
use gpureel_format::{ProcessId, Reel, Select, Time, Writer};
use proptest::prelude::*;

use crate::script::seeded;

fn contents(bytes: Vec<u8>) -> (Vec<(ProcessId, Event)>, u64) {
    let reel = Reel::from_bytes(bytes).unwrap();
    let earlier = reel.facts().omissions.iter().map(|omission| omission.earlier_events).sum();
    (reel.events(Select::default()).map(Result::unwrap).collect(), earlier)
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn it_holds_exactly_the_events_that_end_within_the_span(
        steps in prop::collection::vec((1..3u32, any::<bool>(), 0..300u64, 0..200u64, prop::bool::weighted(0.1)), 1..200),
        span in 1..500_000u64,
    ) {
let mut writer = Writer::new(Vec::new());
let mut all = Vec::new();
let mut latest = 0;
        writer.keep_recent(span, usize::MAX);
        for (id, (process, is_call, late, duration, flush)) in (1..).zip(steps) {
            // No two start together, and they come only roughly in order.
            let start = Time((id * 10 + late) * 256 + id);
let duration = duration * 256;
let process = ProcessId(process);
            let event = match is_call {
                true => Event::from(Call { start, duration, id, ..Call::default() }),
                false => Kernel { start, duration, call: id, ..Kernel::default() }.into(),
            };
            latest = latest.max(if is_call { start.0 + duration } else { 0 });
            writer.event(process, &event).unwrap();
            all.push((process, event));
            flush.then(|| writer.flush().unwrap());
        }
        let count = all.len();
        all.retain(|(_, event)| event.span().1.0 + span >= latest);
        all.sort_by_key(|(_, event)| event.span().0);
        let expected = (all.clone(), (count - all.len()) as u64);
        prop_assert_eq!(writer.written(), 0);
        prop_assert_eq!(&contents(writer.snapshot(Vec::new(), End::default()).unwrap()), &expected);
        prop_assert_eq!(&contents(writer.finish().unwrap()), &expected);
    }
}

#[test]
fn without_room_it_holds_less_with_no_holes_and_says_how_much() {
    let mut writer = Writer::new(Vec::new());
    writer.keep_recent(u64::MAX, 20_000);
    for id in 1..=50_000u64 {
        let start = Time(id);
        let address = id.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(id as u32);
        writer
            .event(ProcessId(1 + id as u32 % 2), &Call { start, id, address, ..Call::default() }.into())
            .unwrap();
        id.is_multiple_of(200).then(|| writer.flush().unwrap());
    }
    let span = writer.recent_shortened_to().unwrap();
    let bytes = writer.finish().unwrap();
    assert!((10_000..20_000).contains(&bytes.len()), "{}", bytes.len());
    let (events, earlier) = contents(bytes);
    assert!(events.iter().map(|(_, event)| event.span().0.0).eq(50_000 - span..=50_000));
    assert_eq!(earlier + events.len() as u64, 50_000);
}
