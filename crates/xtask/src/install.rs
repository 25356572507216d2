//! Installs the command and the library for C under one prefix, which can afterwards be moved.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, cargo, run};

const LIBRARY: &str = "libgpureel.so.0";
/// Each file in `crates/capi`, and the folder that it goes to.
const TEXTS: [(&str, &str); 5] = [
    ("include/gpureel.h", "include"),
    ("include/gpureel.hpp", "include"),
    ("package/gpureel.pc", "lib/pkgconfig"),
    ("package/gpureelConfig.cmake", "lib/cmake/gpureel"),
    ("package/gpureelConfigVersion.cmake", "lib/cmake/gpureel"),
];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/gpureel"),
    ("zsh", "share/zsh/site-functions/_gpureel"),
    ("fish", "share/fish/vendor_completions.d/gpureel.fish"),
];

pub fn release(prefix: &Path) -> Result<()> {
    fs::create_dir_all(prefix).with_context(|| format!("cannot write {}", prefix.display()))?;
    run(&mut cargo("build --release --locked --package gpureel --package gpureel-capi"))?;
    copy(&shell::target().join("release"), &std::path::absolute(prefix)?)
}

/// Installs what has been built in a profile's folder.
pub fn copy(built: &Path, prefix: &Path) -> Result<()> {
    let (command, sources) = (prefix.join("bin/gpureel"), shell::root().join("crates/capi"));
    write(&command, &fs::read(built.join("gpureel"))?, 0o755)?;
    write(&prefix.join("lib").join(LIBRARY), &fs::read(built.join("libgpureel_capi.so"))?, 0o755)?;
    let link = prefix.join("lib/libgpureel.so");
    if !link.is_symlink() {
        symlink(LIBRARY, &link).with_context(|| format!("cannot write {}", link.display()))?;
    }
    for (file, folder) in TEXTS {
        let text = fs::read_to_string(sources.join(file))?.replace("@VERSION@", env!("CARGO_PKG_VERSION"));
        write(
            &prefix.join(folder).join(Path::new(file).file_name().unwrap_or_default()),
            text.as_bytes(),
            0o644,
        )?;
    }
    for (name, file) in COMPLETIONS {
        let output = shell::command(&command).args(["completions", name]).output()?;
        ensure!(output.status.success(), "gpureel has no completions for {name}");
        write(&prefix.join(file), &output.stdout, 0o644)?;
    }
    run(shell::command(&command).arg("manual").arg(prefix.join("share/man/man1")))?;
    eprintln!("xtask: installed gpureel under {}", prefix.display());
    Ok(())
}

fn write(path: &Path, contents: &[u8], mode: u32) -> Result<()> {
    // A program that is using the old file keeps it.
    let draft = path.with_extension("new");
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(&draft, contents))
        .and_then(|()| fs::set_permissions(&draft, Permissions::from_mode(mode)))
        .and_then(|()| fs::rename(&draft, path))
        .with_context(|| format!("cannot write {}", path.display()))
}
