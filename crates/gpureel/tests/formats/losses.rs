//! What an import counts as lost: work without a device record, impossible times, and cells that cannot be read.

use serde_json::{Value, json};

use crate::folder::{Folder, database, fixture, text};

fn summary(bytes: impl AsRef<[u8]>) -> Value {
    Folder::with(bytes).json("summary --json trace")
}

#[track_caller]
fn assert_gate_refuses(before: impl AsRef<[u8]>, after: impl AsRef<[u8]>) {
    let folder = Folder::new();
    folder.write("before", before);
    folder.write("after", after);
    assert_eq!(folder.run("diff before before --fail-over 5%").status.code(), Some(0));
    assert_eq!(folder.run("diff before after --fail-over 5%").status.code(), Some(3));
}

/// A call in a PyTorch trace, with its times in microseconds.
fn call(name: &str, id: u64, start: u64, duration: u64) -> Value {
    json!({"ph": "X", "cat": "cuda_runtime", "name": name, "pid": 41, "tid": 42, "ts": start, "dur": duration,
           "args": {"correlation": id}})
}

fn kernel(id: u64, start: u64, duration: u64) -> Value {
    json!({"ph": "X", "cat": "kernel", "name": "scale", "pid": 0, "tid": 7, "ts": start, "dur": duration,
           "args": {"correlation": id, "device": 0, "stream": 7}})
}

fn with(mut event: Value, pointer: &str, key: &str, value: impl Into<Value>) -> Value {
    event.pointer_mut(pointer).unwrap()[key] = value.into();
    event
}

/// The losses of a PyTorch trace that has these events after one healthy launch.
fn lost_after_a_launch(events: &[Value]) -> Value {
    let healthy = [call("cudaLaunchKernel", 1, 10, 5), kernel(1, 20, 10)];
    summary(json!([&healthy[..], events].concat()).to_string())["lost_events"].take()
}

#[test]
fn graph_launches_that_were_waited_for_and_have_no_record_are_lost() {
    let whole = fixture("cases/graphs_whole.json");
    let lacking = fixture("cases/graphs_unrecorded.json");
    assert_eq!(summary(&lacking)["lost_events"], 10);
    assert_gate_refuses(whole, lacking);
}

#[test]
fn each_kind_of_work_is_lost_once_any_wait_covers_it() {
    let sized = |name| with(call(name, 2, 100, 5), "/args", "bytes", 64);
    let waits = ["cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaEventSynchronize"];
    for issue in
        [call("cuLaunchKernel", 2, 100, 5), call("cudaMemcpyAsync", 2, 100, 5), sized("cudaMemsetAsync")]
    {
        for wait in waits {
            assert_eq!(lost_after_a_launch(&[issue.clone(), call(wait, 3, 200, 5)]), 1, "{issue} {wait}");
        }
    }
    let on_backward_thread = with(call("cudaLaunchKernel", 2, 100, 5), "", "tid", 43);
    assert_eq!(lost_after_a_launch(&[on_backward_thread, call(waits[1], 3, 200, 5)]), 1);
    let dropped_together =
        [call("cudaLaunchKernel", 2, 100, 5), call("cudaMemsetAsync", 3, 110, 5), call(waits[0], 4, 200, 5)];
    assert_eq!(lost_after_a_launch(&dropped_together), 2);
}

