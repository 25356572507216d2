//! What tracing costs on `storm`, beside Nsight Systems. Rounds are interleaved, since a host's speed drifts.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::rig::{Ran, Rig, Skip, has};

const LAUNCHES: u64 = 201_000;
const MOST_BYTES_A_LAUNCH: f64 = 16.0;

/// Runs `storm` once, and gives its output and the size of what was recorded.
type Contender<'a> = (&'static str, Box<dyn Fn() -> Result<(Ran, u64)> + 'a>);

pub fn run(rig: &Rig, rounds: usize) -> Result<ExitCode> {
    let nsys = find_nsys().context("Nsight Systems (nsys) is not on PATH, nor in Nsight Compute's folder")?;
    let ours = |verb| -> Contender<'_> {
        let once = move || {
            let ran = rig.record(verb, "storm")?.exited(0)?;
            has(
                &rig.read("info")?,
                json!({"kernels": LAUNCHES, "launch_calls": LAUNCHES, "lost_events": 0}),
            )?;
            Ok((ran, rig.size()?))
        };
        (verb, Box::new(once))
    };
    let contenders: [Contender<'_>; 4] = [
        ("untraced", Box::new(|| Ok((rig.run(&rig.program("storm"))?.exited(0)?, 0)))),
        ours("trace"),
        ("nsys", Box::new(|| under_nsys(rig, &nsys))),
        ours("capture"),
    ];

    let mut samples = [const { Vec::new() }; 4];
    let mut bytes = [0.0; 4];
    for round in 0..rounds.max(1) {
        for index in (0..contenders.len()).map(|index| (index + round) % contenders.len()) {
            let (ran, size) = contenders[index].1()?;
            samples[index].push(ran.word("us_per_launch")?.parse::<f64>()?);
            bytes[index] = f64::max(bytes[index], size as f64 / LAUNCHES as f64);
        }
        let each = contenders
            .iter()
            .zip(&samples)
            .map(|((name, _), samples)| format!("{name} {:.3}", samples[round]));
        eprintln!("round {}: {}", round + 1, each.collect::<Vec<_>>().join(", "));
    }

    samples.iter_mut().for_each(|it| it.sort_by(f64::total_cmp));
    let medians = samples.each_ref().map(|it| it[it.len() / 2]);
    println!("storm     µs a launch: median (least, most)   over untraced   bytes a launch");
    for (index, (name, _)) in contenders.iter().enumerate() {
        let (least, most) = (samples[index][0], samples[index][samples[index].len() - 1]);
        let (median, bytes) = (medians[index], bytes[index]);
        println!(
            "{name:<9} {median:>19.3} ({least:.3}, {most:.3}) {:>14.2} {bytes:>16.1}",
            median / medians[0]
        );
    }
    let mut targets = vec![
        ("trace is no slower than nsys", medians[1] <= medians[2]),
        ("a launch takes at most 16 bytes", bytes[1] <= MOST_BYTES_A_LAUNCH),
    ];
    match crate::takes::recovers(rig, rounds) {
        Err(error) if error.is::<Skip>() => {
            println!("skip    the launch rate after a trace from within: {error}")
        }
        met => targets.push(("after a trace from within, launches are within 5% of untraced", met?)),
    }
    for (target, met) in &targets {
        println!("{}  {target}", if *met { "met   " } else { "MISSED" });
    }
    Ok(if targets.iter().all(|target| target.1) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// With its sampling of the CPU turned off, so that it does no more than `trace` does.
fn under_nsys(rig: &Rig, nsys: &Path) -> Result<(Ran, u64)> {
    let flags = "profile --trace=cuda --sample=none --cpuctxsw=none --force-overwrite=true --output=nsys";
    let line = [nsys.into()].into_iter().chain(flags.split(' ').map(Into::into)).chain(rig.program("storm"));
    let ran = rig.run(&Vec::from_iter(line))?.exited(0)?;
    // A copy of nsys that cannot make a report leaves its raw stream.
    let size = ["nsys.nsys-rep", "nsys.qdstrm"]
        .iter()
        .find_map(|name| rig.folder.join(name).metadata().ok())
        .map_or(0, |it| it.len());
    ensure!(size > LAUNCHES, "nsys recorded {size} bytes, which cannot be every launch");
    Ok((ran, size))
}

fn find_nsys() -> Option<PathBuf> {
    let on_path = Vec::from_iter(std::env::var_os("PATH").iter().flat_map(std::env::split_paths));
    let releases = Path::new("/opt/nvidia/nsight-compute").read_dir().into_iter().flatten().flatten();
    let folders = on_path.into_iter().chain(releases.map(|it| it.path().join("host/target-linux-x64")));
    folders.map(|folder| folder.join("nsys")).find(|path| path.is_file())
}
