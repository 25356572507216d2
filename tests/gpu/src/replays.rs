//! Small programs, captured and replayed.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::Tests;
use crate::alter::{self, Change};
use crate::rig::{FILE, Rig, has, number};

/// Each program, its verdict, and how many checks it has.
const PROGRAMS: &[(&str, &str, u64)] = &[
    ("cases chase", "identical", 1),
    ("cases globals", "identical", 1),
    ("cases handshake", "identical", 1),
    ("cases managed", "identical", 1),
    ("cases zerocopy", "identical", 1),
    ("cases nan", "identical", 1),
    ("cases pools", "identical", 4),
    ("cases race", "differs", 1),
    ("arrays", "identical", 4),
    ("async_check", "identical", 7),
    ("batched_copies", "identical", 2),
    ("big_parameters", "identical", 1),
    ("contexts", "identical", 1),
    ("cooperative", "identical", 1),
    ("copies_past_a_wait", "identical", 1),
    ("device_reset", "identical", 2),
    ("fills", "identical", 3),
    ("function_pointer", "identical", 2),
    ("graph_allocation", "identical", 1),
    ("graph_contexts", "identical", 2),
    ("graph_host_node", "identical", 1),
    ("graphs", "identical", 1),
    ("held_stream", "identical", 1),
    ("host_callback", "identical", 4),
    ("large_copies", "identical", 2),
    ("late_calls", "identical", 3),
    ("launch_forms", "identical", 1),
    ("managed_memory", "identical", 13),
    ("managed_variables", "identical", 3),
    ("many_async_copies", "identical", 1024),
    ("mapped_memory", "identical", 8),
    ("no_added_wait", "identical", 1),
    ("no_check exit", "identical", 1),
    ("no_check exit clock", "differs", 1),
    ("no_check free", "identical", 1),
    ("no_check pool", "identical", 1),
    ("no_check reset", "identical", 1),
    ("overwritten_check", "identical", 1),
    ("pinned_source", "identical", 1),
    ("pitched_copies", "identical", 3),
    ("pool_reuse", "identical", 8),
    ("registered_memory", "identical", 1),
    ("rerecorded_event", "identical", 1),
    ("reused_memory", "identical", 5),
    ("same_names", "identical", 1),
    ("stream_order", "identical", 1),
    ("stream_values", "identical", 1),
    ("struct_output", "identical", 2),
    ("struct_output clock", "differs", 2),
    ("surface_then_texture", "identical", 2),
    ("surfaces", "identical", 1),
    ("textures", "identical", 1),
    ("threads", "identical", 8),
    ("variable_pointer", "identical", 2),
    ("virtual_calls", "identical", 2),
    ("virtual_calls_linked", "identical", 2),
    ("virtual_host_memory", "identical", 2),
    ("virtual_memory", "identical", 4),
];

/// The examples that need one GPU.
const EXAMPLES: [&str; 5] = ["vector_add", "stream", "strided", "reduction", "struct_sweep"];

