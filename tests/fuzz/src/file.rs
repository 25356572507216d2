//! The `.reel` file: its index, chunks, tables and columns.
//!
//! No mutation gets past a checksum, so an input is either a file as it is, or else the parts of one, which are given
//! sound headers. Each part follows `CHNK`, and is a class, a compression, the descriptor's length, the descriptor, and
//! the body.

use gpureel_format::{Contents, Reel, Result, Select};

const PREAMBLE: &[u8] = b"\x89REEL\r\n\x1a\x01\0\0\0";
const MARK: &[u8] = b"CHNK";
const INDEX: u8 = 6;
/// Reading takes time for each record, and a few bytes can stand for many.
const MOST_RECORDS: usize = 100_000;

fn parts(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        input = input.get(MARK.len()..)?;
        input.split_off(..input.windows(MARK.len()).position(|window| window == MARK).unwrap_or(input.len()))
    })
}

fn header(class: u8, compression: u8, descriptor: &[u8], body: &[u8]) -> Vec<u8> {
    let stated = zstd::zstd_safe::get_frame_content_size(body).ok().flatten().filter(|_| compression != 0);
    let words = [body.len() as u32, stated.unwrap_or(body.len() as u64) as u32, crc32fast::hash(body)];
    let length = (descriptor.len() as u16).to_le_bytes();
    let words = words.map(u32::to_le_bytes).concat();
    let header = [MARK, &[class, compression], &length, &words, descriptor].concat();
    [&header[..], &crc32fast::hash(&header).to_le_bytes()].concat()
}

/// An index has the headers so far, changed by its own bytes, and ends the file.
fn assemble(input: &[u8]) -> Vec<u8> {
    let mut file = PREAMBLE.to_vec();
    let mut headers = Vec::new();
    for part in parts(input) {
        let [class, compression, length, rest @ ..] = part else { continue };
        let Some((descriptor, body)) = rest.split_at_checked((*length).into()) else { continue };
        if *class == INDEX {
            for (byte, change) in headers.iter_mut().zip(body) {
                *byte ^= change;
            }
            let offset = (file.len() as u64).to_le_bytes();
            return [&file, &header(INDEX, 0, descriptor, &headers), &headers, &offset[..], b"REELEND\n"]
                .concat();
        }
        let header = header(*class, *compression, descriptor, body);
        file.extend(header.iter().chain(body));
        headers.extend(header);
    }
    file
}

fn read(bytes: Vec<u8>) -> Result<()> {
    let reel = Reel::from_bytes(bytes)?;
    for event in reel.events(Select::default()).take(MOST_RECORDS) {
        event.map(drop)?;
    }
    if let Some(Contents::Records(bounds)) = reel.chunks().last().map(|chunk| chunk.contents) {
        let mut ops = reel.ops(bounds.process);
        for _ in 0..MOST_RECORDS {
            let Some(mut op) = ops.read()? else { break };
            // A check's blocks need not be there.
            op.payload_mut().map(|(payload, _)| reel.payload(*payload));
        }
    }
    Ok(())
}

pub fn run(input: &[u8]) -> bool {
    read(if input.starts_with(MARK) { assemble(input) } else { input.into() }).is_ok()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::from_iter(crate::recordings().into_iter().filter(|bytes| bytes.len() < 8192));
    for file in seeds.clone() {
        let mut parts = Vec::new();
        for chunk in Reel::from_bytes(file.clone()).expect("a recording opens").chunks() {
            let bytes = &file[chunk.offset as usize..][..chunk.size() as usize];
            let (descriptor, stored) = bytes[20..].split_at(bytes[6].into());
            let body = zstd::decode_all(&stored[4..]).unwrap_or_else(|_| stored[4..].into());
            let part = [MARK, &[bytes[4], 0, bytes[6]], descriptor, &body].concat();
            if body.len() < 8192 {
                parts.push(part);
            }
        }
        seeds.push([&parts.concat(), MARK, &[INDEX, 0, 0]].concat());
        // Not every chunk makes sense alone.
        seeds.extend(parts.into_iter().skip(1).filter(|part| run(part)));
    }
    seeds
}
