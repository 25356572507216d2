//! Answers in the replay's place when its thread cannot: the GPU hangs, or the driver is about to abort.

use std::fs::File;
use std::io::BufWriter;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use gpureel_analysis::Labels;
use gpureel_format::Reel;
use gpureel_replay::{Options, Part, Plan, Progress, RecordedKernels, Report};
use gpureel_reports::units;
use rustix::process::{self, Signal};

use crate::protocol::TaskResult;
use crate::{Error, Result};

/// Takes the worker's first answer, from whichever thread has one.
pub struct AnswerFile(Mutex<Option<File>>);

impl AnswerFile {
    pub fn new(file: File) -> AnswerFile {
        AnswerFile(Mutex::new(Some(file)))
    }

    pub fn send(&self, answer: &Result<TaskResult>) {
        // The lock is held until the answer is whole, so that no other thread kills the process before then.
        let mut unanswered = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = unanswered.take() {
            // The runner takes a missing answer for a crash.
            let _ = serde_json::to_writer(BufWriter::new(file), answer);
        }
    }

    /// A driver that hangs or has faulted may never let the process exit in the usual way.
    fn send_and_die(&self, answer: &Result<TaskResult>) {
        self.send(answer);
        let _ = process::kill_process(process::getpid(), Signal::KILL);
    }
}

/// What a thread needs in order to report on a replay that another thread runs.
pub struct Watchdog {
    pub reel: Reel,
    pub plan: Plan,
    pub options: Options,
    pub progress: Arc<Progress>,
    pub answer_file: Arc<AnswerFile>,
    pub began: Instant,
}

impl Watchdog {
    /// Answers with a verdict of `faulted`, and ends the process.
    pub fn report_fault(&self, fault: String, stuck_launch: Option<u64>) {
        let launches = self.progress.launches();
        let elapsed_ns = self.began.elapsed().as_nanos() as u64;
        let answer = Report::of_plan(&self.reel, &self.plan, self.options.part).map(|planned| {
            let fault = Some(fault);
            let report =
                Report { executed: true, launches, checks: 0, fault, stuck_launch, elapsed_ns, ..planned };
            TaskResult::Replayed(report.concluded(&self.reel, &self.plan, &self.options).into())
        });
        self.answer_file.send_and_die(&answer.map_err(Error::from));
    }

    /// Waits until the replay has begun and then made no progress for `timeout`. It then answers, and ends the process.
    pub fn watch(&self, timeout: Duration) {
        let mut steps = 0;
        let mut last_progress = Instant::now();
        while steps == 0 || last_progress.elapsed() < timeout {
            thread::sleep(timeout.min(Duration::from_secs(1)) / 8);
            let steps_now = self.progress.steps();
            if steps_now != steps {
                steps = steps_now;
                last_progress = Instant::now();
            }
        }
        if !self.options.follow {
            return self.answer_file.send_and_die(&Err(Error::Hung));
        }
        let stuck_launch = self.progress.oldest_unfinished();
        let time = units::duration(timeout.as_nanos() as u64);
        let fault = match stuck_launch {
            Some(launch) => {
                format!("launch {launch}{} did not end within {time}", self.kernel_clause(launch))
            }
            None => format!("nothing ended for {time}, and no kernel was running"),
        };
        self.report_fault(fault, stuck_launch);
    }

    /// `, of KERNEL,`, or nothing if the capture's events do not name the launch's kernel.
    fn kernel_clause(&self, launch: u64) -> String {
        let part = Part { first_launch: launch, last_launch: launch, stream: None };
        let kernels =
            RecordedKernels::of(&self.reel, self.plan.process, part, None).unwrap_or_default().kernels;
        let labels = Labels::new(&self.reel);
        kernels.first().map_or_else(String::new, |&(name, _)| format!(", of {},", labels.demangled(name)))
    }
}
