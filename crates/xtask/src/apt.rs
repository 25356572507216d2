//! The distribution's packages.

use anyhow::{Context, Result, ensure};

use crate::shell;

/// Installs packages, through `sudo` unless this is root.
pub fn install(packages: &[&str]) -> Result<()> {
    let names = packages.join(" ");
    let advice = || format!("install {names}; on Debian or Ubuntu, `sudo apt install {names}`");
    let root = rustix::process::geteuid().is_root();
    ensure!(shell::works("apt-get --version") && (root || shell::works("sudo --version")), advice());

    eprintln!("xtask: installing {names} with {}apt-get", if root { "" } else { "sudo " });
    let apt = || {
        let mut apt = shell::command(if root { "env" } else { "sudo" });
        apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
        apt
    };
    shell::run(apt().arg("update")).with_context(advice)?;
    shell::run(apt().args(["install", "--yes"]).args(packages)).with_context(advice)
}
