//! Starts workers on one capture, and waits for their answers.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use gpureel_format::Reel;
use gpureel_format::fact::Vendor;
use gpureel_output::drafts;
use gpureel_replay::searches::{self, Findings, SearchResult};
use gpureel_replay::{Contents, Counted, Extract, Options, Plan, Report};
use gpureel_ring::handover::SOCKET_VARIABLE;
use serde_json::Value;

use crate::injected::{self, Environment};
use crate::meter::Meter;
use crate::protocol::{Task, TaskResult, WorkOrder};
use crate::worker::recorded_hip;
use crate::worker_output::WorkerOutput;
use crate::{BufferRequest, Error, ReplayJob, Result, SimulatedGpus, TimingRequest};

/// How many workers are tried while addresses clash. A capture that fills a large GPU clashes about one time in five.
pub(crate) const ATTEMPTS: u32 = 12;
/// After this many clashes, which are unlikely to be chance, host buffers give up their recorded addresses.
const ATTEMPTS_WITH_HOST_ADDRESSES: u32 = 4;
/// A counted launch is run once for each pass, and all memory is saved and restored around it.
const COUNTING_SLOWDOWN: u32 = 30;
const MOST_SIMULATED_GPUS: usize = 8;
const INTERRUPT_POLL: Duration = Duration::from_millis(2);

/// How workers are started.
pub struct Launcher<'a> {
    /// The `gpureel` command of this version, whose hidden subcommand `replay-worker` calls [`serve`](crate::serve).
    pub command: PathBuf,
    /// Whether a worker shares this process's terminal and directory. If not, what its kernels and its driver print or
    /// dump is thrown away.
    pub shares_terminal: bool,
    /// Takes each line of commentary.
    pub say: Box<dyn Fn(&str) + 'a>,
}

/// What came of reading a buffer.
pub enum BufferRead {
    /// Its contents, and the tensor that they begin in.
    Bytes(Vec<u8>, Option<Box<gpureel_analysis::TensorPlace>>),
    /// The replay did not stop at the launch, because it faulted first or has no such launch.
    LaunchNotReached(Box<Report>),
}

/// Runs jobs on one capture, each in a new worker.
pub struct Runner<'a> {
    launcher: Launcher<'a>,
    file: &'a Path,
    reel: &'a Reel,
    /// What is added to each worker's environment.
    pub environment: Environment,
    /// Where a trace of each worker goes, if they are traced.
    pub trace: Option<PathBuf>,
    /// Whether the workers run only part of what the program did, which their trace has to say.
    pub is_windowed: bool,
    meter: Option<Meter>,
    /// With a meter, what workers print passes through this.
    output: RefCell<WorkerOutput>,
}

impl<'a> Runner<'a> {
    /// `reel` has been read from `file`. A `simulated` machine is given the same GPUs as the capture has.
    pub fn new(launcher: Launcher<'a>, file: &'a Path, reel: &'a Reel, simulated: bool) -> Result<Self> {
        let devices = &reel.facts().devices;
        let mut environment = Environment::new();
        if simulated && let Some(device) = devices.first() {
            let name = reel.text(device.architecture);
            let architecture = name.parse().map_err(|_| {
                Error::Unavailable(format!(
                    "it needs a GPU of architecture {name}, which cannot be simulated; replay it on one, without --sim"
                ))
            })?;
            let count = devices.len().min(MOST_SIMULATED_GPUS) as u32;
            environment = SimulatedGpus { architecture, count }.environment()?;
        }
        if devices.iter().any(|device| device.vendor == Vendor::Amd) {
            injected::preload(&mut environment, &injected::unpack(&injected::ROCM_MMAP)?);
            environment.extend(gpureel_rocm::WORKER_VARIABLES.map(|(name, value)| (name, value.into())));
            if let Some(why) = recorded_hip(reel).passed_over() {
                (launcher.say)(&why);
            }
        }
        let is_windowed = reel.facts().omissions.iter().any(|omission| omission.windowed);
        Ok(Runner {
            launcher,
            file,
            reel,
            environment,
            trace: None,
            is_windowed,
            meter: None,
            output: RefCell::default(),
        })
    }

    /// For work of several replays. If a user is watching, it says every few seconds how far it has come, and passes on each of
    /// its workers' messages once.
    pub fn with_progress(self, plan: &Plan) -> Self {
        let meter = self.launcher.shares_terminal.then(|| Meter::new(plan.launches, Instant::now()));
        Runner { meter, ..self }
    }

    /// Replays, and compares the results. A fault is a verdict, and no error.
    pub fn replay(&self, job: ReplayJob) -> Result<Report> {
        self.run_to_verdict(job, Task::Replay)
    }

    /// Replays one operation at a time, as the worker's [`Prompt`](crate::Prompt) directs. It has stdin and stdout.
    pub fn step(&self, job: ReplayJob) -> Result<Report> {
        self.run_to_verdict(one_at_a_time(job), Task::Step)
    }

