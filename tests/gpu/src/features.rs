//! Scheduling, parts, kept outputs and windows.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::Tests;
use crate::jobs::needing;
use crate::replays::{describe, replays_as};
use crate::rig::{FILE, Rig, has, number};

const LEAST_SPEED_UP: f64 = 4.0;

fn replay(rig: &Rig, flags: &str, verdict: &str) -> Result<Value> {
    rig.replay(&format!("{flags} {FILE}"), verdict)
}

pub fn add(tests: &mut Tests) {
    // How many of their copies are checks depends on how far ahead of the GPU they run.
    for program in ["graph_capture", "staged_copies"] {
        tests.add(format!("replay {program}"), move |rig| {
            rig.record("capture", program)?.exited(0)?;
            replay(rig, "--shuffle 1", "identical")?;
            describe(rig, &replays_as(rig, "identical")?)
        });
    }
    tests.add("replay children", |rig| {
        rig.record("capture", "children")?.exited(0)?;
        let report = rig.gpureel(&format!("replay --json {FILE}"), &[])?.json()?;
        ensure!(report["processes"].as_array().is_some_and(|it| it.len() == 5), "{report}");
        has(&report, json!({"launches": rig.read("info")?["kernels"], "checks_differing": 0}))?;
        describe(rig, &report)
    });
    tests.add("replay shuffle", |rig| {
        rig.record("capture", "missing_wait mended")?.exited(0)?;
        replay(rig, "--shuffle 1", "identical")?;
        rig.record("capture", "missing_wait")?.exited(0)?;
        replays_as(rig, "identical")?;
        describe(rig, &replay(rig, "--shuffle 1", "differs")?)
    });
    tests.add("replay watchdog", |rig| {
        rig.record("capture", "cases handshake")?.exited(0)?;
        let report = replay(rig, "--serial --watchdog 1s", "faulted")?;
        has(&report, json!({"stuck_launch": 1}))?;
        Ok(report["fault"].to_string())
    });
    tests.add("replay parts", |rig| {
        rig.record("capture", "parts")?.exited(0)?;
        has(&replay(rig, "--launch 7..11", "identical")?, json!({"launches": 11, "checks": 2}))?;
        let kernels = rig.events("kernel")?;
        let second = kernels.iter().find(|it| it["launch"] == 2).context("launch 2 did not run")?;
        let report = replay(rig, &format!("--stream {}", second["stream"]), "identical")?;
        has(&report, json!({"launches": 10, "checks": 5}))?;
        describe(rig, &report)
    });
    tests.add("replay paced", |rig| {
        const PAUSE_NS: u64 = 500_000_000;
        rig.record("capture", "missing_wait mended")?.exited(0)?;
        let report = replay(rig, "--paced --repeat 1", "identical")?;
        ensure!(number(&report["times_ns"][0])? >= PAUSE_NS, "{report}");
        describe(rig, &report)
    });
    tests.add("replay step", |rig| {
        rig.record("capture", "stream_order")?.exited(0)?;
        let script =
            format!("printf 'continue 1\\nprint arg1 i32 1\\ncontinue\\n' | \"$0\" replay --step {FILE}");
        let ran = rig
            .run(&["sh".into(), "-c".into(), script.into(), rig.home.join("gpureel").into()])?
            .exited(0)?;
        // The first kernel adds 3 to 1.
        ensure!(ran.stdout.contains("[0] 4\n") && ran.stdout.contains("identical"), "{}", ran.stdout);
        Ok("prints the first kernel's result".into())
    });
    tests.add("replay recorded", |rig| {
        rig.record("capture", "parts")?.exited(0)?;
        let report = replay(rig, "--record again.reel", "identical")?;
        has(&rig.gpureel("info --json again.reel", &[])?.json()?, json!({"kernels": 15, "lost_events": 0}))?;
        describe(rig, &report)
    });
    tests.add("replay tolerance", |rig| {
        rig.record("capture --keep-outputs", "noisy_output")?.exited(0)?;
        replay(rig, "--tolerance 1e-7", "differs")?;
        Ok(replay(rig, "--tolerance 5e-4", "identical")?["largest_error"].to_string())
    });
    tests.add("window", |rig| {
        for (flags, first) in [("range:step~5", 9), ("profiler", 9), ("launch:7 --stop launch:8", 7)] {
            rig.record(&format!("trace --start {flags}"), "window 6")?.exited(0)?;
            let launches = Value::from_iter(rig.events("kernel")?.iter().map(|it| it["launch"].clone()));
            ensure!(launches == json!([first, first + 1]), "{flags}: {launches}");
        }
        rig.record("capture --start range:step~5", "window 6")?.exited(0)?;
        describe(rig, &replays_as(rig, "identical")?)
    });
    for program in ["textures", "managed_variables"] {
        tests.add(format!("window {program}"), move |rig| {
            rig.record("capture --start range:second", program)?.exited(0)?;
            describe(rig, &replays_as(rig, "identical")?)
        });
    }
    tests.add("job window", |rig| window(&needing(rig, "torch")?));
    tests.add_alone("job speed", |rig| speed(&needing(rig, "torch")?));
}

fn window(rig: &Rig) -> Result<String> {
    let capture = |first: u64| {
        let flags = format!("capture --start range:step~{first} --stop range:step~{}", first + 2);
        rig.record(&flags, &format!("job transformer --ranges --steps {}", first + 4))?.exited(0)?;
        anyhow::Ok((replays_as(rig, "identical")?, rig.size()?))
    };
    let ((_, early), (report, late)) = (capture(20)?, capture(200)?);
    ensure!(late < early + early / 20, "steps 20 to 22 take {early} bytes, and 200 to 202 take {late}");
    Ok(format!("{}; {early} from step 20", describe(rig, &report)?))
}

/// The steps alone: their launches, against the loop's time with no recording.
fn speed(rig: &Rig) -> Result<String> {
    let job = "job transformer --steps 200";
    let program: f64 = rig.run(&rig.program(job))?.exited(0)?.word("loop_s")?.parse()?;
    rig.record("trace --start range:step~1", &format!("{job} --ranges"))?.exited(0)?;
    let first = number(&rig.events("kernel")?.first().context("step 1 has no kernel")?["launch"])?;
    rig.record("capture", job)?.exited(0)?;
    let report = replay(rig, &format!("--launch {first}.. --repeat 3"), "identical")?;
    let mut times =
        report["times_ns"].as_array().into_iter().flatten().map(number).collect::<Result<Vec<_>>>()?;
    times.sort_unstable();
    let speed_up = program * 1e9 / *times.get(1).context("it was not timed")? as f64;
    ensure!(speed_up >= LEAST_SPEED_UP, "only {speed_up:.2} times as fast");
    Ok(format!("{speed_up:.2} times as fast as the program's {program:.2} s"))
}
