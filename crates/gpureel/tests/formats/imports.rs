//! Small files of our own in each format. Most tell one story: in a step from 0 to 9,500 ns, a kernel runs
//! from 2,001 to 5,002, and a copy from 6,500 to 8,000.

use serde_json::{Value, json};

use crate::folder::{Folder, database, fixture, gzip, text};

/// Each has the whole story.
pub const FILES: [&str; 16] = [
    "pytorch.json",
    "pytorch_2021.json",
    "pytorch_amd.json",
    "nsys.sql",
    "nsys.csv",
    "nvprof.sql",
    "xla.json",
    "rocprof.sql",
    "rocprof.json",
    "rocprofv3.csv",
    "rocprofv3.json",
    "rocpd.sql",
    "rpd.sql",
    "rpd.json",
    "rtg.txt",
    "hcc.txt",
];

#[track_caller]
fn assert_answers(file: &str, answers: &[(&str, Value)]) {
    let folder = Folder::with(fixture(file));
    for (sql, rows) in answers {
        assert_eq!(folder.ask(&format!("SELECT {sql}")), *rows, "{file}: {sql}");
    }
}

#[test]
fn each_format_is_known_by_its_content_plain_or_gzipped() {
    for file in FILES {
        let copy = if file == "rtg.txt" { "unknown" } else { "device_to_host" };
        for bytes in [fixture(file), gzip(&fixture(file))] {
            let rows = Folder::with(bytes).ask("SELECT name, start_ns, end_ns FROM work");
            assert_eq!(rows, json!([["scale(float*, int)", 2001, 5002], [copy, 6500, 8000]]), "{file}");
        }
    }
}

#[test]
fn kernels_are_tied_to_their_calls_and_have_their_shapes() {
    for file in [
        "pytorch.json",
        "pytorch_2021.json",
        "pytorch_amd.json",
        "nsys.sql",
        "nvprof.sql",
        "rocprofv3.csv",
        "rocprofv3.json",
        "rocpd.sql",
        "rpd.sql",
        "rtg.txt",
    ] {
        assert_answers(
            file,
            &[
                ("launch, pid, call_start_ns, call_duration_ns FROM launches", json!([[1, 41, 1000, 500]])),
                ("grid_x, grid_y, grid_z, block_x FROM kernels", json!([[4, 2, 1, 64]])),
                ("start_ns, end_ns FROM ranges ORDER BY 1 LIMIT 1", json!([[0, 9500]])),
            ],
        );
    }
}

#[test]
fn every_reading_subcommand_takes_an_import_and_its_conversion_alike() {
    let folder = Folder::with(gzip(&fixture("pytorch.json")));
    folder.text("export trace --format reel");
    assert!(folder.read("trace.reel").starts_with(b"\x89REEL"));
    for subcommand in ["info", "summary", "view"] {
        assert_eq!(
            folder.json(&format!("{subcommand} --json trace")),
            folder.json(&format!("{subcommand} --json trace.reel"))
        );
    }
    assert_eq!(folder.run("replay trace").status.code(), Some(3));
}

#[test]
fn info_says_where_a_trace_came_from_and_makes_nothing_up() {
    let info = Folder::with(fixture("rpd.sql")).text("info trace");
    assert!(info.contains("from rocmProfileData SQLite\n") && info.contains(" 2: unknown\n"), "{info}");
    assert!(!info.contains("1970") && !info.contains("child of"), "{info}");
}

#[test]
fn pytorch_has_streams_events_operators_stacks_and_a_rank() {
    let stack = "forward (model.py:3)\nmain (train.py:9)";
    assert_answers(
        "pytorch.json",
        &[
            (
                "role, stream, event FROM calls",
                json!([
                    ["launch", 7, null],
                    ["record_event", 7, 12],
                    ["stream_wait", 9, 12],
                    ["copy", 9, null]
                ]),
            ),
            ("stack FROM calls WHERE role IN ('launch', 'copy')", json!([[stack], ["main (train.py:9)"]])),
            (
                "name, kind, detail FROM ranges",
                json!([["step", "nested", null], ["aten::mul", "operator", "[[8, 64], []]"]]),
            ),
            ("to_memory, bytes FROM memcpys", json!([["pinned", 4096]])),
            ("name, device, value FROM counters", json!([["allocated_bytes", 0, 512.0]])),
            ("job_rank, threads.name FROM processes, threads", json!([[3, "trainer"]])),
            (
                "name, vendor, architecture, started_unix_ns FROM devices, recording",
                json!([["Test GPU", "nvidia", "sm_90", 1712195495520000000_u64]]),
            ),
        ],
    );
    assert_answers("pytorch_2021.json", &[("stack, stream FROM calls", json!([[stack, 7]]))]);
    let copy = json!([[4096, "amd", 1735632360000000000_u64 + 4203669600000000]]);
    assert_answers(
        "pytorch_amd.json",
        &[("bytes, vendor, started_unix_ns FROM memcpys, devices, recording", copy)],
    );
}