    /// Replays up to a launch, and reads memory.
    pub fn read_buffer(&self, job: ReplayJob, request: BufferRequest) -> Result<BufferRead> {
        let contents = drafts::scratch()?;
        let output = path::absolute(contents.path())?.into();
        match self.run(one_at_a_time(job), Task::ReadBuffer { request, output })? {
            TaskResult::BufferWritten(tensor) => Ok(BufferRead::Bytes(fs::read(contents.path())?, tensor)),
            TaskResult::Replayed(report) => Ok(BufferRead::LaunchNotReached(report)),
            other => Err(other.into_error()),
        }
    }

    /// Gives the nanoseconds of each run of one launch.
    pub fn time(&self, job: ReplayJob, request: TimingRequest) -> Result<Vec<u64>> {
        match self.run(job, Task::Time(request))? {
            TaskResult::Timed(times_ns) => Ok(times_ns),
            other => Err(other.into_error()),
        }
    }

    /// Reads hardware counters over some launches, or with none given over the first of each kernel and shape.
    pub fn count(
        &self,
        job: ReplayJob,
        launches: Option<(u64, u64)>,
        metrics: Vec<String>,
    ) -> Result<Vec<Counted>> {
        match self.run(job.slowed_by(COUNTING_SLOWDOWN), Task::Count { launches, metrics })? {
            TaskResult::Counted(counted) => Ok(counted),
            other => Err(other.into_error()),
        }
    }

    /// Writes a capture of one launch into `output`, which exists.
    pub fn extract(&self, job: ReplayJob, launch: u64, contents: Contents, output: &Path) -> Result<Extract> {
        match self.run(job, Task::Extract { launch, contents, output: path::absolute(output)?.into() })? {
            TaskResult::Extracted(extract) => Ok(extract),
            other => Err(other.into_error()),
        }
    }

    /// Carries out a search, with as many workers in turn as it asks for. The arguments are its [`searches::Context`].
    pub fn search(
        &self,
        plan: &Plan,
        search: &searches::Entry,
        launches: (u64, u64),
        flags: &BTreeMap<&'static str, String>,
        instrument: searches::Instrument<'_>,
    ) -> Result<Findings> {
        let workers = SearchWorkers { runner: self, job: ReplayJob::new(self.reel, plan)? };
        let context =
            searches::Context { reel: self.reel, plan, launches, flags, workers: &workers, instrument };
        (search.run)(&context).map_err(of_search)
    }

