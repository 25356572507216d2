//! Recordings whose output is another format. The recorder writes a draft `.reel`, which is then converted.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, io};

use anyhow::{Context, Result};
use gpureel_format::Reel;
use gpureel_recorder::Plan;

use super::commentary::Commentary;
use super::{Args, Contents};
use crate::status::Status;
use crate::terminal::say;

/// Set for the process that stays behind to convert an adopted program's draft.
const STAYS: &str = "GPUREEL_CONVERTER";

/// What is done with the draft, once the recorder has finished it.
pub type Sequel<'a> = Box<dyn FnOnce() + 'a>;

/// Records, and converts the whole draft at the end.
pub fn once(
    mut args: Args,
    capture: Option<Contents>,
    convert: &dyn Fn(&Reel) -> Result<()>,
) -> Result<ExitCode> {
    if let Some(status) = leave_a_converter(&args)? {
        return Ok(status);
    }
    let folder = tempfile::Builder::new()
        .prefix("gpureel-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()
        .context("cannot make a temporary directory; check TMPDIR")?;
    let draft = folder.path().join("recording.reel");
    args.output = Some(draft.clone());
    let sequel = move || {
        if is_written(&draft)
            && let Err(error) = Reel::open(&draft).map_err(Into::into).and_then(|reel| convert(&reel))
        {
            say(format_args!("{error:#}; the recording is kept in {}", draft.display()));
            let _ = folder.keep();
        }
    };
    super::record(args, capture, Some(Box::new(sequel)))
}

fn is_written(draft: &Path) -> bool {
    draft.metadata().is_ok_and(|found| found.len() > 0)
}

/// An adopted program waits for the command that its library started, so that command starts a copy of itself
/// to stay behind, and passes on what the copy first says.
pub(super) fn leave_a_converter(args: &Args) -> Result<Option<ExitCode>> {
    if args.adopt.is_none() || env::var_os(STAYS).is_some() {
        return Ok(None);
    }
    let mut copy = Command::new(env::current_exe()?);
    // In a group of its own, Ctrl-C does not reach it.
    copy.args(env::args_os().skip(1)).env(STAYS, "1").process_group(0).stdout(Stdio::piped());
    let said = BufReader::new(copy.spawn()?.stdout.context("the converter has no output")?);
    said.split(b'\n').take(2).try_for_each(|line| io::stdout().write_all(&[&line?[..], b"\n"].concat()))?;
    Ok(Some(Status::Fine.into()))
}

/// Records an adopted program. As it exits, its library connects to a socket and waits for that to close, so
/// whatever runs after the program finds the output whole.
pub fn attend(
    plan: &Plan,
    recorder: Command,
    pid: u32,
    sequel: Sequel<'_>,
) -> Result<ExitCode, gpureel_recorder::Error> {
    // TMPDIR may be too long a path for a socket.
    let folder = tempfile::tempdir_in("/tmp").or_else(|_| tempfile::tempdir())?;
    let path: PathBuf = folder.path().join("exit");
    let listener = UnixListener::bind(&path)?;
    listener.set_nonblocking(true)?;

    let (mut commentary, mut waiting) = (Commentary::new(plan, false).of_a_draft(true), None);
    let ready = |socket: &str| {
        io::stdout().write_all(&[socket.as_bytes(), b"\n", path.as_os_str().as_bytes(), b"\n"].concat())
    };
    let is_exiting = || {
        waiting = listener.accept().ok();
        waiting.is_some()
    };
    let finished =
        gpureel_recorder::attend(plan, recorder, pid, ready, is_exiting, |news| commentary.follow(news))?;
    commentary.conclude(&finished);
    sequel();
    drop(folder);
    Ok(Status::Fine.into())
}
