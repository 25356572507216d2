//! `gpureel manual`

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, ensure};
use gpureel_output::{OutputFile, Request};

use super::status::Status;
use crate::api::error::cannot_write;

#[derive(clap::Args)]
#[command(after_help = "To install the pages: gpureel manual ~/.local/share/man/man1")]
pub struct Args {
    /// Write a page for each verb into this directory [default: print the main page]
    directory: Option<PathBuf>,
    /// Replace files of those names that are not earlier pages of gpureel's
    #[arg(long, requires = "directory")]
    force: bool,
}

pub fn run(args: Args, command: clap::Command) -> anyhow::Result<ExitCode> {
    match args.directory {
        Some(directory) => {
            install(command, &directory, args.force).with_context(|| cannot_write(&directory))?
        }
        None => {
            clap_mangen::Man::new(command.disable_help_subcommand(true)).render(&mut io::stdout().lock())?
        }
    }
    Ok(Status::Fine.into())
}

fn install(command: clap::Command, directory: &Path, force: bool) -> anyhow::Result<()> {
    let generated = tempfile::tempdir()?;
    clap_mangen::generate_to(command, &generated)?;
    fs::create_dir_all(directory)?;
    let mut outputs = Vec::new();
    for page in generated.path().read_dir()? {
        let page = page?;
        let path = directory.join(page.file_name());
        let is_earlier_page =
            path.is_file() && fs::read_to_string(&path).is_ok_and(|text| text.contains("\n.TH gpureel"));
        let overwrite = force || is_earlier_page;
        ensure!(overwrite || !path.exists(), "{} exists; replace it with --force", path.display());
        let output = OutputFile::reserve(&Request::new(path, overwrite))?;
        output.file().write_all(&fs::read(page.path())?)?;
        // A page holds nothing of the user's, and others may need to read it.
        output.file().set_permissions(PermissionsExt::from_mode(0o644))?;
        outputs.push(output);
    }
    Ok(outputs.into_iter().try_for_each(OutputFile::commit)?)
}