#[test]
fn launches_are_numbered_by_their_calls_even_when_the_clocks_disagree() {
    let event = |category, name, time, id| json!({"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": time, "dur": 1, "args": {"correlation": id}});
    let events = [
        event("kernel", "late", 50, 9),
        event("kernel", "node 2", 41, 8),
        event("kernel", "node 1", 40, 8),
        event("kernel", "early", 29, 7),
        event("kernel", "orphan", 5, 6),
        event("cuda_runtime", "cudaLaunchKernel", 10, 9),
        event("cuda_runtime", "cudaGraphLaunch", 20, 8),
        event("cuda_runtime", "cudaLaunchKernel", 30, 7),
    ];
    let folder = Folder::with(json!(events).to_string());
    assert_eq!(
        folder.ask("SELECT name, launch FROM kernels"),
        json!([["orphan", null], ["early", 4], ["node 1", 2], ["node 2", 3], ["late", 1]])
    );
    assert_eq!(folder.ask("SELECT launch, launches FROM calls"), json!([[1, 1], [2, 2], [4, 1]]));
}

#[test]
fn merged_ranks_keep_their_own_calls() {
    let event = |category, pid, time, rank| json!({"ph": "X", "cat": category, "name": "cudaLaunchKernel", "pid": pid, "ts": time, "dur": 1, "args": {"correlation": 5, "rank": rank}});
    let events = [
        event("cuda_runtime", 41, 0, 0),
        event("cuda_runtime", 51, 1, 1),
        event("kernel", 0, 2, 0),
        event("kernel", 1, 3, 1),
    ];
    assert_eq!(
        Folder::with(json!(events).to_string()).ask("SELECT pid, device FROM launches"),
        json!([[41, 0], [51, 1]])
    );
}

#[test]
fn ranks_that_were_merged_under_labels_are_the_same_as_their_folder() {
    let folder = Folder::new();
    for rank in ["r0.json", "r1.json"] {
        folder.write(&format!("ranks/{rank}"), fixture(&format!("cases/ranks/{rank}")));
    }
    let merged = text("cases/merged_labelled_pids.json");
    let each_on_its_gpu_0 = merged.replace("\"device\": 1", "\"device\": 0").replace("[TP01] 1", "[TP01] 0");
    let other_labels = merged.replace("[TP00]", "[TP00-DP00]").replace("[TP01]", "[TP00-DP01]");
    let mut expected = folder.json("summary --json ranks");
    expected["files"] = json!([]);
    for merged in [merged, each_on_its_gpu_0, other_labels] {
        folder.write("trace", merged);
        assert_eq!(folder.json("summary --json trace"), expected);
        assert_eq!(folder.ask("SELECT pid, job_rank FROM processes"), json!([[4100, 0], [4101, 1]]));
        assert_eq!(
            folder.ask("SELECT pid, device, sum(duration_ns) FROM work GROUP BY 1, 2"),
            json!([[4100, 0, 350_000], [4101, 1, 347_000]])
        );
    }
}

#[test]
fn ranks_that_were_merged_without_labels_are_told_apart_by_their_gpus() {
    let merged = text("cases/merged_labelled_pids.json").replace("[TP00] ", "").replace("[TP01] ", "");
    let folder = Folder::with(merged);
    assert_eq!(folder.ask("SELECT DISTINCT pid, device FROM work ORDER BY 1"), json!([[4100, 0], [4101, 1]]));
    assert!(String::from_utf8_lossy(&folder.run("summary trace").stderr).contains("share correlation ids"));
}

#[test]
fn a_grid_in_work_items_becomes_one_in_blocks() {
    assert_answers("cases/amd_grid.json", &[("grid_x FROM kernels", json!([[304], [304]]))]);
}

#[test]
fn a_gpus_event_records_make_no_process() {
    assert_answers(
        "cases/cuda_event.json",
        &[("pid FROM processes", json!([[100]])), ("count(*) FROM ranges", json!([[0]]))],
    );
}

#[test]
fn rocprof_with_both_hip_and_hsa_has_each_kernel_once() {
    let kernel = r#",{"ph":"X","name":"scale","pid":"8","args":{"KernelName":"scale","gpu-id":"2","BeginNs":"773900002001","EndNs":"773900005002"}}"#;
    let json = text("rocprof.json").replacen('\n', &format!("\n{kernel}\n"), 1);
    let table = "CREATE TABLE KERN AS SELECT BeginNs, EndNs, Name AS KernelName, 2 AS 'gpu-id' FROM OPS";
    for bytes in [json.into(), database(&(text("rocprof.sql") + table))] {
        assert_eq!(Folder::with(bytes).ask("SELECT count(*) FROM kernels"), json!([[1]]));
    }
}

