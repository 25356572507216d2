//! Real programs in PyTorch, Triton, CuPy and JAX. They are skipped where those are not installed.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::rig::{Rig, Skip, has, number};
use crate::{Tests, replays, traces};

/// Each program, the modules that it needs, and whether two runs of it print one digest.
const PROGRAMS: &[(&str, &str, bool)] = &[
    ("job compiled", "torch triton", true),
    ("job transformer --steps 20", "torch", true),
    ("job word_lm", "torch", true),
    ("job resnet", "torch torchvision", false),
    ("job loader", "torch", true),
    ("job cupy", "cupy", true),
    ("job graph", "torch", true),
    ("job jax", "jax", false),
    ("breadth collectives", "torch", true),
    ("breadth data_parallel", "torch", true),
    ("breadth flax_training", "jax flax optax", false),
    ("breadth compiled_graphs", "torch triton", true),
    ("breadth fine_tuning", "torch transformers", true),
    ("breadth cupy_kernels", "cupy", true),
    ("breadth eager", "torch", true),
    ("breadth generation", "torch transformers", true),
    ("breadth solvers", "torch", true),
    ("breadth sparse", "torch", true),
    ("breadth tensor_maps", "torch triton", true),
    ("breadth vision", "torch timm", true),
    ("breadth workers", "torch", true),
];

pub fn add(tests: &mut Tests) {
    for &(program, modules, deterministic) in PROGRAMS {
        tests.add(program, move |rig| {
            let rig = needing(rig, modules)?;
            let captured = rig.record("capture", program)?.exited(0)?;
            let report = replays::replays_as(&rig, "identical")?;
            if deterministic {
                let alone = rig.run(&rig.program(program))?.exited(0)?;
                ensure!(
                    alone.word("digest")? == captured.word("digest")?,
                    "{} then {}",
                    captured.stdout,
                    alone.stdout
                );
            }
            Ok(replays::describe(&rig, &report)? + if deterministic { "; same digest" } else { "" })
        });
    }
    tests.add("job kernels a step", |rig| kernels_a_step(&needing(rig, "torch")?));
    tests.add("job rival profiler", |rig| {
        let rig = needing(rig, "torch")?;
        let ran = rig
            .record("trace", "job transformer --steps 3 --peer torch-cuda --peer-out peer.json")?
            .exited(0)?;
        let (kernels, theirs) =
            (traces::tied_kernels(&rig)?.len(), std::fs::read_to_string(rig.folder.join("peer.json"))?);
        ensure!(
            kernels > 1000 && !theirs.contains(r#""cat": "kernel""#),
            "gpureel has {kernels} kernels, and the other some"
        );
        ran.said("the program's own profiler gets no device times")
    });
    tests.add("job expandable segments", |rig| {
        let rig = needing(rig, "torch")?.with("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True");
        rig.record("capture", "job transformer")?.exited(0)?;
        ensure!(rig.events("call")?.iter().any(|call| call["name"] == "cuMemMap"), "nothing was mapped");
        replays::describe(&rig, &replays::replays_as(&rig, "identical")?)
    });
    tests.add("job pool allocator", |rig| {
        let rig = needing(rig, "torch")?.with("PYTORCH_CUDA_ALLOC_CONF", "backend:cudaMallocAsync");
        rig.record("capture", "job transformer")?.exited(0)?;
        ensure!(rig.events("call")?.iter().any(|call| call["name"] == "cuMemAllocAsync"), "no pool was used");
        replays::describe(&rig, &replays::replays_as(&rig, "identical")?)
    });
    tests.add("job altered input", |rig| {
        let rig = needing(rig, "torch")?;
        rig.record("capture", "job loader --steps 2")?.exited(0)?;
        replays::differs_once_altered(&rig)
    });
    for (job, module) in [("graph", "torch"), ("jax", "jax")] {
        tests.add(format!("job trace {job}"), move |rig| {
            let rig = needing(rig, module)?;
            rig.record("trace", &format!("job {job}"))?.exited(0)?;
            let kernels = traces::tied_kernels(&rig)?;
            let in_graphs = kernels.iter().filter(|kernel| !kernel["graph"].is_null()).count();
            ensure!(in_graphs > 0, "no kernel ran in a graph");
            Ok(format!("{} kernels, {in_graphs} of them in graphs", kernels.len()))
        });
    }
}

pub fn needing(rig: &Rig, modules: &str) -> Result<Rig> {
    let find = format!("import importlib.util as u; exit(not all(map(u.find_spec, '{modules}'.split())))");
    match rig.run(&["python3", "-c", &find].map(Into::into))?.status {
        Some(0) => Ok(rig.without_libraries()),
        _ => Err(Skip(format!("needs python3 with {modules}")).into()),
    }
}

/// The two tools start and stop at different points, so each is run for two lengths.
fn kernels_a_step(rig: &Rig) -> Result<String> {
    let ours = |steps: u64| -> Result<u64> {
        rig.record("trace", &format!("job transformer --steps {steps}"))?.exited(0)?;
        has(&rig.read("summary")?, json!({"lost_events": 0}))?;
        Ok(traces::tied_kernels(rig)?.len() as u64)
    };
    let theirs = |steps: u64| -> Result<u64> {
        let job = format!("job transformer --steps {steps} --peer torch-cuda --peer-out {steps}.json");
        rig.run(&rig.program(&job))?.exited(0)?;
        let trace: Value = serde_json::from_slice(&std::fs::read(rig.folder.join(format!("{steps}.json")))?)?;
        let events = trace["traceEvents"].as_array().context("the profiler's trace has no events")?;
        Ok(events.iter().filter(|event| event["cat"] == "kernel").count() as u64)
    };
    let (ours, theirs) = std::thread::scope(|scope| {
        let [long, short] = [25, 5].map(|steps| scope.spawn(move || theirs(steps)));
        let ours = ours(5).and_then(|short| Ok(ours(25)? - short));
        let joined = |thread: std::thread::ScopedJoinHandle<'_, Result<u64>>| {
            thread.join().ok().context("a thread failed")?
        };
        anyhow::Ok((ours?, joined(long)? - joined(short)?))
    })?;
    ensure!(ours == theirs && ours > 0, "20 steps have {ours} kernels, and {theirs} in torch.profiler");
    let each = rig.size()? as f64 / number(&rig.read("summary")?["kernels"])? as f64;
    Ok(format!("{} as in torch.profiler; {each:.1} bytes a kernel", ours as f64 / 20.0))
}
