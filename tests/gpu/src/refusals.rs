//! What cannot be done is said once, by name, and the program runs on.

use anyhow::ensure;
use serde_json::json;

use crate::Tests;
use crate::alter::{self, Change};
use crate::rig::{FILE, has};

/// Programs that cannot be replayed, and words of the reason.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("shared_memory_handle", "another process"),
    ("function_pointer_linked", "the address of a device function"),
    ("updatable_node", "a node that kernels can update"),
    ("virtual_host_memory unreadable", "the host itself may not read"),
];

pub fn add(tests: &mut Tests) {
    for &(program, reason) in UNSUPPORTED {
        tests.add(format!("refuse {program}"), move |rig| {
            let (alone, captured) =
                (rig.run(&rig.program(program))?, rig.record("capture", program)?.exited(0)?);
            ensure!(alone.stdout == captured.stdout, "{} became {}", alone.stdout, captured.stdout);
            let info = rig.read("info")?;
            has(&info, json!({"complete": true, "lost_events": 0}))?;
            // A program that has launched a kernel by then replays up to there.
            if info["cut_short_because"].to_string().contains(reason) {
                let report = rig.gpureel(&format!("replay --json {FILE}"), &[])?.json()?;
                ensure!(report["verdict"] == "identical" || report["verdict"] == "unverified", "{report}");
                return Ok(format!("replays {} launches, up to its cut", report["launches"]));
            }
            ensure!(
                info["not_replayable_because"].to_string().contains(reason),
                "{}",
                info["not_replayable_because"]
            );
            rig.gpureel(&format!("replay {FILE}"), &[])?.exited(3)?.said(reason)
        });
    }
    tests.add("refuse another architecture", |rig| {
        rig.record("capture", "cases chase")?.exited(0)?;
        alter::copy(&rig.folder.join(FILE), &rig.folder.join("other.reel"), Change::Architecture("sm_52"))?;
        rig.gpureel("replay other.reel", &[])?.exited(3)?.said("it needs 1 sm_52 GPU")
    });
    tests.add("refuse replay with no gpu", |rig| {
        rig.record("capture", "cases chase")?.exited(0)?;
        let hidden = rig.with("CUDA_VISIBLE_DEVICES", "");
        hidden.gpureel("doctor", &[])?.exited(3)?;
        hidden.gpureel(&format!("replay {FILE}"), &[])?.exited(3)?.said("no NVIDIA GPU can be used")
    });

    let unrecorded = [
        ("no gpu", Some(("CUDA_VISIBLE_DEVICES", "")), "cases chase", 1, "CUDA_VISIBLE_DEVICES"),
        (
            "no cupti",
            Some(("GPUREEL_CUPTI", "/nowhere/libcupti.so")),
            "cases chase",
            0,
            "names no usable CUPTI",
        ),
        ("cupti taken", None, "cupti_taken", 0, "already has CUPTI"),
        ("an untouched gpu", None, "cases", 2, "never touched a GPU"),
    ];
    for (name, variable, program, status, words) in unrecorded {
        tests.add(format!("refuse {name}"), move |rig| {
            let rig = variable.map_or(rig.clone(), |(name, value)| rig.with(name, value));
            let ran = rig.record("trace", program)?.exited(status)?;
            ensure!(ran.stderr.lines().count() == 1, "not one message: {:?}", ran.stderr);
            ensure!(!rig.folder.join(FILE).exists(), "an empty file was left");
            ran.said(words)
        });
    }
}
