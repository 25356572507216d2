//! Each export is read back, by somebody else's reader where there is one.

use std::collections::{BTreeMap, HashMap};

use gpureel_format::event::Call;
use gpureel_format::fact::{Loss, Omission, Process};
use gpureel_format::{ProcessId, Writer};
use gpureel_test_needs::needs;
use serde_json::{Value, json};

use crate::folder::{Folder, fixture, stdout};
use crate::sample::{COUNTERS, KERNELS, STARTED_UNIX_NS, Sample, all_spans_sql, sample, spans};

fn exported(flags: &str) -> (Sample, Folder) {
    let sample = sample(3);
    let folder = Folder::with(&sample.bytes);
    folder.write("out/.keep", "");
    folder.text(&format!("export trace {flags}"));
    (sample, folder)
}

fn is_work(span: &crate::sample::Span) -> bool {
    ["kernel", "memcpy", "memset"].contains(&&*span.0)
}

/// The trace processor drops what it cannot nest, and only counts what it cannot parse.
fn perfetto_reads(file: &str) {
    let (sample, folder) = exported(&format!("-o {file}"));
    let mut answers = folder.python(&[
        "perfetto",
        file,
        "SELECT category, name, ts, dur FROM slice",
        "SELECT name, value FROM stats WHERE value > 0 AND (severity != 'info' OR name LIKE '%skipped%')",
        "SELECT count(*), sum(b.ts - a.ts) FROM flow JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in",
        "SELECT ts, value FROM counter ORDER BY ts",
        "SELECT string_value, count(*) FROM slice JOIN args USING (arg_set_id) WHERE key LIKE '%.stack' GROUP BY 1",
    ]);
    // From JSON, it gives a name that has a numeric escape just as that is written.
    for row in
        answers[0].as_array_mut().unwrap().iter_mut().filter(|row| row[1].as_str().unwrap().contains("\\u00"))
    {
        row[1] = serde_json::from_str(&format!("\"{}\"", row[1].as_str().unwrap())).unwrap();
    }
    sample.assert_is(&spans(&answers[0]), |_| true);
    assert_eq!(answers[1], json!([]));
    assert_eq!(answers[2], json!([[KERNELS + 1, KERNELS * 950 + 20]]));
    assert_eq!(answers[3], json!(COUNTERS));
    assert_eq!(answers[4], json!([["main (train.py:9)", KERNELS]]));
}

#[needs(python_readers, node)]
#[test]
fn perfetto_reads_the_protobuf() {
    perfetto_reads("out/trace.pftrace");
}

#[needs(python_readers, node)]
#[test]
fn perfetto_reads_the_json() {
    perfetto_reads("out/trace.json");
}

#[test]
fn the_protobuf_has_each_name_once_for_each_use() {
    let (sample, folder) = exported("-f perfetto");
    assert!(sample.spans.iter().filter(|span| span.1.len() == 1 << 16).count() > 10);
    // As the name of kernels, as that of ranges, and as an argument of calls.
    assert_eq!(folder.read("trace.pftrace").len() >> 16, 3);
}

#[needs(python_readers)]
#[test]
fn holistic_trace_analysis_reads_the_json() {
    let (sample, folder) = exported("-o out/trace.json.gz");
    let found = folder.python(&["hta", "out"]);
    sample.assert_is(&spans(&found["events"]), |_| true);
    let summary = folder.json("summary --json trace");
    let [span, busy] = ["span_ns", "busy_ns"].map(|key| summary[key].as_u64().unwrap());
    assert_eq!(
        [&found["rank"], &found["tied"], &found["span_ns"], &found["idle_ns"]],
        [3, KERNELS + 1, span, span - busy]
    );
}

