//! Nondeterministic programs: what a plain replay says of them, and `capture --exact`.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::Tests;
use crate::alter::{self, Change};
use crate::jobs::needing;
use crate::replays::{describe, replays_as};
use crate::rig::{FILE, Rig, has, number};

/// How often a capture of a real job is replayed.
const REPLAYS: usize = 10;

pub fn add(tests: &mut Tests) {
    tests.add("exact job atomics", |rig| {
        let rig = needing(rig, "torch")?;
        rig.record("capture", "faults atomics")?.exited(0)?;
        let kernel = varying_kernel(&rig, &replays_as(&rig, "differs")?)?;
        ensure!(kernel.contains("indexFunc"), "it blames {kernel}");
        rig.record("capture --exact", "faults atomics")?.exited(0)?;
        restored(&rig, &rig.replay(&format!("--repeat {REPLAYS} {FILE}"), "identical")?)
    });
    for way in ["plain", "managed", "indirect", "variable", "graph", "clock"] {
        tests.add(format!("exact {way}"), move |rig| {
            rig.record("capture --exact", &format!("varying_results {way}"))?.exited(0)?;
            let report = replays_as(rig, "identical")?;
            has(&report, json!({"restored_launches": 3}))?;
            restored(rig, &report)
        });
    }
    tests.add("exact is suggested", |rig| {
        rig.record("capture", "varying_results plain")?.exited(0)?;
        has(&replays_as(rig, "differs")?, json!({"nondeterministic_launch": 1}))?;
        Ok("names the first launch".into())
    });
    tests.add("exact altered result", |rig| {
        rig.record("capture --exact", "varying_results plain")?.exited(0)?;
        alter::copy(&rig.folder.join(FILE), &rig.folder.join("altered.reel"), Change::Result(16))?;
        let report = rig.replay("altered.reel", "differs")?;
        has(&report["wrong_result"], json!({"launch": 1}))?;
        describe(rig, &report)
    });
}

fn varying_kernel(rig: &Rig, report: &Value) -> Result<String> {
    let kernels = rig.events("kernel")?;
    let kernel = kernels.iter().find(|kernel| kernel["launch"] == report["nondeterministic_launch"]);
    Ok(kernel.with_context(|| format!("no launch is named in {report}"))?["name"].to_string())
}

fn restored(rig: &Rig, report: &Value) -> Result<String> {
    let differing = number(&report["restored_differing"])?;
    ensure!(differing > 0, "no result differed, so this shows nothing: {report}");
    Ok(format!(
        "{}; {differing} of {} restored launches differed",
        describe(rig, report)?,
        report["restored_launches"]
    ))
}
