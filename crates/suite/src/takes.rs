//! The wheel, tracing steps in the middle of a PyTorch loop.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::Tests;
use crate::jobs::needing;
use crate::rig::{Ran, Rig, has};

/// How much slower launches may be once the traces have stopped.
const MOST_SLOWDOWN: f64 = 1.05;

pub fn add(tests: &mut Tests) {
    tests.add("wheel traces twice", |rig| {
        let rig = with_wheel(rig)?;
        let expected: u64 = takes(&rig, "peer")?.word("kernels")?.parse()?;
        ensure!(expected > 0, "torch.profiler found no kernel");
        takes(&rig, "trace")?;
        for file in ["first.reel", "second.reel"] {
            let info = rig.gpureel(&format!("info --json {file}"), &[])?.exited(0)?.json()?;
            has(&info, json!({"kernels": expected, "complete": true, "lost_events": 0})).context(file)?;
        }
        Ok(format!("{expected} kernels both times, as in torch.profiler"))
    });
}

/// Gives whether launches are as fast after two traces as in a process that took none.
pub fn recovers(rig: &Rig, rounds: usize) -> Result<bool> {
    let (rig, mut samples) = (with_wheel(rig)?, [const { Vec::new() }; 2]);
    for round in 0..rounds.max(1) {
        for index in [round % 2, 1 - round % 2] {
            samples[index]
                .push(takes(&rig, ["untraced", "trace"][index])?.word("us_per_launch")?.parse::<f64>()?);
        }
    }
    let [untraced, after] = samples.map(|mut it| {
        it.sort_by(f64::total_cmp);
        it[it.len() / 2]
    });
    println!(
        "PyTorch   µs a launch: median {untraced:.3} untraced, and {after:.3} after two traces from within"
    );
    Ok(after <= untraced * MOST_SLOWDOWN)
}

fn with_wheel(rig: &Rig) -> Result<Rig> {
    let (rig, site) = (needing(rig, "torch pip")?, rig.folder.join("site"));
    let pip =
        "python3 -m pip install --upgrade --no-index gpureel --find-links".split(' ').map(OsString::from);
    rig.run(&Vec::from_iter(pip.chain([rig.home.clone().into(), "--target".into(), site.clone().into()])))?
        .exited(0)?;
    let others = std::env::var_os("PYTHONPATH");
    Ok(rig.with(
        "PYTHONPATH",
        std::env::join_paths([site].into_iter().chain(others.iter().flat_map(std::env::split_paths)))?,
    ))
}

fn takes(rig: &Rig, mode: &str) -> Result<Ran> {
    rig.run(&["python3".into(), rig.home.join("takes.py").into(), mode.into()])?.exited(0)
}