    /// Carries out `find difference` on an old capture and a new one.
    pub fn difference(captures: [(&Runner<'_>, &Plan); 2], tolerance: Option<f64>) -> Result<Findings> {
        let [old, new] = captures
            .map(|(runner, plan)| ReplayJob::new(runner.reel, plan).map(|job| SearchWorkers { runner, job }));
        let workers = [old?, new?];
        let flags = BTreeMap::new();
        let contexts = [0, 1].map(|side| {
            let (runner, plan) = captures[side];
            searches::Context {
                reel: runner.reel,
                plan,
                launches: (1, u64::MAX),
                flags: &flags,
                workers: &workers[side],
                instrument: searches::NO_INSTRUMENT,
            }
        });
        let scratch = [drafts::scratch()?, drafts::scratch()?];
        let [old_path, new_path] = scratch.each_ref().map(|file| path::absolute(file.path()));
        searches::difference::find(contexts.each_ref(), [&old_path?, &new_path?], tolerance)
            .map_err(of_search)
    }

    fn run_to_verdict(&self, job: ReplayJob, task: Task) -> Result<Report> {
        match self.run(job, task)? {
            TaskResult::Replayed(report) => Ok(*report),
            other => Err(other.into_error()),
        }
    }

    /// Starts workers until one gives an answer that another try would not change.
    fn run(&self, job: ReplayJob, task: Task) -> Result<TaskResult> {
        let mut order = WorkOrder { job, task, moves_host_memory: false, progress_file: None };
        let mut clashes = 0;
        loop {
            order.moves_host_memory = clashes >= ATTEMPTS_WITH_HOST_ADDRESSES;
            match self.run_worker(&mut order) {
                Err(Error::AddressTaken(_)) if clashes + 1 < ATTEMPTS => clashes += 1,
                // Another HIP than the program's may not load its code, and a library's user has heard nothing of that yet.
                Err(Error::Unavailable(why)) => {
                    let causes = [why].into_iter().chain(recorded_hip(self.reel).passed_over());
                    return Err(Error::Unavailable(Vec::from_iter(causes).join("; ")));
                }
                Err(Error::Hung) if !order.job.options.follow && matches!(order.task, Task::Replay) => {
                    (self.launcher.say)(
                        "the replay makes no progress; running it again, and following each launch",
                    );
                    order.job.options.follow = true;
                }
                answer => return answer,
            }
        }
    }

    fn run_worker(&self, order: &mut WorkOrder) -> Result<TaskResult> {
        let progress_file = drafts::scratch()?;
        if let Some(meter) = &self.meter {
            meter.begin_replay();
            order.progress_file = Some(path::absolute(progress_file.path())?.into());
        }
        let answer_file = drafts::scratch()?;
        let order_file = drafts::scratch()?;
        order_file.as_file().write_all(&serde_json::to_vec(order).map_err(io::Error::from)?)?;

        let mut worker = self.worker_command()?;
        for file in [order_file.path(), self.file, answer_file.path()] {
            worker.arg(path::absolute(file)?);
        }
        let private_directory = if self.launcher.shares_terminal { None } else { Some(tempfile::tempdir()?) };
        let printed = drafts::scratch()?;
        if let Some(directory) = &private_directory {
            worker.current_dir(directory).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        } else if self.meter.is_some() {
            worker
                .stdin(Stdio::null())
                .stdout(printed.as_file().try_clone()?)
                .stderr(printed.as_file().try_clone()?);
        } else if !matches!(order.task, Task::Step) {
            // Kernels can print, and stdout is kept for the verdict.
            worker.stdin(Stdio::null()).stdout(io::stderr());
        }
        let status = wait_unless_interrupted(worker.spawn()?, || {
            if let Some(line) =
                self.meter.as_ref().and_then(|it| it.line(Instant::now(), progress_file.as_file()))
            {
                (self.launcher.say)(&line);
            }
        })?;
        for line in self.output.borrow_mut().new_lines(&String::from_utf8_lossy(&fs::read(printed.path())?)) {
            (self.launcher.say)(line);
        }

        serde_json::from_slice(&fs::read(answer_file.path())?).unwrap_or_else(|_| {
            let status = status.map_or("its status is unknown".into(), |status| status.to_string());
            Err(Error::Unavailable(format!(
                "the replay crashed ({status}); the driver's own message above may say why"
            )))
        })
    }

    /// The command line of a worker, up to its three files.
    fn worker_command(&self) -> io::Result<Command> {
        let mut worker = Command::new(&self.launcher.command);
        if let Some(trace) = &self.trace {
            worker.args(["trace", "--force", "--quiet"]).args(self.is_windowed.then_some("--windowed"));
            worker.arg("-o").arg(gpureel_recorder::naming::literal(&path::absolute(trace)?));
            worker.arg("--").arg(&self.launcher.command);
        }
        worker.args(["replay-worker", "--"]).envs(self.environment.iter().cloned());
        // A process that records itself has named our library as HSA's tool, and a replay is to have no tool.
        if env::var_os(SOCKET_VARIABLE).is_some_and(|socket| socket.is_empty()) {
            worker.env_remove("HSA_TOOLS_LIB");
        }
        Ok(worker)
    }
}

/// Makes a job serial, so that memory can be read between its operations, however long that takes.
fn one_at_a_time(job: ReplayJob) -> ReplayJob {
    ReplayJob { options: Options { serial: true, ..job.options }, timeout: None, ..job }
}

/// Kills the worker if this thread is interrupted. There is no status if the calling program reaps its children itself.
fn wait_unless_interrupted(mut worker: Child, meanwhile: impl Fn()) -> io::Result<Option<ExitStatus>> {
    loop {
        match worker.try_wait() {
            Ok(None) => thread::sleep(INTERRUPT_POLL),
            Ok(status) => return Ok(status),
            Err(_) => return Ok(None),
        }
        meanwhile();
        if let Err(interrupted) = gpureel_format::interrupt::check() {
            // It may have ended by itself meanwhile.
            let _ = worker.kill().and_then(|()| worker.wait());
            return Err(interrupted);
        }
    }
}

fn of_search(error: Box<dyn std::error::Error + Send + Sync>) -> Error {
    match error.downcast::<Error>() {
        Ok(from_worker) => *from_worker,
        Err(fault) if fault.is::<searches::PassFault>() => Error::Faulted(fault.to_string()),
        Err(other) => Error::BadInput(other.to_string()),
    }
}

struct SearchWorkers<'a> {
    runner: &'a Runner<'a>,
    job: ReplayJob,
}

impl searches::Workers for SearchWorkers<'_> {
    fn replay(&self, options: Options) -> SearchResult<Report> {
        Ok(self.runner.replay(ReplayJob { options, ..self.job.clone() })?)
    }

    fn run_pass(&self, search: &str, pass: Value) -> SearchResult<Value> {
        match self.runner.run(self.job.clone(), Task::SearchPass { search: search.into(), pass })? {
            TaskResult::SearchPass(result) => Ok(result),
            TaskResult::Replayed(report) => {
                let fault = report.fault.unwrap_or_default();
                Err(searches::PassFault { fault, launches: report.launches }.into())
            }
            other => Err(other.into_error().into()),
        }
    }
}
