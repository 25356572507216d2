//! The time and memory that a summary takes, as files grow: `cargo bench -p gpureel-analysis`.
//!
//! With `-- --write PATH KERNELS`, it only writes one of its files.

mod training;

use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use gpureel_analysis::Summary;
use gpureel_format::Reel;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIZES: [u64; 3] = [2_500_000, 5_000_000, 10_000_000];
const RUNS: usize = 5;
/// For the largest file.
const MOST_SECONDS: f64 = 3.0;
const MOST_MEGABYTES: f64 = 300.0;
/// How much longer a kernel of the largest file may take than one of the smallest.
const MOST_GROWTH: f64 = 1.25;

/// Runs in a process of its own, whose peak memory is then the summary's.
fn measure(path: &str) -> Result<()> {
    let started = Instant::now();
    let kernels = Summary::of(&Reel::open(path)?)?.counts.kernels;
    let seconds = started.elapsed().as_secs_f64();
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("{kernels} {seconds} {}", peak.ok_or("no peak memory")?.parse::<f64>()? * 1024.0 / 1e6);
    Ok(())
}

fn main() -> Result<ExitCode> {
    match Vec::from_iter(std::env::args()).iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [_, "--measure", path] => measure(path).map(|()| ExitCode::SUCCESS),
        [_, "--write", path, kernels, ..] => {
            Ok(training::write(Path::new(path), kernels.parse()?).map(|()| ExitCode::SUCCESS)?)
        }
        _ => compare(),
    }
}

fn compare() -> Result<ExitCode> {
    let file = tempfile::NamedTempFile::new()?;
    let mut results = Vec::new();
    println!("   Kernels  Seconds: median (least, most)  ns a kernel  Peak MB");
    for kernels in SIZES {
        training::write(file.path(), kernels)?;
        let mut times = Vec::new();
        let mut megabytes = 0f64;
        for _ in 0..RUNS {
            let output = Command::new(std::env::current_exe()?).arg("--measure").arg(file.path()).output()?;
            let figures = String::from_utf8(output.stdout)?;
            match Vec::from_iter(figures.split_whitespace().flat_map(str::parse::<f64>))[..] {
                [counted, seconds, peak] if counted == kernels as f64 => {
                    times.push(seconds);
                    megabytes = megabytes.max(peak);
                }
                _ => return Err(format!("{figures}{}", String::from_utf8_lossy(&output.stderr)).into()),
            }
        }
        times.sort_by(f64::total_cmp);
        let least = times[0];
        let median = times[RUNS / 2];
        let most = times[RUNS - 1];
        let each = median * 1e9 / kernels as f64;
        println!("{kernels:>10}  {median:>16.2} ({least:.2}, {most:.2})  {each:>11.0}  {megabytes:>7.0}");
        results.push((median, each, megabytes));
    }
    let smallest = results[0];
    let largest = results[SIZES.len() - 1];
    let met =
        largest.0 <= MOST_SECONDS && largest.2 <= MOST_MEGABYTES && largest.1 <= smallest.1 * MOST_GROWTH;
    println!(
        "{}: at most {MOST_SECONDS} s and {MOST_MEGABYTES} MB, in linear time",
        if met { "met" } else { "MISSED" }
    );
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