#[test]
fn healthy_calls_without_work_are_not_lost() {
    let launch = call("cudaLaunchKernel", 3, 100, 50);
    let wait = call("cudaDeviceSynchronize", 9, 200, 5);
    let begin = call("cudaStreamBeginCapture", 2, 90, 5);
    let end = call("cudaStreamEndCapture", 4, 160, 5);
    let cases = [
        ("never waited for", vec![launch.clone()]),
        ("failed", vec![with(launch.clone(), "/args", "result", 9), wait.clone()]),
        ("captured", vec![begin, launch.clone(), end.clone(), wait.clone()]),
        ("captured since before the trace", vec![launch.clone(), end, wait.clone()]),
        ("perhaps of zero bytes", vec![call("cudaMemsetAsync", 3, 100, 5), wait.clone()]),
        (
            "its work is an inner call's",
            vec![launch.clone(), call("cuLaunchKernel", 4, 110, 5), kernel(4, 160, 5), wait.clone()],
        ),
        ("its kernel names no call", vec![launch.clone(), kernel(0, 160, 5), wait]),
        (
            "queued behind work that outlasts the wait",
            vec![
                call("cudaLaunchKernel", 2, 50, 5),
                kernel(2, 60, 90_000),
                launch,
                call("cudaStreamSynchronize", 9, 200, 5),
            ],
        ),
    ];
    for (case, events) in cases {
        assert_eq!(lost_after_a_launch(&events), 0, "{case}");
    }
}

#[test]
fn every_importer_that_has_calls_counts_a_missing_kernel() {
    let nsys = "INSERT INTO StringIds VALUES (5, 'cudaDeviceSynchronize_v3020');
        DROP TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE;
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (9000, 9100, 41 << 24 | 42, 20, 2, 0), (9200, 9300, 41 << 24 | 42, 21, 5, 0)";
    let nvprof = "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES
        (211, 1635000000000010000, 1635000000000010100, 41, 1, 20, 0), (165, 1635000000000010200, 1635000000000010300, 41, 1, 21, 0)";
    let rpd = "INSERT INTO rocpd_string VALUES (9, 'hipDeviceSynchronize');
        INSERT INTO rocpd_api VALUES (20, 41, 42, 910000, 910100, 2, 1), (21, 41, 42, 910200, 910300, 9, 1)";
    let rocpd = "INSERT INTO rocpd_string_a1 VALUES (5, 'hipDeviceSynchronize');
        INSERT INTO rocpd_event_a1 VALUES (4, NULL, 20, 0, '{}'), (5, NULL, 21, 0, '{}');
        INSERT INTO rocpd_region_a1 VALUES (1, 1, 910000, 910100, 1, 4), (1, 1, 910200, 910300, 5, 5)";
    let rocprof = "INSERT INTO HIP VALUES (773900010000, 773900010100, 41, 42, 'hipLaunchKernel', '', 20),
        (773900010200, 773900010300, 41, 42, 'hipDeviceSynchronize', '', 21)";
    for (file, more) in [
        ("nsys.sql", nsys),
        ("nvprof.sql", nvprof),
        ("rpd.sql", rpd),
        ("rocpd.sql", rocpd),
        ("rocprof.sql", rocprof),
    ] {
        assert_eq!(summary(database(&(text(file) + more)))["lost_events"], 1, "{file}");
    }

    let rocprofv3 = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
        HIP,hipLaunchKernel,41,42,20,342331487010000,342331487010100\n\
        HIP,hipDeviceSynchronize,41,42,21,342331487010200,342331487010300\n";
    let nsys_csv = "Start (ns),Duration (ns),Name,Result,CorrID,Pid,Tid\n\
        136010000,100,cudaGraphLaunch,0,20,41,42\n136010200,100,cudaStreamSynchronize,0,21,41,42\n";
    let rtg = "HSA: pid:41 tid:1 dispatch queue:5 agent:9417 signal:3 name:'k' tick:910050 id:2 workgroup:{1,1,1} grid:{1,1,1}\n\
        HIP: pid:41 tid:1 hipLaunchKernel [k] ret=0 @910000 +100\nHIP: pid:41 tid:1 hipDeviceSynchronize ret=0 @910200 +100\n";
    for (file, more) in [("rocprofv3.csv", rocprofv3), ("nsys.csv", nsys_csv), ("rtg.txt", rtg)] {
        assert_eq!(summary(text(file) + more)["lost_events"], 1, "{file}");
    }

    let xla = r#"{"ph":"X","pid":701,"tid":42,"ts":20,"dur":1,"name":"fusion","args":{"correlation_id":"20"}},
        {"ph":"X","pid":701,"tid":42,"ts":22,"dur":1,"name":"cuStreamSynchronize","args":{"correlation_id":"21"}}]}"#;
    assert_eq!(summary(text("xla.json").replace("{}]}", xla))["lost_events"], 1);

    // This format does not tie work to calls, so launches and kernels are compared by their numbers.
    let untied = |name, start| {
        format!(
            r#",{{"pid":"41","tid":"42","name":"{name}","ts":"{start}","dur":"0.5","ph":"X","args":{{"desc":""}}}}"#
        )
    };
    let calls =
        [untied("hipLaunchKernel", 901), untied("hipLaunchKernel", 910), untied("hipDeviceSynchronize", 911)];
    assert_eq!(summary(text("rpd.json").replace("\n]", &(calls.concat() + "]")))["lost_events"], 1);
}

