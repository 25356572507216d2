//! Each flag of the stand-ins that only read, on files of our own.

use serde_json::{Value, json};

use crate::folder::{Folder, fixture, stdout};

/// A long kernel hides a short one and outlasts the last record.
const LOG: &str = "\
profile:  kernel;\tlong;\t100.0 us;\t1000000;\t1100000;\t#0.0.1;
profile:  kernel;\thidden;\t10.0 us;\t1010000;\t1020000;\t#0.1.1;
Marker one
profile: barrier;\t;\t5.0 us;\t1115000;\t1120000;\t#0.0.2;
Marker two
profile:  kernel;\t\"long\";\t880.0 us;\t1120000;\t2000000;\t#0.0.3;
profile:    copy;\tHostToDevice;\t10.0 us;\t1500000;\t1510000;\t#0.0.4;\t64 bytes;\t0 MB;\t0 GB/s;
Goodbye
";

/// The report, with single spaces.
fn rpt(flags: &str) -> String {
    let text = Folder::with(LOG).text(&format!("compat rpt trace {flags}"));
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

#[test]
fn rpt_counts_the_last_record_and_stays_within_100_percent() {
    let expected = "\
ROI_START: GPU0 0.000000: +0.00 kernel #0.0.1 1: long
ROI_STOP : DATA 0.500000: +0.00 copy #0.0.4 7: HostToDevice_64_bytes
ROI_TIME= 0.001 secs

Resource=GPU0 Showing 5/5 records 98.50% busy
Total(%) Time(us) Calls Avg(us) Min(us) Max(us) Name
88.00% 880.0 1 880.0 880.0 880.0 \"long\"
10.00% 100.0 1 100.0 100.0 100.0 long
1.50% 15.0 1 15.0 15.0 15.0 gap 10us-20us
0.50% 5.0 1 5.0 5.0 5.0
0.00% 0.0 1 0.0 0.0 0.0 hidden

Resource=DATA Showing 1/1 records 1.00% busy
Total(%) Time(us) Calls Avg(us) Min(us) Max(us) Name
1.00% 10.0 1 10.0 10.0 10.0 HostToDevice_64_bytes
";
    assert_eq!(rpt(""), expected);
}

#[test]
fn each_flag_of_rpt() {
    for (flags, present, absent) in [
        (
            "-t",
            "> Marker one\nGPU0 0.100000: +15.00 gap ====\nGPU0 0.115000: +5.00 barrier #0.0.2 4:\n",
            "raw:",
        ),
        ("--text_trace", "HostToDevice_64_bytes\n> Goodbye\n", "Each line"),
        ("-t --hide_app_text", "+15.00 gap", "Marker"),
        ("-t --info", "LineNum : its line", "raw:"),
        ("--no_gaps", "89.34% 880.0", "gap"),
        ("--ignore_barriers", "20.0 gap 20us-50us", "5.0 5.0"),
        ("--gaps 500 5", "gap 5us-500us", "gap 10us"),
        ("--topn 1", "Showing 1/5", "hidden"),
        ("--topn -1", "Showing 5/5", "raw:"),
        ("--db", "raw: profile: kernel; hidden;", "raw: Marker"),
        ("-r 2%Marker", "matched @5 'Marker two'\nROI_START: GPU0 0.000000: +0.00 kernel #0.0.3", "hidden"),
        ("--roi_start @3", "ROI_START: GPU0 0.000000: +0.00 barrier", "hidden"),
        ("-r ^0.01 --roi_stop ^0.116", "ROI_STOP : GPU0 0.110000: +0.00 kernel #0.0.3", "880.0"),
    ] {
        let report = rpt(flags);
        assert!(report.contains(present) && !report.contains(absent), "{flags}:\n{report}");
    }
    let folder = Folder::with(LOG);
    folder.text("compat rpt trace -g gui.json");
    let gui: Value = serde_json::from_slice(&folder.read("gui.json")).unwrap();
    let args = json!({"dev.queue.op": "0.0.3", "stop": 2000});
    assert_eq!(
        gui["traceEvents"][3],
        json!({"name": "\"long\"", "ph": "X", "pid": 1, "tid": 0, "ts": 1120, "dur": 880, "args": args})
    );
    folder.refuses("compat rpt trace -r %Nowhere", &[], "too few blocks");
    folder.refuses("compat rpt trace -r 12", &[], "not a point");
    folder.refuses("compat rpt trace -r @7 -R @1", &[], "swap");
}

#[test]
fn rpt_takes_any_trace() {
    for file in ["pytorch.json", "nsys.sql", "rocprofv3.csv", "rtg.txt"] {
        let report = Folder::with(fixture(file)).text("compat rpt trace");
        assert!(
            report.contains("3.0      3.0      3.0  scale(float*, int)") && report.contains("Resource=DATA"),
            "{report}"
        );
    }
}

/// What it prints, and its events.
fn generate(log: impl AsRef<[u8]>, flags: &str) -> (String, Vec<Value>) {
    let folder = Folder::with(log);
    let text = folder.text(&format!("compat rocm-timeline-generator trace {flags}"));
    let mut json: Value =
        serde_json::from_slice(&folder.read(if flags.contains("-o") { "named" } else { "out.json" }))
            .unwrap();
    (text, serde_json::from_value(json["traceEvents"].take()).unwrap())
}

#[test]
fn each_flag_of_the_generator() {
    let log = [&fixture("rtg.txt")[..], LOG.as_bytes()].concat();
    let kernel = "scale(float*, int)";
    let (plain_text, plain) = generate(&log, "");
    let call = json!({"name": "hipLaunchKernel", "ph": "X", "ts": 901.0, "dur": 0.5, "pid": 2, "tid": 10000001, "args": {"name": kernel, "params": "a=[1] (2)"}});
    assert!(
        plain.contains(&call) && plain.iter().any(|event| event["name"] == "say \"hi\" @ home"),
        "{plain:?}"
    );
    assert!(
        plain_text.contains("    total skipped lines: 3\n")
            && plain_text.contains("  prof ts opx hcc lines: 5\n")
    );
    assert_eq!(generate(&log, "-o named").1, plain);

    for (flag, event) in [
        (
            "-k",
            json!({"name": kernel, "ph": "X", "ts": 901.0, "dur": 0.5, "pid": 2, "tid": 10000001, "args": {"params": "a=[1] (2)"}}),
        ),
        ("-p", json!({"name": "thread_name", "ph": "M", "pid": 41, "tid": 1, "args": {"name": "GPU 0.0"}})),
        (
            "-f",
            json!({"name": kernel, "ph": "f", "cat": "dispatch", "id": 0, "ts": 902.001, "pid": 0, "tid": 1}),
        ),
        ("-g", json!({"name": "gap20", "ph": "X", "ts": 1100.0, "dur": 15.0, "pid": -1001, "tid": 0})),
    ] {
        assert!(generate(&log, flag).1.contains(&event) && !plain.contains(&event), "{flag}");
    }
    for (flag, line) in
        [("-v", "unparsed line: Marker one\n"), ("-w", "64 ('64', '1', '1') scale(float*, int)\n")]
    {
        assert!(generate(&log, flag).0.contains(line) && !plain_text.contains(line), "{flag}");
    }
    assert!(
        generate(fixture("pytorch.json"), "")
            .1
            .iter()
            .any(|event| event["name"] == kernel && event["dur"] == 3.001)
    );
}

#[test]
fn the_generator_reads_strace() {
    let log = "[pid 7] 1600000000.000010 futex(0x1, FUTEX_WAIT <unfinished ...>\n\
               [pid 8] 1600000000.000020 write(1, \"a = b\", 5) = 5 <0.000003>\n\
               [pid 7] 1600000000.000090 <... futex resumed>) = 0 <0.000080>\n";
    let spans = Value::from_iter(
        generate(log, "").1[..2]
            .iter()
            .map(|event| json!([event["name"], event["ts"], event["dur"], event["args"]["name"]])),
    );
    assert_eq!(
        spans,
        json!([
            ["write", 1600000000000020.0, 3.0, "write(1, \"a = b\", 5)"],
            ["futex", 1600000000000010.0, 80.0, "futex(0x1, FUTEX_WAIT)"]
        ])
    );
}

#[test]
fn each_flag_of_tracesmith_view() {
    let folder = Folder::with(fixture("pytorch.json"));
    folder.text("export trace -o trace.sbt");
    let cli = |words: &str| folder.text(&format!("compat tracesmith-cli {words}"));
    let row = "[2       ] KernelLaunch     | Stream 7 | 3.0 µs      | scale(float*, int) <<<4,2,1>>>, <<<64,1,1>>>\n";
    assert!(
        cli("view trace.sbt").contains(row) && cli("view trace").contains(row),
        "{}",
        cli("view trace.sbt")
    );
    assert!(cli("view trace.sbt --type KernelLaunch").ends_with(&format!("\n\n{row}")));
    assert!(cli("view trace.sbt --stats").contains("  MemcpyD2H           : 1\n"));
    let listed: Value = serde_json::from_str(&cli("view trace.sbt --format json -n 3")).unwrap();
    let kernel = json!({"type": "KernelLaunch", "timestamp": 1712195495520002001_u64, "duration": 3001, "stream": 7, "device": 0, "name": "scale(float*, int)"});
    assert_eq!((listed.as_array().unwrap().len(), &listed[2]), (3, &kernel));
    assert!(
        cli("info trace.sbt").contains("  Event count:    5\n") && cli("version").starts_with("TraceSmith")
    );
    assert_eq!(folder.run("compat tracesmith-cli info missing").status.code(), Some(1));
}

#[test]
fn install_writes_links_that_are_the_tools() {
    let folder = Folder::with(LOG);
    folder.write("bin/rocprof", "the real one");
    folder.refuses("compat install bin", &[], "bin/rocprof exists");
    assert_eq!(folder.read("bin/rocprof"), b"the real one");
    folder.text("compat install bin --force");
    folder.text("compat install bin");
    assert_eq!(
        stdout(folder.command(folder.path("bin/rpt")).arg("trace").output().unwrap()),
        folder.text("compat rpt trace")
    );
    for (link, word) in [
        ("hiptracer", "HIPTRACER_EVENTDB"),
        ("rocprof", "--ctf-format"),
        ("tracesmith-cli", "record"),
        ("rocm-timeline-generator.py", "workgroup"),
    ] {
        assert!(
            stdout(folder.command(folder.path(&format!("bin/{link}"))).arg("-h").output().unwrap())
                .contains(word)
        );
    }
    assert!(
        ["libhiptracer.so", "rtg_tracer.so"]
            .iter()
            .all(|name| folder.read(&format!("bin/{name}")).starts_with(b"\x7fELF"))
    );
}
