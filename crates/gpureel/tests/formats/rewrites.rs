//! A rewritten file still says what its source lacked, and holds no data that it is said not to.

use gpureel_format::event::{Kernel, Memset};
use gpureel_format::fact::{End, Loss, Mode, Omission, Process, ProcessEnd, Recording};
use gpureel_format::op::{Fill, Op};
use gpureel_format::{Class, ProcessId, Reel, Writer};
use serde_json::json;

use crate::folder::Folder;
use crate::planted::capture;

const PROCESS: ProcessId = ProcessId(1);
const READ_BACK: [&str; 5] = ["reel", "chrome", "sbt", "rtg", "hcc"];

fn one_kernel() -> Writer<Vec<u8>> {
    let mut writer = Writer::new(Vec::new());
    writer.fact(&Recording { mode: Mode::Capture, ..Recording::default() }.into());
    writer.fact(&Process { id: PROCESS, pid: 7, ..Process::default() }.into());
    writer.fact(&ProcessEnd { process: PROCESS, complete: true, ..ProcessEnd::default() }.into());
    writer.fact(&End::default().into());
    let name = writer.intern(b"gemm");
    writer.event(PROCESS, &Kernel { name, duration: 1000, ..Kernel::default() }.into()).unwrap();
    writer
}

fn rewrites() -> impl Iterator<Item = String> {
    let exports = READ_BACK.map(|format| format!("export trace -f {format}"));
    let others = ["strip trace", "export trace -f reel --from 0s", "export trace trace -f reel"];
    exports.into_iter().chain(others.map(String::from)).map(|command| format!("{command} -o again --force"))
}

#[test]
fn a_file_that_was_cut_in_its_index_stays_incomplete() {
    let whole = capture();
    let folder = Folder::with(&whole[..whole.len() - 30]);
    folder.write("whole", &whole);
    assert!(Reel::open(folder.path("trace")).unwrap().facts().end.is_some());
    for command in rewrites() {
        folder.text(&command);
        let info = folder.json("info --json again");
        assert!(info["complete"] == false && info["lost_events"].is_null(), "{command}: {info}");
        assert_eq!(info["replayable"], false, "{command}");
        folder.exits("diff whole again --fail-over 5%", 3, "is incomplete");
    }
}

#[test]
fn losses_and_omissions_stay() {
    let mut writer = one_kernel();
    let cause = "profile: kernel;x; HIP: pid:1 tid:1\nwas full";
    let interned = writer.intern(cause.as_bytes());
    writer.fact(&Loss { process: PROCESS, cause: interned, events: 12 }.into());
    writer.fact(&Omission { windowed: true, ..Omission::default() }.into());
    let folder = Folder::with(writer.finish().unwrap());
    for command in rewrites() {
        folder.text(&command);
        let info = folder.json("info --json again");
        let copies = command.matches("trace").count();
        assert_eq!(info["losses"], json!([{"cause": cause, "events": 12 * copies}]), "{command}");
        assert!(info["windowed"] == true && info["kernels"] == copies, "{command}: {info}");
    }
    for (format, shim) in [("hcc", "rpt"), ("rtg", "rocm-timeline-generator"), ("sbt", "tracesmith-cli view")]
    {
        folder.text(&format!("export trace -f {format} -o again --force"));
        folder.exits(&format!("compat {shim} again"), 0, "again lacks some events");
    }
    assert_eq!(folder.text("export trace -f folded -o -"), "lost events: 12;gemm 1000\n");
    folder.text("export trace -o trace.pftrace");
    assert!(String::from_utf8_lossy(&folder.read("trace.pftrace")).contains("(lost events: 12)"));
    // The mark is no record to other readers, whatever text it holds.
    assert_eq!(folder.text("export trace -f hcc -o -").matches("profile: ").count(), 1);
}

#[test]
fn a_whole_recording_gets_no_mark() {
    let folder = Folder::with(one_kernel().finish().unwrap());
    assert!(folder.text("export trace -f hcc -o -").lines().all(|line| line.starts_with("profile: ")));
    for format in READ_BACK {
        folder.text(&format!("export trace -f {format} -o again --force"));
        assert_eq!(folder.json("info --json again")["lost_events"], 0, "{format}");
    }
}

#[test]
fn a_time_range_has_no_uploads_even_if_it_covers_everything() {
    let folder = Folder::with(capture());
    assert!(Reel::open(folder.path("trace")).unwrap().holds(Class::Block));
    for range in ["--from 0s", "--from 1ns", "--to 1000000s"] {
        folder.text(&format!("export trace {range} -o part.reel --force"));
        let part = Reel::open(folder.path("part.reel")).unwrap();
        assert!(!part.holds(Class::Block) && !part.holds(Class::Operations), "{range}");
        assert_eq!(folder.json("info --json part.reel")["mode"], "trace");
    }
}

#[test]
fn strip_takes_out_the_values_of_fills() {
    const SECRET: u32 = 1_589_831_594;
    let mut writer = one_kernel();
    writer.event(PROCESS, &Memset { value: SECRET, bytes: 16, ..Memset::default() }.into()).unwrap();
    writer
        .op(PROCESS, &Fill { order: 1, value: SECRET, width: 4, count: 4, ..Fill::default() }.into())
        .unwrap();
    let folder = Folder::with(writer.finish().unwrap());
    folder.text("strip trace -o stripped");
    assert_eq!(folder.ask_of("stripped", "SELECT value, bytes FROM memsets"), json!([[0, 16]]));
    let stripped = Reel::open(folder.path("stripped")).unwrap();
    assert!(matches!(stripped.ops(PROCESS).read().unwrap(), Some(Op::Fill(Fill { value: 0, count: 4, .. }))));
}
