//! The device memory that a launch can reach, as far as the pointers that lead there show.

use std::ops::Range;

use gpureel_format::DeviceId;
use gpureel_session::Contents;

/// A process's device memory at one moment.
pub struct MemoryMap {
    /// In rising order. Mappings that lie side by side on one GPU are joined.
    buffers: Vec<Contents>,
}

/// Some memory within one buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub range: Range<u64>,
    pub device: DeviceId,
}

impl MemoryMap {
    pub fn new(mut buffers: Vec<Contents>) -> MemoryMap {
        buffers.sort_by_key(|buffer| buffer.range.start);
        buffers.dedup_by(|next, last| {
            let joins = last.is_mapping
                && next.is_mapping
                && last.range.end == next.range.start
                && last.device == next.device;
            if joins {
                last.range.end = next.range.end;
            }
            joins
        });
        MemoryMap { buffers }
    }

    /// What a word points into, if anything: the tensor there, or else the whole buffer.
    pub fn region_at(&self, word: u64, tensor_at: impl FnOnce(u64) -> Option<Range<u64>>) -> Option<Region> {
        let after = self.buffers.partition_point(|buffer| buffer.range.start <= word);
        let buffer = self.buffers[..after].last().filter(|buffer| buffer.range.contains(&word))?;
        let wanted = tensor_at(word).unwrap_or(buffer.range.clone());
        let range = wanted.start.max(buffer.range.start)..wanted.end.min(buffer.range.end);
        Some(Region { range, device: buffer.device })
    }
}

/// The aligned words of some arguments or memory, any of which may be a pointer.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_leads_to_its_tensor_or_its_buffer_and_only_mappings_join() {
        let buffer =
            |range, is_mapping| Contents { range, device: DeviceId(0), is_variable: false, is_mapping };
        let map = MemoryMap::new(vec![
            buffer(400..500, true),
            buffer(100..200, false),
            buffer(300..400, true),
            buffer(200..300, false),
        ]);
        let range = |word, tensor| map.region_at(word, |_| tensor).map(|region| region.range);
        assert_eq!([99, 500].map(|word| range(word, None)), [None, None]);
        assert_eq!([199, 200, 450].map(|word| range(word, None).unwrap()), [100..200, 200..300, 300..500]);
        assert_eq!(range(390, Some(380..420)), Some(380..420));
        assert_eq!(range(190, Some(180..220)), Some(180..200));
    }
}
