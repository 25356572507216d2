//! `gpureel compat install`

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::{Host, LINKS};

/// The library knows from its own file's name which tool it stands in for.
const LIBRARIES: [&str; 2] = ["libhiptracer.so", "rtg_tracer.so"];

#[derive(clap::Args)]
pub struct Args {
    /// Where to put them; it is made if need be
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Replace files of those names that an earlier install did not write
    #[arg(long)]
    force: bool,
}

pub fn run(args: &Args, host: &dyn Host) -> Result<()> {
    let command = env::current_exe()?;
    let library = host.library()?;
    let libraries = LIBRARIES.map(|name| args.directory.join(name));
    // Each library starts its recorder through a link beside it.
    let starter = |library: &PathBuf| library.with_extension("gpureel");
    let links = Vec::from_iter(
        LINKS.iter().map(|name| args.directory.join(name)).chain(libraries.iter().map(starter)),
    );

    let is_ours =
        |link: &Path| link.read_link().is_ok_and(|target| target.file_name() == command.file_name());
    let owners = links
        .iter()
        .map(|link| (link, link.clone()))
        .chain(libraries.iter().map(|library| (library, starter(library))));
    for (path, link) in owners {
        let is_free = path.symlink_metadata().is_err() || is_ours(&link);
        ensure!(
            is_free || args.force,
            "{} exists; replace it with --force, or name another directory",
            path.display()
        );
    }

    let write = || -> Result<()> {
        fs::create_dir_all(&args.directory)?;
        // A running program may have the old library mapped, so it is unlinked and never written over.
        for path in links.iter().chain(&libraries).filter(|path| path.symlink_metadata().is_ok()) {
            fs::remove_file(path)?;
        }
        links.iter().try_for_each(|link| symlink(&command, link))?;
        let contents = fs::read(&library)?;
        Ok(libraries.iter().try_for_each(|path| fs::write(path, &contents))?)
    };
    write().with_context(|| format!("cannot write in {}", args.directory.display()))?;
    host.say(&format!(
        "wrote {}, {} in {}",
        LINKS.join(", "),
        LIBRARIES.join(" and "),
        args.directory.display()
    ));
    Ok(())
}