#[test]
fn a_trace_with_no_device_records_is_lossy_only_if_its_profiler_should_have_them() {
    let pytorch = json!([call("cudaLaunchKernel", 1, 10, 5), call("cudaDeviceSynchronize", 2, 20, 5)]);
    assert_eq!(summary(pytorch.to_string())["lost_events"], 1);
    let calls_alone = summary(
        "Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
         hipLaunchKernel,41,42,1,100,200\nhipDeviceSynchronize,41,42,2,300,400\n",
    );
    assert_eq!([&calls_alone["lost_events"], &calls_alone["host_only"]], [&json!(0), &json!(true)]);
}

#[test]
fn a_loss_is_counted_once_through_an_export() {
    let folder = Folder::with(fixture("cases/graphs_unrecorded.json"));
    for format in ["chrome", "rtg", "sbt"] {
        folder.text(&format!("export trace -f {format} -o {format}"));
        assert_eq!(folder.json(&format!("summary --json {format}"))["lost_events"], 10, "{format}");
    }
}

#[test]
fn kernels_at_time_zero_are_lost_and_out_of_the_span() {
    let lacking = summary(fixture("cases/zero_ts.json"));
    assert_eq!([&lacking["lost_events"], &lacking["span_ns"]], [2, 220_000]);
    assert_gate_refuses(fixture("cases/zero_ts_whole.json"), fixture("cases/zero_ts.json"));

    let waited_for =
        [call("cudaLaunchKernel", 2, 100, 5), kernel(2, 0, 0), call("cudaDeviceSynchronize", 3, 200, 5)];
    assert_eq!(lost_after_a_launch(&waited_for), 1);
}

#[test]
fn impossible_times_are_lost_in_a_table_too() {
    let header = "Kernel_Name,Agent_Id,Start_Timestamp,End_Timestamp\nk,1,342331487002000,342331487005000\n";
    for times in ["0,0", "0,342331487009000", "342331487009000,0", "342331487009000,342331487008999"] {
        let found = summary(format!("{header}k,1,{times}\n"));
        assert_eq!([&found["lost_events"], &found["kernels"], &found["span_ns"]], [1, 1, 3000], "{times}");
    }
    let clock_starts_with_the_trace =
        summary("Kernel_Name,Agent_Id,Start_Timestamp,End_Timestamp\nk,1,0,5\nk,1,9,12\n");
    assert_eq!(
        [&clock_starts_with_the_trace["lost_events"], &clock_starts_with_the_trace["kernels"]],
        [0, 2]
    );
}

#[test]
fn work_that_starts_long_before_its_call_is_lost() {
    assert_eq!(lost_after_a_launch(&[call("cudaLaunchKernel", 2, 5_000_000, 5), kernel(2, 100, 5)]), 1);
    assert_eq!(lost_after_a_launch(&[call("cudaLaunchKernel", 2, 5_000, 5), kernel(2, 100, 5)]), 0);
}

