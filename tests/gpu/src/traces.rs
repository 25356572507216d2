//! What a trace holds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::Tests;
use crate::rig::{Rig, has, number};

/// How far the GPU's clock may stray from the host's once it has been converted.
const CLOCK_SLACK_NS: u64 = 1_000_000;

pub fn add(tests: &mut Tests) {
    tests.add("trace storm", |rig| {
        rig.record("trace", "storm")?.exited(0)?;
        has(&rig.read("info")?, json!({"kernels": 201_000, "launch_calls": 201_000, "lost_events": 0}))?;
        Ok(format!("201000 kernels, none lost, {:.1} bytes each", rig.size()? as f64 / 201e3))
    });
    tests.add("trace events", events);
    tests.add("trace events with cupti 12", |rig| {
        events(&rig.with("GPUREEL_CUPTI", rig.home.join("lib/libcupti.so.12")))
    });
    tests.add("trace graphs", graphs);
    tests.add("trace children", children);
    tests.add("trace threads", |rig| {
        rig.record("trace", "threads")?.exited(0)?;
        let streams = tally(&tied_kernels(rig)?, "stream");
        let launches = rig.events("call")?.into_iter().filter(|call| call["role"] == "launch");
        let threads = tally(&Vec::from_iter(launches), "thread");
        ensure!(streams == [100; 8] && threads == [100; 8], "{streams:?} by stream, {threads:?} by thread");
        Ok("100 kernels in each of 8 threads and streams".to_owned())
    });
    tests.add("trace counts its losses", |rig| {
        rig.record("trace", "stopped_recorder")?.exited(0)?;
        let issued = number(&rig.read("info")?["calls"])?;
        rig.record("trace --ring-size 4K", "stopped_recorder")?.exited(0)?;
        let info = rig.read("info")?;
        let (kept, lost) = (number(&info["calls"])?, number(&info["lost_events"])?);
        ensure!(lost > 400 && kept + lost == issued, "{kept} kept and {lost} lost of {issued}");
        Ok(format!("{kept} kept and {lost} lost of {issued}"))
    });
    for verb in ["trace", "capture"] {
        tests.add(format!("{verb} killed"), move |rig| {
            let counts = [1_000, 90_000, 700_000].map(|microseconds| killed(rig, verb, microseconds));
            Ok(format!("every launch call of {:?}", counts.into_iter().collect::<Result<Vec<_>>>()?))
        });
    }
}

/// How many events have each value of a key.
fn tally(events: &[Value], key: &str) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    events.iter().for_each(|event| *counts.entry(event[key].to_string()).or_default() += 1);
    counts.into_values().collect()
}

/// Checks that all device work has a call that began before it, and that each process's kernels have each
/// launch number once, from their own calls. Gives the kernels.
pub fn tied_kernels(rig: &Rig) -> Result<Vec<Value>> {
    let key = |event: &Value| (event["process"].as_u64(), event["call_id"].as_u64());
    let calls: BTreeMap<_, _> = rig.events("call")?.into_iter().map(|call| (key(&call), call)).collect();
    let (mut kernels, mut numbers) = (Vec::new(), BTreeSet::new());
    for work in rig.events("kernel,memcpy,memset")? {
        let call = calls.get(&key(&work)).with_context(|| format!("no call for {work}"))?;
        ensure!(
            number(&call["start_ns"])? <= number(&work["start_ns"])? + CLOCK_SLACK_NS,
            "{work} precedes {call}"
        );
        if work["kind"] == "kernel" {
            let (first, launch) =
                (number(&call["launch"])?, number(&work["launch"]).context(work.to_string())?);
            ensure!((first..first + number(&call["launches"])?).contains(&launch), "{work} is not of {call}");
            let same = [("mangled_kernel", "mangled_name"), ("stream", "stream"), ("device", "device")];
            ensure!(
                call["role"] != "launch" || same.iter().all(|&(a, b)| call[a] == work[b]),
                "{work} is unlike {call}"
            );
            ensure!(numbers.insert((key(&work).0, launch)), "launch {launch} ran twice");
            kernels.push(work);
        }
    }
    has(&rig.read("info")?, json!({"launches": kernels.len(), "complete": true, "lost_events": 0}))?;
    Ok(kernels)
}

