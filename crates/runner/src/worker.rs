//! The worker process: opens the vendor's backend, and carries out one task on it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use gpureel_analysis::Labels;
use gpureel_format::fact::Vendor;
use gpureel_format::{ProcessId, Reel};
use gpureel_replay::{Backend, BackendError, Debugger, Plan, Replay, Stepper, searches};
use rustix::process::{self, Signal};

use crate::protocol::{Task, TaskResult, WorkOrder};
use crate::watchdog::{AnswerFile, Watchdog};
use crate::{BufferRequest, Error, Result, meter};

/// Directs a stepped replay until its user has seen enough. It runs in the worker, and is the command line's to supply.
pub type Prompt = fn(&mut Stepper<'_>) -> gpureel_replay::Result<()>;

/// Is the worker: reads its order from one file, carries it out on a capture, and writes its answer into a third.
pub fn serve(order: &Path, capture: &Path, answer: &Path, prompt: Prompt) -> io::Result<()> {
    let order: WorkOrder = serde_json::from_slice(&fs::read(order)?)?;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let answer_file = Arc::new(AnswerFile::new(File::options().write(true).open(answer)?));
    answer_file.send(&open_and_run(order, capture, answer_file.clone(), prompt));
    Ok(())
}

/// What a capture says of the HIP that its program used.
pub(crate) fn recorded_hip(reel: &Reel) -> gpureel_rocm::RecordedHip<'_> {
    let library = reel.facts().libraries.iter().find(|library| reel.bytes(library.name) == b"HIP");
    library.map_or_else(Default::default, |library| gpureel_rocm::RecordedHip {
        path: reel.bytes(library.path),
        version: reel.bytes(library.version),
    })
}

fn open_and_run(
    order: WorkOrder,
    capture: &Path,
    answer_file: Arc<AnswerFile>,
    prompt: Prompt,
) -> Result<TaskResult> {
    let reel =
        gpureel_formats::import::open(capture).map_err(|error| Error::BadInput(error.to_string()))?.reel;
    let mut plan = Plan::new(&reel, ProcessId(order.job.process))?;
    if order.moves_host_memory {
        plan.move_host_memory();
    }
    let options = order.job.options;
    let watchdog = Arc::new(Watchdog {
        reel,
        plan,
        options,
        progress: Arc::default(),
        answer_file,
        began: Instant::now(),
    });
    let Watchdog { reel, plan, .. } = &*watchdog;
    match plan.vendor {
        Vendor::Nvidia => {
            let backend =
                gpureel_cuda::Cuda::open(&plan.addresses).map_err(gpureel_replay::Error::Backend)?;
            run(order, backend, &watchdog, prompt)
        }
        Vendor::Amd => {
            let reporter = watchdog.clone();
            let on_fault = Arc::new(move |fault: &str| reporter.report_fault(fault.into(), None));
            let backend = gpureel_rocm::Rocm::open(&plan.addresses, recorded_hip(reel), on_fault);
            run(order, backend.map_err(gpureel_replay::Error::Backend)?, &watchdog, prompt)
        }
        Vendor::Unknown => Err(Error::Unavailable(
            "its GPU is of a vendor that this gpureel does not know; upgrade it".into(),
        )),
    }
}

fn run<B: Backend>(
    order: WorkOrder,
    backend: B,
    watchdog: &Arc<Watchdog>,
    prompt: Prompt,
) -> Result<TaskResult> {
    let WorkOrder { job, task, progress_file, .. } = order;
    let Watchdog { reel, plan, progress, .. } = &**watchdog;
    if let Some(timeout) = job.timeout {
        let watchdog = watchdog.clone();
        thread::spawn(move || watchdog.watch(timeout));
    }
    if let Some(path) = progress_file {
        meter::publish(progress.clone(), File::options().write(true).open(path)?);
    }
    let labels = Labels::new(reel);
    let demangle = |name| labels.demangled(name).to_owned();
    let new_replay = |backend| {
        let mut replay =
            Replay::new(reel, plan, (job.options, job.swaps.clone()), backend, progress.clone())?;
        if let Some(checks) = job.host_writes.clone() {
            replay.know_host_writes(checks);
        }
        gpureel_replay::Result::Ok(replay)
    };
    let new_debugger = |backend| Debugger::new(reel, plan, job.swaps.clone(), backend, progress.clone());
    let verdict = |replay: Replay<'_, B>| replay.finish().map(|report| TaskResult::Replayed(report.into()));

    let result = match task {
        Task::Replay => {
            let mut replay = new_replay(backend)?;
            while replay.advance(|_| ())? {}
            verdict(replay)
        }
        Task::Step => {
            let mut replay = new_replay(backend)?;
            prompt(&mut Stepper::new(reel, &mut replay, &demangle)?)?;
            verdict(replay)
        }
        Task::ReadBuffer { request, output } => {
            let mut replay = new_replay(backend)?;
            let mut stepper = Stepper::new(reel, &mut replay, &demangle)?;
            stepper.run_to(request.launch)?;
            if stepper.last_launch() == request.launch {
                let tensor = write_buffer(&mut stepper, &request, open_output(&output)?)?;
                Ok(TaskResult::BufferWritten(tensor.map(Box::new)))
            } else {
                verdict(replay)
            }
        }
        Task::SearchPass { search, pass } => {
            searches::run_pass(&search, pass, new_debugger(backend)?, &demangle).map(TaskResult::SearchPass)
        }
        Task::Time(request) => new_debugger(backend)?
            .time(request.launch, request.runs, request.is_cold, &demangle)
            .map(TaskResult::Timed),
        Task::Count { launches, metrics } => {
            new_debugger(backend)?.count(launches, &metrics).map(TaskResult::Counted)
        }
        Task::Extract { launch, contents, output } => new_debugger(backend)?
            .extract(launch, &contents, open_output(&output)?)
            .map(TaskResult::Extracted),
    };
    if let Err(gpureel_replay::Error::Backend(BackendError::Fault(fault))) = &result {
        watchdog.report_fault(fault.clone(), None);
    }
    Ok(result?)
}

/// The runner's process has made the file, and removes it if it is interrupted.
fn open_output(path: &OsStr) -> io::Result<BufWriter<File>> {
    File::options().write(true).truncate(true).open(path).map(BufWriter::new)
}

fn write_buffer(
    stepper: &mut Stepper<'_>,
    request: &BufferRequest,
    mut output: impl Write,
) -> Result<Option<gpureel_analysis::TensorPlace>> {
    let name = &request.name;
    let gpureel_replay::NamedMemory { mut range, tensor } =
        stepper.find_buffer(name).ok_or_else(|| Error::BadInput(format!("{name} is in no buffer")))?;
    // A size that is given may pass the end of the buffer: a tensor can run on from one mapping into the next.
    if let Some(bytes) = request.bytes {
        range.end = range.start.saturating_add(bytes);
    }
    let mut written = Ok(());
    stepper.read(range, |piece| {
        if written.is_ok() {
            written = output.write_all(piece);
        }
    })?;
    written.and_then(|()| output.flush())?;
    Ok(tensor)
}
