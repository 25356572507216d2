//! The programs that are recorded. Each calls the probe as a vendor's hooks would, and gives one number.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use gpureel_format::event::{Call, Kernel, Role};
use gpureel_format::op::Upload;
use gpureel_format::{BLOCK_BYTES, DeviceId, Payload, Text, Time};
use gpureel_session::{Session, now};
use rustix::time::{ClockId, clock_gettime};

/// About as many as one of CUPTI's buffers holds.
const KERNELS_A_BUFFER: usize = 4096;

/// Kernels that have not been delivered yet.
static HELD: Mutex<Vec<Kernel>> = Mutex::new(Vec::new());

/// A clock that all processes share.
pub fn seconds() -> f64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
}

struct Launcher {
    session: &'static Session,
    names: Vec<Text>,
    random: fastrand::Rng,
}

impl Launcher {
    fn new(session: &'static Session) -> Launcher {
        session.flush_with(Duration::from_secs(3600), |session, _| deliver(session));
        let names = (0..64).map(|number| session.intern(format!("kernel_{number}").as_bytes())).collect();
        Launcher { session, names, random: fastrand::Rng::with_seed(1) }
    }

    /// Records a call, and gives its kernel. Their times scatter, since that is what compression spends its time on.
    #[inline]
    fn launch(&mut self, launch: u64, start: Time) -> Kernel {
        let name = self.names[launch as usize % 61];
        let noise = self.random.u64(..);
        let start = start.after(noise % 64);
        let duration = 2000 + (noise >> 8) % 1024;
        let device = Some(DeviceId(0));
        let call =
            Call { start, duration, id: launch, name: self.names[63], role: Role::Launch, ..Call::default() };
        self.session.call(Call { launch, launches: 1, kernel: name, device, stream: 7, ..call });
        let start = start.after(5000 + (noise >> 24) % 512);
        let duration = 900 + (noise >> 40) % 256;
        let kernel =
            Kernel { start, duration, call: launch, name, stream: 7, registers: 32, ..Kernel::default() };
        Kernel { grid: [name.0 * 8, 1, 1], block: [128, 1, 1], ..kernel }
    }

    /// Launches at an even pace, and gives the launches a second that it reached. With `buffer`, it holds that many
    /// kernels before it delivers them.
    fn at_pace(&mut self, launches: u64, each_second: u64, buffer: Option<usize>) -> f64 {
        const BATCH: u64 = 64;
        let began = now();
        let gap = 1_000_000_000 / each_second;
        let mut due = began;
        for first in (1..=launches).step_by(BATCH as usize) {
            // Time that was lost to another process is not made up in a burst.
            due = due.after(BATCH * gap).max(Time(now().0.saturating_sub(BATCH * gap)));
            while now() < due {}
            let mut held = HELD.lock().unwrap();
            for launch in first..(first + BATCH).min(launches + 1) {
                let kernel = self.launch(launch, due.after((launch - first) * gap));
                held.extend(buffer.map(|_| kernel));
            }
            if buffer.is_some_and(|buffer| held.len() >= buffer) {
                for kernel in held.drain(..) {
                    self.session.device_event(kernel);
                }
            }
        }
        launches as f64 / (now().since(began) as f64 / 1e9)
    }

    /// The median nanoseconds of a call, in bursts that the recorder drains as they come.
    fn nanoseconds_a_call(&mut self) -> f64 {
        const BURST: u64 = 4000;
        let mut bursts = Vec::from_iter((0..300).map(|burst| {
            std::thread::sleep(Duration::from_millis(2));
            let start = now();
            let began = Instant::now();
            for place in 1..=BURST {
                self.launch(burst * BURST + place, start.after(place * 100));
            }
            began.elapsed().as_nanos() as f64 / BURST as f64
        }));
        bursts.sort_by(f64::total_cmp);
        bursts[bursts.len() / 2]
    }
}

fn deliver(session: &Session) {
    for kernel in HELD.lock().unwrap().drain(..) {
        session.device_event(kernel);
    }
}

/// Uploads 64 MiB at a time, and gives when it began.
fn upload(session: &Session, kind: &str, blocks: u64) -> f64 {
    const BLOCKS: usize = 64;
    let mut random = fastrand::Rng::with_seed(1);
    let word = |_| match kind {
        "weights" => ((0..4).map(|_| random.f32() - 0.5).sum::<f32>() / 20.0).to_le_bytes(),
        _ => random.u32(..).to_le_bytes(),
    };
    let mut data = Vec::from_iter((0..BLOCKS * BLOCK_BYTES / 4).flat_map(word));
    let began = seconds();
    for round in 0..blocks / BLOCKS as u64 {
        if kind != "repeated" {
            for block in data.chunks_mut(BLOCK_BYTES) {
                block[..8].copy_from_slice(&round.to_le_bytes());
            }
        }
        session.op(Upload { order: session.next_order(), data: Payload::Inline(&data), ..Upload::default() });
    }
    began
}

pub fn run(words: &[&str]) -> f64 {
    let session = gpureel_session::attach().expect("the guest is being recorded");
    let mut launcher = Launcher::new(session);
    let number = |word: &str| word.parse().unwrap();
    match *words {
        ["cost"] => launcher.nanoseconds_a_call(),
        ["calls", count, pace] => launcher.at_pace(number(count), number(pace), None),
        ["launches", count, pace] => launcher.at_pace(number(count), number(pace), Some(KERNELS_A_BUFFER)),
        ["exit", count, pace] => {
            launcher.at_pace(number(count), number(pace), Some(usize::MAX));
            seconds()
        }
        ["upload", kind, blocks] => upload(session, kind, number(blocks)),
        _ => panic!("there is no guest {words:?}"),
    }
}
