//! Turns the backlog into the file.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use gpureel_format::fact::{self, End, Ending, Omission, Watermark};
use gpureel_format::{ProcessId, Time};

use super::backlog::{Backlog, Delivery};
use super::call_filter::CallFilter;
use super::compiled::CompiledKernels;
use super::devices::Devices;
use super::listener::NewProcess;
use super::output::{Output, OutputClaim, Writer};
use super::process::Process;
use super::size_limit::SizeLimit;
use super::stacks::Modules;
use super::{Clock, announce, host, snapshots};
use crate::protocol::{Exit, News, Outcome, RecordingJob};

/// A killed recorder loses about this much of the past.
const FLUSH_PERIOD_NS: u64 = 1_000_000_000;
/// The most memory that the recent past takes, compressed.
const MOST_RECENT_BYTES: usize = 128 << 20;

/// The file, and what all processes share of it.
pub struct Transcript<'o> {
    pub writer: Writer<'o>,
    pub devices: Devices,
    pub modules: Modules,
    pub outcome: Outcome,
    pub capture: bool,
    pub host_only: bool,
    pub call_filter: CallFilter,
    pub compiled: CompiledKernels,
    /// Whether there is anything but facts. Until there is, the output is left alone.
    pub has_records: bool,
    /// Whether a call or the program itself has failed.
    pub has_error: bool,
    /// Whether the program's data is left out.
    pub no_data: bool,
    /// Each may be written only after the operations that it speaks for, and so after the next flush.
    pub watermarks: Vec<Watermark>,
    failures_told: HashSet<String>,
}

impl Transcript<'_> {
    fn has_gpu_work(&self) -> bool {
        let Outcome { launches, kernels, copies, fills, .. } = self.outcome;
        [launches, kernels, copies, fills].iter().any(|&count| count > 0)
    }

    /// Writes every record so far, and then the watermarks.
    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        if self.watermarks.is_empty() {
            return Ok(());
        }
        for watermark in self.watermarks.drain(..) {
            self.writer.fact(&watermark.into());
        }
        self.writer.flush()
    }

    /// Has the user told of a failure, once however many processes meet it.
    pub fn note_failure(&mut self, message: &str, told: bool) {
        self.outcome.failed = true;
        if self.failures_told.insert(message.into()) && !told {
            announce(News::Failure(message.into()));
        }
    }
}

/// Writes everything that the collector delivers.
pub fn transcribe(job: &RecordingJob, clock: Clock, mut output: Output, backlog: &Backlog) -> Outcome {
    let limit = job.options.is_capture().then(|| SizeLimit::new(job.options.max_bytes, output.file()));
    let (writer, claim) = output.begin();
    let mut transcript = Transcript {
        writer,
        devices: Devices::default(),
        modules: Modules::default(),
        outcome: Outcome::default(),
        capture: job.options.is_capture(),
        host_only: job.options.host_only,
        call_filter: CallFilter::new(job),
        compiled: CompiledKernels::new(job.options.wanted_details().operators),
        has_records: false,
        has_error: false,
        no_data: job.options.no_data,
        watermarks: Vec::new(),
        failures_told: HashSet::new(),
    };
    if let Some(span_ns) = job.options.last_ns {
        transcript.writer.keep_recent(span_ns, MOST_RECENT_BYTES);
    }
    host::describe(job, clock, &mut transcript.writer);
    let mut transcriber = Transcriber {
        transcript,
        claim,
        limit,
        processes: BTreeMap::new(),
        now: Time(0),
        flushed: None,
        rank: job.rank,
        has_begun: false,
    };

    let written = transcriber.run(job, backlog);
    let Transcriber { mut transcript, claim, processes, has_begun, .. } = transcriber;
    // A run that failed before any GPU work, as on a machine with no GPU, is not worth the loss of an old recording.
    let keeps_old_file =
        claim.has_old_file() && transcript.has_error && !transcript.has_gpu_work() && !job.keep_empty;
    let mut outcome = std::mem::take(&mut transcript.outcome);
    outcome.kept_old_file = keeps_old_file && transcript.has_records;
    let (finished, written) = match written {
        Ok(()) if !keeps_old_file && (transcript.has_records || job.keep_empty && has_begun) => {
            let closed = transcript.flush().and_then(|()| transcript.writer.finish());
            (true, closed.and_then(|_| claim.replace_old_file()))
        }
        written => (written.is_ok(), written),
    };
    if let Err(error) = written {
        announce(News::WriteFailed(error.to_string()));
        outcome.failed = true;
        outcome.incomplete = true;
        for mut process in processes.into_values() {
            process.dismiss();
        }
    }
    if !finished {
        discard(backlog);
    }
    Outcome { file_bytes: Some(output.written()).filter(|&bytes| bytes > 0), ..outcome }
}

/// Keeps the rings empty and turns new guests away, so that the program finishes unhindered.
fn discard(backlog: &Backlog) {
    loop {
        match backlog.take() {
            Delivery::Began(id, arrival) => Process::new(id, arrival.region).dismiss(),
            Delivery::Finished(..) => return,
            _ => {}
        }
    }
}

struct Transcriber<'o> {
    transcript: Transcript<'o>,
    claim: &'o mut OutputClaim,
    /// `None` for a trace.
    limit: Option<SizeLimit>,
    processes: BTreeMap<ProcessId, Process>,
    /// The collector's time, which lags the clock by the backlog.
    now: Time,
    flushed: Option<Time>,
    rank: Option<(u32, u32)>,
    /// Whether any process has come.
    has_begun: bool,
}

