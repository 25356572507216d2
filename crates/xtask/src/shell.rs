//! Running other programs.

use std::ffi::OsStr;
use std::panic::resume_unwind;
use std::path::Path;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, ensure};
pub use gpureel_test_support::{root, target};

/// A command that runs in the workspace's folder.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    // What `cargo run` sets for this program would make the build scripts of the next build run again.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command
}

/// Cargo, with arguments that are separated by spaces.
pub fn cargo(arguments: &str) -> Command {
    eprintln!("xtask: cargo {arguments}");
    let mut cargo = command(env!("CARGO"));
    cargo.args(arguments.split(' '));
    cargo
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = Path::new(command.get_program()).display().to_string();
    let status = command.status().with_context(|| format!("cannot run {program}; install it"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

/// Whether a command succeeds. Its words are separated by spaces, and its output is dropped.
pub fn works(line: &str) -> bool {
    let mut words = line.split(' ');
    command(words.next().unwrap_or_default()).args(words).output().is_ok_and(|it| it.status.success())
}

/// Does two things at once, and fails if either does.
pub fn beside<T>(main: impl FnOnce() -> Result<T>, other: impl FnOnce() -> Result<()> + Send) -> Result<T> {
    thread::scope(|scope| {
        let (other, main) = (scope.spawn(other), main());
        other.join().unwrap_or_else(|panic| resume_unwind(panic)).and(main)
    })
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn a_failure_on_either_side_is_a_failure() {
        assert_eq!(beside(|| Ok(7), || Ok(())).unwrap(), 7);
        assert_eq!(beside::<()>(|| bail!("main"), || Ok(())).unwrap_err().to_string(), "main");
        assert_eq!(beside(|| Ok(7), || bail!("other")).unwrap_err().to_string(), "other");
    }
}
