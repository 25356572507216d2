//! A copy of a capture without the data that its program copied.

use std::io::BufWriter;
use std::path::Path;

use anyhow::Context;
use gpureel_analysis::facts_to_copy;
use gpureel_format::event::Event;
use gpureel_format::fact::Omission;
use gpureel_format::{Class, PackedBlock, Payload, Reel, Select, Writer};

use super::error::classify;
use super::files::{self, TraceFile};
use super::{Result, Trace};

impl Trace {
    /// Writes a copy without the data that the program copied, and gives its size in bytes. The times, the command
    /// line, the GPU code and the kernels' arguments stay.
    ///
    /// ```
    /// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/h200"))?;
    /// # let folder = tempfile::tempdir()?;
    /// let stripped = folder.path().join("stripped.reel");
    /// let bytes = gpureel::Trace::open("chase.reel")?.strip(&stripped, false)?;
    /// assert_eq!(bytes, stripped.metadata()?.len());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn strip(&self, output: impl AsRef<Path>, overwrite: bool) -> Result<u64> {
        self.reopen()?.strip(output.as_ref(), overwrite).map_err(classify)
    }
}

impl TraceFile {
    /// Gives the size of the copy.
    pub fn strip(&self, output: &Path, overwrite: bool) -> anyhow::Result<u64> {
        let output = self.reserve_output(output, overwrite)?;
        copy_without_data(&self.reel, Writer::new(BufWriter::new(output.file())))
            .with_context(|| format!("cannot strip {}", self.path.display()))?;
        files::commit(output)
    }
}

fn copy_without_data(reel: &Reel, mut writer: Writer<impl std::io::Write>) -> anyhow::Result<()> {
    for string in reel.strings() {
        writer.intern(string);
    }
    for fact in facts_to_copy(reel) {
        writer.fact(&fact);
    }
    writer.fact(&Omission { no_data: true, ..Omission::default() }.into());
    // The addresses that a kernel reads can spell out its input.
    for event in reel.events(Select { except: Some(Class::Inspection), ..Select::default() }) {
        let (process, mut event) = event?;
        if let Event::Memset(memset) = &mut event {
            memset.value = 0;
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
