//! Hashes, deduplicates and compresses the pieces of payloads, on every core.

use std::collections::HashSet;
use std::io;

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
    let blocks: Vec<_> = pieces.par_iter().map(|piece| BlockRef::of(piece.bytes)).collect();
    let mut seen = HashSet::new();
    let new: Vec<_> = (pieces.iter().zip(&blocks))
        .filter(|&(piece, &block)| {
            piece.matter != Matter::Check && !writer.has_block(block) && seen.insert(block.hash)
        })
        .collect();
    let pack = |&(piece, &block): &(&Piece<'_>, &BlockRef)| match piece.matter {
        Matter::Code => PackedBlock::of_code(block, piece.bytes),
        _ => PackedBlock::new(block, piece.bytes),
    };
    let packed: Vec<_> = new.par_iter().map(pack).collect();
    packed.into_iter().try_for_each(|block| writer.block(block?))?;
    Ok(blocks)
}
