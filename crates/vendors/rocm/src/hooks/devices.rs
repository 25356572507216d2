//! The GPUs, and the links between them.

use gpureel_format::DeviceId;
use gpureel_format::fact::{Device, Link, Vendor};

use super::Tracer;
use crate::agents::{self, Agent};
use crate::api::{Hsa, Raw, collect, output};

/// Attributes of an agent.
const WAVEFRONT_SIZE: u32 = 6;
const CACHE_SIZES: u32 = 18;
const COMPUTE_UNITS: u32 = 0xa002;
const CLOCK_MHZ: u32 = 0xa003;
const MEMORY_BUS_BITS: u32 = 0xa007;
const MEMORY_CLOCK_MHZ: u32 = 0xa008;
const WAVES_PER_COMPUTE_UNIT: u32 = 0xa00a;

/// Attributes of a pool of memory, and values of the first.
const SEGMENT: u32 = 0;
const SIZE: u32 = 2;
const GLOBAL: u32 = 0;
const GROUP: u32 = 3;

/// Attributes of an agent's relation to a pool.
const ACCESS: u32 = 0;
const HOPS: u32 = 1;

/// A GPU's first pool in a segment, and its size.
fn pool(hsa: &Hsa, agent: Agent<'_>, segment: u32) -> Option<(Raw, u64)> {
    // SAFETY: the callback and its data go together, and each attribute has the type of its output.
    unsafe {
        let pools = collect(|visit, data| hsa.hsa_amd_agent_iterate_memory_pools(agent.raw, visit, data));
        let pool = pools.into_iter().find(|&pool| {
            output::<u32>(|out| hsa.hsa_amd_memory_pool_get_info(pool, SEGMENT, out.cast())) == Ok(segment)
        })?;
        Some((pool, output::<u64>(|out| hsa.hsa_amd_memory_pool_get_info(pool, SIZE, out.cast())).ok()?))
    }
}

impl Tracer {
    /// Whether the processor can read and write a GPU's memory directly.
    pub(super) fn host_can_reach(&self, device: DeviceId) -> bool {
        let Some(hsa) = self.capture.runtime.hsa() else { return false };
        let gpu = Agent::all(hsa).get(device.0 as usize).copied();
        let Some((pool, _)) = gpu.and_then(|gpu| pool(hsa, gpu, GLOBAL)) else { return false };
        Agent::processors(hsa).iter().any(|processor| {
            // SAFETY: the attribute is one 32-bit word.
            let access = output::<u32>(|value| unsafe {
                hsa.hsa_amd_agent_memory_pool_get_info(processor.raw, pool, ACCESS, value.cast())
            });
            access.is_ok_and(|access| access != 0)
        })
    }

    pub(super) fn describe_devices(&self, hsa: &Hsa) {
        let all = Agent::all(hsa);
        let simulated = super::vendor::is_simulated();
        for (id, &agent) in (0..).map(DeviceId).zip(&all) {
            let number = |attribute| agent.numbers(attribute)[0];
            let text = |string: String| self.session.intern(string.as_bytes());
            let size = |segment| pool(hsa, agent, segment).map_or(0, |(_, bytes)| bytes);
            self.session.fact(Device {
                id,
                vendor: Vendor::Amd,
                name: text(agent.text(agents::PRODUCT_NAME)),
                architecture: text(agent.text(agents::NAME)),
                uuid: text(agent.uuid()),
                pci_address: text(agent.pci_address()),
                simulated,
                memory_bytes: size(GLOBAL),
                multiprocessors: number(COMPUTE_UNITS),
                warp_size: number(WAVEFRONT_SIZE),
                threads_per_multiprocessor: number(WAVES_PER_COMPUTE_UNIT) * number(WAVEFRONT_SIZE),
                registers_per_multiprocessor: 0,
                shared_bytes_per_multiprocessor: size(GROUP) as u32,
                l2_bytes: agent.numbers(CACHE_SIZES)[1].into(),
                clock_khz: number(CLOCK_MHZ) * 1000,
                memory_clock_khz: number(MEMORY_CLOCK_MHZ) * 1000,
                memory_bus_bits: number(MEMORY_BUS_BITS),
            });
        }
        for (to, &owner) in (0..).map(DeviceId).zip(&all) {
            let Some((pool, _)) = pool(hsa, owner, GLOBAL) else { continue };
            for (from, agent) in (0..).map(DeviceId).zip(&all).filter(|&(from, _)| from != to) {
                let ask = |attribute| {
                    // SAFETY: each of these attributes is one 32-bit word.
                    output::<u32>(|value| unsafe {
                        hsa.hsa_amd_agent_memory_pool_get_info(agent.raw, pool, attribute, value.cast())
                    })
                };
                let [access, rank] = [ACCESS, HOPS].map(|attribute| ask(attribute).unwrap_or(0));
                self.session.fact(Link { from, to, peer_access: access != 0, atomics: false, rank });
            }
        }
    }
}
