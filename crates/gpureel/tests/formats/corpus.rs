//! Other people's real traces, with the answers that they or their tools give.

use std::fs;

use gpureel_test_needs::needs;
use gpureel_test_support::corpus;
use serde_json::{Value, json};

use crate::folder::Folder;

#[needs(corpus)]
#[test]
fn every_file_gives_its_expected_values() {
    let corpus = corpus();
    let expected: Value = serde_json::from_slice(&fs::read(corpus.join("expected.json")).unwrap()).unwrap();
    for (file, expected) in expected.as_object().unwrap() {
        let folder = Folder::with(fs::read(corpus.join(file)).unwrap());
        folder.text("export trace -o trace.reel");
        let summary = folder.json("summary --json trace.reel");
        let sql = "SELECT json_object(
            'memcpy_time_ns', (SELECT coalesce(sum(duration_ns), 0) FROM memcpys),
            'memset_time_ns', (SELECT coalesce(sum(duration_ns), 0) FROM memsets),
            'distinct_kernels', (SELECT count(DISTINCT mangled_name) FROM kernels),
            'devices', (SELECT count(DISTINCT device) FROM work),
            'streams', (SELECT count(*) FROM (SELECT DISTINCT device, stream FROM work)),
            'rank', (SELECT max(job_rank) FROM processes),
            'top_kernel', json((SELECT json_object('name', name, 'calls', calls, 'time_ns', total_ns) FROM kernel_summary)),
            'calls', (SELECT count(*) FROM calls), 'ranges', (SELECT count(*) FROM ranges))";
        let asked: Value =
            serde_json::from_str(folder.ask_of("trace.reel", sql)[0][0].as_str().unwrap()).unwrap();
        for (key, value) in expected.as_object().unwrap() {
            let is_summarised = ["kernels", "memcpys", "memsets", "kernel_time_ns", "busy_ns", "span_ns"]
                .contains(&key.as_str());
            let found = if is_summarised { summary.get(key) } else { asked.get(key) };
            assert!(
                found == Some(value) || found.is_none() && !is_summarised,
                "{file}: {key} is {found:?}, not {value}"
            );
        }
        if let Some(categories) = expected.get("complete_events_by_category") {
            let sum = |names: &[&str]| names.iter().filter_map(|name| categories[name].as_u64()).sum::<u64>();
            let counts = [
                sum(&["cuda_runtime", "cuda_driver", "Runtime"]),
                sum(&["cpu_op", "user_annotation", "Operator"]),
            ];
            assert_eq!([&asked["calls"], &asked["ranges"]], counts, "{file}");
        }
        assert_eq!(summary["lost_events"], 0, "{file}");
    }
}

#[needs(corpus)]
#[test]
fn the_other_formats_give_their_own_tools_figures() {
    let corpus = corpus();
    let work = "SELECT kind, count(*) FROM work GROUP BY 1";
    let rocprof = "SELECT count(*), sum(duration_ns) FROM work GROUP BY name UNION ALL \
                   SELECT calls, total_ns FROM call_summary WHERE name = 'hipMemcpyWithStream'";
    let two_kernels = "SELECT count(*) FROM kernels WHERE name LIKE 'ncclDevKernel_SendRecv%' UNION ALL \
                       SELECT count(*) FROM kernels WHERE name LIKE '%flash_fwd_kernel<%'";
    for (file, sql, rows) in [
        (
            "rocprofv1/blog_hip_results.db",
            rocprof,
            json!([[4, 671961], [1, 5280], [2, 14720], [6, 276004952]]),
        ),
        (
            "rocprofv1/blog_hip_results.json",
            rocprof,
            json!([[4, 671961], [1, 5280], [2, 14720], [6, 276004952]]),
        ),
        (
            "nsys/mfu_2gpu_before.sqlite.gz",
            work,
            json!([["kernel", 4010], ["memcpy", 1020], ["memset", 269]]),
        ),
        ("nsys/mfu_2gpu_after.sqlite.gz", work, json!([["kernel", 3587], ["memcpy", 904], ["memset", 242]])),
        ("nsys/mfu_2gpu_before.sqlite.gz", two_kernels, json!([[66], [68]])),
        ("nsys/mfu_2gpu_after.sqlite.gz", two_kernels, json!([[62], [60]])),
        ("rpd/matmul_result.rpd", work, json!([["kernel", 29], ["memcpy", 55], ["memset", 1]])),
        ("rpd/matmul_result.json", work, json!([["kernel", 29], ["memcpy", 55], ["memset", 1]])),
        ("synthetic/hcc_profile.txt", work, json!([["kernel", 30], ["memcpy", 55]])),
        (
            "synthetic/rtg_trace.txt.4905",
            "SELECT count(*) FROM launches WHERE call_name = 'hipLaunchKernel'",
            json!([[30]]),
        ),
        (
            "rocprofv3/docs_memory_copy_trace.csv",
            "SELECT direction, device FROM memcpys",
            json!([["host_to_device", 1], ["device_to_host", 1]]),
        ),
        (
            "rocprofv3/docs_marker_api_trace.csv",
            "SELECT name, kind FROM ranges LIMIT 1",
            json!([["before hipLaunchKernel", "mark"]]),
        ),
        (
            "sbt/record_simulated.sbt",
            "SELECT count(*) FROM work GROUP BY kind = 'kernel', name = 'host_to_device'",
            json!([[26], [35], [103]]),
        ),
        (
            "sbt/record_simulated.sbt",
            "SELECT count(*), count(DISTINCT stream) > 0 FROM calls WHERE role = 'wait'",
            json!([[31, 1]]),
        ),
        (
            "sbt/all_fields.sbt",
            "SELECT grid_x, grid_z, block_y, dynamic_shared_bytes, registers, thread FROM kernels, launches",
            json!([[1024, 3, 4, 4096, 40, 77]]),
        ),
        ("kineto/hta_cupti_counters.json.gz", "SELECT count(*) FROM counters", json!([[77 * 9]])),
    ] {
        assert_eq!(Folder::with(fs::read(corpus.join(file)).unwrap()).ask(sql), rows, "{file}: {sql}");
    }
}

