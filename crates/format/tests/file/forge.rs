//! Builds files byte by byte, with sound checksums, whatever is in them.

pub const DICTIONARY: u8 = 1;
pub const DEVICE: u8 = 3;
pub const OPERATIONS: u8 = 4;

pub fn varints(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &number in numbers {
        let groups = (number | 1).ilog2() / 7 + 1;
        bytes
            .extend((0..groups).map(|at| (number >> (7 * at)) as u8 & 0x7f | u8::from(at + 1 < groups) << 7));
    }
    bytes
}

/// A table around the given bytes.
pub fn table(kind: u64, flags: u64, rest: &[u8]) -> Vec<u8> {
    [&varints(&[kind, flags, rest.len() as u64]), rest].concat()
}

/// The rest of a table whose rows are all the same.
pub fn constant_rows(rows: u64, numbers: &[u64], strings: &[&[u8]]) -> Vec<u8> {
    let mut bytes = varints(&[rows, numbers.len() as u64, strings.len() as u64]);
    for &number in numbers.iter() {
        bytes.extend(varints(&[0, number]));
    }
    for string in strings {
        bytes.extend(varints(&[0, string.len() as u64]));
        bytes.extend(string.repeat(rows as usize));
    }
    bytes
}

/// Bounds of process 1 that admit any key.
pub fn wide_bounds() -> Vec<u8> {
    varints(&[1, 1, 0, u64::MAX, 0, 0])
}

/// A chunk whose body is not compressed.
pub fn chunk(class: u8, descriptor: &[u8], body: &[u8]) -> Vec<u8> {
    packed_chunk(class, 0, descriptor, body, body.len() as u32)
}

pub fn packed_chunk(class: u8, compression: u8, descriptor: &[u8], stored: &[u8], raw_bytes: u32) -> Vec<u8> {
    let words = [stored.len() as u32, raw_bytes, crc32fast::hash(stored)].map(u32::to_le_bytes).concat();
    let length = (descriptor.len() as u16).to_le_bytes();
    let header = [b"CHNK", &[class, compression][..], &length, &words, descriptor].concat();
    [&header[..], &crc32fast::hash(&header).to_le_bytes(), stored].concat()
}

/// A file with no index.
pub fn file(chunks: &[Vec<u8>]) -> Vec<u8> {
    [b"\x89REEL\r\n\x1a\x01\0\0\0".to_vec(), chunks.concat()].concat()
}
