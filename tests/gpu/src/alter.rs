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
    /// Flips a bit of the exponent of the first word of the first stored result that is this long.
    Result(u64),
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

    let mut altered = !matches!(change, Change::Input | Change::Result(_));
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
            let altered_byte = match (op, &change) {
                // The high byte of a word, so that rounding cannot swallow the change.
                (Op::Upload(upload), Change::Input) if upload.data.size() == largest => {
                    Some(largest as usize / 8 * 4 + 3)
                }
                (Op::StoredResult(result), &Change::Result(bytes)) if result.data.size() == bytes => Some(3),
                _ => None,
            };
            if let Some((payload, true)) = op.payload_mut() {
                let mut contents = reel.payload(*payload)?;
                if let Some(byte) = altered_byte
                    && !std::mem::replace(&mut altered, true)
                {
                    contents[byte] ^= 1;
                }
                *list = writer.payload(&contents)?;
                *payload = Payload::Blocks(BlockList(list));
            }
            writer.op(process.id, &if let Change::Operations(change) = change { change(op) } else { op })?;
        }
    }
    ensure!(altered, "the capture has nothing of that kind to change");
    writer.finish()?;
    Ok(())
}
