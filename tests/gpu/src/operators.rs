//! Operators and tensors of real jobs, against what `torch.profiler` and PyTorch's allocator say of them.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::Tests;
use crate::jobs::needing;
use crate::rig::{FILE, Rig, has, number};

const LEAST_TIME_WITH_OPERATOR: f64 = 0.99;
const LEAST_TYPED_BYTES: f64 = 0.95;

pub fn add(tests: &mut Tests) {
    // Each job, the modules that it needs, and whether two runs of it print one digest.
    for (job, modules, deterministic) in [
        ("big_train", "torch transformers", false),
        ("compiled", "torch triton", true),
        ("transformer", "torch", true),
        ("graph", "torch", true),
    ] {
        tests.add(format!("operators {job}"), move |rig| {
            against_profiler(&needing(rig, modules)?, job, deterministic)
        });
    }
    for (name, setting) in [("expandable", "expandable_segments:True"), ("pool", "backend:cudaMallocAsync")] {
        tests.add(format!("operators {name} allocator"), move |rig| {
            let rig = needing(rig, "torch")?.with("PYTORCH_CUDA_ALLOC_CONF", setting);
            let ran = rig.record("trace --with all", "job transformer --steps 3 --peak")?.exited(0)?;
            tensors(&rig, ran.word("peak")?.parse()?)
        });
    }
    tests.add("operators out of memory", |rig| out_of_memory(&needing(rig, "torch")?));
    tests.add("operators jax", |rig| {
        let rig = needing(rig, "jax")?;
        rig.record("trace --with all", "job jax")?.exited(0)?;
        let summary = rig.read("summary")?;
        let names = Vec::from_iter(rows(&summary["by_operator"]).map(|row| row["name"].to_string()));
        ensure!(names.iter().any(|name| name.contains("jit(")), "no operator has a name of JAX's: {names:?}");
        let is_own = |row: &Value| row["file"].as_str().is_some_and(|file| file.ends_with("jobs.py"));
        ensure!(rows(&summary["by_line"]).any(is_own), "no line is the job's: {}", summary["by_line"]);
        // The earlier ones are those of XLA's tuning.
        let kernels = kernels(&rig)?;
        let last = Vec::from_iter(kernels.iter().rev().take(5).map(|kernel| kernel.operator.as_deref()));
        let is_named = |name: &Option<&str>| name.is_some_and(|name| name.starts_with("jit("));
        ensure!(last.iter().all(is_named), "the last step's kernels have {last:?}");
        Ok(format!("{last:?}"))
    });
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

struct Kernel {
    grid: Value,
    duration_ns: f64,
    operator: Option<String>,
}

/// Our kernels in the order of their launches, each with the innermost operator around the call that issued or captured it.
fn kernels(rig: &Rig) -> Result<Vec<Kernel>> {
    let mut open = HashMap::<u64, Vec<(u64, String)>>::new();
    let mut operators = HashMap::new();
    let mut host = rig.events("range,call")?;
    host.sort_by_key(|event| (event["start_ns"].as_u64(), event["kind"] == "call"));
    for event in host {
        let (start, open) = (number(&event["start_ns"])?, open.entry(number(&event["thread"])?).or_default());
        open.retain(|&(end, _)| end > start);
        if event["range_kind"] == "operator" {
            open.push((
                start + number(&event["duration_ns"])?,
                event["name"].as_str().unwrap_or_default().into(),
            ));
        } else if let Some((call, (_, name))) = event["call_id"].as_u64().zip(open.last()) {
            operators.insert(call, name.clone());
        }
    }
    let mut kernels = rig.events("kernel")?;
    kernels.sort_by_key(|kernel| kernel["launch"].as_u64());
    let describe = |kernel: &Value| Kernel {
        grid: kernel["grid"].clone(),
        duration_ns: kernel["duration_ns"].as_f64().unwrap_or_default(),
        operator: ["origin_call_id", "call_id"]
            .iter()
            .find_map(|key| operators.get(&kernel[key].as_u64()?).cloned()),
    };
    Ok(kernels.iter().map(describe).collect())
}

/// The profiler's kernels in the order of their launches, each with its operator if it gives one.
fn profilers_kernels(trace: &Value) -> Vec<Kernel> {
    let of_category =
        |category: &'static str| rows(&trace["traceEvents"]).filter(move |event| event["cat"] == category);
    let id = |event: &Value| event["args"]["External id"].as_u64();
    let operators =
        HashMap::<_, _>::from_iter(of_category("cpu_op").map(|event| (id(event), &event["name"])));
    let mut kernels = Vec::from_iter(of_category("kernel"));
    kernels.sort_by_key(|kernel| {
        (kernel["args"]["correlation"].as_u64(), kernel["ts"].as_f64().map(f64::to_bits))
    });
    let describe = |kernel: &Value| Kernel {
        grid: kernel["args"]["grid"].clone(),
        duration_ns: 0.0,
        operator: operators.get(&id(kernel)).and_then(|name| name.as_str()).map(String::from),
    };
    kernels.into_iter().map(describe).collect()
}

fn share_with_operator(kernels: &[Kernel]) -> f64 {
    let with_operator: f64 = kernels.iter().filter(|it| it.operator.is_some()).map(|it| it.duration_ns).sum();
    with_operator / kernels.iter().map(|kernel| kernel.duration_ns).sum::<f64>()
}

fn against_profiler(rig: &Rig, job: &str, deterministic: bool) -> Result<String> {
    let program = format!("job {job} --steps 3 --peak");
    let (captured, profiled) = std::thread::scope(|scope| {
        let profiled =
            scope.spawn(|| rig.run(&rig.program(&format!("{program} --peer torch --peer-out peer.json"))));
        anyhow::Ok((rig.record("capture", &program)?, profiled.join().ok().context("a thread failed")??))
    })?;
    let (captured, profiled) = (captured.exited(0)?, profiled.exited(0)?);
    ensure!(!deterministic || captured.word("digest")? == profiled.word("digest")?, "the digest has changed");

    let ours = kernels(rig)?;
    let theirs = profilers_kernels(&serde_json::from_slice(&std::fs::read(rig.folder.join("peer.json"))?)?);
    // The profiler has seen only the steps at the end.
    let last = &ours[ours.len().checked_sub(theirs.len()).context("the profiler has more kernels")?..];
    for (place, (ours, theirs)) in last.iter().zip(&theirs).enumerate() {
        ensure!(
            ours.grid == theirs.grid && (theirs.operator.is_none() || ours.operator == theirs.operator),
            "kernel {place} has {} in {:?}, and in the profiler {} in {:?}",
            ours.grid,
            ours.operator,
            theirs.grid,
            theirs.operator
        );
    }
    let share = share_with_operator(&ours);
    ensure!(share >= LEAST_TIME_WITH_OPERATOR, "only {share} of the kernels' time has an operator");

    let summary = rig.read("summary")?;
    let total_ns =
        |table: &str| rows(&summary[table]).filter_map(|row| row["total_ns"].as_f64()).sum::<f64>();
    let least_ns = LEAST_TIME_WITH_OPERATOR * total_ns("by_kernel");
    ensure!(
        total_ns("by_operator") >= least_ns,
        "the summary's operators have {} ns",
        total_ns("by_operator")
    );
    let has_backward = rows(&summary["by_module"]).any(|row| row["backward_ns"] != 0);
    ensure!(
        total_ns("by_module") > 0.0 && has_backward == (job != "graph"),
        "its modules are {}",
        summary["by_module"]
    );

    let compared = theirs.iter().filter(|kernel| kernel.operator.is_some()).count();
    let tensors = tensors(rig, captured.word("peak")?.parse()?)?;
    Ok(format!(
        "{:.2}% of kernel time; {compared} of {} kernels compared; {tensors}",
        100.0 * share,
        theirs.len()
    ))
}

/// Checks that the tensors have types, and that those which are live at the peak add up to PyTorch's own figure.
fn tensors(rig: &Rig, peak_bytes: u64) -> Result<String> {
    let memory = rig.read("summary")?["tensor_memory"][0].take();
    let typed = number(&memory["typed_bytes"])? as f64 / number(&memory["total_bytes"])? as f64;
    ensure!(typed >= LEAST_TYPED_BYTES, "only {typed} of the bytes have a type");
    let held: u64 = rows(&memory["peak"]["by_site"]).filter_map(|holder| holder["bytes"].as_u64()).sum();
    ensure!(held == peak_bytes, "the peak's tensors have {held} bytes, and PyTorch says {peak_bytes}");
    has(&memory["peak"], json!({"allocated_bytes": held}))?;
    has(&memory, json!({"growth": []}))?;
    let sql = "SELECT total(bytes) FROM tensors WHERE name = 'scratch memory'";
    let scratch = rig.gpureel(&format!("query --json {FILE}"), &[sql.into()])?.exited(0)?.json()?;
    let scratch = scratch["rows"][0][0].as_f64().unwrap_or_default() / number(&memory["total_bytes"])? as f64;
    Ok(format!(
        "{:.2}% of bytes typed, {:.2}% as scratch; a peak of {peak_bytes}",
        100.0 * typed,
        100.0 * scratch
    ))
}

fn out_of_memory(rig: &Rig) -> Result<String> {
    rig.record("trace --with all", "job exhausted --steps 9")?.exited(0)?;
    let memory = rig.read("summary")?["tensor_memory"][0].take();
    has(&memory, json!({"out_of_memory_errors": 12}))?;
    has(&memory["growth"][0], json!({"operator": "aten::ones", "function": "exhausted.<locals>.step"}))?;
    let last = &memory["out_of_memory"][2];
    has(&last["request"], json!({"dtype": "f8e4m3", "shape": [1 << 20, 1 << 20]}))?;
    has(
        &last["held"]["by_operator"][0],
        json!({"operator": "aten::ones", "tensors": 12, "bytes": 48 << 20}),
    )?;
    let summary = rig.gpureel(&format!("summary {FILE}"), &[])?.exited(0)?;
    ensure!(summary.stdout.contains("Memory ran out on GPU 0"), "{}", summary.stdout);
    Ok("12 errors, and the leak".into())
}
