//! What is refused, and with what advice.

use serde_json::json;

use crate::folder::{Folder, database, fixture, gzip, text};

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    Folder::with(bytes).refuses("summary trace", &[], cause);
}

#[test]
fn a_report_of_nsight_systems_gets_the_command_that_converts_it() {
    assert_refused(b"NVIDIA Tegra Profiler Report 2024@5@1\n\0\x01", "`nsys export --type sqlite trace`");
}

#[test]
fn each_limit_is_named() {
    assert_refused(
        format!("{{\"traceEvents\": [{{\"args\": {}", "[".repeat(100_000)),
        "nested more than 64 deep",
    );
    assert_refused(format!("{{\"other\": {}", "[".repeat(100_000)), "nested more than 64 deep");
    assert_refused(
        format!("{{\"traceEvents\": [{{\"name\": \"{}", "x".repeat(17 << 20)),
        "longer than 16 MiB",
    );
    assert_refused("x".repeat(5 << 20), "longer than 4 MiB");
    let line = [vec![b' '; 1 << 20], vec![b'\n']].concat();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut encoder, &line).unwrap();
    assert_refused(
        [gzip(b"SQLite format 3\0"), encoder.finish().unwrap().repeat(2000)].concat(),
        "expands more than 256 times",
    );
    let processes = (0..5000).map(|pid| format!("HIP: pid:{pid} tid:1 hipFree ret=0 @1 +1\n"));
    assert_refused(String::from_iter(processes), "more than 4,096 processes");
}

#[test]
fn a_file_that_is_no_trace_says_what_it_is() {
    assert_refused("Name,Calls,TotalDurationNs\nk,1,5\n", "rocprof's totals");
    assert_refused("{\"traceEvents\": []}", "with no events");
    assert_refused("{\"traceEvents\": [{\"ph\" 1}]}", "before its first event");
    assert_refused("{\"traceEvents\": [{ph: 1}]}", "malformed at byte 18");
    assert_refused("Agent_Id,Start_Timestamp,End_Timestamp\n1,2,3\n", "lacks a column");
    assert_refused("Kernel_Name,Agent_Id,Start_Timestamp,End_Timestamp\nk(a, b),1,2,3\n", "line 2");
    assert_refused(database("CREATE TABLE other (a)"), "none of the tables");
    assert_refused(b"PK\x03\x04\0\0", "not a .reel file, nor a trace");
    let rounded = "Kernel_Name,Agent_Id,Start_Timestamp,End_Timestamp\nk,1,3.42331E+14,3.42331E+14\n";
    assert_refused(
        rounded,
        "line 2 (k,1,3.42331E+14,3.42331E+14…) cannot be read: it needs a start and an end in whole",
    );
}

#[test]
fn a_record_that_cannot_be_read_is_counted() {
    let folder =
        Folder::with([&fixture("rtg.txt")[..], b"HIP: pid:41 tid:1 hipFree ret=0 @soon +1\n"].concat());
    assert_eq!(folder.json("summary --json trace")["lost_events"], 1);
    assert!(String::from_utf8_lossy(&folder.run("summary trace").stderr).contains("line 9"));
    let short = Folder::with(text("rocprof.csv").replace(",773900005002,773900005900", ""));
    assert_eq!(short.json("summary --json trace")["lost_events"], 1);
}

#[test]
fn a_file_whose_events_are_all_lost_says_why() {
    assert_refused(
        "Kernel_Name,Agent_Id,Start_Timestamp,End_Timestamp\nk,1,20,19\n",
        "times in the imported file are impossible",
    );
}

#[test]
fn a_format_that_is_not_read_is_refused_by_its_name() {
    assert_refused(fixture("cases/ascend_shape.json"), "Ascend");
    assert_refused(fixture("cases/ncu_shape.csv"), "Nsight Compute");
    assert_refused(text("cases/ncu_shape.csv").split_once('\n').unwrap().1, "Nsight Compute");
    assert_refused(fixture("cases/legacy_autograd.json"), "legacy autograd profiler");
    assert_refused(
        "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
        "Git LFS pointer",
    );
    assert_refused("<?xml version=\"1.0\"?>\n<session version=\"2\">\n", "Visual Profiler");
    assert_refused("Time (%),Total Time (ns),Instances,Name\n100.0,5,1,scale\n", "totals of Nsight Systems");
    let tensorflow_1 = json!({"traceEvents": [
        {"ph": "M", "name": "process_name", "pid": 3, "args": {"name": "/device:GPU:0/stream:all Compute"}},
        {"ph": "X", "cat": "Op", "name": "MatMul", "pid": 3, "tid": 0, "ts": 5, "dur": 9, "args": {"op": "MatMul"}},
    ]});
    assert_refused(tensorflow_1.to_string(), "TensorFlow 1 timeline");
}

#[test]
fn device_work_of_an_unknown_profiler_is_refused_and_a_hosts_spans_are_read() {
    let span = json!({"ph": "X", "cat": "task", "name": "matmul", "pid": 3, "tid": 1, "ts": 5, "dur": 9});
    let named =
        |what, name| json!([span, {"ph": "M", "name": what, "pid": 3, "tid": 1, "args": {"name": name}}]);
    assert_refused(named("process_name", "NPU 0").to_string(), "spans under `NPU 0`");
    assert_refused(named("thread_name", "Stream 7").to_string(), "spans under `Stream 7`");
    let on_host = Folder::with(named("thread_name", "MainThread").to_string());
    assert_eq!(on_host.ask("SELECT name FROM ranges"), json!([["matmul"]]));
}

#[test]
fn nothing_in_a_database_is_run_or_changed() {
    let endless = "CREATE VIEW CUPTI_ACTIVITY_KIND_MEMSET AS \
                   WITH RECURSIVE n(start) AS (SELECT 0 UNION ALL SELECT start + 1 FROM n) SELECT * FROM n;
                   ALTER TABLE NVTX_EVENTS ADD COLUMN huge AS (hex(zeroblob(900000000)))";
    let mut bytes = database(&(text("nsys.sql") + endless));
    // As a database with a write-ahead log is marked.
    bytes[18..20].fill(2);
    let folder = Folder::new();
    folder.write("odd?mode=rw#%", &bytes);
    assert_eq!(folder.json("summary --json odd?mode=rw#%")["kernels"], 1);
    assert!(folder.read("odd?mode=rw#%") == bytes && folder.path("").read_dir().unwrap().count() == 1);
}
