//! What the user is told during a recording and at its end. All of it goes to stderr.

use gpureel_analysis::Replayability;
use gpureel_format::Reel;
use gpureel_recorder::{Finished, Mode, News, Outcome, RecordingJob};
use gpureel_reports::text::shell_word;
use gpureel_reports::units;
use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::terminal::say;

pub struct Commentary<'j> {
    job: &'j RecordingJob,
    simulated: bool,
    /// Whether the file is only there to be converted, and so is not worth naming.
    is_draft: bool,
    /// It draws itself only on a terminal.
    bar: Option<ProgressBar>,
}

impl<'j> Commentary<'j> {
    pub fn new(job: &'j RecordingJob, simulated: bool, is_draft: bool) -> Self {
        Commentary { job, simulated, is_draft, bar: None }
    }

    pub fn follow(&mut self, news: News) {
        let file = self.job.output.display();
        let message = match news {
            News::Backlog(0) => return self.clear_bar(),
            News::Backlog(bytes) => return self.show_backlog(bytes),
            News::Failure(message) => message,
            News::AwaitingSignal { to_start } => {
                format!(
                    "to {} recording: kill -USR1 {}",
                    if to_start { "start" } else { "stop" },
                    std::process::id()
                )
            }
            News::TakingSnapshots => format!("to save the recent past: kill -USR1 {}", std::process::id()),
            News::Snapshot { after_crash, written } => {
                let cause = if after_crash { "a child has died; " } else { "" };
                match written {
                    Ok(path) => format!("{cause}saved the recent past in {}", path.display()),
                    Err(why) => format!("{cause}cannot save the recent past beside {file}: {why}"),
                }
            }
            News::Full { bytes, is_disk } => {
                let limit = if is_disk { "all that the disk has room for" } else { "its --max-size" };
                format!(
                    "{file} is about to reach {}, {limit}; recording has stopped and the program runs on",
                    units::bytes(bytes)
                )
            }
            News::WriteFailed(why) if self.job.options.last_ns.is_some() => {
                format!("cannot write {file}: {why}; make room, or name another file with -o")
            }
            News::WriteFailed(why) => format!(
                "cannot write {file}: {why}; recording has stopped and the program runs on; \
                 make room, or name another file with -o"
            ),
            News::WaitingFor(pids) => format!(
                "the program has ended; waiting for {} (pid {}); Ctrl-C finishes the file now",
                units::counted(pids.len() as u64, "child", "children"),
                pids.iter().map(u32::to_string).collect::<Vec<_>>().join(", ")
            ),
        };
        self.clear_bar();
        say(message);
    }

    fn show_backlog(&mut self, bytes: u64) {
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("gpureel: writing {wide_bar} {bytes}/{total_bytes}");
            ProgressBar::new(bytes).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        });
        let total = bar.length().unwrap_or_default().max(bytes);
        bar.set_length(total);
        bar.set_position(total - bytes);
    }

    fn clear_bar(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    pub fn conclude(mut self, finished: &Finished) {
        self.clear_bar();
        let file = self.job.output.display();
        match finished {
            Finished::Recorded(outcome) => match outcome.file_bytes {
                Some(bytes) => self.summarise(outcome, bytes),
                None if outcome.kept_old_file => {
                    let why =
                        why_no_gpu(self.simulated).unwrap_or("the program failed before any GPU work".into());
                    say(format_args!(
                        "nothing was recorded, and {file} still holds what it held before: {why}"
                    ));
                }
                // The failure has been told, and is the reason.
                None if outcome.failed => {}
                None => {
                    let stale = std::fs::metadata(&self.job.output).is_ok_and(|file| file.len() > 0);
                    let stale = if stale {
                        format!(", and {file} still holds what it held before")
                    } else {
                        String::new()
                    };
                    say(format_args!("nothing was recorded{stale}: {}", why_no_calls(self.simulated)));
                }
            },
            Finished::RecorderDied { file_written: true } => {
                say(format_args!(
                    "the recorder was killed; {file} is incomplete, and holds what came before"
                ));
            }
            Finished::RecorderDied { file_written: false } => {
                say("nothing was recorded: the recorder was killed; record again");
            }
            Finished::Left => say(format_args!("the recorder is finishing {file} in the background")),
        }
    }

    fn summarise(&self, outcome: &Outcome, bytes: u64) {
        let wrote = format!("wrote {} ({}):", self.job.output.display(), units::bytes(bytes));
        let work = if self.job.options.host_only {
            format!("{}, and no device times", units::counted(outcome.launches, "launch", "launches"))
        } else {
            let kernels = units::counted(outcome.kernels, "kernel", "kernels");
            let fills =
                (outcome.fills > 0).then(|| format!(", {}", units::counted(outcome.fills, "fill", "fills")));
            format!(
                "{kernels}, {}{}",
                units::counted(outcome.copies, "copy", "copies"),
                fills.unwrap_or_default()
            )
        };
        let span_ns = outcome.shortened_to_ns.or(self.job.options.last_ns);
        let part = span_ns
            .map(|ns| format!("up to the last {} of a run with ", units::duration(ns)))
            .unwrap_or_default();
        say(format_args!("{} {part}{work}", if self.is_draft { "recorded" } else { &wrote }));
        if outcome.launches + outcome.kernels + outcome.copies + outcome.fills == 0
            && let Some(why) = why_no_gpu(self.simulated)
        {
            say(why);
        }
        if outcome.shortened_to_ns.is_some() {
            say("no more of the past fitted in the memory that --last may take; --drop-calls makes room");
        }
        if outcome.lost > 0 {
            let advice = if outcome.dropped > 0 { "; record again with a larger --ring-size" } else { "" };
            say(format_args!("lost {}{advice}", units::counted(outcome.lost, "event", "events")));
        }
        if outcome.incomplete {
            let why = if outcome.failed || outcome.is_full {
                "recording stopped early"
            } else {
                "a process was cut short"
            };
            say(format_args!("incomplete: {why}, and how much is missing is unknown"));
        }
        if outcome.has_zeroed {
            say(
                "some new device memory was zeroed, which can hide a read of unwritten memory; --no-zero leaves it as it is",
            );
        }
        let is_whole = !outcome.incomplete && outcome.obstacles.is_empty();
        let replays_in_part = || {
            Reel::open(&self.job.output)
                .is_ok_and(|reel| Replayability::of(&reel, None).refused_because.is_empty())
        };
        let is_replayable = self.job.options.mode == Mode::Capture && (is_whole || replays_in_part());
        for reason in &outcome.obstacles {
            say(format_args!(
                "{}: {reason}",
                if is_replayable { "replayable only up to a cut" } else { "not replayable" }
            ));
        }
        if self.is_draft {
            return;
        }

        let file = shell_word(&self.job.output.to_string_lossy());
        if is_replayable {
            let flag = if self.simulated { " --sim" } else { "" };
            say(format_args!("next: `gpureel summary {file}` or `gpureel replay{flag} {file}`"));
        } else {
            let subcommand = if self.job.is_instrumented { "memtrace" } else { "summary" };
            say(format_args!("next: `gpureel {subcommand} {file}`"));
        }
    }
}

fn why_no_gpu(simulated: bool) -> Option<String> {
    let why = if simulated { None } else { gpureel_runner::machine::why_no_gpu() }?;
    Some(format!("{why}; for a HIP program there is also --sim"))
}

fn why_no_calls(simulated: bool) -> String {
    const IDLE: &str =
        "the program never touched a GPU; check that it is set to use one, and keeps its environment";
    why_no_gpu(simulated).unwrap_or_else(|| IDLE.into())
}