fn events(rig: &Rig) -> Result<String> {
    let ran = rig.record("trace", "events")?.exited(0)?;
    let [registers, shared, address] =
        ["registers", "shared", "address"].map(|key| ran.word(key).ok()?.parse::<u64>().ok());
    tied_kernels(rig)?;
    let [fill, kernel, copy] = &rig.events("kernel,memcpy,memset")?[..] else {
        anyhow::bail!("not three events")
    };
    has(fill, json!({"kind": "memset", "bytes": 4096, "value": 9, "stream": kernel["stream"]}))?;
    has(kernel, json!({"name": "shaped", "launch": 1, "grid": [2, 3, 4], "block": [16, 2, 1]}))?;
    has(kernel, json!({"static_shared_bytes": shared, "dynamic_shared_bytes": 512}))?;
    // CUPTI gives what was allocated, which is at least 16.
    ensure!(
        kernel["registers"].as_u64() == registers.map(|it| it.max(16)),
        "{kernel} has not {registers:?} registers"
    );
    has(copy, json!({"bytes": 256, "from": "device", "to": "pinned", "stream": kernel["stream"]}))?;

    let calls = rig.events("call")?;
    let wait = calls.iter().find(|call| call["role"] == "wait").context("no wait")?;
    let end = |event: &Value| anyhow::Ok(number(&event["start_ns"])? + number(&event["duration_ns"])?);
    ensure!(end(copy)? <= end(wait)? + CLOCK_SLACK_NS, "{wait} ended before {copy}");
    for expected in [
        json!({"name": "cuMemHostAlloc", "role": "allocate", "bytes": 4096, "memory": "pinned"}),
        json!({"name": "cuMemAlloc", "result": 0, "address": address, "bytes": 4096, "memory": "device"}),
        json!({"name": "cuMemAlloc", "result": 2, "error": "CUDA_ERROR_OUT_OF_MEMORY"}),
        json!({"name": "cuStreamSynchronize", "role": "wait", "stream": kernel["stream"]}),
        json!({"name": "cuMemFree", "role": "free", "address": address}),
    ] {
        ensure!(calls.iter().any(|call| has(call, expected.clone()).is_ok()), "no call like {expected}");
    }

    let info = rig.read("info")?;
    let card = rig.run(&["nvidia-smi", "--query-gpu=uuid,name", "--format=csv,noheader"].map(Into::into))?;
    let [uuid, name] = ["uuid", "name"].map(|key| info["devices"][0][key].as_str().unwrap_or_default());
    ensure!(card.stdout.contains(&format!("{uuid}, {name}")), "{uuid}, {name} is not in {}", card.stdout);
    Ok(format!("{} calls, and the work of three", calls.len()))
}

fn graphs(rig: &Rig) -> Result<String> {
    rig.record("trace", "graphs")?.exited(0)?;
    let kernels = tied_kernels(rig)?;
    let found = Vec::from_iter(kernels.iter().map(|it| json!([it["launch"], it["name"], it["node"]])));
    let expected = Vec::from_iter(
        (0..18).map(|index| json!([index + 1, format!("k{}", index % 9 + 1), index % 9 % 7 + 1])),
    );
    ensure!(found == expected, "{}", Value::from(found));
    has(&rig.read("info")?, json!({"launch_calls": 4}))?;
    Ok("18 kernels, numbered in the order of their dependencies".to_owned())
}

fn children(rig: &Rig) -> Result<String> {
    rig.record("trace", "children")?.exited(0)?;
    // They run one after another, so on one clock their kernels do too.
    let found = Vec::from_iter(tied_kernels(rig)?.iter().map(|it| json!([it["process"], it["launch"]])));
    let expected =
        Vec::from_iter((1..=5).flat_map(|process| (1..=process).map(move |launch| json!([process, launch]))));
    ensure!(found == expected, "{}", Value::from(found));
    Ok("fork, spawn and exec, in order on one clock".to_owned())
}

fn killed(rig: &Rig, verb: &str, microseconds: u32) -> Result<u64> {
    let ran = rig.record(verb, &format!("killed count {microseconds}"))?;
    ensure!(matches!(ran.status, None | Some(137)), "status {:?}: {}", ran.status, ran.stderr);
    let bytes = std::fs::read(rig.folder.join("count"))?;
    let returned = u64::from_le_bytes(*bytes.first_chunk().context("no count")?);
    let info = rig.read("info")?;
    has(&info, json!({"complete": false, "lost_events": null, "signal": 9}))?;
    // One more may have been recorded, and not yet counted by the program.
    let recorded = number(&info["launch_calls"])?;
    ensure!(
        recorded == returned || recorded == returned + 1,
        "{recorded} recorded, and {returned} had returned"
    );
    Ok(returned)
}
