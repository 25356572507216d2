//! How much memory a file may make its reader take. Compression lets a few bytes stand for a gigabyte, so that
//! depends on the file's size.

const FREE_BYTES: u64 = 64 << 20;
/// A real recording's tables take up to about 50 times their stored size.
const MOST_EXPANSION: u64 = 128;

/// The most that one part of the reader may hold of a file of this size.
pub fn for_file(file_bytes: u64, most: usize) -> usize {
    file_bytes.saturating_mul(MOST_EXPANSION).saturating_add(FREE_BYTES).min(most as u64) as usize
}
