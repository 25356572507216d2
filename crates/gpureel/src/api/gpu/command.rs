//! Finds the `gpureel` command, whose hidden subcommands are the recorder and the worker.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, io};

use crate::api::{Error, ErrorKind, Result};

const OVERRIDE: &str = "GPUREEL_COMMAND";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The `gpureel` command that this library works with.
///
/// It is the one that `GPUREEL_COMMAND` names, or else the first of this version that was installed with the
/// library, lies beside the program, or is on `PATH`.
pub fn command() -> Result<&'static Path> {
    static FOUND: OnceLock<PathBuf> = OnceLock::new();
    if let Some(found) = FOUND.get() {
        return Ok(found);
    }
    let named = env::var_os(OVERRIDE).filter(|path| !path.is_empty()).map(PathBuf::from);
    let candidates = named.clone().map_or_else(candidates, |path| vec![path]);
    let mut first_mismatch = None;
    for path in candidates.iter().filter_map(|path| path.canonicalize().ok()) {
        let Some(version) = version_of(&path) else { continue };
        if version == VERSION {
            return Ok(FOUND.get_or_init(|| path));
        }
        first_mismatch.get_or_insert(format!("{} is gpureel {version}", path.display()));
    }
    let advice = format!("install it on PATH, or name it in {OVERRIDE}");
    let why = match (first_mismatch, named) {
        (Some(mismatch), _) => {
            format!(
                "this library is gpureel {VERSION}, and {mismatch}; it needs the command of its own version, so {advice}"
            )
        }
        (None, Some(named)) => format!("{OVERRIDE} is {}, which is not gpureel {VERSION}", named.display()),
        (None, None) => format!("this needs the command of gpureel {VERSION}; {advice}"),
    };
    Err(Error::new(ErrorKind::Unavailable, why))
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
    let installed = prefix.map(|prefix| prefix.join("bin/gpureel"));
    installed.into_iter().chain([up(1).join("gpureel")]).chain(locate("gpureel".as_ref())).collect()
}

/// The version that a file reports, if it is a `gpureel` command. The program that asks may itself have that name, and
/// is not run again.
fn version_of(path: &Path) -> Option<String> {
    if !path.is_file() || env::current_exe().ok()? == path {
        return None;
    }
    let mut child = Command::new(path)
        .arg("--version")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let printed = io::read_to_string(child.stdout.take()?);
    // This fails if the program reaps its children itself.
    let _ = child.wait();
    Some(printed.ok()?.trim().strip_prefix("gpureel ")?.to_owned())
}

/// A program's file, found as a shell would find it.
pub(crate) fn locate(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return Some(program.to_owned());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}
