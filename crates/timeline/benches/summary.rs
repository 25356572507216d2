//! The time and memory that a summary takes, as files grow: `cargo bench -p gpureel-timeline`.
//!
//! Each file is a training loop: every kernel has its call and a stack, and each step of 400 has nested ranges, an
//! upload, a collective in a second stream behind an event, and a wait. With `-- --write PATH KERNELS`, it only
//! writes one.

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use gpureel_format::event::{Call, Event, Kernel, Memcpy, Memory, Range, Role};
use gpureel_format::fact::{Frame, FrameKind};
use gpureel_format::{Handle, ProcessId, Reel, StackId, Time, Writer};
use gpureel_timeline::Summary;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIZES: [u64; 3] = [2_500_000, 5_000_000, 10_000_000];
const STEP: u64 = 400;
const RUNS: usize = 5;
/// For the largest file.
const MOST_SECONDS: f64 = 3.0;
const MOST_MEGABYTES: f64 = 300.0;
/// How much longer a kernel of the largest file may take than one of the smallest.
const MOST_GROWTH: f64 = 1.25;

fn write(path: &Path, kernels: u64) -> Result<()> {
    let mut writer = Writer::new(BufWriter::new(File::create(path)?));
    let [launch, other, step, layer, reduce, file] =
        ["cuLaunchKernel", "cuOther", "step", "layer", "ncclAllReduce", "train.py"]
            .map(|it| writer.intern(it.as_bytes()));
    let sites = Vec::from_iter((0..STEP as u32).map(|line| {
        let frame = writer.intern_frame(Frame { kind: FrameKind::Python, file, line, ..Frame::default() });
        (writer.intern(format!("kernel_{}", line % 80).as_bytes()), writer.intern_stack(StackId::NONE, frame))
    }));

    let (mut id, mut free, mut random) = (0, 0, 1u64);
    for index in 0..kernels {
        let mut put = |event: Event| writer.event(ProcessId(1), &event);
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let (place, now) = (index % STEP, index * 10_000 + index / STEP * 200_000 + (random >> 54));
        let (name, stack) = sites[place as usize];
        let mut call = |role, after, stream| {
            id += 1;
            let (start, duration) = (Time(now + after), 500 + (random >> 55));
            Call {
                id,
                start,
                duration,
                role,
                stream,
                stack,
                name: other,
                event: Handle(1),
                ..Call::default()
            }
        };
        for (name, every) in [(step, STEP), (layer, 20)].into_iter().filter(|it| place % it.1 == 0) {
            put(Range { start: Time(now), duration: every * 10_000 - 2000, name, ..Range::default() }.into())?;
        }
        if place == 0 {
            let copy = call(Role::Copy, 0, 1);
            let (start, from, to) = (Time(now + 1000), Memory::Pinned, Memory::Device);
            put(copy.into())?;
            put(Memcpy { start, duration: 900, stream: 1, call: copy.id, from, to, ..Memcpy::default() }
                .into())?;
        }
        let is_last = place == STEP - 1;
        if is_last {
            put(call(Role::RecordEvent, 0, 1).into())?;
            put(call(Role::StreamWait, 1100, 2).into())?;
        }
        let (name, stream) = if is_last { (reduce, 2) } else { (name, 1) };
        let issued = Call {
            name: launch,
            kernel: name,
            launch: index + 1,
            launches: 1,
            ..call(Role::Launch, 2200, stream)
        };
        let (start, duration) = ((free + 1000).max(now + 6000), 2000 + (random >> 40) % 12_000);
        free = start + duration;
        put(Call { event: Handle(0), ..issued }.into())?;
        let kernel =
            Kernel { start: Time(start), duration, stream, name, call: issued.id, ..Kernel::default() };
        put(Kernel { launch: index + 1, grid: [place as u32 + 1, 1, 1], registers: 32 + name.0, ..kernel }
            .into())?;
        if is_last {
            put(Call { duration: free - now, event: Handle(0), ..call(Role::Wait, 4000, 2) }.into())?;
        }
    }
    writer.finish()?;
    Ok(())
}

/// Runs in a process of its own, whose peak memory is then the summary's.
fn measure(path: &str) -> Result<()> {
    let started = Instant::now();
    let kernels = Summary::of(&Reel::open(path)?)?.counts.kernels;
    let (seconds, status) = (started.elapsed().as_secs_f64(), std::fs::read_to_string("/proc/self/status")?);
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("{kernels} {seconds} {}", peak.ok_or("no peak memory")?.parse::<f64>()? * 1024.0 / 1e6);
    Ok(())
}

fn main() -> Result<ExitCode> {
    match Vec::from_iter(std::env::args()).iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [_, "--measure", path] => measure(path).map(|()| ExitCode::SUCCESS),
        [_, "--write", path, kernels, ..] => {
            write(Path::new(path), kernels.parse()?).map(|()| ExitCode::SUCCESS)
        }
        _ => compare(),
    }
}

fn compare() -> Result<ExitCode> {
    let (file, mut results) = (tempfile::NamedTempFile::new()?, Vec::new());
    println!("   Kernels  Seconds: median (least, most)  ns a kernel  Peak MB");
    for kernels in SIZES {
        write(file.path(), kernels)?;
        let (mut times, mut megabytes) = (Vec::new(), 0f64);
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
        let (least, median, most) = (times[0], times[RUNS / 2], times[RUNS - 1]);
        let each = median * 1e9 / kernels as f64;
        println!("{kernels:>10}  {median:>16.2} ({least:.2}, {most:.2})  {each:>11.0}  {megabytes:>7.0}");
        results.push((median, each, megabytes));
    }
    let (smallest, largest) = (results[0], results[SIZES.len() - 1]);
    let met =
        largest.0 <= MOST_SECONDS && largest.2 <= MOST_MEGABYTES && largest.1 <= smallest.1 * MOST_GROWTH;
    println!(
        "{}: at most {MOST_SECONDS} s and {MOST_MEGABYTES} MB, in linear time",
        if met { "met" } else { "MISSED" }
    );
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