#[needs(corpus)]
#[test]
fn a_real_jax_profile_gives_its_kernels_and_busy_time() {
    let corpus = corpus();
    let folder = Folder::with(fs::read(corpus.join("xla/tl_jax_conv.xplane.pb")).unwrap());
    let summary = folder.json("summary --json trace");
    assert_eq!([&summary["kernels"], &summary["busy_ns"]], [235, 12_291_527]);
}

#[needs(corpus)]
#[test]
fn healthy_traces_in_the_other_formats_lose_nothing() {
    let corpus = corpus();
    for kind in ["nsys", "rocprofv1", "rocprofv3", "rpd", "sbt", "synthetic", "xla"] {
        for entry in corpus.join(kind).read_dir().unwrap() {
            let path = entry.unwrap().path();
            let info = Folder::with(fs::read(&path).unwrap()).json("info --json trace");
            assert_eq!(info["lost_events"], 0, "{}", path.display());
        }
    }
}

#[needs(corpus)]
#[test]
fn sbt_survives_a_round_trip() {
    let corpus = corpus();
    for file in ["sbt/all_fields.sbt", "sbt/record_simulated.sbt"] {
        let folder = Folder::with(fs::read(corpus.join(file)).unwrap());
        folder.text("export trace -o trace.reel");
        folder.text("export trace.reel -o again.sbt");
        let contents = |name| {
            let mut reader =
                gpureel_formats::sbt::Reader::new(fs::File::open(folder.path(name)).unwrap()).unwrap();
            let mut events = Vec::new();
            while let Some(mut event) = reader.event().unwrap() {
                let frames =
                    event.stack.iter_mut().flat_map(|(_, frames)| frames).flat_map(|frame| &mut frame[1..3]);
                let names = Vec::from_iter(
                    frames
                        .chain([&mut event.name])
                        .map(|place| reader.string(std::mem::take(place)).to_vec()),
                );
                events.push(format!("{event:?} {names:?}"));
            }
            events.sort();
            let metadata = reader.metadata.unwrap();
            let devices = reader.devices.into_iter().map(|device| (device.id, device.name, device.numbers));
            (
                events,
                metadata.application,
                metadata.command,
                metadata.host,
                metadata.pid,
                Vec::from_iter(devices),
            )
        };
        assert_eq!(contents("again.sbt"), contents("trace"));
    }
}

/// The figures are those of TraceLens's own reports on these traces.
#[needs(corpus)]
#[test]
fn flops_bytes_and_times_are_those_of_tracelens() {
    for (file, product_ns, attention_ns) in
        [("tl_h100_bert", 98_718, 37_408), ("tl_mi300_bert", 85_736, 113_656)]
    {
        let folder = Folder::with(fs::read(corpus().join(format!("kineto/{file}.json.gz"))).unwrap());
        let rows = folder.json("summary --json trace")["by_efficiency"].take();
        let find = |flops: f64| rows.as_array().unwrap().iter().find(|row| row["flops"] == flops).unwrap();
        for (flops, mebibytes, calls) in [
            (73_996_800.0, 0.7763671875, 17),
            (4_411_192_050.0, 38.211021423339844, 1),
            (295_770_624.0, 2.689453125, 4),
            (295_987_200.0, 2.6923828125, 4),
            (40_716_288.0, 0.55078125, 4),
        ] {
            assert_eq!(
                [&find(flops)["bytes"], &find(flops)["calls"]],
                [&json!(mebibytes * 1048576.0), &json!(calls)]
            );
        }
        for (flops, ns) in [(73_996_800.0, product_ns), (40_716_288.0, attention_ns)] {
            assert!(find(flops)["total_ns"].as_u64().unwrap().abs_diff(ns) < 10, "{}", find(flops));
        }
    }
}
