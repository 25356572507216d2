//! Copies between GPUs that cannot reach each other's memory. Only the driver's peer calls take those through the host.

use std::collections::BTreeMap;
use std::ops::Range;

use gpureel_format::Patch;
use gpureel_replay::Ordinal;

use super::{Cuda, Result, on};
use crate::driver::cu;
use crate::sys::driver::*;

struct Mapping {
    end: u64,
    owner: Ordinal,
    /// The GPUs that can reach it, with its owner.
    users: Vec<Ordinal>,
}

/// The mapped device memory.
#[derive(Default)]
pub struct Mappings(BTreeMap<u64, Mapping>);

impl Mappings {
    pub fn add(&mut self, range: &Range<u64>, owner: Ordinal, users: Vec<Ordinal>) {
        self.0.insert(range.start, Mapping { end: range.end, owner, users });
    }

    pub fn remove(&mut self, range: &Range<u64>) {
        self.0.remove(&range.start);
    }

    /// The GPUs of a copy's two sides, if one side is out of the reach of the GPU whose stream has the copy.
    pub fn peers(&self, gpu: Ordinal, sides: [u64; 2]) -> Option<[Ordinal; 2]> {
        let mapping_at = |address| {
            let (_, mapping) = self.0.range(..=address).next_back()?;
            (address < mapping.end).then_some(mapping)
        };
        let mappings = sides.map(mapping_at);
        let is_out_of_reach = mappings.iter().flatten().any(|mapping| !mapping.users.contains(&gpu));
        is_out_of_reach.then(|| mappings.map(|mapping| mapping.map_or(gpu, |mapping| mapping.owner)))
    }
}

impl Cuda {
    /// `peers` are the GPUs of the destination and of the source.
    pub(super) fn copy_between_peers(
        &mut self,
        gpu: Ordinal,
        stream: CUstream,
        peers: [Ordinal; 2],
        Patch { sides: [(to, to_pitch), (from, from_pitch)], row_bytes, rows }: Patch,
    ) -> Result {
        let [to_context, from_context] = peers.map(|peer| self.contexts[peer.0].unwrap_or_default());
        if rows == 1 {
            let bytes = row_bytes as usize;
            return Ok(on!(self, gpu, cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, stream))?);
        }
        let copy = CUDA_MEMCPY3D_PEER {
            srcMemoryType: CU_MEMORYTYPE_DEVICE,
            srcDevice: from,
            srcContext: from_context,
            srcPitch: from_pitch as usize,
            srcHeight: rows as usize,
            dstMemoryType: CU_MEMORYTYPE_DEVICE,
            dstDevice: to,
            dstContext: to_context,
            dstPitch: to_pitch as usize,
            dstHeight: rows as usize,
            WidthInBytes: row_bytes as usize,
            Height: rows as usize,
            Depth: 1,
            ..Default::default()
        };
        Ok(on!(self, gpu, cuMemcpy3DPeerAsync(&copy, stream))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_copy_with_a_side_out_of_reach_takes_the_peer_call() {
        let [first, second, third] = [0, 1, 2].map(Ordinal);
        let mut mappings = Mappings::default();
        mappings.add(&(100..200), first, vec![first, second]);
        mappings.add(&(200..300), second, vec![first, second]);
        mappings.add(&(300..400), third, vec![third]);
        assert_eq!(mappings.peers(first, [150, 250]), None);
        assert_eq!(mappings.peers(first, [150, 350]), Some([first, third]));
        assert_eq!(mappings.peers(second, [350, 150]), Some([third, first]));
        mappings.remove(&(300..400));
        assert_eq!(mappings.peers(first, [150, 350]), None);
    }
}
