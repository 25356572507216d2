use gpureel_format::event::{Call, Event, Kernel};
use gpureel_format::{Class, ProcessId, Reel, Select, Time, Writer};

/// Chunks that each hold one event, which is known by its start. The last reaches far past its start.
fn starts(select: Select) -> Vec<u64> {
    let kernel = |start, duration, launch| {
        Event::from(Kernel { start: Time(start), duration, launch, ..Kernel::default() })
    };
    let mut writer = Writer::new(Vec::new());
    for (process, event) in [
        (1, Call { start: Time(10), duration: 5, launch: 1, launches: 3, ..Call::default() }.into()),
        (1, kernel(20, 5, 1)),
        (2, kernel(30, 5, 3)),
        (1, kernel(1, 100, 0)),
    ] {
        writer.event(ProcessId(process), &event).unwrap();
        writer.flush().unwrap();
    }
    let reel = Reel::from_bytes(writer.finish().unwrap()).unwrap();
    reel.events(select).map(|item| item.unwrap().1.span().0.0).collect()
}

#[test]
fn by_class_and_process() {
    let all = Select::default();
    assert_eq!(starts(all), [1, 10, 20, 30]);
    assert_eq!(starts(Select { class: Some(Class::Host), ..all }), [10]);
    assert_eq!(starts(Select { class: Some(Class::Device), process: Some(ProcessId(1)), ..all }), [1, 20]);
}

#[test]
fn by_time_with_both_ends() {
    let during = |from, to| starts(Select { time: Some((Time(from), Time(to))), ..Select::default() });
    assert_eq!(during(25, 30), [1, 20, 30]);
    assert_eq!(during(26, 29), [1]);
    assert_eq!(during(102, 200), [0; 0]);
}

#[test]
fn by_launch_with_every_launch_of_a_call() {
    let launches = |first, last| starts(Select { launches: Some((first, last)), ..Select::default() });
    assert_eq!(launches(1, 1), [10, 20]);
    assert_eq!(launches(2, 2), [10]);
    assert_eq!(launches(3, 9), [10, 30]);
}
