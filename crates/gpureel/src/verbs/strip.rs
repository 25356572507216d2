//! `gpureel strip`

use std::io::BufWriter;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use gpureel_analysis::facts_to_copy;
use gpureel_format::event::Event;
use gpureel_format::fact::Omission;
use gpureel_format::{Class, PackedBlock, Payload, Reel, Select, Writer};

use crate::status::Status;
use crate::terminal::say;
use crate::units;

#[derive(clap::Args)]
#[command(
    after_help = "What stays: the times, the command line, the GPU code, the kernels' arguments, and any calls' arguments that --arguments recorded. What memtrace added goes."
)]
pub struct Args {
    /// A capture
    file: PathBuf,
    #[command(flatten)]
    output: super::Output,
}

pub fn run(Args { file, output }: Args) -> anyhow::Result<ExitCode> {
    let (reel, draft) = (super::open(&file)?, output.reserve(&file)?);
    strip(&reel, Writer::new(BufWriter::new(draft.file())))
        .with_context(|| format!("cannot strip {}", file.display()))?;
    let (path, bytes) = output.finish(draft)?;
    say(format_args!(
        "wrote {} ({}, from {})",
        path.display(),
        units::bytes(bytes),
        units::bytes(reel.size())
    ));
    Ok(Status::Fine.into())
}

fn strip(reel: &Reel, mut writer: Writer<impl std::io::Write>) -> anyhow::Result<()> {
    reel.strings().for_each(|string| _ = writer.intern(string));
    facts_to_copy(reel).for_each(|fact| writer.fact(&fact));
    writer.fact(&Omission { no_data: true, ..Omission::default() }.into());
    // The addresses that a kernel reads can spell out its input.
    for event in reel.events(Select { except: Some(Class::Inspection), ..Select::default() }) {
        let (process, mut event) = event?;
        if let Event::Memset(fill) = &mut event {
            fill.value = 0;
        }
        writer.event(process, &event)?;
    }
    for process in &reel.facts().processes {
        let mut ops = reel.ops(process.id);
        while let Some(op) = ops.read()? {
            let Some(mut op) = op.without_data() else { continue };
            if let Some((&mut Payload::Blocks(code), _)) = op.payload_mut() {
                for block in code.iter() {
                    if !writer.has_block(block) {
                        writer.block(PackedBlock::of_code(block, &reel.block(block)?)?)?;
                    }
                }
            }
            writer.op(process.id, &op)?;
        }
    }
    Ok(writer.finish()?.flush()?)
}
