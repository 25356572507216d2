//! Records a program, and reads and replays its file.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Gpu, Run, gpureel};

/// A file, and the run that made it.
pub struct Recording {
    pub run: Run,
    pub file: PathBuf,
    pub folder: TempDir,
}

impl Gpu {
    /// `subcommand` has its flags, separated by spaces.
    pub fn record(self, subcommand: &str, program: &Path, arguments: &[&str]) -> Recording {
        self.record_as(subcommand, program, "program", arguments)
    }

    /// Runs the program by a link of this name, which is gone when this returns.
    pub fn record_as(self, subcommand: &str, program: &Path, name: &str, arguments: &[&str]) -> Recording {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let copy = folder.path().join(name);
        let file = folder.path().join("run.reel");
        // A file that this process wrote could still be open in another thread's child, and so not run.
        fs::hard_link(program, &copy).unwrap();
        let flags = format!("{subcommand} --sim={} --sim-devices {} -o", self.architecture, self.devices);
        let run = Run::of(gpureel(&flags).arg(&file).arg(&copy).args(arguments));
        fs::remove_file(copy).unwrap();
        Recording { run: run.on(self), file, folder }
    }
}

impl Recording {
    #[track_caller]
    pub fn prints(self, stdout: &str) -> Recording {
        Recording { run: self.run.prints(stdout), ..self }
    }

    #[track_caller]
    pub fn passes(self) -> Recording {
        self.prints("ok\n")
    }

    /// Runs a subcommand on the file.
    pub fn then(&self, subcommand: &str) -> Run {
        Run::of(gpureel(subcommand).arg(&self.file))
    }

    #[track_caller]
    pub fn json(&self, subcommand: &str) -> Value {
        let run = self.then(&format!("{subcommand} --json"));
        serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run}\nafter {self}"))
    }

    /// The events of some kinds, with commas between them.
    pub fn events(&self, kinds: &str) -> Vec<Value> {
        serde_json::from_value(self.json(&format!("view --limit 0 --kind {kinds}"))["events"].take()).unwrap()
    }

    /// The calls whose names start so.
    pub fn calls(&self, start: &str) -> Vec<Value> {
        self.events("call").into_iter().filter(|call| text(&call["name"]).starts_with(start)).collect()
    }

    #[track_caller]
    pub fn has(&self, found: &Value, expected: Value) {
        for (key, value) in expected.as_object().unwrap() {
            assert!(found.get(key) == Some(value), "expected {key} to be {value} in {found}\nafter {self}");
        }
    }

    /// Checks that the file is whole, and gives its `info`.
    #[track_caller]
    pub fn whole(&self) -> Value {
        let info = self.json("info");
        // HIP's own kernels, which set up a heap or wait for a word, are no launches.
        let kernels = self
            .events("kernel")
            .into_iter()
            .filter(|kernel| !text(&kernel["name"]).starts_with("__amd_rocclr_"));
        self.has(&info, json!({"complete": true, "lost_events": 0, "launches": kernels.count()}));
        info
    }

    /// Replays it with some flags, and checks the verdict and its status.
    #[track_caller]
    pub fn replay(&self, flags: &str, verdict: &str) -> Value {
        let run = self.then(format!("replay --sim --json {flags}").trim_end());
        let status = ["identical", "differs faulted", "", "unverified"]
            .iter()
            .position(|known| known.contains(verdict));
        assert!(run.status.code() == status.map(|code| code as i32), "{run}\nafter {self}");
        let report = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run}\nafter {self}"));
        self.has(&report, json!({"verdict": verdict}));
        report
    }

    /// Checks that a subcommand fails with this status and these words, and prints no result.
    #[track_caller]
    pub fn refuses(&self, subcommand: &str, status: i32, words: &str) {
        let run = self.then(subcommand);
        assert!(
            run.status.code() == Some(status) && run.stdout.is_empty() && run.stderr.contains(words),
            "{run}"
        );
    }

    /// Checks that the replay has this verdict and runs each kernel that was traced, and gives its report.
    #[track_caller]
    pub fn replays_as(&self, verdict: &str) -> Value {
        assert!(self.run.status.success(), "{self}");
        let info = self.whole();
        self.has(&info, json!({"not_replayable_because": []}));
        let report = self.replay("", verdict);
        self.has(&report, json!({"launches": info["launches"]}));
        report
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.run.fmt(formatter)
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// One field of each event.
pub fn column(events: &[Value], key: &str) -> Value {
    events.iter().map(|event| event[key].clone()).collect()
}
