//! The worker's own part, and its watchdog.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use gpureel_format::fact::Vendor;
use gpureel_format::{ProcessId, Reel};
use gpureel_replay::{
    Backend, BackendError, Debugger, Error, Part, Plan, Progress, Recorded, Replay, Report,
};
use rustix::process::{self, Signal};

use super::{Answer, Done, Failure, Job, Task, step};
use crate::status::Status;
use crate::units;

/// Takes the first answer, from whichever thread has one.
struct Outbox(Mutex<Option<File>>);

impl Outbox {
    fn send(&self, answer: &Answer) {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // The command takes a missing answer for a crash.
        let _ = file.take().map(|file| serde_json::to_writer(BufWriter::new(file), answer));
    }

    /// A driver that is stuck or has faulted may never let the process exit in the usual way.
    fn send_and_die(&self, answer: &Answer) {
        self.send(answer);
        let _ = process::kill_process(process::getpid(), Signal::KILL);
    }
}

/// What another thread needs in order to answer in the replay's place.
struct Witness {
    reel: Reel,
    plan: Plan,
    job: Job,
    progress: Arc<Progress>,
    outbox: Arc<Outbox>,
    began: Instant,
}

impl Witness {
    fn faulted(&self, fault: String, stuck_launch: Option<u64>) {
        let Witness { reel, plan, job, .. } = self;
        let (launches, elapsed_ns) = (self.progress.launches(), self.began.elapsed().as_nanos() as u64);
        let report = Report::of_plan(reel, plan, job.options.part).map(|planned| Report {
            executed: true,
            launches,
            checks: 0,
            fault: Some(fault),
            stuck_launch,
            elapsed_ns,
            ..planned
        });
        self.outbox.send_and_die(
            &report
                .map(|it| Done::Replayed(it.concluded(reel, plan, &job.options).into()))
                .map_err(Into::into),
        );
    }

    fn watch(&self, patience: Duration) {
        let (mut steps, mut since) = (0, Instant::now());
        while steps == 0 || since.elapsed() < patience {
            thread::sleep(patience.min(Duration::from_secs(1)) / 8);
            if std::mem::replace(&mut steps, self.progress.steps()) != steps {
                since = Instant::now();
            }
        }
        if !self.job.options.follow {
            return self.outbox.send_and_die(&Err(Failure::Stuck));
        }
        let (stuck, time) = (self.progress.oldest_unfinished(), units::duration(patience.as_nanos() as u64));
        let fault = stuck.map_or_else(
            || format!("nothing ended for {time}, and no kernel was running"),
            |launch| format!("launch {launch}{} did not end within {time}", self.name_of(launch)),
        );
        self.faulted(fault, stuck);
    }

    fn name_of(&self, launch: u64) -> String {
        let part = Part { first_launch: launch, last_launch: launch, stream: None };
        let kernels = Recorded::of(&self.reel, self.plan.process, part, None).unwrap_or_default().kernels;
        let labels = gpureel_analysis::Labels::new(&self.reel);
        kernels.first().map_or_else(String::new, |&(name, _)| format!(", of {},", labels.demangled(name)))
    }

    fn work(self: &Arc<Self>, backend: impl Backend) -> Answer {
        let Witness { reel, plan, job, .. } = &**self;
        if let Some((patience, witness)) = job.patience.zip(Some(self.clone())) {
            thread::spawn(move || witness.watch(patience));
        }
        let (swaps, progress) = (job.swaps.clone(), self.progress.clone());
        if matches!(job.task, Task::Replay | Task::Step) {
            let mut replay = Replay::new(reel, plan, (job.options, swaps), backend, progress)?;
            if let Some(checks) = job.host_writes.clone() {
                replay.know_host_writes(checks);
            }
            match job.task {
                Task::Step => step::converse(reel, &mut replay)?,
                _ => while replay.advance(|_| ())? {},
            }
            return Ok(Done::Replayed(replay.finish()?.into()));
        }

        let (debugger, labels) =
            (Debugger::new(reel, plan, swaps, backend, progress)?, gpureel_analysis::Labels::new(reel));
        let done = match &job.task {
            &Task::Survey(search) => debugger.survey(search).map(Done::Surveyed),
            Task::Examine(search, stretches) => {
                debugger.examine(*search, stretches, |name| labels.demangled(name).into()).map(Done::Examined)
            }
            &Task::Time { launch, runs, is_cold } => debugger.time(launch, runs, is_cold).map(Done::Timed),
            Task::Count { launches, metrics } => debugger.count(*launches, metrics).map(Done::Counted),
            Task::Extract { launch, whole, file } => {
                // The command has made it, and removes it if it is interrupted.
                let file = File::options().write(true).truncate(true).open(file);
                let file = file.map_err(|error| Failure::BadInput(error.to_string()))?;
                debugger.extract(*launch, *whole, BufWriter::new(file)).map(Done::Extracted)
            }
            Task::Replay | Task::Step => unreachable!("a replay has been seen to"),
        };
        if let Err(Error::Backend(BackendError::Fault(fault))) = &done {
            self.faulted(fault.clone(), None);
        }
        Ok(done?)
    }
}

pub fn serve(job: &Path, file: &Path, answer: &Path) -> anyhow::Result<ExitCode> {
    let job: Job = serde_json::from_slice(&std::fs::read(job)?)?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let outbox = Arc::new(Outbox(Mutex::new(Some(File::options().write(true).open(answer)?))));
    outbox.send(&work(job, file, outbox.clone()));
    Ok(Status::Fine.into())
}

fn work(job: Job, file: &Path, outbox: Arc<Outbox>) -> Answer {
    let reel =
        gpureel_formats::import::open(file).map_err(|error| Failure::BadInput(error.to_string()))?.reel;
    let mut plan = Plan::new(&reel, ProcessId(job.process))?;
    if job.moves_host_memory {
        plan.move_host_memory();
    }
    let witness =
        Arc::new(Witness { reel, plan, job, progress: Arc::default(), outbox, began: Instant::now() });
    let Witness { reel, plan, .. } = &*witness;
    match plan.vendor {
        Vendor::Nvidia => witness.work(gpureel_cuda::Cuda::open(&plan.addresses).map_err(Error::Backend)?),
        Vendor::Amd => {
            let told = witness.clone();
            let on_fault = Arc::new(move |fault: &str| told.faulted(fault.into(), None));
            let backend = gpureel_rocm::Rocm::open(&plan.addresses, super::recorded_hip(reel), on_fault);
            witness.work(backend.map_err(Error::Backend)?)
        }
        Vendor::Unknown => {
            Err(Failure::NotHere("its GPU is of a vendor that this gpureel does not know; upgrade it".into()))
        }
    }
}