#[test]
fn nsight_systems_keeps_processes_and_their_gpus_apart() {
    assert_answers(
        "nsys.sql",
        &[
            (
                "pid, devices.name FROM work JOIN devices USING (device) ORDER BY 1",
                json!([[41, "Test GPU"], [51, "Other GPU"]]),
            ),
            ("name, launches FROM calls", json!([["cudaLaunchKernel", 1], ["cuLaunchKernel", 0]])),
            (
                "name, domain, detail FROM ranges",
                json!([["step", "app", null], ["aten::mul", null, "[[8, 64], []]"]]),
            ),
        ],
    );
}

#[test]
fn counters_over_kernels_are_summed_up() {
    let folder = Folder::with(fixture("rocprof.csv"));
    for subcommand in ["counters trace", "summary --all trace"] {
        let row = &folder.json(&format!("{subcommand} --json"))["by_counter"][0];
        assert!(
            row["kernel"] == "scale(float*, int)" && row["name"] == "SQ_WAVES" && row["mean"] == 8.0,
            "{row}"
        );
        assert!(folder.text(subcommand).contains("SQ_WAVES"));
    }
}

#[test]
fn amd_has_counters_sizes_and_markers() {
    for file in ["rocprof.csv", "rocprofv3.json", "rocpd.sql"] {
        assert_answers(
            file,
            &[(
                "name, value, device, kernel FROM counters LIMIT 1",
                json!([["SQ_WAVES", 8.0, 2, "scale(float*, int)"]]),
            )],
        );
    }
    for file in ["rocprof.sql", "rocprofv3.json", "rocpd.sql", "rpd.sql"] {
        assert_answers(file, &[("bytes, device, name FROM memcpys, ranges", json!([[4096, 2, "step"]]))]);
    }
    assert_answers(
        "rocprof.csv",
        &[(
            "name, duration_ns, grid_x FROM kernels",
            json!([["scale(float*, int)", 3001, 8], ["shift", 1500, 1]]),
        )],
    );
    assert_answers(
        "rocpd_4.sql",
        &[(
            "name, duration_ns, pid, device, stream FROM kernels",
            json!([["scale(float*, int)", 3001, 41, 2, 6]]),
        )],
    );
    assert_answers("rpd.sql", &[("name, value FROM counters", json!([["sclk", 800.0]]))]);
    assert_answers(
        "rtg.txt",
        &[(
            "ranges.name, threads.name FROM ranges, threads WHERE kind = 'mark'",
            json!([["say \"hi\" @ home", "140302773952640"]]),
        )],
    );
}

#[test]
fn a_directory_of_rocprofv3_is_one_trace() {
    let folder = Folder::new();
    let text = String::from_utf8(fixture("rocprofv3.csv")).unwrap();
    let lines = Vec::from_iter(text.lines());
    for (name, range) in [("hip_api", 0..3), ("kernel", 3..5), ("memory_copy", 5..7)] {
        folder.write(&format!("trace/41_{name}_trace.csv"), lines[range].join("\n"));
    }
    folder.write(
        "trace/41_agent_info.csv",
        "Node_Id,Logical_Node_Id,Agent_Type,Name,Product_Name\n2,2,GPU,gfx90a,Test GPU\n",
    );
    let columns = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp";
    let row = |counter| format!("1,2,scale,{counter},8,342331487002001,342331487005002\n");
    folder.write(
        "trace/41_counter_collection.csv",
        format!("{columns}\n{}{}", row("SQ_WAVES"), row("GRBM_COUNT")),
    );
    let counts = "SELECT (SELECT count(*) FROM work), (SELECT count(*) FROM counters), max(launch), devices.name FROM kernels, devices";
    assert_eq!(folder.ask(counts), json!([[2, 2, 1, "Test GPU"]]));
    assert_eq!(folder.ask_of("trace/41_counter_collection.csv", counts), json!([[1, 2, null, null]]));
}

