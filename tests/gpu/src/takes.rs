//! The wheel, tracing steps in the middle of a PyTorch loop.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::Tests;
use crate::bench::{Interval, Target, turns};
use crate::jobs::needing;
use crate::rig::{Ran, Rig, Skip, has};

/// How much slower launches may be once the traces have stopped.
const MOST_SLOWDOWN: f64 = 1.05;
/// In each turn.
const LAUNCHES: u64 = 10_000;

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

/// How launches after two traces compare with those of a process that took none.
pub fn recovery(rig: &Rig, rounds: usize) -> Result<Vec<Target>> {
    let (rig, mut ratios) = (with_wheel(rig)?, Vec::new());
    for _ in 0..rounds {
        let both =
            turns::round(&rig, (2, LAUNCHES, false), |index, rig| takes(rig, ["untraced", "trace"][index]))?;
        ratios.push(both[1].seconds / both[0].seconds);
    }
    let what = "a launch after two traces from within, over untraced,".into();
    Ok(vec![Target { what, found: Interval::of(ratios), most: MOST_SLOWDOWN }])
}

fn with_wheel(rig: &Rig) -> Result<Rig> {
    if !rig.home.read_dir()?.flatten().any(|file| file.path().extension().is_some_and(|it| it == "whl")) {
        return Err(Skip("needs a folder from `cargo xtask gpu-suite --extras`".into()).into());
    }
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
