//! The profiles of JAX and TensorFlow.

use serde_json::json;

use crate::folder::{Folder, fixture, gzip};

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// A protobuf field that is a number.
fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

/// A protobuf field that is a string or a message.
fn delimited(field: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(bytes.as_ref().len() as u64), bytes.as_ref()].concat()
}

/// A name, a start and a duration in nanoseconds, a correlation id, and the name and value of some details.
type Event = (&'static str, u64, u64, u64, Option<(&'static str, &'static str)>);

/// An `XPlane` as a field of an `XSpace`. As in XLA's own files, its metadata comes after its lines.
fn plane(name: &str, lines: &[(u64, &str, &[Event])]) -> Vec<u8> {
    let mut names = vec!["correlation_id"];
    let mut id_of = |name| {
        names.push(name);
        names.len() as u64
    };
    let mut bytes = delimited(2, name);
    for &(id, name, events) in lines {
        let mut line = [number(1, id), delimited(2, name), number(3, 10_000)].concat();
        for &(name, start, duration, call, details) in events {
            let mut event =
                [number(1, id_of(name)), number(2, start * 1000), number(3, duration * 1000)].concat();
            if call != 0 {
                event.extend(delimited(4, [number(1, 1), number(3, call)].concat()));
            }
            if let Some((key, value)) = details {
                event.extend(delimited(4, [number(1, id_of(key)), number(7, id_of(value))].concat()));
            }
            line.extend(delimited(4, event));
        }
        bytes.extend(delimited(3, line));
    }
    for (id, name) in (1..).zip(names) {
        let entry = [number(1, id), delimited(2, [number(1, id), delimited(2, name)].concat())].concat();
        bytes.extend([delimited(4, &entry), delimited(5, &entry)].concat());
    }
    delimited(1, bytes)
}

/// The same run as `files/xla.json`.
fn xplane() -> Vec<u8> {
    const KERNEL: &str = "scale(float*, int)";
    let shape =
        ("kernel_details", "regs:24 static_shared:0 dynamic_shared:512 grid:4,2,1 block:64,1,1 occ_pct:100");
    let copy = ("memcpy_details", "kind_src:device kind_dst:pinned size:4096 dest:0 async:1");
    let stream = [(KERNEL, 2001, 3001, 11, Some(shape)), ("MemcpyD2H", 6500, 1500, 14, Some(copy))];
    let host = [
        ("step", 0, 9500, 0, None),
        ("$train.py:9 main", 500, 2000, 0, None),
        (KERNEL, 1000, 500, 11, None),
        ("MemcpyD2H", 6000, 250, 14, Some(copy)),
    ];
    let operators = [("fusion.1", 2001, 3001, 0, None)];
    [
        plane(
            "/device:GPU:0",
            &[(13, "Stream #13(Compute,MemcpyD2H)", &stream), (99, "XLA Ops", &operators)],
        ),
        plane("/host:CPU", &[(42, "python", &host)]),
        delimited(4, "node1"),
    ]
    .concat()
}

#[test]
fn a_jax_trace_has_its_kernels() {
    let summary = Folder::with(fixture("cases/jax_shape.trace.json")).json("summary --json trace");
    assert_eq!([&summary["kernels"], &summary["busy_ns"]], [3, 300_000]);
}

#[test]
fn both_files_of_a_run_give_the_same_work_calls_and_stacks() {
    for bytes in [xplane(), gzip(&xplane()), fixture("xla.json")] {
        let folder = Folder::with(bytes);
        for (sql, rows) in [
            (
                "name, start_ns, end_ns, stream FROM work",
                json!([["scale(float*, int)", 2001, 5002, 13], ["device_to_host", 6500, 8000, 13]]),
            ),
            (
                "grid_x, grid_y, block_x, registers, dynamic_shared_bytes FROM kernels",
                json!([[4, 2, 64, 24, 512]]),
            ),
            ("to_memory, bytes FROM memcpys", json!([["pinned", 4096]])),
            (
                "role, start_ns, stack FROM calls",
                json!([["launch", 1000, "main (train.py:9)"], ["copy", 6000, null]]),
            ),
            ("name, duration_ns FROM ranges", json!([["step", 9500]])),
        ] {
            assert_eq!(folder.ask(&format!("SELECT {sql}")), rows, "{sql}");
        }
    }
}

#[test]
fn a_profiles_folder_counts_each_host_once() {
    let folder = Folder::new();
    let run = "logs/plugins/profile/2026_03_01_10_00_00";
    let kernels = |path: &str| folder.json(&format!("summary --json {path}"))["kernels"].take();
    folder.write(&format!("{run}/node1.trace.json.gz"), gzip(&fixture("xla.json")));
    folder.write(&format!("{run}/perfetto_trace.json.gz"), gzip(&fixture("xla.json")));
    assert_eq!(kernels(run), 1);

    folder.write(&format!("{run}/node1.xplane.pb"), xplane());
    folder.write(&format!("{run}/node1.memory_profile.json.gz"), gzip(b"{}"));
    for path in ["logs", "logs/plugins", "logs/plugins/profile", run] {
        assert_eq!(kernels(path), 1, "{path}");
    }
    assert_eq!(folder.json("info --json logs")["imported_from"], "XLA xplane");
    folder.refuses(
        &format!("export logs -f chrome --force -o {run}/node1.xplane.pb"),
        &[],
        "one of the traces",
    );

    folder.write(&format!("{run}/node2.xplane.pb"), xplane());
    assert_eq!(kernels("logs"), 2);
    folder.write("logs/plugins/profile/2026_03_02_10_00_00/node1.xplane.pb", xplane());
    folder.refuses("summary logs", &[], "2 runs; name one of them, such as logs/plugins/profile/2026_03_02");
}

#[test]
fn events_that_the_profiler_dropped_are_lost() {
    let warning = "Detected GPU events dropped on node1: Profiler has collected 2 driver events and 2 device events. \
                   120 events dropped because total device(activity) events reaches max.";
    let folder = Folder::with([xplane(), delimited(3, warning)].concat());
    assert_eq!(folder.json("summary --json trace")["lost_events"], 120);
}

#[test]
fn a_profile_without_the_streams_of_a_gpu_is_refused() {
    let operators = [("fusion.1", 1, 5, 0, None)];
    let host = plane("/host:CPU", &[(42, "python", &[("step", 0, 9, 0, None)])]);
    for (device, cause) in [("/device:TPU:0", "of TPUs"), ("/device:GPU:0", "no `Stream #` lines")] {
        let bytes = [plane(device, &[(1, "XLA Ops", &operators)]), host.clone()].concat();
        Folder::with(bytes).refuses("summary trace", &[], cause);
    }
}

#[test]
fn a_cut_or_damaged_xplane_is_never_taken_for_a_whole_one() {
    let folder = Folder::new();
    let whole = xplane();
    let summary = Folder::with(&whole[..whole.len() - 20]).json("summary --json trace");
    assert_eq!([&summary["complete"], &summary["kernels"]], [&json!(false), &json!(1)]);
    for place in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[place] ^= 0x85;
        folder.write("trace", &bytes);
        if let Ok(opened) = gpureel_formats::import::open(&folder.path("trace")) {
            assert!(opened.reel.events(Default::default()).all(|event| event.is_ok()));
        }
    }
}
