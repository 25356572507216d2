//! How a chunk's body is stored.

use std::io;

use zstd::zstd_safe::CParameter;

use super::error::{Malformed, Parsed};

const STORED: u8 = 0;
const ZSTD: u8 = 1;
/// The first byte of each 32-bit word, then the second, and so on. A float's sign and exponent compress, and the rest is noise.
const ZSTD_OF_PLANES: u8 = 2;
const PLANES: usize = 4;

/// The size of the sample that is compressed both plain and in planes, to choose between them.
const SAMPLE_BYTES: usize = 16 << 10;

/// What is being compressed.
#[derive(Clone, Copy)]
pub enum ContentKind {
    Records,
    Data,
    /// Code is most of a usual capture, and comes once. This level makes cuBLAS's code 13% smaller than that of data would, in ten times the time.
    Code,
}

/// Gives the method, and the bytes to store.
pub fn compress(raw: &[u8], content: ContentKind) -> io::Result<(u8, Vec<u8>)> {
    let (method, compressed) = match content {
        ContentKind::Data if planes_are_smaller(raw)? => {
            // The matches that a larger table finds are chance ones, which cost time and space.
            let hardly_matching = [CParameter::HashLog(6), CParameter::MinMatch(7)];
            (ZSTD_OF_PLANES, zstd_frame(&split_into_planes(raw), 1, &hardly_matching)?)
        }
        ContentKind::Data if holds_small_integers(raw) => {
            // A sample cannot tell which is smaller for such data, and its planes take little time to try.
            let planes = zstd_frame(&split_into_planes(raw), 3, &[CParameter::MinMatch(7)])?;
            let plain = zstd_frame(raw, 3, &[])?;
            if planes.len() < plain.len() { (ZSTD_OF_PLANES, planes) } else { (ZSTD, plain) }
        }
        ContentKind::Records | ContentKind::Data => (ZSTD, zstd_frame(raw, 3, &[])?),
        ContentKind::Code => {
            (ZSTD, zstd_frame(raw, 9, &[CParameter::SearchLog(6), CParameter::MinMatch(4)])?)
        }
    };
    Ok(if compressed.len() < raw.len() { (method, compressed) } else { (STORED, raw.to_vec()) })
}

fn zstd_frame(raw: &[u8], level: i32, parameters: &[CParameter]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(level)?;
    for &parameter in parameters.iter() {
        compressor.set_parameter(parameter)?;
    }
    compressor.compress(raw)
}

pub fn decompress(method: u8, stored: Vec<u8>, most_bytes: usize) -> Parsed<Vec<u8>> {
    let unpacked =
        || zstd::bulk::decompress(&stored, most_bytes).map_err(|_| Malformed("a chunk does not decompress"));
    match method {
        STORED => Ok(stored),
        ZSTD => unpacked(),
        ZSTD_OF_PLANES => Ok(join_planes(&unpacked()?)),
        _ => Err(Malformed("a chunk has an unknown compression")),
    }
}

/// Whole words from the middle of data that is large enough to be worth trying in planes.
fn sample(raw: &[u8]) -> Option<&[u8]> {
    (raw.len() >= 4 * SAMPLE_BYTES).then(|| &raw[raw.len() / 2 / PLANES * PLANES..][..SAMPLE_BYTES])
}

/// Whether the data looks like flags, labels or indices: 32-bit words of which 16 bits would do, and not one value
/// throughout. Floats and noise fail at their first word that is not zero.
fn holds_small_integers(raw: &[u8]) -> bool {
    let Some(sample) = sample(raw) else { return false };
    let (words, _) = sample.as_chunks::<PLANES>();
    let is_small = |word: &[u8; PLANES]| i32::from_le_bytes(*word).unsigned_abs() <= u16::MAX.into();
    words.iter().all(is_small) && words.iter().any(|word| *word != words[0])
}

fn planes_are_smaller(raw: &[u8]) -> io::Result<bool> {
    let Some(sample) = sample(raw) else { return Ok(false) };
    let size = |bytes: &[u8]| zstd_frame(bytes, 1, &[]).map(|compressed| compressed.len());
    // Data that repeats itself gains more from the usual level than a sample shows.
    let usual = size(sample)?;
    Ok(usual > SAMPLE_BYTES / 2
        && split_into_planes(sample).chunks(SAMPLE_BYTES / PLANES).map(size).sum::<io::Result<usize>>()?
            < usual)
}

fn split_into_planes(raw: &[u8]) -> Vec<u8> {
    let (words, rest) = raw.as_chunks::<PLANES>();
    let mut planes = Vec::with_capacity(raw.len());
    for plane in 0..PLANES {
        planes.extend(words.iter().map(|&word| (u32::from_le_bytes(word) >> (8 * plane)) as u8));
    }
    planes.extend(rest);
    planes
}

fn join_planes(planes: &[u8]) -> Vec<u8> {
    let count = planes.len() / PLANES;
    let mut raw = planes.to_vec();
    let [a, b, c, d] = [0, 1, 2, 3].map(|plane| &planes[plane * count..][..count]);
    for (index, word) in raw.as_chunks_mut::<PLANES>().0[..count].iter_mut().enumerate() {
        *word = [a[index], b[index], c[index], d[index]];
    }
    raw
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn planes_keep_the_bytes_that_make_no_whole_word_at_their_end() {
        let raw = Vec::from_iter(0..10);
        assert_eq!(split_into_planes(&raw), [0, 4, 1, 5, 2, 6, 3, 7, 8, 9]);
        for len in 0..=10 {
            assert_eq!(join_planes(&split_into_planes(&raw[..len])), raw[..len]);
        }
    }

    #[test]
    fn planes_save_nearly_half_on_integers_that_are_0_or_1() {
        let mut random = fastrand::Rng::with_seed(1);
        let flips = Vec::from_iter((0..1 << 18).flat_map(|_| random.u32(0..2).to_le_bytes()));
        let (method, stored) = compress(&flips, ContentKind::Data).unwrap();
        let plain = zstd::bulk::compress(&flips, 3).unwrap();
        assert!(stored.len() * 100 < plain.len() * 56, "{} against {}", stored.len(), plain.len());
        assert!(decompress(method, stored, flips.len()).unwrap() == flips);
    }

    #[test]
    fn sparse_floats_and_zeros_are_compressed_only_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let activations =
            Vec::from_iter((0..1 << 16).flat_map(|_| (random.f32() - 0.8).max(0.0).to_le_bytes()));
        assert!(!holds_small_integers(&activations));
        assert!(!holds_small_integers(&[0; 1 << 18]));
    }

    #[test]
    fn weights_are_split_into_planes_and_text_and_noise_are_not() {
        let mut random = fastrand::Rng::with_seed(1);
        let weights =
            Vec::from_iter((0..1 << 16).flat_map(|_| (random.f32() - 0.5).to_le_bytes()).chain([7]));
        let noise = Vec::from_iter((0..1 << 18).map(|_| random.u8(..)));
        let text = String::from_iter((0..50_000).map(|number| format!("line {number}\n"))).into_bytes();
        for (raw, expected) in [(&weights, ZSTD_OF_PLANES), (&text, ZSTD), (&noise, STORED)] {
            let (method, stored) = compress(raw, ContentKind::Data).unwrap();
            assert_eq!(method, expected);
            assert!(decompress(method, stored, raw.len()).unwrap() == *raw);
        }
        let [planes, plain] = [ContentKind::Data, ContentKind::Records]
            .map(|content| compress(&weights, content).unwrap().1.len());
        assert!(planes * 100 < plain * 95, "{planes} against {plain}");
    }
}