/// A field of one of babeltrace2's lines, which escapes as C does.
fn field(line: &str, name: &str) -> String {
    let Some((_, rest)) = line.split_once(&format!(" {name} = ")) else { return String::new() };
    let Some(mut rest) = rest.strip_prefix('"').map(str::chars) else {
        return rest.split([',', ' ']).next().unwrap().into();
    };
    let next = || match rest.next()? {
        '"' => None,
        '\\' => rest
            .next()
            .map(|escaped| "ante".find(escaped).map_or(escaped, |at| ['\x07', '\n', '\t', '\x1b'][at])),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}

#[needs(babeltrace2)]
#[test]
fn babeltrace_reads_the_ctf() {
    let (sample, folder) = exported("-f ctf -o ctf");
    let text = stdout(
        folder.command("babeltrace2").args(["--clock-seconds", "--no-delta", "ctf"]).output().unwrap(),
    );
    let mut open = HashMap::new();
    let mut rows = Vec::new();
    let mut counters = Vec::new();
    let mut latest = 0;
    for line in text.lines() {
        let time =
            line[1..line.find(']').unwrap()].replace('.', "").parse::<u64>().unwrap() - STARTED_UNIX_NS;
        assert!(std::mem::replace(&mut latest, time) <= time);
        let event = line.split(": {").next().unwrap().rsplit(' ').next().unwrap();
        match event.split_once('_') {
            Some((_, "begin")) => {
                assert!(open.insert(field(line, "span"), (field(line, "name"), time)).is_none())
            }
            Some((kind, _)) => {
                let (name, start) = open.remove(&field(line, "span")).unwrap();
                rows.push(json!([kind, name, start, time - start]));
            }
            None => counters.push((time, field(line, "value").parse::<f64>().unwrap())),
        }
    }
    sample.assert_is(&spans(&rows.into()), |_| true);
    assert!(open.is_empty() && counters == COUNTERS, "{counters:?}");
}

#[needs(sqlite3)]
#[test]
fn sqlite3_reads_the_database() {
    let (sample, folder) = exported("-f sqlite");
    let ask = |sql: &str| {
        let rows: Vec<BTreeMap<String, Value>> = serde_json::from_str(&stdout(
            folder.command("sqlite3").args(["-json", "trace.sqlite", sql]).output().unwrap(),
        ))
        .unwrap();
        Value::from_iter(rows.into_iter().map(|row| Value::from_iter(row.into_values())))
    };
    sample.assert_is(&spans(&ask(&all_spans_sql())), |_| true);
    assert_eq!(ask("PRAGMA integrity_check"), json!([["ok"]]));
    assert_eq!(ask("SELECT start_ns, value FROM counters"), json!(COUNTERS));
    assert_eq!(
        ask("SELECT count(*) AS a, max(stack) AS b FROM launches"),
        json!([[KERNELS, "main (train.py:9)"]])
    );
}

#[needs(python_readers)]
#[test]
fn duckdb_reads_the_parquet_of_two_ranks() {
    let first = sample(3);
    let folder = Folder::with(sample(3).bytes);
    folder.write("other", sample(5).bytes);
    folder.text("export trace other -f parquet -o out");
    let of_one_rank = all_spans_sql().replace("s UNION", "s WHERE rank = 5 UNION") + " WHERE rank = 5";
    let counts = "SELECT host, rank, count(*), count(graph) FROM kernels GROUP BY ALL ORDER BY rank";
    let answers = folder.python(&[
        "duckdb",
        "out",
        &of_one_rank,
        counts,
        "SELECT start_ns, value FROM counters WHERE rank = 3",
    ]);
    first.assert_is(&spans(&answers[0]), |_| true);
    assert_eq!(answers[1], json!([["node/1", 3, KERNELS, 0], ["node/1", 5, KERNELS, 0]]));
    assert_eq!(answers[2], json!(COUNTERS));
    assert!(folder.path("out/kernels/host=node%2F1/rank=5/part-1.parquet").exists());
}

#[test]
fn a_job_is_one_trace_in_which_ranks_with_one_pid_stay_apart() {
    let folder = Folder::new();
    for &rank in [3, 5].iter() {
        folder.write(&format!("job/{rank}.reel"), sample(rank).bytes);
    }
    let by_rank = "SELECT job_rank, count(*) FROM kernels JOIN processes USING (process) GROUP BY 1";
    assert_eq!(folder.ask_of("job", by_rank), json!([[3, KERNELS], [5, KERNELS]]));
    folder.text("export job -o job.json");
    assert_eq!(
        folder.ask_of("job.json", "SELECT count(*) FROM launches GROUP BY pid"),
        json!([[KERNELS], [KERNELS]])
    );
    folder.text("export job -f parquet");
    assert!(folder.path("job.parquet/calls/host=node%2F1/rank=5").exists());
}

#[test]
fn folded_stacks_have_frames_then_ranges_then_work() {
    let folder = Folder::with(fixture("pytorch.json"));
    let expected = "main (train.py:9);forward (model.py:3);step;aten::mul;scale(float*, int) 3001\nmain (train.py:9);step;Memcpy DtoH 1500\n";
    let mut lines =
        Vec::from_iter(folder.text("export trace -f folded -o -").lines().map(|line| format!("{line}\n")));
    lines.sort();
    assert_eq!(lines.concat(), expected);

    let (sample, folder) = exported("-f folded");
    let text = String::from_utf8(folder.read("trace.folded")).unwrap();
    let total =
        text.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum::<u64>();
    assert_eq!(total, sample.spans.iter().filter(|span| is_work(span)).map(|span| span.3).sum::<u64>());
    assert!(text.contains(";say \"hi\" 'there' \\ : -- ") && !text.contains('\x1b'));
}

#[test]
fn what_we_write_we_read_again() {
    for format in ["reel", "chrome", "sbt", "rtg", "hcc"] {
        let (mut sample, folder) = exported(&format!("-f {format} -o again"));
        let kinds: &[&str] = match format {
            "sbt" => &["kernel", "memcpy", "memset", "range"],
            "hcc" => &["kernel", "memcpy", "memset", "barrier"],
            _ => &["kernel", "memcpy", "memset", "barrier", "range", "call"],
        };
        // Time zero is the first event's start, and a line cannot hold a control character.
        let zero =
            sample.spans.iter().filter(|span| kinds.contains(&&*span.0)).map(|span| span.2).min().unwrap();
        for (_, name, start, _) in &mut sample.spans {
            *start = start.saturating_sub(zero);
            if ["rtg", "hcc"].contains(&format) && name.contains('\n') {
                *name = name.escape_default().to_string();
            }
        }
        sample.spans.sort();
        let mut found = spans(&folder.ask_of("again", &all_spans_sql()));
        // These calls stand for a packet's enqueueing, and for a kernel's stack.
        found.retain(|span| !span.1.starts_with("submit_") && span.1 != "KernelLaunch");
        sample.assert_is(&found, |span| kinds.contains(&&*span.0));
    }
}

#[test]
fn every_format_takes_a_time_range() {
    let from = 20_000;
    let to = 30_000;
    let (sample, folder) = exported("-o part.reel --from 20us --to 30us");
    let reaches = |span: &crate::sample::Span| span.2 <= to && span.2 + span.3 >= from;
    sample.assert_is(&spans(&folder.ask_of("part.reel", &all_spans_sql())), reaches);

    // The part exports as the range does. Folded stacks differ, since they look back for calls.
    for format in ["perfetto", "chrome", "ctf", "sqlite", "parquet", "sbt", "rtg", "hcc"] {
        folder.text(&format!("export trace -f {format} -o out/a-{format} --from 20us --to 30us"));
        folder.text(&format!("export part.reel -f {format} -o out/b-{format}"));
        stdout(
            folder
                .command("diff")
                .args(["-r", &format!("out/a-{format}"), &format!("out/b-{format}")])
                .output()
                .unwrap(),
        );
    }
    let text = folder.text("export trace -f folded -o - --from 20us --to 30us");
    let total =
        text.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum::<u64>();
    assert_eq!(
        total,
        sample.spans.iter().filter(|span| is_work(span) && reaches(span)).map(|span| span.3).sum::<u64>()
    );
}

#[test]
fn a_stretch_of_time_says_that_it_is_one_and_its_last_launches_are_not_unfinished() {
    let folder =
        Folder::with(std::fs::read(gpureel_test_support::root().join("testdata/h200/chase.reel")).unwrap());
    let first = folder.ask("SELECT min(start_ns) - 1 FROM kernels");
    for file in ["part.reel", "part.json", "part.sqlite"] {
        folder.text(&format!("export trace -o {file} --to {}ns", first[0][0]));
        assert_eq!(folder.ask_of(file, "SELECT cut FROM recording"), json!([[1]]), "{file}");
    }
    let part = folder.json("info --json part.reel");
    assert!(part["launches"] != 0 && part["kernels"] == 0 && part["unfinished"] == json!([]), "{part}");
    assert!(folder.text("summary part.reel").contains("LEFT OUT: all but a stretch"));
    assert_eq!(folder.json("info --json trace")["cut"], false);
}

#[test]
fn chrome_still_says_what_the_recording_lacks() {
    let mut writer = Writer::new(Vec::new());
    let process = ProcessId(1);
    let cause = writer.intern(b"a \"ring\" was full");
    writer.fact(&Process { id: process, pid: 5, ..Process::default() }.into());
    writer.fact(&Loss { process, cause, events: 3 }.into());
    writer.fact(
        &Omission {
            earlier_events: 7,
            host_only: true,
            dropped_calls: true,
            instrumented: true,
            windowed: true,
            ..Omission::default()
        }
        .into(),
    );
    writer.event(process, &Call { name: cause, duration: 1, ..Call::default() }.into()).unwrap();
    let folder = Folder::with(writer.finish().unwrap());
    folder.text("export trace -o trace.json");

    let [before, after] = ["trace", "trace.json"].map(|file| folder.json(&format!("summary --json {file}")));
    for key in [
        "complete",
        "lost_events",
        "losses",
        "earlier_events",
        "host_only",
        "dropped_calls",
        "instrumented",
        "windowed",
    ] {
        assert_eq!(after[key], before[key], "{key}");
    }
    assert_eq!((&after["earlier_events"], &after["losses"][0]["events"]), (&json!(7), &json!(3)));
    assert!(after["incomplete_because"][0].as_str().unwrap().ends_with("the recording has no end"));
    assert_eq!(folder.ask_of("trace.json", "SELECT windowed FROM recording"), json!([[1]]));
}
