//! The `gpureel` command, which is the recorder and runs the replays.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, io, thread};

use gpureel_ring::handover::SOCKET_VARIABLE;
use tempfile::TempDir;

use super::{Error, ErrorKind, Result};
use crate::program;
use crate::status::Status;

const OVERRIDE: &str = "GPUREEL_COMMAND";
const VERSION: &str = concat!("gpureel ", env!("CARGO_PKG_VERSION"));
const POLL: Duration = Duration::from_millis(2);

/// The `gpureel` command that this library works with.
///
/// It is the one that `GPUREEL_COMMAND` names, or else the first of this version that was installed with the
/// library, lies beside the program, or is on `PATH`.
pub fn command() -> Result<&'static Path> {
    static FOUND: OnceLock<PathBuf> = OnceLock::new();
    if let Some(found) = FOUND.get() {
        return Ok(found);
    }
    let named = env::var_os(OVERRIDE).filter(|it| !it.is_empty()).map(PathBuf::from);
    let candidates = named.clone().map_or_else(candidates, |it| vec![it]);
    let found = candidates.iter().filter_map(|it| it.canonicalize().ok()).find(|it| is_ours(it)).ok_or_else(
        || {
            let why = match named {
                Some(named) => format!("{OVERRIDE} is {}, which is not {VERSION}", named.display()),
                None => format!(
                    "this needs the command of {VERSION}; install it on PATH, or name it in {OVERRIDE}"
                ),
            };
            Error::new(ErrorKind::Unavailable, why)
        },
    )?;
    Ok(FOUND.get_or_init(|| found))
}

fn candidates() -> Vec<PathBuf> {
    let ours = gpureel_recorder::own_file().unwrap_or_default();
    let up = |levels| ours.ancestors().nth(levels).unwrap_or(Path::new("/"));
    let prefix = match up(2).file_name().and_then(OsStr::to_str) {
        // PREFIX/lib/python3.N/site-packages/gpureel/MODULE
        Some("site-packages" | "dist-packages") => Some(up(5)),
        // PREFIX/lib/LIBRARY, or DIR/gpureel/MODULE after `pip install --target DIR`
        _ => (up(1).ends_with("lib") || up(1).ends_with("gpureel")).then(|| up(2)),
    };
    let installed = prefix.map(|it| it.join("bin/gpureel"));
    installed.into_iter().chain([up(1).join("gpureel")]).chain(program::locate("gpureel".as_ref())).collect()
}

/// Whether a file is the command. The program that asks may itself have that name, and is not run again.
fn is_ours(path: &Path) -> bool {
    let version = || {
        let mut child = Command::new(path)
            .arg("--version")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let said = io::read_to_string(child.stdout.take()?);
        // This fails if the program reaps its children itself.
        let _ = child.wait();
        said.ok()
    };
    path.is_file()
        && env::current_exe().is_ok_and(|it| it != path)
        && version().is_some_and(|it| it.trim() == VERSION)
}

/// A run of the command that has ended.
pub(super) struct Ran {
    /// Where it ran, with whatever it wrote there.
    pub folder: TempDir,
    pub stdout: String,
    status: Option<i32>,
    stderr: String,
}

impl Ran {
    /// Its last words, as an error.
    pub fn error(&self) -> Error {
        let said = self.stderr.lines().rev().find_map(|it| it.strip_prefix("gpureel: "));
        let said = said.or_else(|| self.stderr.lines().find_map(|it| it.strip_prefix("error: ")));
        let is_usage = [Status::Fine, Status::Finding, Status::BadInput]
            .iter()
            .any(|&it| Some(it as i32) == self.status);
        Error::new(
            if is_usage { ErrorKind::Usage } else { ErrorKind::Unavailable },
            said.unwrap_or("the gpureel command ended without an answer"),
        )
    }
}

/// Runs the command in a private folder of its own, until it ends or this thread is interrupted.
pub(super) fn run(words: &[String], file: &Path, input: &str) -> Result<Ran> {
    let mut command = Command::new(command()?);
    command.args(words).arg(file);
    // A replay is to have no tool loaded, and this process may have named ours for its own sake.
    if env::var_os(SOCKET_VARIABLE).is_some_and(|it| it.is_empty()) {
        command.env_remove("HSA_TOOLS_LIB");
    }
    let mut ran = || -> io::Result<Ran> {
        let folder = tempfile::Builder::new().prefix("gpureel-").tempdir()?;
        let [stdin, stdout, stderr] = ["stdin", "stdout", "stderr"].map(|name| folder.path().join(name));
        fs::write(&stdin, input)?;
        command.stdin(File::open(stdin)?).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        let mut child = command.current_dir(&folder).env("TMPDIR", folder.path()).spawn()?;
        let status = loop {
            match child.try_wait() {
                Ok(Some(status)) => break status.code(),
                Ok(None) => thread::sleep(POLL),
                // The program has reaped it.
                Err(_) => break None,
            }
            // Its worker dies with it.
            gpureel_format::interrupt::check()
                .inspect_err(|_| drop(child.kill().and_then(|()| child.wait())))?;
        };
        let text = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Ran { stdout: text(stdout)?, stderr: text(stderr)?, status, folder })
    };
    ran().map_err(|error| {
        Error::new(ErrorKind::Unavailable, format!("cannot run the gpureel command: {error}"))
    })
}
