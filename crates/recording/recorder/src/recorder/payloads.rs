//! Hashes, deduplicates and compresses the pieces of payloads, on every core.

use std::collections::HashSet;
use std::io;
use std::sync::{Mutex, PoisonError};

use gpureel_format::{BLOCK_BYTES, BlockRef, PackedBlock};
use gpureel_ring::Corrupt;
use gpureel_ring::wire::{Fields, Matter, Piece};
use rayon::prelude::*;

use super::output::Writer;

/// Decodes a message, or gives `None` if it is not a piece.
pub fn piece(tag: u16, body: &[u8]) -> Result<Option<Piece<'_>>, Corrupt> {
    let Some(matter) = Matter::of(tag) else { return Ok(None) };
    let mut fields = Fields::new(body);
    let bytes = fields.bytes();
    fields.finish()?;
    if bytes.len() > BLOCK_BYTES { Err(Corrupt) } else { Ok(Some(Piece { matter, bytes })) }
}

/// Writes those pieces that are to be kept and that the file lacks, and gives every piece's reference.
pub fn store(pieces: &[Piece<'_>], writer: &mut Writer<'_>) -> io::Result<Vec<BlockRef>> {
    // A trace never starts the thread pool.
    if pieces.is_empty() {
        return Ok(Vec::new());
    }
    let written = writer.blocks();
    let taken = Mutex::new(HashSet::new());
    let is_first = |hash| taken.lock().unwrap_or_else(PoisonError::into_inner).insert(hash);
    // One pass, so that a piece is compressed while it is in the cache, and the cores wait for each other once.
    let pack = |piece: &Piece<'_>| {
        let block = BlockRef::of(piece.bytes);
        let pack = match piece.matter {
            Matter::Check => return (block, None),
            Matter::Code => PackedBlock::of_code,
            _ => PackedBlock::new,
        };
        (block, (!written.contains(&block.hash) && is_first(block.hash)).then(|| pack(block, piece.bytes)))
    };
    let (blocks, packed): (Vec<_>, Vec<_>) = pieces.par_iter().with_max_len(1).map(pack).unzip();
    packed.into_iter().flatten().try_for_each(|block| writer.block(block?))?;
    Ok(blocks)
}
