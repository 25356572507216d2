//! Unpacks packages of Debian's development suites into a folder. apt gets a configuration of its own, so the machine's
//! packages and lists stay as they are, and nothing needs root.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::shell;

/// Names a mirror of Debian, on a machine whose apt has none.
const MIRROR_VARIABLE: &str = "GPUREEL_DEBIAN_MIRROR";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The mirror that the variable names, or else the one from which this machine installs.
fn mirror() -> Result<String> {
    if let Ok(mirror) = env::var(MIRROR_VARIABLE) {
        return Ok(mirror);
    }
    // Unlike the origin, the address is known before the machine's first `apt-get update`.
    let arguments = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Component: main"];
    let listing = String::from_utf8(shell::command("apt-get").args(arguments).output()?.stdout)?;
    let mirror = listing.lines().find(|address| address.ends_with("/debian/"));
    mirror.map(String::from).with_context(|| format!("apt has no mirror of Debian; set {MIRROR_VARIABLE}"))
}

/// apt, with the lists of `sid` and `experimental`. Its downloads go when it is dropped.
pub struct Archive {
    folder: tempfile::TempDir,
}

impl Archive {
    /// Reads the lists. Of the source packages that are named, the version that starts so is chosen, from either suite.
    pub fn open(sources: &[&str], version: &str) -> Result<Archive> {
        ensure!(
            shell::works("apt-get --version") && Path::new(KEYRING).exists(),
            "that takes apt and the package debian-archive-keyring"
        );
        let archive = Archive { folder: tempfile::tempdir_in(shell::target())? };
        let folder = archive.folder.path();
        for name in ["lists/partial", "cache/archives/partial", "empty"] {
            fs::create_dir_all(folder.join(name))?;
        }
        let mirror = mirror()?;
        let line = |suite| format!("deb [arch=amd64 signed-by={KEYRING}] {mirror} {suite} main\n");
        fs::write(folder.join("sources.list"), line("sid") + &line("experimental"))?;
        let pin = |source| format!("Package: src:{source}\nPin: version {version}*\nPin-Priority: 900\n\n");
        fs::write(folder.join("preferences"), String::from_iter(sources.iter().map(pin)))?;
        // With nothing installed, apt downloads all that a package needs.
        fs::write(folder.join("status"), "")?;
        shell::run(archive.apt().args(["update", "--error-on=any"]))?;
        Ok(archive)
    }

    fn apt(&self) -> Command {
        let mut apt = shell::command("apt-get");
        apt.arg("-qq");
        for (option, name) in [
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "empty"),
            ("Dir::Etc::Preferences", "preferences"),
            ("Dir::Etc::PreferencesParts", "empty"),
            ("Dir::State::Lists", "lists"),
            ("Dir::State::status", "status"),
            ("Dir::State::extended_states", "extended_states"),
            ("Dir::Cache", "cache"),
        ] {
            apt.arg("-o").arg(format!("{option}={}", self.folder.path().join(name).display()));
        }
        // apt's own user cannot enter a private folder.
        apt.args(["-o", "APT::Sandbox::User=root", "-o", "Acquire::Retries=3"]);
        apt.args(["-o", "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false"]);
        apt
    }

    /// Downloads packages and what they need, and unpacks those whose names are wanted. Gives the names of their files.
    pub fn unpack(&self, packages: &[&str], is_wanted: fn(&str) -> bool, root: &Path) -> Result<Vec<String>> {
        let download = ["install", "--yes", "--download-only", "--no-install-recommends"];
        shell::run(self.apt().args(download).args(packages))?;
        let mut unpacked = Vec::new();
        for entry in self.folder.path().join("cache/archives").read_dir()? {
            let entry = entry?;
            let file = entry.file_name().into_string().ok().context("a package's name is not text")?;
            if file.split_once('_').is_some_and(|(name, _)| is_wanted(name)) {
                shell::run(shell::command("dpkg-deb").arg("--extract").arg(entry.path()).arg(root))?;
                unpacked.push(file);
            }
        }
        unpacked.sort();
        Ok(unpacked)
    }
}
