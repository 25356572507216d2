//! `gpureel strip`

use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use gpureel_format::{PackedBlock, Payload, Reel, Select, Writer};

use crate::status::Status;
use crate::terminal::say;
use crate::units;

#[derive(clap::Args)]
#[command(after_help = "What stays: the times, the command line, the GPU code and the kernels' arguments.")]
pub struct Args {
    /// A capture
    file: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Overwrite it if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(Args { file, output, force }: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        force || !output.exists(),
        "{} exists; overwrite it with --force, or name another file with -o",
        output.display()
    );
    let reel = super::open(&file)?;
    let folder = output.parent().unwrap_or(Path::new(""));
    let cannot = || format!("cannot strip {} into {}", file.display(), output.display());
    // The output appears only once it is whole, so it may be the input.
    let copy = tempfile::NamedTempFile::new_in(Path::new(".").join(folder)).with_context(cannot)?;
    strip(&reel, Writer::new(BufWriter::new(copy.as_file()))).with_context(cannot)?;
    let bytes = copy.persist(&output).with_context(cannot)?.metadata()?.len();
    say(format_args!(
        "wrote {} ({}, from {})",
        output.display(),
        units::bytes(bytes),
        units::bytes(reel.size())
    ));
    Ok(Status::Fine.into())
}

fn strip(reel: &Reel, mut writer: Writer<impl std::io::Write>) -> anyhow::Result<()> {
    reel.strings().for_each(|string| _ = writer.intern(string));
    reel.facts().iter().for_each(|fact| writer.fact(&fact));
    for event in reel.events(Select::default()) {
        let (process, event) = event?;
        writer.event(process, &event)?;
    }
    for process in &reel.facts().processes {
        let mut ops = reel.ops(process.id);
        while let Some(op) = ops.read()? {
            let Some(mut op) = op.without_data() else { continue };
            if let Some((&mut Payload::Blocks(code), _)) = op.payload_mut() {
                for block in code.iter() {
                    if !writer.has_block(block) {
                        writer.block(PackedBlock::new(block, &reel.block(block)?)?)?;
                    }
                }
            }
            writer.op(process.id, &op)?;
        }
    }
    Ok(writer.finish()?.flush()?)
}
