//! The recorder process.
//!
//! ```text
//! listener ──▶ collector ──▶ backlog ──▶ transcriber ──▶ file
//! ```
//!
//! Each stage has a thread. The collector only copies, so a slow disk or a large payload fills the
//! backlog before it fills any ring. The heartbeat has a thread too: a guest is to wait for a recorder
//! that is busy, and to give up only on one that is dead.

mod backlog;
mod call_filter;
mod collector;
mod compiled;
mod devices;
mod drift;
mod host;
mod join;
mod listener;
mod names;
mod output;
mod payloads;
mod process;
pub(crate) mod procfs;
mod size_limit;
mod snapshots;
mod spool;
mod stacks;
mod symbols;
mod transcriber;
mod watermark;

use std::io::{self, BufRead, BufReader};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use gpureel_format::Time;
use rustix::time::ClockId;

use self::backlog::Backlog;
use self::collector::{Collector, Notice};
use self::listener::Listener;
use self::output::Output;
use crate::protocol::{self, Answer, News, RecordingJob, Report};

const PROGRESS_PERIOD: Duration = Duration::from_millis(100);

/// The clock that the guests use.
#[derive(Clone, Copy)]
struct Clock {
    origin: u64,
}

impl Clock {
    fn start() -> Clock {
        Clock { origin: Clock { origin: 0 }.now().0 }
    }

    fn now(self) -> Time {
        let now = rustix::time::clock_gettime(ClockId::Monotonic);
        Time((now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64).saturating_sub(self.origin))
    }
}

/// Tells the supervisor, if it is still there.
fn tell(message: &impl serde::Serialize) {
    let _ = protocol::send(io::stdout().lock(), message);
}

fn announce(news: News) {
    tell(&Report::News(news));
}

/// Is the recorder, from the supervisor's job on stdin to a finished file. The process must have opened
/// nothing yet.
pub fn serve() -> io::Result<()> {
    let mut orders = BufReader::new(io::stdin());
    let job: RecordingJob = protocol::receive(&mut orders).ok_or_else(|| {
        io::Error::other("this subcommand is for gpureel's own use; run `gpureel trace` instead")
    })?;
    detach_from_program();

    let clock = job.origin.map_or_else(Clock::start, |origin| Clock { origin });
    let settings = job.options.settings(clock.origin);
    let (listener, output) =
        match Listener::open(settings).and_then(|listener| Ok((listener, Output::reserve(&job)?))) {
            Ok(opened) => opened,
            Err(refusal) => {
                tell(&Answer::Err(refusal));
                return Ok(());
            }
        };
    tell(&Answer::Ok(output.ready(listener.name().into())));

    let (notify, notices) = mpsc::channel();
    let backlog = Arc::new(Backlog::default());
    listener.admit_guests(clock, notify.clone());
    thread::spawn(move || relay_orders(orders, &notify));
    thread::spawn({
        let backlog = backlog.clone();
        move || report_progress(&backlog)
    });
    thread::spawn({
        let backlog = backlog.clone();
        move || Collector::new(clock, &backlog).run(&notices)
    });
    tell(&Report::Done(transcriber::transcribe(&job, clock, output, &backlog)));
    Ok(())
}

/// Cuts the last ties to the program's surroundings.
fn detach_from_program() {
    // Whoever reads a pipe that the program inherited is not to wait for the recorder as well.
    for descriptor in procfs::open_descriptors().into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet. One of these was the listing's own,
        // and closing it again does nothing.
        unsafe { libc::close(descriptor) };
    }
    // A job scheduler sends SIGTERM to every process at once; the recorder ends when the program has.
    // A limit on file sizes is to be an error, like a full disk.
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGINT, libc::SIGXFSZ] {
        // SAFETY: ignoring a signal runs no code.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    // Batches come and go by the megabyte, and memory that is given back has to be faulted in again.
    #[cfg(target_env = "gnu")]
    for (limit, bytes) in [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 128 << 20)] {
        // SAFETY: `mallopt` takes only integers, and no other thread exists yet to race with it.
        unsafe { libc::mallopt(limit, bytes) };
    }
    // With one thread dead and the heartbeat alive, a capture would wait for ever.
    std::panic::set_hook(Box::new(|panic| {
        let panic = panic.to_string().replace('\n', " ");
        announce(News::Failure(format!("the recorder met a bug in gpureel; please report it: {panic}")));
        std::process::exit(101);
    }));
}

fn relay_orders(mut orders: impl BufRead, notify: &Sender<Notice>) {
    // Sending fails only once the collector has finished.
    while let Some(order) = protocol::receive(&mut orders) {
        let _ = notify.send(Notice::Order(order));
    }
    let _ = notify.send(Notice::SupervisorGone);
}

fn report_progress(backlog: &Backlog) {
    let mut reported = 0;
    loop {
        thread::sleep(PROGRESS_PERIOD);
        let bytes = backlog.bytes_awaited();
        if std::mem::replace(&mut reported, bytes) != bytes {
            announce(News::Backlog(bytes));
        }
    }
}