#[test]
fn a_directory_is_one_trace_whichever_of_its_files_are_gzipped() {
    let text = String::from_utf8(fixture("rocprofv3.csv")).unwrap();
    let lines = Vec::from_iter(text.lines());
    for gzipped in [[false, false], [true, false], [false, true], [true, true]] {
        let folder = Folder::new();
        for ((name, range), gzipped) in [("hip_api", 0..3), ("kernel", 3..5)].into_iter().zip(gzipped) {
            let name = format!("trace/41_{name}_trace.csv");
            let text = lines[range].join("\n");
            match gzipped {
                true => folder.write(&format!("{name}.gz"), gzip(text.as_bytes())),
                false => folder.write(&name, text),
            }
        }
        assert_eq!(
            folder.ask("SELECT count(*), count(call_name) FROM launches"),
            json!([[1, 1]]),
            "{gzipped:?}"
        );
    }
}

#[test]
fn a_directory_has_rtg_tracers_numbered_files_and_names_those_that_it_passes_over() {
    let folder = Folder::new();
    let count = "SELECT count(*) FROM calls";
    folder.write("trace/rtg_trace.txt.4905", fixture("rtg.txt"));
    assert_eq!(folder.ask(count), folder.ask_of("trace/rtg_trace.txt.4905", count));
    assert_ne!(folder.ask(count), json!([[0]]));

    folder.text("export trace -o run.reel");
    folder.write("trace/run.reel", folder.read("run.reel"));
    folder.write("trace/41_kernel_trace.csv", fixture("rocprofv3.csv"));
    folder.write("trace/log.txt.gz", gzip(b"step 1"));
    let output = folder.run("summary trace");
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && message.contains("passed over 41_kernel_trace.csv and 1 more;"),
        "{message}"
    );
    for subcommand in ["info", "view", "replay --dry-run"] {
        let output = folder.run(&format!("{subcommand} trace"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains("such as trace/run.reel"), "{message}");
    }
}

#[test]
fn work_whose_type_is_missing_from_an_rpd_file_is_lost_and_no_kernel() {
    let sql = include_str!("files/rpd.sql").to_owned() + "DELETE FROM rocpd_string WHERE id = 5";
    let counts = "SELECT (SELECT count(*) FROM kernels), lost_events FROM recording";
    assert_eq!(Folder::with(database(&sql)).ask(counts), json!([[1, 1]]));
}

#[test]
fn the_limit_on_gpus_holds_for_the_last_event_too() {
    let kernel =
        |gpu| json!({"ph": "X", "cat": "kernel", "name": "k", "ts": 1, "dur": 1, "args": {"device": gpu}});
    let with = |gpus: u32| Folder::with(json!(Vec::from_iter((0..gpus).map(kernel))).to_string());
    assert_eq!(with(4096).ask("SELECT count(*) FROM devices"), json!([[4096]]));
    assert!(String::from_utf8_lossy(&with(4097).run("info trace").stderr).contains("more than 4,096"));
}

#[test]
fn hiptracer_has_an_order_and_no_times() {
    assert_answers(
        "hiptracer.sql",
        &[
            (
                "name, result, bytes FROM calls",
                json!([
                    ["hipMalloc", 0, 1_u64 << 31],
                    ["hipMemcpy", 0, 4096],
                    ["hipLaunchKernel", 0, null],
                    ["hipLaunchKernel", 98, null]
                ]),
            ),
            (
                "name, stream, duration_ns FROM work",
                json!([["scale(float*, int)", 0xffff_fff0_u32, 0], ["host_to_device", 0, 0]]),
            ),
        ],
    );
    assert!(
        String::from_utf8_lossy(&Folder::with(fixture("hiptracer.sql")).run("info trace").stderr)
            .contains("no times")
    );
}

#[test]
fn a_collective_keeps_its_size_type_and_group() {
    let event = |category, name, start: u32, length: u32, args: serde_json::Value| serde_json::json!({"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": start, "dur": length, "args": args});
    let record = serde_json::json!({
        "Collective name": "_allgather_base", "dtype": "BFloat16", "In msg nelems": 500_000, "Out msg nelems": 2_000_000,
        "Group size": 4, "Process Group Name": "3", "Process Group Description": "mesh_tp",
    });
    let link = serde_json::json!({"correlation": 1, "device": 0, "stream": 7});
    let events = [
        event("cpu_op", "record_param_comms", 0, 10, record),
        event("cuda_runtime", "cudaLaunchKernelExC", 2, 2, link.clone()),
        event("kernel", "ncclDevKernel_AllGather_RING_LL", 20, 1000, link),
    ];
    let folder = Folder::with(serde_json::json!({"traceEvents": events}).to_string().into_bytes());
    folder.text("export trace --format chrome -o again.json");
    for file in ["trace", "again.json"] {
        let table = folder.text(&format!("summary --by collective {file}"));
        let words = Vec::from_iter(table.split_whitespace()).join(" ");
        assert!(words.ends_with("3.81 MiB 4 3.00 GB/s all_gather bf16 in group mesh_tp"), "{table}");
    }
}
