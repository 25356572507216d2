//! Tools and headers that come as Python wheels.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::{apt, shell};

/// Installs pip, unless it is there.
pub fn pip() -> Result<()> {
    if shell::works("python3 -m pip --version") { Ok(()) } else { apt::install(&["python3-pip"]) }
}

/// Unpacks pinned wheels into `target/fetched/NAME`, unless they are there, and gives that folder.
pub fn install(name: &str, requirements: &[&str]) -> Result<PathBuf> {
    let folder = shell::target().join("fetched").join(name);
    let (receipt, wanted) = (folder.join("installed.txt"), requirements.join(" "));
    if fs::read_to_string(&receipt).is_ok_and(|installed| installed == wanted) {
        return Ok(folder);
    }
    pip()?;
    eprintln!("xtask: installing {wanted} into {}", folder.display());
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let mut pip = shell::command("python3");
    pip.args("-m pip install --quiet --no-deps --no-compile --only-binary=:all: --target".split(' '));
    pip.arg(&folder)
        .args(requirements)
        .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
        .env("PIP_ROOT_USER_ACTION", "ignore");
    shell::run(&mut pip)?;
    fs::write(receipt, wanted)?;
    Ok(folder)
}