#[test]
fn a_kernel_that_outlasts_a_synchronize_is_lost_and_out_of_the_totals() {
    let overlong = text("cases/overlong_duration.json");
    for wait in ["hipDeviceSynchronize", "hipStreamSynchronize"] {
        let found = summary(overlong.replace("hipDeviceSynchronize", wait));
        assert_eq!([&found["lost_events"], &found["kernel_time_ns"]], [1, 900_000], "{wait}");
    }
    assert_gate_refuses(overlong.replace("2000000,", "100,"), &overlong);
}

#[test]
fn a_long_kernel_may_outlast_a_wait_for_something_else() {
    let long = [call("cudaLaunchKernel", 2, 100, 5), kernel(2, 110, 2_000_000)];
    let with_wait = |name| [&long[..], &[call(name, 3, 200, 500)]].concat();
    assert_eq!(lost_after_a_launch(&with_wait("cudaDeviceSynchronize")), 1);
    assert_eq!(lost_after_a_launch(&with_wait("cudaStreamSynchronize")), 0);

    let mut on_two_gpus = with_wait("cudaDeviceSynchronize");
    on_two_gpus[1] = with(kernel(2, 110, 2_000_000), "/args", "device", 1);
    assert_eq!(lost_after_a_launch(&on_two_gpus), 0);
}

#[test]
fn a_decimal_comma_is_read() {
    let found = summary(fixture("cases/decimal_comma_counter_collection.csv"));
    let row = &found["by_counter"][0];
    assert_eq!([&row["launches"], &found["lost_events"]], [3, 0], "{row}");
    assert!((row["mean"].as_f64().unwrap() - (40.5 + 60.0 + 10.25) / 3.0).abs() < 1e-9, "{row}");
}

#[test]
fn a_counters_rows_for_the_units_of_a_gpu_are_added_up() {
    let rows = text("cases/decimal_comma_counter_collection.csv").replace("2;2;Agent", "1;1;Agent");
    assert_eq!(
        Folder::with(rows).ask("SELECT value FROM counters ORDER BY start_ns"),
        json!([[100.5], [10.25]])
    );
}

#[test]
fn a_cell_that_cannot_be_read_is_lost_in_every_kind_of_file() {
    for (file, cell, garbled) in [
        ("cases/decimal_comma_counter_collection.csv", "40,5", "#VALUE!"),
        ("rocprof.csv", "0x7f00,8,", "0x7f00,eight,"),
        ("rocprofv3.csv", ",256,2,1", ",many,2,1"),
        ("nsys.csv", ",4096,", ",4 KB,"),
        ("pytorch.json", "\"bytes\": 4096", "\"bytes\": \"4 KB\""),
        ("pytorch.json", "\"Total Allocated\": 512", "\"Total Allocated\": \"some\""),
        ("rocprof.json", "\"dev-id\":\"2\"", "\"dev-id\":\"two\""),
        ("rocprofv3.json", "\"value\": 3.0", "\"value\": \"three\""),
        ("xla.json", "grid:4,2,1", "grid:4,?,1"),
        ("rocpd.sql", "(3, 5, 3.0)", "(3, 5, 'three')"),
        ("rpd.sql", "(14, 4096)", "(14, '4 KB')"),
        ("nvprof.sql", "2, 4096,", "2, '4 KB',"),
    ] {
        let changed = text(file).replacen(cell, garbled, 1);
        let changed = if file.ends_with(".sql") { database(&changed) } else { changed.into() };
        assert_eq!(summary(fixture(file))["lost_events"], 0, "{file}");
        assert_eq!(summary(changed)["lost_events"], 1, "{file}: {garbled}");
    }
}

#[test]
fn a_gpus_spans_in_an_unknown_category_are_lost() {
    assert_eq!(lost_after_a_launch(&[with(kernel(2, 100, 5), "", "cat", "gpu_decompress")]), 1);
}
