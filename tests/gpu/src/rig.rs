//! One test's folder, and the commands that it runs there.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The file that each test records to.
pub const FILE: &str = "run.reel";

/// A test cannot run here, for this reason.
#[derive(Debug)]
pub struct Skip(pub String);

impl fmt::Display for Skip {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Skip {}

#[derive(Clone)]
pub struct Rig {
    /// The suite's own folder.
    pub home: PathBuf,
    pub folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

/// How a command went.
pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Fails unless it exited with `status`.
    pub fn exited(self, status: i32) -> Result<Ran> {
        let ending = |text: &str| {
            Vec::from_iter(text.lines().rev().take(6)).into_iter().rev().collect::<Vec<_>>().join(" | ")
        };
        ensure!(
            self.status == Some(status),
            "status {:?}, not {status}: {} | {}",
            self.status,
            ending(&self.stdout),
            ending(&self.stderr)
        );
        Ok(self)
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("no JSON: {}", self.stderr))
    }

    /// The value of the word `key=value` in its output.
    pub fn word(&self, key: &str) -> Result<&str> {
        let value = self.stdout.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        value.with_context(|| format!("no {key} in {:?}", self.stdout))
    }

    /// Fails unless stderr holds `words` exactly once.
    pub fn said(&self, words: &str) -> Result<String> {
        ensure!(self.stderr.matches(words).count() == 1, "{words:?} is not said once in {:?}", self.stderr);
        Ok(format!("says {words:?}"))
    }
}

impl Rig {
    pub fn new(root: &Path, name: &str) -> Result<Rig> {
        let home = env::current_exe()?.parent().context("the suite has no folder")?.to_owned();
        let folder = root.join(name.replace(' ', "-"));
        fs::create_dir_all(&folder)?;
        // The machine's own libraries come first. The suite's are for one that has only a driver.
        let mut libraries = Vec::from_iter(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
        libraries.push(home.join("lib"));
        Ok(Rig { home, folder, variables: vec![("LD_LIBRARY_PATH", env::join_paths(libraries)?)] })
    }

    /// The same, in a folder within its own.
    pub fn within(&self, name: &str) -> Result<Rig> {
        let folder = self.folder.join(name);
        fs::create_dir_all(&folder)?;
        Ok(Rig { folder, ..self.clone() })
    }

    /// The same, with one more variable in its commands' environment.
    pub fn with(&self, name: &'static str, value: impl Into<OsString>) -> Rig {
        let mut rig = self.clone();
        rig.variables.push((name, value.into()));
        rig
    }

    /// The same, for a program that brings all of its own libraries.
    pub fn without_libraries(&self) -> Rig {
        let mut rig = self.clone();
        rig.variables.retain(|it| it.0 != "LD_LIBRARY_PATH");
        rig
    }

    /// A command line: one of the suite's programs, `job`, `breadth` or `faults`, then its arguments.
    pub fn program(&self, words: &str) -> Vec<OsString> {
        let mut words = words.split(' ');
        let start = match words.next().unwrap_or_default() {
            "job" => vec!["python3".into(), self.home.join("jobs.py").into()],
            "breadth" => vec!["python3".into(), self.home.join("breadth.py").into()],
            "faults" => vec!["python3".into(), self.home.join("faults.py").into()],
            name => vec![self.home.join("bin").join(name).into()],
        };
        start.into_iter().chain(words.map(OsString::from)).collect()
    }

    pub fn run(&self, line: &[OsString]) -> Result<Ran> {
        let mut command = Command::new("timeout");
        command
            .args(["--kill-after=5", "240"])
            .args(line)
            .current_dir(&self.folder)
            .envs(self.variables.clone());
        let output = command.output()?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(Ran { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) })
    }

    /// `~` is a space within a word.
    pub fn gpureel(&self, words: &str, rest: &[OsString]) -> Result<Ran> {
        let words = words.split(' ').map(|word| word.replace('~', " ").into());
        self.run(&Vec::from_iter(
            [self.home.join("gpureel").into()].into_iter().chain(words).chain(rest.to_vec()),
        ))
    }

    /// Runs `trace` or `capture`, with any flags, on a [`Rig::program`].
    pub fn record(&self, verb: &str, program: &str) -> Result<Ran> {
        self.gpureel(&format!("{verb} --force -o {FILE} --"), &self.program(program))
    }

    /// The JSON of a verb that reads the recording.
    pub fn read(&self, verb: &str) -> Result<Value> {
        self.gpureel(&format!("{verb} --json {FILE}"), &[])?.exited(0)?.json()
    }

    /// Every event of one kind, or of several with commas between them.
    pub fn events(&self, kinds: &str) -> Result<Vec<Value>> {
        let flags: String = kinds.split(',').map(|kind| format!(" --kind {kind}")).collect();
        Ok(serde_json::from_value(self.read(&format!("view --limit 0{flags}"))?["events"].take())?)
    }

    /// Replays a file, and fails unless it has this verdict and the status that goes with it.
    pub fn replay(&self, file: &str, verdict: &str) -> Result<Value> {
        let status = match verdict {
            "identical" => 0,
            "unverified" => 3,
            _ => 1,
        };
        let report = self.gpureel(&format!("replay --json {file}"), &[])?.exited(status)?.json()?;
        ensure!(report["verdict"] == verdict, "not {verdict}: {report}");
        Ok(report)
    }

    pub fn size(&self) -> Result<u64> {
        Ok(self.folder.join(FILE).metadata()?.len())
    }
}

/// Fails unless `found` has each key of `expected`, with the same value.
pub fn has(found: &Value, expected: Value) -> Result<()> {
    for (key, value) in expected.as_object().into_iter().flatten() {
        ensure!(found.get(key) == Some(value), "{key} is {}, not {value}", found[key]);
    }
    Ok(())
}

pub fn number(value: &Value) -> Result<u64> {
    value.as_u64().with_context(|| format!("{value} is not a number"))
}
