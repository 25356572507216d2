//! The viewer's front end, which is built with Node.js and tested in Chromium.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{apt, shell};

const FOLDER: &str = "crates/viewer/web";
/// The names under which `web/tests/browser.ts` looks for a browser, unless `GPUREEL_CHROMIUM` names one.
const BROWSERS: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];

fn npm(arguments: &str) -> Command {
    eprintln!("xtask: npm {arguments}");
    let mut npm = shell::command("npm");
    npm.current_dir(shell::root().join(FOLDER)).args(arguments.split(' '));
    npm
}

fn node() -> Result<()> {
    if !shell::works("npm --version") {
        apt::install(&["nodejs", "npm"])?;
    }
    ensure!(
        shell::works("node --eval process.exit(+(parseInt(process.versions.node)<20))"),
        "the viewer's tools need Node.js 20 or later; put one first on PATH"
    );
    Ok(())
}

/// Installs the locked packages, unless they are there.
pub fn packages() -> Result<()> {
    node()?;
    let folder = shell::root().join(FOLDER);
    let (lock, installed) =
        (fs::read(folder.join("package-lock.json"))?, folder.join("node_modules/.installed"));
    if fs::read(&installed).is_ok_and(|it| it == lock) {
        return Ok(());
    }
    shell::run(&mut npm("ci --ignore-scripts --no-audit --no-fund"))?;
    Ok(fs::write(installed, lock)?)
}

/// Installs the programs that the checks and the tests need.
pub fn programs() -> Result<()> {
    let is_named = std::env::var_os("GPUREEL_CHROMIUM").is_some();
    if !is_named && !BROWSERS.iter().any(|browser| shell::works(&format!("{browser} --version"))) {
        apt::install(&["--no-install-recommends", "chromium", "fonts-dejavu-core"])?;
    }
    node()
}

/// Checks the formatting, the types and the lints, and that the embedded page is current.
pub fn check() -> Result<()> {
    shell::run(&mut npm("run --silent check"))
}

pub fn build() -> Result<()> {
    packages()?;
    shell::run(&mut npm("run --silent build"))
}
