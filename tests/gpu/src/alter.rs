//! Copies a capture with one thing changed, leaving every checksum and hash valid.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use gpureel_format::fact::Fact;
use gpureel_format::op::Op;
use gpureel_format::{BlockList, Payload, Reel, Writer};

#[allow(dead_code, reason = "the tests on each vendor use some")]
pub enum Change {
    /// Flips a bit in the middle of the largest upload.
    Input,
    /// Says that the GPUs were of this architecture.
    Architecture(&'static str),
    /// Changes each operation.
    Operations(fn(Op<'_>) -> Op<'_>),
}

/// Events are left out, since a replay has no use for them.
pub fn copy(from: &Path, to: &Path, change: Change) -> Result<()> {
    let (reel, mut writer) = (Reel::open(from)?, Writer::new(File::create(to)?));
    for string in reel.strings() {
        writer.intern(string);
    }
    for mut fact in reel.facts().iter() {
        if let (Fact::Device(device), Change::Architecture(name)) = (&mut fact, &change) {
            device.architecture = writer.intern(name.as_bytes());
        }
        writer.fact(&fact);
    }

    let mut altered = !matches!(change, Change::Input);
    for process in &reel.facts().processes {
        let (mut ops, mut largest) = (reel.ops(process.id), 0);
        while let Some(op) = ops.read()? {
            if let Op::Upload(upload) = op {
                largest = upload.data.size().max(largest);
            }
        }

        let mut ops = reel.ops(process.id);
        while let Some(op) = ops.read()? {
            let (list, mut op) = (&mut Vec::new(), op);
            let is_input = matches!(op, Op::Upload(upload) if upload.data.size() == largest);
            if let Some((payload, true)) = op.payload_mut() {
                let mut contents = reel.payload(*payload)?;
                if is_input && !std::mem::replace(&mut altered, true) {
                    // The high byte of a word, so that rounding cannot swallow the change.
                    contents[largest as usize / 8 * 4 + 3] ^= 1;
                }
                *list = writer.payload(&contents)?;
                *payload = Payload::Blocks(BlockList(list));
            }
            writer.op(process.id, &if let Change::Operations(change) = change { change(op) } else { op })?;
        }
    }
    ensure!(altered, "the capture has no upload");
    writer.finish()?;
    Ok(())
}