impl Transcriber<'_> {
    /// Runs until the last delivery, or until an error before it.
    fn run(&mut self, job: &RecordingJob, backlog: &Backlog) -> io::Result<()> {
        // A job's ranks die together, and one snapshot shows why.
        let mut awaits_crash = job.options.last_ns.is_some();
        loop {
            let transcript = &mut self.transcript;
            match backlog.take() {
                Delivery::Began(id, arrival) if transcript.outcome.is_full => {
                    Process::new(id, arrival.region).dismiss()
                }
                Delivery::Began(id, arrival) => self.begin(id, arrival),
                Delivery::Messages { process, messages, is_arena } => {
                    self.take(process, &messages, is_arena)?
                }
                Delivery::Drained { process, last_order_not_held } => {
                    if let Some(process) = self.processes.get_mut(&process) {
                        process.end_drain(last_order_not_held);
                    }
                }
                Delivery::Corrupt(id) => {
                    if let Some(process) = self.processes.get_mut(&id) {
                        process.distrust(transcript);
                    }
                }
                Delivery::Tick(now) => {
                    self.now = now;
                    self.processes.values_mut().try_for_each(|process| process.tick(now, transcript))?;
                }
                Delivery::Snapshot => self.snapshot(job, false),
                Delivery::Ended { process, time, cut_short } => {
                    let ended = self
                        .processes
                        .remove(&process)
                        .map(|process| process.end(time, cut_short, transcript));
                    if ended.unwrap_or(Ok(false))? && std::mem::take(&mut awaits_crash) {
                        self.now = self.now.max(time);
                        self.snapshot(job, true);
                    }
                }
                Delivery::Finished(time, exit) => {
                    let (ending, status) = match exit {
                        Exit::Status(status) => (Ending::Exited, status),
                        Exit::Signal(signal) => (Ending::Signalled, signal),
                        Exit::Unknown => (Ending::Unknown, 0),
                    };
                    transcript.has_error |= status != 0;
                    transcript.writer.fact(&End { time, ending, status }.into());
                    if job.options.last_ns.is_some() {
                        transcript.writer.flush()?;
                        transcript.outcome.shortened_to_ns = transcript.writer.recent_shortened_to();
                    }
                    return Ok(());
                }
            }
            self.flush_if_due(job)?;
        }
    }

    /// Writes a delivery's messages, as far as the size limit allows.
    fn take(&mut self, id: ProcessId, mut messages: &[u8], is_arena: bool) -> io::Result<()> {
        while !messages.is_empty()
            && let Some(process) = self.processes.get_mut(&id)
        {
            let Some(limit) = &mut self.limit else {
                return process.take(messages, is_arena, &mut self.transcript);
            };
            let (fitting, rest) = messages.split_at(limit.take_fitting(messages, &self.transcript.writer));
            messages = rest;
            if !fitting.is_empty() {
                process.take(fitting, is_arena, &mut self.transcript)?;
            } else if limit.has_unflushed() {
                self.flush()?;
            } else {
                announce(News::Full { bytes: limit.bytes(), is_disk: limit.is_from_disk() });
                let size_limit = limit.bytes();
                self.stop_at_limit(size_limit)?;
            }
        }
        Ok(())
    }

    fn stop_at_limit(&mut self, size_limit: u64) -> io::Result<()> {
        self.transcript.outcome.is_full = true;
        self.transcript.writer.fact(&Omission { size_limit, ..Omission::default() }.into());
        for process in std::mem::take(&mut self.processes).into_values() {
            process.end(self.now, true, &mut self.transcript)?;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        for process in self.processes.values_mut() {
            process.queue_watermark(&mut self.transcript);
        }
        self.transcript.flush()?;
        if let Some(limit) = &mut self.limit {
            limit.note_flush(self.transcript.writer.written());
        }
        Ok(())
    }

    fn begin(&mut self, id: ProcessId, NewProcess { identity, command, rank, time, region }: NewProcess) {
        let command = self.transcript.writer.intern(&command);
        let fact =
            fact::Process { id, pid: identity.pid, parent_pid: identity.parent_pid, command, attached: time };
        self.transcript.writer.fact(&fact.into());
        if let Some((rank, world_size)) = self.rank.or(rank) {
            self.transcript.writer.fact(&fact::Rank { process: id, rank, world_size }.into());
        }
        self.has_begun = true;
        self.processes.insert(id, Process::new(id, region));
    }

    fn snapshot(&mut self, job: &RecordingJob, after_crash: bool) {
        for process in self.processes.values_mut() {
            process.write_losses(&mut self.transcript);
        }
        let written = match self.transcript.has_records {
            true => snapshots::save(&mut self.transcript.writer, Path::new(&job.output), self.now),
            false => Err(io::Error::other("nothing has been recorded yet")),
        };
        let written = written.map(Into::into).map_err(|error| error.to_string());
        announce(News::Snapshot { after_crash, written });
    }

    /// The first record is written at once, so that from then on there is a file that opens.
    fn flush_if_due(&mut self, job: &RecordingJob) -> io::Result<()> {
        if self.transcript.has_records && self.flushed.is_none_or(|at| self.now.since(at) >= FLUSH_PERIOD_NS)
        {
            self.flushed = Some(self.now);
            // Facts outlast the recent past, so there one a second would grow without bound.
            if job.options.last_ns.is_none() {
                for process in self.processes.values_mut() {
                    process.write_losses(&mut self.transcript);
                }
            }
            self.flush()?;
            // With `--last`, nothing reaches the file before the end.
            if job.options.last_ns.is_none() && self.transcript.has_gpu_work() {
                self.claim.replace_old_file()?;
            }
        }
        Ok(())
    }
}
