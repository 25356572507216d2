//! `find overrun` and `find uninitialized`, which look inside a pool.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::Tests;
use crate::debugging::{finds, with_sanitizer};
use crate::jobs::needing;
use crate::rig::{FILE, Rig, has};

pub fn add(tests: &mut Tests) {
    for (bug, search, launch, kind) in [
        ("index", "overrun", 4, "load"),
        ("write", "overrun", 5, "store"),
        ("reused", "uninitialized", 7, "load"),
        ("fresh", "uninitialized", 7, "load"),
    ] {
        tests.add(format!("debug pool {bug}"), move |rig| {
            let rig = with_sanitizer(rig);
            rig.record("capture", &format!("pool_bugs {bug}"))?.exited(0)?;
            let found = finds(&rig, search, Some(launch))?;
            ensure!(found["access"]["kind"] == kind, "{} {}", found["access"], found["remarks"]);
            Ok(format!("launch {launch} {}", found["what"]))
        });
    }
    tests.add("debug pool healthy", |rig| no_alarm(rig, "pool_bugs none"));
    // It waits for the GPU many times at each launch, and each wait would be for the other tests' turns too.
    tests.add_alone("debug job pool healthy", |rig| {
        no_alarm(&needing(rig, "torch")?, "job transformer --steps 2")
    });
    tests.add("debug job pool overrun", |rig| {
        let rig = with_sanitizer(&needing(rig, "torch triton")?);
        rig.record("capture", "faults unmasked")?.exited(0)?;
        let found = rig.gpureel(&format!("find overrun --json {FILE}"), &[])?.exited(1)?.json()?;
        has(&found, json!({"kernel": "double_unmasked"}))?;
        Ok(format!("{}, {}", found["what"], found["access"]))
    });
    tests.add("debug job pool unwritten", |rig| {
        let rig = with_sanitizer(&needing(rig, "torch")?);
        rig.record("capture", "faults unwritten")?.exited(0)?;
        let found = rig.gpureel(&format!("find uninitialized --json {FILE}"), &[])?.exited(1)?.json()?;
        has(&found, json!({"operator": "aten::mul"}))?;
        Ok(format!("element {}", found["tensor"]["element"]))
    });
}

fn no_alarm(rig: &Rig, program: &str) -> Result<String> {
    let rig = with_sanitizer(rig);
    rig.record("capture", program)?.exited(0)?;
    let remarks = [finds(&rig, "overrun", None)?, finds(&rig, "uninitialized", None)?]
        .map(|mut it| it["remarks"].take());
    Ok(format!("no alarm; {}", json!(remarks)))
}
