//! nvprof's databases, and the graph-level records and CSV reports of Nsight Systems.

use serde_json::json;

use crate::folder::{Folder, database, fixture, text};

#[test]
fn nvprof_has_named_calls_ranges_and_its_gpu() {
    let folder = Folder::with(fixture("nvprof.sql"));
    assert_eq!(folder.ask("SELECT name FROM calls"), json!([["cudaLaunchKernel"], ["cudaMemcpy"]]));
    assert_eq!(folder.ask("SELECT name, architecture FROM devices"), json!([["Test GPU", "sm_70"]]));
    assert_eq!(folder.ask("SELECT to_memory, bytes FROM memcpys"), json!([["pinned", 4096]]));
    let summary = folder.json("summary --json --range step trace");
    assert_eq!([&summary["kernels"], &summary["busy_ns"]], [1, 3001 + 1500]);
}

#[test]
fn nvprof_has_serial_kernels_peer_copies_migrations_and_memsets() {
    let more = "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (1635000000000010000, 1635000000000010010, 0, 7, 20, 1);
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY2 (copyKind, bytes, start, end, deviceId, srcDeviceId, dstDeviceId);
        INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY2 VALUES (10, 64, 1635000000000011000, 1635000000000011020, 0, 0, 1);
        CREATE TABLE CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER (counterKind, value, start, end, srcId, dstId);
        INSERT INTO CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER VALUES
            (1, 65536, 1635000000000012000, 1635000000000012030, 0, 1), (4, 9, 1635000000000012000, 1635000000000012900, 0, 0);
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET (value, bytes, start, end, deviceId, memoryKind);
        INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET VALUES (0, 128, 1635000000000013000, 1635000000000013040, 0, 3)";
    let folder = Folder::with(database(&(text("nvprof.sql") + more)));
    assert_eq!(
        folder.ask("SELECT kind, duration_ns, device FROM work WHERE start_ns >= 10000 ORDER BY start_ns"),
        json!([["kernel", 10, 0], ["memcpy", 20, 0], ["memcpy", 30, 1], ["memset", 40, 0]])
    );
}

#[test]
fn a_graph_that_nsight_timed_whole_is_busy_time() {
    // Twelve steps of 1 ms, each a graph of 900 µs and a kernel of 90 µs.
    let sql = "CREATE TABLE StringIds (id, value);
        INSERT INTO StringIds VALUES (0, 'sample'), (1, 'cudaGraphLaunch_v10000'), (2, 'cudaLaunchKernel_v7000');
        CREATE TABLE steps AS WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT 12)
            SELECT i * 1000000 AS t, i * 2 + 1 AS id, 41 << 24 AS pid FROM n;
        CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE AS SELECT t + 10000 AS start, t + 910000 AS end, 0 AS deviceId,
            7 AS streamId, id AS correlationId, pid AS globalPid, 2 AS graphId FROM steps;
        CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS SELECT t + 910000 AS start, t + 1000000 AS end, 0 AS deviceId,
            7 AS streamId, id + 1 AS correlationId, pid AS globalPid, 0 AS demangledName FROM steps;
        CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME AS
            SELECT t + 1000 AS start, t + 5000 AS end, pid + 42 AS globalTid, id AS correlationId, 1 AS nameId FROM steps
            UNION ALL SELECT t + 6000, t + 9000, pid + 42, id + 1, 2 FROM steps";
    let folder = Folder::with(database(sql));
    let summary = folder.json("summary --json trace");
    assert_eq!(
        [&summary["busy_ns"], &summary["span_ns"], &summary["lost_events"]],
        [11_880_000, 11_990_000, 0]
    );
    assert_eq!(summary["advice"], json!([]));
    assert_eq!(
        folder.ask("SELECT DISTINCT name, call_name FROM launches ORDER BY 1"),
        json!([["CUDA graph 2", "cudaGraphLaunch"], ["sample", "cudaLaunchKernel"]])
    );
    assert!(String::from_utf8_lossy(&folder.run("summary trace").stderr).contains("--cuda-graph-trace=node"));
}

#[test]
fn a_gpu_trace_is_read_in_whatever_units_its_header_has() {
    for (header, times, bytes) in [
        ("Start (ns),Duration (ns),Bytes (MB)", ["1000,2500", "11000,500"], "2.048"),
        ("Start (\u{3bc}s),Duration (us),Bytes (KiB)", ["1.000,2.500", "11.000,0.500"], "2000"),
        ("Start (ms),Duration (ms),Bytes (B)", ["0.001,0.0025", "0.011,0.0005"], "\"2,048,000\""),
        ("Start(sec),Duration(nsec),Bytes", ["0.000001,\"2,500\"", "1.1E-05,500"], "2048000"),
    ] {
        let [kernel, copy] = times;
        let report = format!(
            "{header},SrcMemKd,DstMemKd,Device,Strm,Name\n{kernel},None,None,None,Tesla V100 (3),7,scale\n\
             {copy},{bytes},Pageable,Device,Tesla V100 (3),7,[CUDA memcpy HtoD]\n"
        );
        let folder = Folder::with(report);
        assert_eq!(
            folder.ask("SELECT name, start_ns, end_ns, device FROM work"),
            json!([["scale", 0, 2500, 3], ["host_to_device", 10000, 10500, 3]]),
            "{header}"
        );
        assert_eq!(
            folder.ask("SELECT bytes, from_memory FROM memcpys"),
            json!([[2_048_000, "pageable"]]),
            "{header}"
        );
    }
    let german =
        "Start (ns);Duration (us);Bytes (MB);Device;Strm;Name\n1.000;2,500;2,048;GPU (0);7;[CUDA memset]\n";
    assert_eq!(
        Folder::with(german).ask("SELECT duration_ns, bytes FROM memsets"),
        json!([[2500, 2_048_000]])
    );
    let unknown = "Start (ticks),Duration (ticks),Device,Strm,Name\n1,2,GPU (0),7,scale\n";
    Folder::with(unknown).refuses("summary trace", &[], "no units that are known");
}

#[test]
fn nvprofs_gpu_trace_has_its_units_under_its_header() {
    let report = "==41== Profiling result:\n\
        \"Start\",\"Duration\",\"Grid X\",\"Registers Per Thread\",\"Size\",\"Device\",\"Stream\",\"Name\"\n\
        ms,us,,,KB,,,\n\
        250.000000,1.500000,,,4.000000,\"Tesla K80 (0)\",\"7\",\"[CUDA memset]\"\n\
        250.010000,3.001000,4,24,,\"Tesla K80 (0)\",\"7\",\"scale(float*, int) [112]\"\n";
    let folder = Folder::with(report);
    assert_eq!(folder.ask("SELECT bytes, duration_ns FROM memsets"), json!([[4096, 1500]]));
    assert_eq!(
        folder.ask("SELECT name, start_ns, duration_ns, grid_x FROM kernels"),
        json!([["scale(float*, int)", 10000, 3001, 4]])
    );
}

#[test]
fn a_folder_of_one_reports_csv_files_is_one_trace() {
    let folder = Folder::new();
    let report = text("nsys.csv");
    let (calls, work) = report.split_once("\n\n").unwrap();
    folder.write("trace/first_cuda_api_trace.csv", format!("{calls}\n"));
    folder.write("trace/first_cuda_gpu_trace.csv", work);
    assert_eq!(
        folder.ask("SELECT pid, call_name, device FROM launches"),
        json!([[41, "cudaLaunchKernel", 1]])
    );
    folder.write("trace/second_cuda_gpu_trace.csv", work);
    folder.refuses("summary trace", &[], "several Nsight Systems reports");
}
