//! Installs packages from conda-forge.

use std::path::Path;

use anyhow::{Context, Result};
use gpureel_test_support::{NEWER_PYTHONS, conda_python, pytorch};

use crate::shell;

/// Installs packages, with spaces between them, under a prefix of their own. `what` names them in the message if there is no
/// micromamba to do so.
pub fn install(prefix: &Path, packages: &str, what: &str) -> Result<()> {
    // The history is written last, so an installation that was cut short has none.
    if prefix.join("conda-meta/history").metadata().is_ok_and(|history| history.len() > 0) {
        return Ok(());
    }
    if !shell::works("micromamba --version") {
        eprintln!("xtask: micromamba is not on PATH, so the tests on {what} will be skipped");
        return Ok(());
    }
    eprintln!("xtask: installing {packages} from conda-forge into {}", prefix.display());
    let mut micromamba = shell::command("micromamba");
    micromamba.args("create --quiet --yes --override-channels --channel conda-forge --prefix".split(' '));
    shell::run(micromamba.arg(prefix).args(packages.split(' ')))
}

/// Installs a version of PyTorch for the CPU, with a version of Python.
pub fn install_pytorch(version: &str, python: &str) -> Result<()> {
    let interpreter = pytorch(version);
    let prefix = interpreter.ancestors().nth(2).context("an interpreter is in the `bin` of its prefix")?;
    install(prefix, &format!("pytorch-cpu={version} python={python} numpy"), "PyTorch")
}

/// Installs the builds of Python that few machines have.
pub fn install_pythons() -> Result<()> {
    for version in NEWER_PYTHONS {
        let interpreter = conda_python(version);
        let prefix =
            interpreter.ancestors().nth(2).context("an interpreter is in the `bin` of its prefix")?;
        let package = format!("python={}.*=*cp{}", version.trim_end_matches('t'), version.replace('.', ""));
        install(prefix, &package, "newer Pythons")?;
    }
    Ok(())
}
