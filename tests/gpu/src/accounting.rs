//! What is easy to get wrong without a word: faults, windows through threads, old CUPTIs, and memory that the host shares.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use gpureel_format::op::Op;
use gpureel_format::{ProcessId, Reel};
use serde_json::json;

use crate::Tests;
use crate::jobs::needing;
use crate::replays::{describe, replays_as};
use crate::rig::{FILE, Rig, Skip, has, number};

pub fn add(tests: &mut Tests) {
    tests.add("job bad index", |rig| failed_assert(&needing(rig, "torch")?, "faults bad_index", 6));
    tests.add("job two ranks", |rig| nccl_ranges(&needing(rig, "torch")?));
    tests.add("replay device_assert", |rig| failed_assert(rig, "device_assert", 3));
    tests.add("window through threads", window_through_threads);
    tests.add("debug find nan with a surface and a texture", |rig| {
        rig.record("capture", "surface_then_texture")?.exited(0)?;
        has(&rig.read("find nan")?, json!({"launch": null}))?;
        has(&rig.read("find nondeterminism")?, json!({"launch": null}))?;
        Ok("no alarm".into())
    });
    tests.add("debug swap a kernel that writes through a structure", |rig| {
        rig.record("capture", "struct_output")?.exited(0)?;
        for (factor, verdict) in [(2, "identical"), (3, "differs"), (0, "differs")] {
            let code = rig.home.join(format!("times_{factor}.ptx"));
            rig.replay(&format!("--swap scale={} --repeat 1 {FILE}", code.display()), verdict)?;
        }
        Ok("a wrong kernel differs, and so does one that writes nothing".into())
    });
    tests.add("replay struct_output thread", |rig| {
        rig.record("capture", "struct_output thread")?.exited(0)?;
        let report = replays_as(rig, "identical")?;
        ensure!(report["host_writes"] != json!([]), "the thread's writes were not seen: {report}");
        describe(rig, &report)
    });
    tests.add("replay malloc_memory", |rig| {
        if rig.record("capture", "malloc_memory")?.exited(0)?.word("allowed")? == "0" {
            return Err(Skip("kernels cannot read pageable memory on this system".into()).into());
        }
        let report = rig.gpureel(&format!("replay --json {FILE}"), &[])?.exited(1)?.json()?;
        ensure!(report["notes"].to_string().contains("parameter 2 of launch 1"), "{report}");
        Ok("names the parameter".into())
    });
    tests.add("cupti 12 reports the waits of cuda 13", |rig| {
        let waits = |rig: &Rig| {
            rig.record("trace", "struct_output")?.exited(0)?;
            has(&rig.read("info")?, json!({"lost_events": 0}))?;
            let calls = rig.events("call")?;
            anyhow::Ok(calls.iter().filter(|call| call["name"] == "cuCtxSynchronize").count())
        };
        let (new, old) = (waits(rig)?, waits(&with_old_cupti(rig))?);
        ensure!(new > 0 && old == new, "{old} waits, and {new} with the newest");
        Ok(format!("all {new}"))
    });
    tests.add("cupti 12 counts the calls that it cannot report", |rig| {
        with_old_cupti(rig).record("capture", "batched_copies")?.exited(0)?;
        let info = rig.read("info")?;
        let reasons = format!("{} {}", info["not_replayable_because"], info["cut_short_because"]);
        ensure!(reasons.contains("cuMemcpyBatchAsync, which CUPTI 12.8 cannot report"), "{reasons}");
        ensure!(number(&info["lost_events"])? > 0, "nothing is lost");
        Ok(info["losses"].to_string())
    });
    tests.add("cupti is the newest that fits", |rig| {
        // The loader finds only the old one, and the new one lies in a toolkit.
        let (old, toolkit) = (rig.within("old")?.folder, rig.within("toolkit")?.folder);
        std::os::unix::fs::symlink(rig.home.join("lib/libcupti.so.12"), old.join("libcupti.so.12"))?;
        std::os::unix::fs::symlink(rig.home.join("lib"), toolkit.join("lib64"))?;
        let preloading = rig.with("LD_PRELOAD", old.join("libcupti.so.12")).with("CUDA_HOME", toolkit);
        preloading.record("trace", "cases chase")?.exited(0)?;
        let cupti = rig.read("info")?["processes"][0]["libraries"][1].take();
        ensure!(cupti["version"].as_str().is_some_and(|version| version.starts_with("13.")), "{cupti}");
        Ok(cupti["version"].to_string())
    });
}

fn with_old_cupti(rig: &Rig) -> Rig {
    rig.with("GPUREEL_CUPTI", rig.home.join("lib/libcupti.so.12"))
}

/// The kernels that ended before the assert have their times, the rest are counted, and the replay fails alike.
fn failed_assert(rig: &Rig, program: &str, kernels_before: u64) -> Result<String> {
    let mut kept = 0;
    for verb in ["trace", "capture"] {
        rig.record(verb, program)?;
        let info = rig.read("info")?;
        kept = number(&info["kernels"])?;
        let (launches, lost) = (number(&info["launches"])?, number(&info["lost_events"])?);
        ensure!(
            kept >= kernels_before && kept + lost >= launches,
            "{verb}: {kept} kept, {lost} lost of {launches}"
        );
    }
    has(
        &rig.replay(FILE, "faulted")?,
        json!({"fault": "CUDA_ERROR_ASSERT", "recorded_fault": "CUDA_ERROR_ASSERT"}),
    )?;
    Ok(format!("faulted; {kept} kernels have times"))
}

/// NCCL begins this range with a plain call, and ends it with one that takes a payload.
fn nccl_ranges(rig: &Rig) -> Result<String> {
    rig.record("trace", "faults two_ranks")?.exited(0)?;
    let ranges = rig.events("range")?;
    let set_ups = Vec::from_iter(ranges.iter().filter(|range| range["name"] == "ncclCommInitRankConfig"));
    ensure!(set_ups.len() == 2, "{} ranks were set up", set_ups.len());
    for set_up in set_ups {
        let step = ranges.iter().find(|range| range["name"] == "step" && range["pid"] == set_up["pid"]);
        let step_start = number(&step.context("a rank has no step")?["start_ns"])?;
        let end = number(&set_up["start_ns"])? + number(&set_up["duration_ns"])?;
        ensure!(end < step_start, "the set-up ends at {end}, and the step starts at {step_start}");
    }
    Ok("each set-up ends before its step".into())
}

fn window_through_threads(rig: &Rig) -> Result<String> {
    const ROUNDS: usize = 5;
    let expected = BTreeSet::from_iter(200..=400);
    for verb in ["trace", "capture"].repeat(ROUNDS) {
        rig.record(&format!("{verb} --start launch:200 --stop launch:400"), "threaded_window")?.exited(0)?;
        has(&rig.read("info")?, json!({"launches": 201, "kernels": 201, "lost_events": 0}))?;
        let kernels = rig.events("kernel")?;
        let timed =
            kernels.iter().map(|kernel| number(&kernel["launch"])).collect::<Result<BTreeSet<_>>>()?;
        ensure!(timed == expected, "{verb} has the kernels {timed:?}");
        if verb == "capture" {
            let reel = Reel::open(rig.folder.join(FILE))?;
            let (mut ops, mut replayed) = (reel.ops(ProcessId(1)), BTreeSet::new());
            while let Some(op) = ops.read()? {
                if let Op::Launch(launch) = op {
                    replayed.insert(launch.launch);
                }
            }
            ensure!(replayed == expected, "the operations have the launches {replayed:?}");
        }
    }
    describe(rig, &replays_as(rig, "identical")?)
}