pub fn add(tests: &mut Tests) {
    for example in EXAMPLES {
        tests.add(format!("example {example}"), move |rig| {
            rig.record("capture", example)?.exited(0)?;
            describe(rig, &replays_as(rig, "identical")?)
        });
    }
    for &(program, verdict, checks) in PROGRAMS {
        tests.add(format!("replay {program}"), move |rig| {
            rig.record("capture", program)?.exited(0)?;
            let report = replays_as(rig, verdict)?;
            has(&report, json!({"checks": checks}))?;
            describe(rig, &report)
        });
    }
    // A node that is turned off keeps its number.
    tests.add("replay graph_update", |rig| {
        rig.record("capture", "graph_update")?.exited(0)?;
        has(&rig.read("info")?, json!({"launches": 11, "kernels": 10}))?;
        let report = rig.replay(FILE, "identical")?;
        has(&report, json!({"launches": 10, "checks": 6}))?;
        describe(rig, &report)
    });
    for program in ["cases globals", "same_names"] {
        tests.add(format!("replay eager {program}"), move |rig| {
            rig.with("CUDA_MODULE_LOADING", "EAGER").record("capture", program)?.exited(0)?;
            describe(rig, &replays_as(rig, "identical")?)
        });
    }
    tests.add("replay cases fault", |rig| {
        rig.record("capture", "cases fault")?.exited(1)?;
        let report = rig.replay(FILE, "faulted")?;
        has(&report, json!({"recorded_fault": "CUDA_ERROR_ILLEGAL_ADDRESS"}))?;
        describe(rig, &report)
    });
    tests.add("replay altered input", |rig| {
        rig.record("capture", "cases chase")?.exited(0)?;
        differs_once_altered(rig)
    });
    tests.add("replay with cupti 12", |rig| {
        rig.with("GPUREEL_CUPTI", rig.home.join("lib/libcupti.so.12"))
            .record("capture", "cases globals")?
            .exited(0)?;
        let libraries = rig.read("info")?["processes"][0]["libraries"].take();
        has(&libraries[1], json!({"name": "CUPTI", "version": "12.8"}))?;
        describe(rig, &replays_as(rig, "identical")?)
    });
    tests.add("replay from a small ring", |rig| {
        rig.record("capture --ring-size 4K", "storm 20000")?.exited(0)?;
        describe(rig, &replays_as(rig, "identical")?)
    });
    tests.add("capture leaves new memory as it is", |rig| {
        for verb in ["capture", "capture --no-zero", "trace"] {
            let ran = rig.record(verb, "reused_memory")?.exited(0)?;
            ensure!(ran.word("zeros")? == "0", "{verb}: {}", ran.stdout);
            has(&rig.read("summary")?, json!({"memsets": 0, "lost_events": 0}))?;
        }
        Ok("the program reads what was left there".to_owned())
    });
    tests.add("replay killed", |rig| {
        rig.record("capture", "killed returned 20000")?;
        let returned = u64::from_le_bytes(std::fs::read(rig.folder.join("returned"))?.as_slice().try_into()?);
        let report = rig.replay(FILE, "unverified")?;
        ensure!((returned..=returned + 1).contains(&number(&report["launches"])?), "{report} of {returned}");
        describe(rig, &report)
    });
    tests.add("replay serial", |rig| {
        rig.record("capture", "stream_order")?.exited(0)?;
        rig.replay(&format!("--serial {FILE}"), "identical")?;
        rig.record("capture", "cases handshake")?.exited(0)?;
        describe(rig, &rig.replay(&format!("--serial {FILE}"), "differs")?)
    });
    tests.add("replay poison", |rig| {
        rig.record("capture", "reused_memory")?.exited(0)?;
        let report = rig.replay(&format!("--poison {FILE}"), "differs")?;
        has(&report, json!({"checks": 5, "checks_differing": 4}))?;
        has(&report["first_difference"], json!({"check": 2, "since_launch": 1, "after_launch": 2}))?;
        rig.record("capture --no-zero", "reused_memory")?.exited(0)?;
        let notes = rig.replay(FILE, "differs")?["notes"].to_string();
        ensure!(notes.contains("--no-zero"), "{notes}");
        rig.record("capture", "cases chase")?.exited(0)?;
        describe(rig, &rig.replay(&format!("--poison {FILE}"), "identical")?)
    });
    tests.add("capture hides its fills in a pool", |rig| {
        rig.record("capture", "cases pools")?.exited(0)?;
        has(&rig.read("summary")?, json!({"memsets": 200, "lost_events": 0}))?;
        Ok("only the program's 200".to_owned())
    });
    tests.add("capture stores data once", |rig| {
        rig.record("capture", "large_copies")?.exited(0)?;
        ensure!(rig.size()? < 5 << 20, "{} bytes", rig.size()?);
        Ok(format!("200 MiB of uploads in {} bytes", rig.size()?))
    });
}

/// Checks that the capture is whole, and that its replay has this verdict and runs each of its kernels.
pub fn replays_as(rig: &Rig, verdict: &str) -> Result<Value> {
    let info = rig.read("info")?;
    has(
        &info,
        json!({"not_replayable_because": [], "complete": true, "lost_events": 0, "launches": info["kernels"]}),
    )?;
    let report = rig.replay(FILE, verdict)?;
    has(&report, json!({"launches": info["kernels"]}))?;
    Ok(report)
}

pub fn differs_once_altered(rig: &Rig) -> Result<String> {
    let [from, to] = [FILE, "altered.reel"].map(|name| rig.folder.join(name));
    alter::copy(&from, &to, Change::Input)?;
    describe(rig, &rig.replay("altered.reel", "differs")?)
}

pub fn describe(rig: &Rig, report: &Value) -> Result<String> {
    let verdict = report["verdict"].as_str().unwrap_or_default();
    Ok(format!(
        "{verdict}: {} launches, {} checks, {} bytes",
        report["launches"],
        report["checks"],
        rig.size()?
    ))
}
