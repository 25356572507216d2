//! The index's answers on random traces, against the events themselves and the summary.

use gpureel_analysis::model::Selection;
use gpureel_analysis::{Job, Summary};
use gpureel_format::event::{Call, Kernel, Range, Role};
use gpureel_format::{ProcessId, Reel, Time, Writer};
use gpureel_viewer::{Direction, Document, Search, Trace, Window};
use serde_json::{Value, json, to_value};

const KERNELS: u64 = 300;
const ROWS: u32 = 600;

/// Times are coarse, so that many events start together, overlap or take no time. Each kernel's grid is its launch.
fn file(seed: u64, unit: u64) -> (Reel, Vec<Kernel>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut writer = Writer::new(Vec::new());
    let [call, range, names @ ..] =
        ["call", "range", "alpha", "beta"].map(|name| writer.intern(name.as_bytes()));
    let mut kernels = Vec::new();
    let mut now = 1u64;
    for id in 1..=KERNELS {
        now += random.u64(0..3);
        let mut time = |from: u64, most| Time((from + random.u64(0..most)).saturating_mul(unit));
        let start = time(now, 1);
        let duration = time(0, 2).0;
        let issued = Call {
            id,
            start,
            duration,
            name: call,
            role: Role::Launch,
            launch: id,
            launches: 1,
            ..Call::default()
        };
        let around = Range { start, duration: time(0, 9).0, name: range, ..Range::default() };
        let start = time(now, 5);
        let duration = time(0, if id % 50 == 0 { 90 } else { 3 }).0;
        let stream = id % 2;
        let name = names[random.usize(..2)];
        let grid = [id as u32, 1, 1];
        kernels.push(Kernel {
            start,
            duration,
            stream,
            name,
            grid,
            call: id,
            launch: id,
            ..Kernel::default()
        });
        for event in [issued.into(), around.into(), kernels[id as usize - 1].into()] {
            writer.event(ProcessId(1), &event).unwrap();
        }
    }
    (Reel::from_bytes(writer.finish().unwrap()).unwrap(), kernels)
}

fn trace(seed: u64, unit: u64) -> Trace {
    Trace::new("test".into(), Job { reel: file(seed, unit).0, files: Vec::new() }).unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn a_view_accounts_for_every_event_in_at_most_two_spans_a_column() {
    for (seed, columns) in (0..20).zip([1, 3, 40, 4000].into_iter().cycle()) {
        let trace = trace(seed, 1000);
        let kernels = file(seed, 1000).1;
        let window = Window {
            to: 1_000_000,
            columns,
            rows: (0..ROWS).collect(),
            search: "BET".into(),
            ..Window::default()
        };
        let view = to_value(trace.view(&window)).unwrap();
        let mut events = 0;
        let mut kernel_time = 0;
        for row in view["rows"].as_object().unwrap().values().map(|row| row.as_array().unwrap()) {
            assert!(row.len() as u64 <= 2 * (columns + 1));
            assert!(
                row.windows(2).all(|pair| number(&pair[0][0]) + number(&pair[0][1]) <= number(&pair[1][0]))
            );
            for span in row {
                let label = &view["labels"][span[2].to_string()];
                assert_eq!(number(&span[6]) & 2 != 0, label[0] == "beta");
                events += number(&span[4]);
                kernel_time += if label[1] == "kernel" { number(&span[5]) } else { 0 };
            }
        }
        assert_eq!((events, kernel_time), (3 * KERNELS, kernels.iter().map(|kernel| kernel.duration).sum()));
    }
}

#[test]
fn a_search_visits_each_match_once_either_way_and_each_has_its_own_details() {
    let trace = trace(1, 1000);
    let kernels = file(1, 1000).1;
    let wanted = Vec::from_iter(
        kernels.iter().filter(|kernel| kernel.name == kernels[0].name).map(|kernel| kernel.launch),
    );
    let text = file(1, 1000).0.text(kernels[0].name).to_uppercase();
    let visit = |direction| {
        let mut search = Search { text: text.clone(), from: None, direction };
        let mut hits = Vec::new();
        for _ in 0..=wanted.len() {
            let found = to_value(trace.search(&search)).unwrap();
            assert_eq!(found["matches"], wanted.len());
            let [start, row, index] = ["start", "row", "index"].map(|key| number(&found["hit"][key]));
            hits.push(*search.from.insert((start, row as u32, index as u32)));
        }
        assert_eq!(hits.pop(), hits.first().copied());
        hits
    };
    let hits = visit(Direction::Forward);
    assert!(hits.is_sorted() && hits.iter().rev().eq(&visit(Direction::Backward)));

    let details = |row, index| to_value(trace.details(row, index).unwrap()).unwrap();
    let mut launches = Vec::from_iter(hits.into_iter().map(|(start, row, index)| {
        let shown = details(row, index);
        let kernel = kernels[number(&shown["launch"]) as usize - 1];
        assert_eq!((start, &shown["hit"]["duration"]), (kernel.start.0, &json!(kernel.duration)));
        assert_eq!(shown["shape"]["event"]["grid"], json!(kernel.grid));
        let call = details(number(&shown["call"]["row"]) as u32, number(&shown["call"]["index"]) as u32);
        assert_eq!((&call["launch"], &call["work"]), (&shown["launch"], &json!([shown["hit"]])));
        kernel.launch
    }));
    launches.sort();
    assert_eq!(launches, wanted);
}

#[test]
fn a_span_has_the_figures_of_a_summary_of_it() {
    for seed in 0..30 {
        let from = seed * 7500;
        let to = seed * 9500 + 1000;
        let selection = Selection { time: Some((Time(from), Time(to))), range: None };
        let summary = Summary::within(&file(seed, 1000).0, &selection).unwrap();
        let statistics = to_value(trace(seed, 1000).statistics(from, to)).unwrap();
        assert_eq!(statistics["busy_ns"], summary.occupancy.busy_ns);
        let names = statistics["names"].as_array().unwrap();
        assert_eq!(names.iter().filter(|name| name[1] == "kernel").count(), summary.by_kernel.len());
        for row in summary.by_kernel {
            assert!(
                names.contains(&json!([row.name, "kernel", row.timing.calls, row.timing.total_ns])),
                "{row:?}"
            );
        }
    }
}

#[test]
fn times_at_the_end_of_the_clock_are_shown_and_saved() {
    let trace = trace(1, u64::MAX / 100);
    let window = Window { to: u64::MAX, columns: 10, rows: (0..ROWS).collect(), ..Window::default() };
    let view = to_value(trace.view(&window)).unwrap();
    let spans = view["rows"].as_object().unwrap().values().flat_map(|row| row.as_array().unwrap());
    assert_eq!(spans.map(|span| number(&span[4])).sum::<u64>(), 3 * KERNELS);
    assert_eq!(Document::new(trace, None).save(1 << 20).unwrap().grain_ns, None);
}
